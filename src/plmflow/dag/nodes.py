"""The kinds of job, one for each rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Literal, dataclass_transform

import xxhash

from plmflow.core import paths
from plmflow.core.atomic import write_if_changed
from plmflow.core.config import Database, SetName, Source
from plmflow.core.documents import Document, read_document, update_document, write_document
from plmflow.core.errors import InputError
from plmflow.core.fingerprint import fingerprint
from plmflow.dag.study import checkpoint_files
from plmflow.methods.recipe import Lesson
from plmflow.training.files import CHECKPOINT
from plmflow.training.phase import Phase

StoredAs = Literal["layer", "validation_set", "collection"]


@dataclass_transform(frozen_default=True, eq_default=False)
class _Node:
    """Every subclass is a frozen dataclass. Comparing or printing one field by field would walk the whole graph."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, repr=False)(cls)


class Job(_Node):
    """Its key covers the settings that act on it and the keys of what it needs. Equal keys are one job."""

    rule: ClassVar[str]
    module: ClassVar[str]
    """Which module of `plmflow.jobs` does it."""
    label: str
    key: str
    needs: Sequence["Job"]
    message: str
    """What it does, for people. `descriptions` can add to it."""

    @property
    def output(self) -> Path:
        """A receipt: a small file that names the stored work."""
        return paths.RECEIPTS / self.rule / f"{self.label}-{self.key}.json"

    @property
    def log(self) -> Path:
        return log_of(self.output)

    @property
    def run_note(self) -> Path:
        return self.output.with_suffix(".run")

    def note_run(self, folder: Path, steps: range, description: Document) -> None:
        """Say which run this job has begun, for `status` and `gc`. The receipt says so only at its end."""
        note = {"folder": str(folder), "first_step": steps.start, "last_step": steps.stop, "description": description}
        update_document(self.run_note, "receipt", note)

    def noted_run(self) -> Document | None:
        return read_document(self.run_note, "receipt") if self.run_note.exists() else None

    def local_sources(self) -> list[str]:
        """The user's own files and folders that it reads."""
        return []

    def forget(self) -> None:
        """Have it count as not done."""
        self.output.unlink(missing_ok=True)

    def receipt(self) -> Document:
        if not self.output.exists():
            raise InputError(
                self.output,
                f"'{self.message}' has not been done with the present settings",
                f"Run: snakemake {self.output}",
            )
        return read_document(self.output, "receipt")

    def folder(self) -> Path:
        return Path(self.receipt()["folder"])

    def write_receipt(self, **contents: object) -> None:
        plain = {name: str(value) if isinstance(value, Path) else value for name, value in contents.items()}
        write_document(self.output, "receipt", plain)


class Target(Job):
    """A job whose output has a public, fixed path. A stamp says with which key it was made, and what it then held."""

    other_suffixes: ClassVar[tuple[str, ...]] = ()
    """Of the files that it also writes."""
    path: Path

    @property
    def output(self) -> Path:
        return self.path

    @property
    def stamp(self) -> Path:
        within = self.path.relative_to(paths.RESULTS)
        return paths.STAMPS / f"{within.with_suffix('') if within.suffix == '.json' else within}.made"

    def mark_as_made(self) -> None:
        write_if_changed(self.stamp, f"{self.key}\n{self._digest()}\n")

    def forget(self) -> None:
        self.stamp.unlink(missing_ok=True)

    @property
    def was_made(self) -> bool:
        """With the present settings, whatever has happened to its files since."""
        return self.stamp.exists() and self.stamp.read_text(errors="replace").split()[:1] == [self.key]

    @property
    def is_current(self) -> bool:
        """Whether its files were made with the present settings, and are as they were then."""
        try:
            # Up to 0.3.0, a stamp had only the key.
            return self.was_made and self.stamp.read_text(errors="replace").split()[1:] in ([self._digest()], [])
        except FileNotFoundError:
            return False

    def _digest(self) -> str:
        files = [self.path, *map(self.path.with_suffix, self.other_suffixes)]
        return xxhash.xxh3_64_hexdigest(b"".join(file.read_bytes() for file in files))


class Download(Job):
    rule, module = "download", "data.download"
    source: Source
    locations: list[str]
    database: Database
    origin: str
    """Names where the files come from, whatever came before them."""
    stored_as: StoredAs
    previous: "Download | None"

    def local_sources(self) -> list[str]:
        return self.locations

    @property
    def download_folder(self) -> Path:
        """Shared by the three levels of UniRef, which come in one archive."""
        return paths.DOWNLOADS / (self.origin if self.locations else f"release-{self.source.release}")

    def files(self) -> list[Path]:
        return [Path(file["path"]) for file in self.receipt()["files"]]


class Ingest(Job):
    rule, module = "ingest", "data.ingest"
    download: Download
    parent: "Ingest | None"

    @property
    def history(self) -> list["Ingest"]:
        return [*self.parent.history, self] if self.parent else [self]


class Summary(Target):
    rule, module = "summary", "data.summary"
    layer: Ingest


class ReadValidationSet(Job):
    rule, module = "validation_set", "data.validation_set"
    download: Download


class Search(Job):
    rule, module = "decontaminate", "data.decontaminate"
    layer: Ingest
    queries: ReadValidationSet


@dataclass(frozen=True)
class PlannedLesson:
    """A lesson whose hyperparameters may be known only once another job has chosen them."""

    lesson: Lesson = Lesson()  # noqa: RUF009 (it is immutable)
    chooser: Job | None = None

    def resolved(self) -> Lesson:
        if not self.chooser:
            return self.lesson
        return replace(self.lesson, recipe=self.lesson.recipe.with_values(self.chooser.receipt()["values"]))


class CorpusJob(Job):
    """Its receipt has a corpus's `folder`, and the `tools` that made it."""

    set_name: str


class BuildCorpus(CorpusJob):
    rule, module = "corpus", "data.corpus"
    set_name: SetName
    layer: Ingest
    searches: list[Search]
    settings: Document
    """Those that act on this set."""
    other: Ingest | None = None
    """An intersection's second layer."""
    weighed_by: tuple[PlannedLesson, int] | None = None
    """The term whose `record_weight` applies."""


class StartingWeights(Job):
    rule, module = "starting_weights", "training.starting_weights"
    name: str

    def local_sources(self) -> list[str]:
        return checkpoint_files(self.name)

    def checkpoint(self) -> Path:
        return self.folder()


class Stable(Job):
    rule, module = "stable", "training.train"
    phase: Phase
    lesson: PlannedLesson
    corpora: Mapping[int, CorpusJob]
    """For each of the lesson's terms that may have a weight."""
    parent: "Stable | None"
    initial: StartingWeights | None
    proteins: Job
    """Its folder is a validation set, only for the metrics."""


class Decay(Stable):
    rule = "decay"

    def checkpoint(self) -> Path:
        return self.folder() / CHECKPOINT


# A job that leaves a checkpoint: ours, or a published one.
Model = Decay | StartingWeights


class Validate(Job):
    rule, module = "validate", "evaluation.validate"
    run: Decay
    proteins: ReadValidationSet


class ValidatePublished(Job):
    rule, module = "validate", "evaluation.validate"
    weights: StartingWeights
    proteins: ReadValidationSet


class Result(Target):
    rule, module = "result", "evaluation.result"
    heading: Document
    """What it is a result of."""
    year: str
    """The last release, or the dataset, that it has seen."""
    validations: list[Validate]
    """One for each seed."""
    evaluations: list[list[Job]]
    """For each seed, the benchmarks."""


class Reference(Target):
    rule, module = "result", "evaluation.result"
    validation: ValidatePublished
    evaluations: list[Job]


def log_of(output: Path) -> Path:
    name = str(output.relative_to(paths.RECEIPTS if output.is_relative_to(paths.RECEIPTS) else paths.RESULTS))
    return paths.LOGS / f"{name.removesuffix('.json')}.log"


def running_mark_of(output: Path) -> Path:
    """What a job is a holder of while it runs."""
    return paths.RUNNING / fingerprint(str(output))


def rules_of(kind: type[Job] = Job) -> list[str]:
    own = [kind.rule] if "rule" in vars(kind) else []
    return list(dict.fromkeys(own + [rule for subclass in kind.__subclasses__() for rule in rules_of(subclass)]))
