"""What `plmflow gc` may delete. A run is listed only on evidence that it belongs to other settings.

Only contents count as evidence, since a year may have been given another label.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from plmflow.core import paths
from plmflow.core.documents import read_document
from plmflow.core.errors import InputError
from plmflow.core.locks import is_locked
from plmflow.ops.activity import training_folders
from plmflow.ops.stored_runs import stored_runs
from plmflow.pipeline.job import Job
from plmflow.pipeline.plan import Plan
from plmflow.study import Config
from plmflow.training.plan import Stable
from plmflow.training.run import MANIFEST

# Before 0.3.0, a job that was killed while saving left safetensors' temporary file among the run's own.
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


def find_garbage(plan: Plan[Config], *others: Plan[Config]) -> Iterator[Garbage]:
    """List what none of these plans needs."""
    runs = [job for each in (plan, *others) for job in each.jobs_of(Stable)]
    begun = [job for job in runs if job.noted_run() and not job.output.exists()]
    in_use = {corpus.folder() for job in begun for corpus in job.every_corpus() if corpus.output.exists()}
    yield from (Garbage("corpus", folder) for folder in sorted(paths.CORPORA.glob("[!.]*")) if folder not in in_use)
    drafts = [*paths.STORE.glob("*/.*.partial"), *paths.STORE.glob("*/*/.*.partial")]
    drafts += (stray for folder in training_folders() for stray in folder.glob(_STRAY_SAVE))
    for draft in sorted(drafts):
        own_folder = draft.with_name(draft.name[1:].removesuffix(".partial"))
        if not is_locked(own_folder) and not is_locked(draft.parent):
            yield Garbage("draft", draft)
    abandoned = AbandonedRuns(plan)
    names = set(abandoned.names()).intersection(*(AbandonedRuns(other).names() for other in others))
    yield from (Garbage("run", paths.RUNS / name, abandoned.describe(name)) for name in sorted(names))


_RUN_NAME = re.compile(r"\b[0-9a-f]{16}\b")


class AbandonedRuns:
    """The runs from which every planned job can be shown to lead elsewhere. A run with no receipt is never one."""

    def __init__(self, plan: Plan[Config]) -> None:
        self._plan = plan
        self._planned = plan.jobs_of(Stable)
        self._stored = {folder.name for folder in paths.RUNS.glob("[!.]*")}
        self._runs = {run.folder.name: run for run in stored_runs()}
        self._folders = {job: Path(path).name for job in self._planned if (path := _in_receipt(job, "folder"))}

    def names(self) -> list[str]:
        wanted = _names_in_results(self._plan) | (self._stored - self._runs.keys())
        wanted |= {Path(note["folder"]).name for job in self._planned if (note := job.noted_run())}
        waiting = [
            name for name in self._stored if name in wanted or any(self._could_be(job, name) for job in self._planned)
        ]
        kept = set(waiting)
        while waiting:
            if (parent := self._parent_of(waiting.pop())) and parent not in kept:
                kept.add(parent)
                waiting.append(parent)
        return sorted(self._stored - kept)

    def describe(self, name: str) -> str:
        """Give a run's year and method, and how it differs from the planned job that is most like it."""
        run = self._runs[name]
        return f"{run.label}, {run.method}, {run.description['settings']['phase']}: {run.changes(self._planned)}"

    def _parent_of(self, name: str) -> str | None:
        manifest = paths.RUNS / name / MANIFEST
        description = read_document(manifest, "run") if manifest.exists() else None
        description = description or (self._runs[name].description if name in self._runs else {})
        return description.get("parent")

    def _could_be(self, job: Stable, name: str | None) -> bool:
        if job in self._folders:
            return self._folders[job] == name
        if name not in self._runs:
            return name is not None
        description = (run := self._runs[name]).description
        if run.differences(job):
            return False
        digests = {_in_receipt(corpus, "digest") for corpus in job.every_corpus()}
        drawn = {source["corpus"] for term in description["terms"] for source in (term, *term.get("mix", []))}
        if None not in digests and not drawn <= digests:
            return False
        return self._could_be(job.parent, description["parent"]) if job.parent else not description["parent"]


def _in_receipt(job: Job, key: str) -> str | None:
    with suppress(InputError):
        return job.receipt().get(key)
    return None


def _names_in_results(plan: Plan[Config]) -> set[str]:
    """Collect the name of any run that a result, a head or the config mentions, even if that is out of date."""
    sections = [folder for folder in paths.RESULTS.glob("*") if folder not in (paths.STORE, paths.RECEIPTS)]
    files = [*paths.RESULTS.glob("*.json"), *(file for folder in sections for file in folder.rglob("*.json"))]
    files += paths.DOMAINS.glob("heads/*/*.json")
    texts = [plan.study.config.model_dump_json(), *(file.read_text(errors="replace") for file in files)]
    return {name for text in texts for name in _RUN_NAME.findall(text)}
