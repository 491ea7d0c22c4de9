"""Setting damaged work aside, so that the next run makes it again."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from plmflow.core import paths
from plmflow.core.checksums import checksum_file_of
from plmflow.ledger.plan import Download
from plmflow.ops.damage import Fault
from plmflow.pipeline.job import Job, Target
from plmflow.pipeline.plan import Plan
from plmflow.study import Config
from plmflow.training.files import METRICS, PREVIOUS_STATE, STATE, can_fall_back

# How many levels below the store a piece of work lies, where that is not two.
_DEPTHS = {"hits": 4, "domains": 3, "exposure": 3}
# Work whose files are made one at a time, so that only the damaged one need be made again.
_IN_PIECES = ("hits", "splits", "domains/labels", "domains/homologs", "searches")
_TRAINED = ("runs", "domains/heads")


@dataclass(frozen=True)
class Repair:
    fault: Fault
    aside: tuple[Path, ...]
    """What is moved."""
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
    """Those that made the work, and what is to bring them back: their results, and all that was measured on a run."""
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
    """Those whose files have been deleted since."""
    needs = dict.fromkeys(need for job in jobs for need in job.needs if isinstance(need, Download))
    return [need for need in needs if not need.download_folder.exists()]


def carry_out(repairs: Iterable[Repair], redone: Iterable[Job]) -> Path:
    """Gives the folder that the damaged work is in. Nothing is deleted but receipts."""
    for job in redone:
        job.forget()
    destination = paths.DAMAGED / f"{datetime.now():%Y%m%d-%H%M%S.%f}"
    for path in (each for repair in repairs for of in repair.aside for each in (of, checksum_file_of(of))):
        if path.exists():
            (moved := destination / path.relative_to(paths.RESULTS)).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, moved)
    return destination


def _made_any(job: Job, folders: list[str]) -> bool:
    if isinstance(job, Target):
        return False
    # As text, since the receipt may be damaged too. A training names other work than its own, which it only read.
    lines = job.output.read_text(errors="replace").splitlines()
    own = [line for line in lines if '"folder"' in line] if job.trains else lines
    return any(folder in line for line in own for folder in folders)


def _is_under(file: Path, sections: Iterable[str]) -> bool:
    return any(file.is_relative_to(paths.STORE / section) for section in sections)
