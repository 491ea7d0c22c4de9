"""A study: the config, the releases and the state of the local sources, read once."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Generic, TypeVar

import xxhash

from plmflow.core import paths
from plmflow.core.documents import Document, read_document, update_document
from plmflow.core.errors import InputError
from plmflow.core.fingerprint import fingerprint
from plmflow.core.locations import every_file_under, files_matching, resolve, split_list
from plmflow.core.settings import Deciding, Neutral, Settings
from plmflow.methods.config import MethodConfig
from plmflow.sources.config import Source
from plmflow.sources.releases import Release

# This variable names the frozen study. A job may start weeks after it was planned, when the config has changed.
FROZEN_STUDY = "PLMFLOW_STUDY"


# Reading up to this much of each source keeps planning quick.
_SMALL_FILE_BYTES = 32 << 20


class CommonSections(Settings):
    """The keys of the config that every feature knows. Each feature's `config.py` adds its own in a subclass."""

    releases: Deciding[str] = "config/releases.tsv"
    """The path of the table of releases."""
    simulated: Deciding[bool] = False
    """Whether to mark every result as coming from simulated data."""
    targets: Neutral[str] = "config/targets/all.txt"
    """The path of the list of targets that `snakemake figures` builds."""


Sections = TypeVar("Sections", bound=CommonSections, covariant=True)


@dataclass(frozen=True)
class Study(Generic[Sections]):
    config: Sections
    releases: list[Release]
    signatures: dict[str, str | None]
    """For each local source, a value that changes when it is edited; None if it was never seen."""
    method_configs: dict[str, MethodConfig]
    """Every method that can be asked for."""
    experiments: "Mapping[str, Study[Sections]]" = field(default_factory=dict)
    """The study of each experiment. They all share this one's `signatures`."""
    overrides: Document = field(default_factory=dict)
    """What `--config` and `--configfile` laid over the config."""

    def freeze(self) -> None:
        """Store the study in a file, from which this process's jobs will read it."""
        frozen = self._as_document() | {"signatures": self.signatures}
        frozen["experiments"] = {name: study._as_document() for name, study in self.experiments.items()}
        path = paths.STUDIES / f"{fingerprint(frozen)}.json"
        update_document(path, "study", frozen)
        os.environ[FROZEN_STUDY] = str(path)

    def _as_document(self) -> Document:
        return {
            "config": self.config.model_dump(mode="json"),
            "releases": [release.model_dump(mode="json") for release in self.releases],
            "code": {
                component.source: component.code
                for method in self.method_configs.values()
                for component in method.components
                if component.code
            },
        }

    def remember(self, locations: Iterable[str]) -> None:
        """Keep these sources' signatures, for when the files are gone."""
        for location in locations:
            if signature := self.signatures.get(location):
                update_document(_memory_of(location), "signature", {"location": location, "signature": signature})

    def locations(self, source: Source) -> list[str]:
        """List a source's files, and then any index's. A release's paths start from its table."""
        table_folder = Path(resolve(self.config.releases, Path())).parent
        folder, index = (table_folder, source.index) if isinstance(source, Release) else (Path(), "")
        return [resolve(location, folder) for location in split_list(f"{source.source};{index}")]


def signature_of(location: str) -> str | None:
    """Return a small file's digest, or a large one's size and time. A false alarm costs one reading of the file."""
    path = Path(location)
    try:
        if path.is_dir():
            return _signature_of_files(sorted(every_file_under(path)), path)
        if (matches := files_matching(location)) != [location]:
            files = [Path(match) for match in matches]
            return _signature_of_files(files, Path(os.path.commonpath(files))) if files else None
        status = path.stat()
        if status.st_size <= _SMALL_FILE_BYTES:
            return xxhash.xxh3_128_hexdigest(path.read_bytes()) if path.is_file() else None
    except OSError:
        return None
    return f"{path.name}:{status.st_size}:{status.st_mtime_ns}"


def _signature_of_files(found: Iterable[Path], folder: Path) -> str:
    files = {file: file.stat() for file in found if file.is_file()}
    is_small = sum(status.st_size for status in files.values()) <= _SMALL_FILE_BYTES
    marks = (signature_of(str(file)) if is_small else (stat.st_size, stat.st_mtime_ns) for file, stat in files.items())
    return fingerprint([(str(file.relative_to(folder)), mark) for file, mark in zip(files, marks, strict=True)])


def _memory_of(location: str) -> Path:
    return paths.SIGNATURES / f"{fingerprint(location)}.json"


def recall(location: str) -> str | None:
    """Return the signature that a source had when it was last seen, since deleting a source changes no result."""
    memory = _memory_of(location)
    try:
        return str(read_document(memory, "signature")["signature"])
    except InputError:
        return None


def provenance(
    study: Study[CommonSections], inputs: Document, settings: Document, packages: Iterable[str] = (), **more: object
) -> Document:
    """Return the block in which a result says where it came from."""
    tools = {name: version(name) for name in ("plmflow", *packages)}
    return {"simulated": study.config.simulated, "inputs": inputs, "settings": settings, "tools": tools, **more}
