"""Finding the damaged files of the store."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from plmflow.core import paths
from plmflow.core.checksums import SUFFIX, problem_of
from plmflow.core.documents import Document, parse_intact
from plmflow.core.locks import is_locked
from plmflow.core.messages import Progress
from plmflow.models.files import CONFIG, WEIGHTS
from plmflow.pipeline.job import Target
from plmflow.pipeline.plan import Plan
from plmflow.study import Config
from plmflow.training.files import CHECKPOINT, MANIFEST, STATE

# Folders that appear whole, and the files that each then has, with or without seals.
_REQUIRED = {
    paths.LAYERS: ["layer.json"],
    paths.COLLECTIONS: ["layer.json"],
    paths.CORPORA: ["corpus.json"],
    paths.VALIDATION_SETS: ["validation_set.json", "sequences.parquet"],
    paths.BENCHMARKS: ["benchmark.json"],
    paths.CHECKPOINTS: [CONFIG, WEIGHTS],
}
# Other programs keep their own files here.
_NOT_OURS = ("tensorboard", "wandb")


@dataclass(frozen=True, order=True)
class Fault:
    path: Path
    problem: str


def find_faults() -> list[Fault]:
    files = sorted({file for root in (paths.STORE, paths.RECEIPTS) for file in _expected_in(root)})
    progress, faults = Progress("verifying", len(files)), []
    for done, file in enumerate(files, start=1):
        # A running job replaces and removes its own files.
        if (problem := _problem_of(file)) and not is_locked(file.parent):
            faults.append(Fault(file, problem))
        progress.update(done)
    return faults


def altered_results(plan: Plan[Config]) -> Iterator[Fault]:
    for job in dict.fromkeys(plan.jobs.values()):
        if isinstance(job, Target) and job.output.exists() and job.was_made and not job.is_current:
            yield Fault(job.output, "it has changed since it was made")


def _expected_in(root: Path) -> Iterator[Path]:
    """Every file that is there, and every file that a seal or a manifest says should be."""
    for parent, folders, names in os.walk(root, followlinks=True):
        folder = Path(parent)
        folders[:] = [
            of for of in folders if not of.startswith(".") and of not in _NOT_OURS and folder / of != paths.DAMAGED
        ]
        yield from (folder / name for name in _REQUIRED.get(folder.parent, []))
        for name in names:
            if name.endswith(SUFFIX):
                yield folder / name[1:].removesuffix(SUFFIX)
            elif not name.startswith("."):
                yield folder / name
                if name in ("layer.json", "corpus.json", "hits.json", MANIFEST):
                    yield from (
                        folder / listed for listed in _listed_by(name, parse_intact((folder / name).read_bytes()))
                    )


def _listed_by(name: str, manifest: Document | None) -> list[str]:
    match name, manifest:
        case "layer.json", {"partitions": int(count)}:
            return [f"{table}/{index:03d}.parquet" for table in ("records", "sequences") for index in range(count)]
        case "corpus.json", {"parts": list(parts)}:
            return [file for part in parts for file in part.get("files", [])]
        case "hits.json", {"files": list(files)}:
            return files
        case _, {"settings": {"phase": "stable"}}:
            return [STATE]
        case _, {"settings": {"phase": "decay"}}:
            return [f"{CHECKPOINT}/{file}" for file in (CONFIG, WEIGHTS)]
    return []


def _problem_of(file: Path) -> str | None:
    if problem := problem_of(file):
        return problem
    if file.suffix in (".json", ".run") and parse_intact(file.read_bytes()) is None:
        return "its contents do not fit their checksum, or are not JSON"
    return None
