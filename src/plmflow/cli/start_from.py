"""The files that `plmflow init --start-from` writes."""

import json
import logging
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from string import Template

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.errors import InputError, PlmflowError
from plmflow.models.files import read_config, revision_of
from plmflow.ops.checks import gpus_here
from plmflow.ops.cluster import NodeKind
from plmflow.ops.costs import tokens_a_second
from plmflow.pipeline.resources import RESOURCES
from plmflow.use.continuing import SENSITIVITY, Proteins, training_for
from plmflow.use.names import find_model

log = logging.getLogger(__name__)

_PRESETS = Path(__file__).with_name("presets")
_HELD_OUT = Path("config/validation.fasta")
_GPU_SECONDS, _CPU_SECONDS = 86_400, 900
# A small run on CPUs is slower than a benchmark on one core, since it shares memory and also validates.
_CPU_SLOWDOWN = 1.5
# More cores than this hardly speed up a small batch.
_MOST_THREADS = 8


def files_for(arguments: Namespace, allocation: Allocation) -> dict[Path, str]:
    if not arguments.fasta.is_file():
        raise InputError("--fasta", f"there is no file {arguments.fasta}", "Correct the path.")
    checkpoint, proteins = find_model(arguments.start_from), Proteins.read(arguments.fasta)
    model = read_config(checkpoint)
    own = Path(arguments.validation).absolute() if arguments.validation else None
    held_out = Proteins.read(own).sample if own else proteins.held_out()
    log.info("searching for relatives of the %s validation proteins", f"{len(held_out):,}")
    identity, lost = proteins.identity_for(held_out, allocation)
    has_gpu = _has_gpu()
    threads = min(allocation.threads, _MOST_THREADS)
    pace = tokens_a_second(model, 0) if has_gpu else tokens_a_second(model, threads) / _CPU_SLOWDOWN
    in_a_pass = (1 - lost) * (proteins.residues + 2 * proteins.records)
    training = training_for(model, in_a_pass, pace * (_GPU_SECONDS if has_gpu else _CPU_SECONDS))
    tokens = training["steps"] * training["batch_tokens"]
    is_on_the_hub = revision_of(checkpoint) and not Path(arguments.start_from).exists()
    sources = {
        "start_from": arguments.start_from if is_on_the_hub else checkpoint.absolute(),
        "validation": own or _HELD_OUT,
    }
    config = Template((_PRESETS / "start-from.yaml").read_text()).substitute(
        # JSON's strings are YAML's too.
        {key: json.dumps(str(source), ensure_ascii=False) for key, source in sources.items()} | training,
        **{"max_length": model.max_length, "identity": identity, "records": proteins.records},
        **{"sensitivity": SENSITIVITY, "lost": f"{lost:.0%}", "passes": f"{tokens / in_a_pass:.2g}"},
    )
    log.info(
        "with their relatives at %d%% identity, they are about %d%% of the file", 100 * identity, round(100 * lost)
    )
    log.info(
        "training will take %s steps, or %.2g passes over the rest, in about %s minutes on %s",
        *(f"{training['steps']:,}", tokens / in_a_pass, f"{max(1, tokens / pace / 60):,.0f}"),
        "one GPU" if has_gpu else f"{threads} cores, since no GPU was found",
    )
    resources = (_PRESETS / f"resources-{'swissprot' if has_gpu else 'small'}.yaml").read_text()
    fasta = "".join(f">held_out_{n}\n{sequence}\n" for n, sequence in enumerate(held_out.to_pylist(), start=1))
    return {
        paths.CONFIG: config,
        RESOURCES: resources.replace("default: {threads: 1,", f"default: {{threads: {threads},"),
        **({} if own else {_HELD_OUT: fasta}),
    }


def _has_gpu() -> bool:
    """Look on this machine, and then on its Slurm cluster if it has one."""
    with suppress(PlmflowError):
        return bool(gpus_here()) or any(node.gpus for node in NodeKind.listed())
    return False
