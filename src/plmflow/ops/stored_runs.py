"""The runs in the store, whatever config they were trained under, and how they differ from the present one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from plmflow.core import paths
from plmflow.core.documents import Document, read_document
from plmflow.training.plan import Stable
from plmflow.training.run import MANIFEST

_TRAINING_RULES = ("stable", "decay", "trial")


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    label: str
    """What its year was called when it was trained."""
    key: str
    """The key of the job that trained it."""
    description: Document
    sets: list[str]
    may_be_searched: bool
    """Whether a search may have chosen its hyperparameters. Up to 0.3.0, that was not recorded."""

    @property
    def method(self) -> str:
        """The method's name. Methods that differ only in their data are known by that data."""
        acting = [str(part["method"]) for part in self.description.get("methods", [])]
        return " and ".join(acting) or " + ".join(self.sets) or "plain training"

    def changes(self, planned: Iterable[Stable]) -> str:
        """Say how it differs from the planned job that is most like it."""
        alike = (
            job for job in planned if (job.phase.kind, job.label) == (self.description["settings"]["phase"], self.label)
        )
        nearest = min(map(self.differences, alike), key=len, default=["its year is not in the study"])
        return "; ".join(nearest) or "it was trained on other data, or continues another run"

    def differences(self, job: Stable) -> list[str]:
        """List the differences that are known without any data."""
        now, then = (_flat(settings, job) for settings in (job.phase.settings(), self.description["settings"]))
        found = [
            f"{key} was {then.get(key, 'not set')}, and is now {now.get(key, 'not set')}"
            for key in now | then
            if now.get(key) != then.get(key)
        ]
        objective, terms = job.objective.planned, self.description["terms"]
        if job.objective.chooser and (objective.method_config.is_tuned or self.may_be_searched):
            return found
        if objective.identity().get("methods") != self.description.get("methods"):
            found.append("no method now has these settings")
        weights = {term["weight"] for term in terms}
        if len(terms) > 1 and not weights <= {term.weight for _, term in objective.terms()}:
            found.append(f"no method now has the weights {', '.join(f'{of:.3g}' for of in sorted(weights))}")
        return found


def _flat(settings: Document, job: Stable) -> Document:
    # A starting checkpoint decides the model's other keys only once it is read.
    model = {
        key: of for key, of in settings["model"].items() if not job.initial or key in ("max_length", "hidden_dropout")
    }
    return {key: of for key, of in settings.items() if key != "model"} | {f"model.{key}": model[key] for key in model}


def stored_runs() -> Iterator[StoredRun]:
    """Yield a run for each note or receipt that names one. A receipt says more than a note, and comes after it."""
    notes = (path for rule in _TRAINING_RULES for path in (paths.RECEIPTS / rule).glob("[!.]*"))
    searched: dict[Path, bool] = {}
    for path in sorted(notes, reverse=True):
        note = read_document(path, "receipt")
        if "folder" in note and (folder := paths.RUNS / Path(note["folder"]).name).exists():
            if "description" in note:
                searched[folder] = searched.get(folder, False) or note["description"]["searched"]
            description = note.get("description") or read_document(folder / MANIFEST, "run")
            label, _, key = path.stem.rpartition("-")
            sets = [corpus["set"] for corpus in note.get("corpora", [])]
            yield StoredRun(folder, label, key, description, sets, searched.get(folder, True))
