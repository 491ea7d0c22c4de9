"""`python -m plmflow.ops.rehearsal.jobs OUTPUT`: a rehearsal's training job, or its search job."""

import os
import shutil
import socket
import sys
from pathlib import Path

import pyarrow as pa

from plmflow.core.allocation import Allocation
from plmflow.core.documents import Document, read_document, write_document
from plmflow.core.errors import PlmflowError
from plmflow.core.rng import key_of
from plmflow.corpus.manifest import Corpus
from plmflow.homology.cascade import Cascade
from plmflow.homology.config import HomologyConfig
from plmflow.models.config import ModelConfig
from plmflow.ops.rehearsal.stage import COMPUTING, TRAINING_RULE, Stage, stand_in_proteins
from plmflow.pipeline.entry import run_as_job
from plmflow.training.config import TrainingConfig
from plmflow.training.launch import train
from plmflow.training.phase import Phase
from plmflow.training.run import STATE, LossTerm, Run, saved_step_in

# The first start trains until it is signalled.
_ENDLESS = {"steps": 10**9, "cosine_steps": None, "snapshot_steps": 10**9, "save_minutes": 10**6, "validate_steps": 5}
_STEPS_AFTER_RESUMING = 3


def _run(output: Path, allocation: Allocation) -> None:
    stage = Stage.of_this_job()
    found = _train(stage, allocation) if output == stage.output(TRAINING_RULE) else _search(allocation)
    write_document(output, "rehearsal", found)


def _train(stage: Stage, allocation: Allocation) -> Document:
    given = read_document(stage.settings_file, "rehearsal")
    model = ModelConfig.model_validate(given["model"])
    training = TrainingConfig.model_validate(given["training"] | _ENDLESS)
    # A tracker knows a run by its folder's name, so each rehearsal has a seed of its own.
    phase = Phase("stable", 0, key_of(stage.name) % 2**31, model, training)
    run = Run(stage.runs, phase, [LossTerm(Corpus.open(stage.corpus), 1.0)])
    saved = saved_step_in(run.folder)
    start = {"slurm_job": allocation.slurm_job, "host": socket.gethostname(), "pid": os.getpid(), "saved_step": saved}
    write_document(stage.start_file(len(stage.starts())), "rehearsal", start)
    pause_at = saved and saved + _STEPS_AFTER_RESUMING
    train(
        run,
        allocation,
        (stage.validation_set, 0),
        training_module="plmflow.ops.rehearsal.watched:make",
        pause_at=pause_at,
    )
    return {
        "gpus": allocation.gpus,
        "nodes": allocation.nodes,
        "cores": allocation.nodes * allocation.threads,
        "state_bytes": (run.folder / STATE).stat().st_size,
        **read_document(run.folder / COMPUTING, "rehearsal"),
    }


def _search(allocation: Allocation) -> Document:
    """Have each program alone find a relative that differs at every fourth residue."""
    targets = stand_in_proteins(50, seed=2)
    row, longest = max(enumerate(targets.to_pylist()), key=lambda pair: min(len(pair[1]), 400))
    relative = pa.array(["".join(residue if place % 4 else "A" for place, residue in enumerate(longest))])
    cascade = Cascade(HomologyConfig(), allocation)
    for name, searcher in cascade.searchers.items():
        if not any(row in hits["target"].to_pylist() for hits in searcher.search(relative, targets, allocation)):
            raise PlmflowError(name, "it missed a protein of 75% identity", "Install another version of it.")
    return {
        "host": socket.gethostname(),
        "versions": cascade.versions(),
        "scratch": str(allocation.scratch),
        "scratch_bytes": shutil.disk_usage(allocation.scratch).free,
    }


if __name__ == "__main__":
    sys.exit(run_as_job(_run))
