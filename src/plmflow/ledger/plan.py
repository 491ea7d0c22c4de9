"""The ledger's jobs: a download, a layer and a summary for each release and each dataset."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from plmflow.core import paths
from plmflow.core.documents import Document, read_document
from plmflow.core.errors import InputError
from plmflow.core.fingerprint import fingerprint
from plmflow.core.locations import is_url, split_list
from plmflow.core.values import Database
from plmflow.ledger.config import LedgerSections, LedgerStudy
from plmflow.ledger.files import MANIFEST, REJECTED
from plmflow.pipeline.job import Job, Target
from plmflow.pipeline.plan import Plan
from plmflow.sources.config import Columns, Source, is_named_as_table
from plmflow.sources.releases import Release

StoredAs = Literal["layer", "validation_set", "collection"]


class Download(Job):
    """Fetch a source and verify it. Compute nodes are often offline, so this runs where Snakemake does."""

    rule = "download"
    action = "plmflow.ledger.jobs:download"
    is_local = reads_once = True
    source: Source
    locations: list[str]
    database: Database
    origin: str
    """A fingerprint of where the files come from, which does not depend on the releases before."""
    stored_as: StoredAs
    previous: "Download | None"
    columns: Columns
    indexes: int
    """How many of the last locations are of index files."""

    def local_sources(self) -> list[str]:
        return self.locations

    @property
    def download_folder(self) -> Path:
        """The folder that it fetches into. The three levels of UniRef come in one archive, and so share one."""
        if self.indexes:
            # So do the releases that are rows of one table.
            return paths.DOWNLOADS / fingerprint(self.locations[: -self.indexes])
        return paths.DOWNLOADS / (self.origin if self.locations else f"release-{self.source.release}")

    def files(self, of_index: bool = False) -> list[Path]:
        return [Path(file["path"]) for file in self.receipt()["files"] if file.get("is_index", False) == of_index]

    def every_file(self) -> list[Path]:
        return [*self.files(), *self.files(of_index=True)]

    def is_done(self, others_done: Callable[[Job], bool], readers: Sequence[Job]) -> bool:
        has_receipt = super().is_done(others_done, readers)
        return has_receipt and (all(path.exists() for path in self.every_file()) or all(map(others_done, readers)))

    def check(self, study: LedgerStudy) -> None:
        for location in self.locations:
            if not is_url(location) and study.signatures[location] is None:
                raise InputError(
                    location,
                    f"there is no readable file here, and it is the source of {self.label}",
                    f"Correct the path: those in {study.config.releases} start from that table's folder, "
                    "and those in the config from the working directory.",
                )

    def describe_source(self) -> str:
        if not self.locations:
            return f"{self.database} {self.source.release}, from sources.mirrors"
        return "; ".join(_without_secrets(place) if is_url(place) else place for place in self.locations)


class Ingest(Job):
    """Stream a release or a dataset into an immutable layer."""

    rule = "ingest"
    action = "plmflow.ledger.jobs:ingest"
    download: Download
    parent: "Ingest | None"
    every_download: list[Download]
    """The study's downloads, since a dataset or a split may come from the same archive as this layer."""

    @property
    def history(self) -> list["Ingest"]:
        return [*self.parent.history, self] if self.parent else [self]

    def is_done(self, others_done: Callable[[Job], bool], readers: Sequence[Job]) -> bool:
        # A layer holds only what is new, so it is of no use without those before it.
        return super().is_done(others_done, readers) and (not self.parent or others_done(self.parent))

    def check(self, study: LedgerStudy) -> None:
        # `ledger.malformed` is in no key, so going back to `refuse` runs no job that would notice.
        is_stored = study.config.ledger.malformed == "refuse" and self.is_done(lambda _: True, [])
        if is_stored and (rejected := read_document(self.folder() / MANIFEST, "layer")["rejected"]):
            raise rejected_records_error(self.folder(), self.label, rejected)


class Summary(Target):
    """Count the sets of a release, or the records of a dataset."""

    rule = "summary"
    action = "plmflow.ledger.jobs:summary"
    layer: Ingest


class LedgerPlan:
    def __init__(self, plan: Plan[LedgerSections]) -> None:
        self._plan, config = plan, plan.study.config
        self._downloads: list[Download] = plan.main.of(_every_download)
        self.layers: dict[str, Ingest] = {}
        """The layer of each year and each dataset."""
        parent = None
        for release in plan.study.releases:
            parent = self._layer("ledger", release.year, release, config.sources.database, parent)
        for name, dataset in config.datasets.items():
            self._layer("datasets", name, dataset, dataset.database or config.sources.database, None)
        plan.groups["ledger"] = plan.jobs_of(Summary)
        years = [release.year for release in plan.study.releases]
        plan.offer(r"results/(?:ledger|copep)/([^/]+)/.*", "year", years, f" A new one is a line in {config.releases}.")
        plan.offer(r"results/datasets/([^/]+)/.*", "dataset", config.datasets)

    def download(
        self, label: str, source: Source, database: Database, stored_as: StoredAs, previous: Download | None = None
    ) -> Download:
        study = self._plan.study
        locations = study.locations(source)
        # An address such as current_release/ gives another file for each release. Mirrors all give the same.
        places = [(place, source.release) if is_url(place) else study.signatures[place] for place in locations]
        indexes = len(locations) - len(split_list(source.source))
        origin = fingerprint(places or {"database": database, "release": source.release}, *filter(None, [indexes]))
        columns = study.config.sources.columns if isinstance(source, Release) else getattr(source, "columns", None)
        # Naming a new table's columns leaves the releases that are not tables as they are.
        columns = columns if columns and any(map(is_named_as_table, locations)) else Columns()
        row = (origin, database, source.release, source.md5, source.records, stored_as, *layout_of(columns, indexes))
        key = fingerprint(row, previous.key if previous else None)
        about = source, locations, database, origin, stored_as, previous, columns, indexes
        job = self._plan.add(Download(label, key, [], f"fetch {label}", *about))
        self._plan.details[job] = f": {job.describe_source()}"
        self._downloads.append(job)
        return job

    def _layer(self, section: str, name: str, source: Source, database: Database, parent: Ingest | None) -> Ingest:
        plan, config = self._plan, self._plan.study.config
        download = self.download(name, source, database, "layer", parent.download if parent else None)
        needs = [download, parent] if parent else [download]
        layer = plan.add(Ingest(name, download.key, needs, f"ingest {name}", download, parent, self._downloads))
        self.layers[name] = layer

        key = fingerprint(layer.key, (config.ledger.identity, config.ledger.multiplicity), config.simulated)
        path = paths.RESULTS / section / name / "summary.json"
        plan.add(Summary(name, key, [layer], f"count the records of {name}", path, layer))
        return layer


def _every_download(plan: Plan[LedgerSections]) -> list[Download]:
    """Start the one list that the main study and its experiments all add to."""
    return []


def layout_of(columns: Columns, indexes: int) -> list[Document]:
    """Return what decides how a table is read, for a key or a name. By default there is nothing."""
    layout = columns.model_dump(exclude_defaults=True) | ({"indexes": indexes} if indexes else {})
    return [layout] if layout else []


def releases_behind(layers: Iterable[Ingest]) -> list[Document]:
    return [
        {"year": layer.label, "release": layer.download.source.release, "layer": layer.folder().name}
        for layer in layers
    ]


def rejected_records_error(layer: Path, label: str, count: int) -> InputError:
    cause = f"{label} has the {count:,} malformed records listed here"
    return InputError(layer / REJECTED, cause, "Correct them, or set 'ledger.malformed: set_aside'.")


def _without_secrets(url: str) -> str:
    """Drop the password or the token that an address may carry."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
