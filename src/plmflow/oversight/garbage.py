"""What can be deleted. A run is listed only on evidence that it belongs to other settings, never for want of any."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from plmflow.core import paths
from plmflow.core.locks import is_locked
from plmflow.dag.nodes import Stable
from plmflow.dag.plan import Plan
from plmflow.oversight.abandoned import AbandonedRuns
from plmflow.oversight.activity import training_folders

# safetensors' temporary file, which plmflow before 0.3.0 left among a run's own if it was killed while saving.
_STRAY_SAVE = ".tmp??????"


@dataclass(frozen=True)
class Garbage:
    kind: Literal["corpus", "draft", "run"]
    path: Path
    about: str = ""

    @property
    def size(self) -> int:
        files = self.path.rglob("*") if self.path.is_dir() else [self.path]
        return sum(file.stat().st_size for file in files if file.is_file())


def find_garbage(plan: Plan) -> Iterator[Garbage]:
    runs = [job for job in plan.jobs.values() if isinstance(job, Stable)]
    begun = [job for job in runs if job.noted_run() and not job.output.exists()]
    in_use = {corpus.folder() for job in begun for corpus in job.corpora.values() if corpus.output.exists()}
    yield from (Garbage("corpus", folder) for folder in sorted(paths.CORPORA.glob("[!.]*")) if folder not in in_use)
    drafts = [*paths.STORE.glob("*/.*.partial"), *paths.STORE.glob("*/*/.*.partial")]
    drafts += (stray for folder in training_folders() for stray in folder.glob(_STRAY_SAVE))
    for draft in sorted(drafts):
        own_folder = draft.with_name(draft.name[1:].removesuffix(".partial"))
        if not is_locked(own_folder) and not is_locked(draft.parent):
            yield Garbage("draft", draft)
    abandoned = AbandonedRuns(plan)
    yield from (Garbage("run", paths.RUNS / name, abandoned.describe(name)) for name in abandoned.names())
