"""A job: one run of a rule, with the key that names it and the receipt or the result that it leaves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, dataclass_transform

import xxhash

from plmflow.core import paths
from plmflow.core.atomic import write_if_changed
from plmflow.core.documents import Document, read_document, update_document, write_document
from plmflow.core.errors import InputError
from plmflow.core.fingerprint import fingerprint
from plmflow.pipeline.study import Study


@dataclass_transform(frozen_default=True, eq_default=False)
class _Node:
    """Every subclass is a frozen dataclass. Comparing or printing one field by field would walk the whole graph."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, repr=False)(cls)


class Job(_Node):
    """A piece of work. Each subclass is a kind of job, and its docstring describes its rule."""

    rule: ClassVar[str]
    action: ClassVar[str]
    """The function that does the work, as `module:name`. It is imported only in the job's own process."""
    is_local: ClassVar[bool] = False
    """Whether it runs where Snakemake does, because it takes no time or needs the network."""
    trains: ClassVar[bool] = False
    """Whether it trains a model. Once finished, such a job runs again only if it is forced itself."""
    resumes: ClassVar[bool] = False
    """Whether it stores its work in pieces, and so can requeue itself when its time runs out."""
    reads_once: ClassVar[bool] = False
    """Whether its files may be deleted as soon as the jobs that need them have run."""
    cpu_seconds: ClassVar[float | None] = None
    """Its cost for `plmflow plan`, unless `ops/costs.py` derives that from the data's size. None means unknown."""

    label: str
    key: str
    """A fingerprint of the settings that act on it and of the keys of what it needs. Equal keys are one job."""
    needs: Sequence["Job"]
    message: str
    """What it does, in words for people."""

    @property
    def output(self) -> Path:
        """The path of its receipt, which is a small file that names the stored work."""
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
        """Return the user's own files and folders that the job reads."""
        return []

    def is_done(self, others_done: Callable[["Job"], bool], readers: Sequence["Job"]) -> bool:
        """Tell whether it was done with the present settings, and what it made is still there."""
        try:
            receipt = self.receipt()
        except InputError:
            return False
        return all(Path(folder).exists() for folder in [receipt.get("folder", "."), *receipt.get("collections", [])])

    def check(self, study: Study[Any]) -> None:
        """Raise, while Snakemake builds its graph, an error that would otherwise come days later or never."""

    def forget(self) -> None:
        """Make the job count as not done."""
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
    """Suffixes of the other files that this job writes."""
    cpu_seconds: ClassVar[float | None] = 0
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

    def is_done(self, others_done: Callable[[Job], bool], readers: Sequence[Job]) -> bool:
        return self.is_current

    def forget(self) -> None:
        self.stamp.unlink(missing_ok=True)

    @property
    def was_made(self) -> bool:
        """Whether it was made with the present settings, whatever has happened to its files since."""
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


def log_of(output: Path) -> Path:
    name = str(output.relative_to(paths.RECEIPTS if output.is_relative_to(paths.RECEIPTS) else paths.RESULTS))
    return paths.LOGS / f"{name.removesuffix('.json')}.log"


def running_mark_of(output: Path) -> Path:
    """Return the path that a job marks for as long as it runs."""
    return paths.RUNNING / fingerprint(str(output))


def job_kinds(base: type[Job] = Job) -> dict[str, type[Job]]:
    """Return each rule's kind of job. Importing `plmflow.study` defines them all."""
    kinds = {base.rule: base} if "rule" in vars(base) else {}
    for subclass in base.__subclasses__():
        kinds = kinds | job_kinds(subclass)
    return kinds
