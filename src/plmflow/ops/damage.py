"""Finding the damaged files of the store, and setting their work aside so that the next run makes it again."""

import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from plmflow.core import paths
from plmflow.core.checksums import SUFFIX, checksum_file_of, problem_of
from plmflow.core.documents import Document, parse_intact
from plmflow.core.locks import is_locked
from plmflow.core.messages import Progress
from plmflow.ledger.plan import Download
from plmflow.models.files import CONFIG, WEIGHTS
from plmflow.pipeline.job import Job, Target
from plmflow.pipeline.plan import Plan
from plmflow.study import Config
from plmflow.training.plan import PROTEIN_LOSSES
from plmflow.training.run import CHECKPOINT, MANIFEST, METRICS, PREVIOUS_STATE, STATE, can_fall_back

# Folders of these kinds appear whole, and then have these files, even if they have no checksums.
_REQUIRED = {
    paths.LAYERS: ["layer.json"],
    paths.COLLECTIONS: ["layer.json"],
    paths.CLUSTERS: ["clusters.json", "clusters.parquet"],
    paths.TAXA: ["taxa.json", "taxa.parquet"],
    paths.LOSSES: [PROTEIN_LOSSES],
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
    """List every file that is there, and every file that a checksum or a manifest says should be."""
    for parent, folders, names in os.walk(root, followlinks=True):
        folder = Path(parent)
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".") and name not in _NOT_OURS and folder / name != paths.DAMAGED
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


# A piece of work lies two levels below the store, except for these kinds.
_DEPTHS = {"hits": 4, "domains": 3, "exposure": 3}
# These kinds make their files one at a time, so only the damaged file need be made again.
_IN_PIECES = ("hits", "splits", "domains/labels", "domains/homologs", "searches")
_TRAINED = ("runs", "domains/heads")


@dataclass(frozen=True)
class Repair:
    fault: Fault
    aside: tuple[Path, ...]
    """The files and folders that are moved aside."""
    work: Path | None = None
    """The folder, as receipts name it, of the jobs that then run again."""
    retrains: bool = False

    @classmethod
    def of(cls, fault: Fault) -> "Repair":
        file = fault.path
        if not file.is_relative_to(paths.STORE):
            return cls(fault, (file,))
        parts = file.relative_to(paths.STORE).parts
        work = paths.STORE.joinpath(*parts[: _DEPTHS.get(parts[0], 2)])
        if _is_under(file, _TRAINED):
            is_spare = file.name in (METRICS, PREVIOUS_STATE) or (file.name == STATE and can_fall_back(work))
            return cls(fault, (file,)) if is_spare else cls(fault, (work,), work, retrains=True)
        if parts[0] == "splits" and len(parts) > 3 and parts[2] not in ("shards", "rounds"):
            return cls(fault, (file.parent,), file.parent)
        if _is_under(file, _IN_PIECES):
            return cls(fault, (file, work / "hits.json") if parts[0] == "hits" else (file,), work)
        return cls(fault, (work,), work)


def jobs_to_redo(plan: Plan[Config], repairs: Iterable[Repair]) -> list[Job]:
    """Find the jobs that made the damaged work, their results, and all that was measured on a damaged run."""
    folders = [f'"{repair.work}' for repair in repairs if repair.work]
    redone: dict[Job, None] = {}
    renewed: set[Job] = set()
    for job in (job for job in dict.fromkeys(plan.jobs.values()) if job.output.exists()):
        if _made_any(job, folders):
            redone[job] = None
            renewed.update([job] if job.trains else [])
        elif not job.trains and not renewed.isdisjoint(job.needs):
            redone[job] = None
            renewed.add(job)
        elif isinstance(job, Target) and any(need in redone and not isinstance(need, Target) for need in job.needs):
            redone[job] = None
    return list(redone)


def downloads_for(jobs: Iterable[Job]) -> list[Download]:
    """Find the downloads that these jobs need and whose files have been deleted since."""
    needs = dict.fromkeys(need for job in jobs for need in job.needs if isinstance(need, Download))
    return [need for need in needs if not need.download_folder.exists()]


def carry_out(repairs: Iterable[Repair], redone: Iterable[Job]) -> Path:
    """Move the damaged work aside, and return the folder that it is then in. Only receipts are deleted."""
    for job in redone:
        job.forget()
    destination = paths.DAMAGED / f"{datetime.now():%Y%m%d-%H%M%S.%f}"
    for path in (each for repair in repairs for stored in repair.aside for each in (stored, checksum_file_of(stored))):
        if path.exists():
            (moved := destination / path.relative_to(paths.RESULTS)).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, moved)
    return destination


def _made_any(job: Job, folders: list[str]) -> bool:
    if isinstance(job, Target):
        return False
    # The receipt may be damaged too, so it is read as text. A training's receipt also names work that it only read.
    lines = job.output.read_text(errors="replace").splitlines()
    own = [line for line in lines if '"folder"' in line] if job.trains else lines
    return any(folder in line for line in own for folder in folders)


def _is_under(file: Path, sections: Iterable[str]) -> bool:
    return any(file.is_relative_to(paths.STORE / section) for section in sections)
