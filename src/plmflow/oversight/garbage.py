"""What can be deleted. A run is listed only on evidence that it belongs to other settings, never for want of any."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from plmflow.core import paths
from plmflow.core.documents import Document, read_document
from plmflow.core.locks import is_locked
from plmflow.dag.nodes import Stable
from plmflow.dag.plan import Plan
from plmflow.training.files import MANIFEST

_RUN_NAME = re.compile(r"\b[0-9a-f]{16}\b")
_TRAINING_RULES = ("stable", "decay", "trial")
# safetensors' temporary file, which plmflow before 0.3.0 left among a run's own if it was killed while saving.
_STRAY_SAVE = ".tmp??????"


@dataclass(frozen=True)
class Garbage:
    kind: Literal["corpus", "draft", "run"]
    path: Path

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
    drafts += (stray for folder in _training_folders() for stray in folder.glob(_STRAY_SAVE))
    for draft in sorted(drafts):
        own_folder = draft.with_name(draft.name[1:].removesuffix(".partial"))
        if not is_locked(own_folder) and not is_locked(draft.parent):
            yield Garbage("draft", draft)
    yield from (Garbage("run", paths.RUNS / name) for name in sorted(_abandoned_runs(plan, runs)))


def busy_runs() -> list[Path]:
    return [folder for folder in _training_folders() if is_locked(folder)]


def _training_folders() -> list[Path]:
    return [*paths.RUNS.glob("[!.]*"), *paths.DOMAINS.glob("heads/[!.]*")]


def _abandoned_runs(plan: Plan, planned: list[Stable]) -> set[str]:
    stored = {folder.name for folder in paths.RUNS.glob("[!.]*")}
    own = {path for job in planned for path in (job.output, job.run_note)}
    unbuilt = [job for job in planned if not job.output.exists()]
    wanted = _names_in_results(plan)
    of_other_settings = set[str]()
    parents = dict[str, str | None]()
    for path in (path for rule in _TRAINING_RULES for path in (paths.RECEIPTS / rule).glob("[!.]*")):
        note = read_document(path, "receipt")
        if (name := Path(note.get("folder", "")).name) not in stored:
            continue
        description = note.get("description") or read_document(paths.RUNS / name / MANIFEST, "run")
        parents[name], label = description["parent"], path.stem.rpartition("-")[0]
        # A changed key may lead to the same run, as when a large source was only touched.
        is_wanted = path in own or any(_could_be(job, description) for job in unbuilt if job.label == label)
        (wanted if is_wanted else of_other_settings).add(name)
    waiting = list(stored - (of_other_settings - wanted))
    kept = set(waiting)
    while waiting:
        manifest = paths.RUNS / (name := waiting.pop()) / MANIFEST
        parent = read_document(manifest, "run")["parent"] if manifest.exists() else parents.get(name)
        if parent and parent not in kept:
            kept.add(parent)
            waiting.append(parent)
    return stored - kept


def _could_be(job: Stable, description: Document) -> bool:
    # A starting checkpoint decides the model's shape only once it is read.
    ours, theirs = (
        {**settings, "model": None if job.initial else settings["model"]}
        for settings in (job.phase.settings(), description["settings"])
    )
    if ours != theirs:
        return False
    lesson = job.lesson.lesson
    weights = {term["weight"] for term in description["terms"]}
    is_same_method = lesson.identity().get("methods") == description.get("methods")
    has_same_weights = len(description["terms"]) == 1 or weights <= {term.weight for _, term in lesson.terms()}
    return bool(job.lesson.chooser and (lesson.recipe.is_tuned or description.get("searched"))) or (
        is_same_method and has_same_weights
    )


def _names_in_results(plan: Plan) -> set[str]:
    """Of any run that a result, a head or the config mentions, whether or not it is up to date."""
    sections = [folder for folder in paths.RESULTS.glob("*") if folder not in (paths.STORE, paths.RECEIPTS)]
    files = [*paths.RESULTS.glob("*.json"), *(file for folder in sections for file in folder.rglob("*.json"))]
    files += paths.DOMAINS.glob("heads/*/*.json")
    texts = [plan.study.config.model_dump_json(), *(file.read_text(errors="replace") for file in files)]
    return {name for text in texts for name in _RUN_NAME.findall(text)}
