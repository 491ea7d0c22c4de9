"""A benchmark's data, checked and stored as Parquet in a folder named by its contents."""

import logging
import re
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from plmflow.core.arrow import read_stored, unpack_strings
from plmflow.core.atomic import build_once
from plmflow.core.documents import Document, read_document, write_document
from plmflow.core.errors import InputError
from plmflow.core.fingerprint import fingerprint
from plmflow.sources.folders import SIMULATED

log = logging.getLogger(__name__)

_MANIFEST = "benchmark.json"


@dataclass(frozen=True)
class BenchmarkPart:
    """An assay or a task, as it was read."""

    name: str
    tables: dict[str, pa.Table]
    about: Document = field(default_factory=dict)
    verified: bool = False
    """Whether its files have the published checksums."""
    shortfall: str = ""
    """Why it is less than the published part, if it is known to be."""


@dataclass(frozen=True)
class Contents:
    expected: list[str]
    """The names of all the parts of the whole benchmark."""
    parts: Iterable[BenchmarkPart]
    shortfalls: dict[str, str] = field(default_factory=dict)
    """What is lacking in files that belong to no one part, by the file's name."""


@dataclass(frozen=True)
class BenchmarkData:
    folder: Path

    @classmethod
    def store(cls, name: str, source: Path, read: Callable[[Path, Path], Contents], root: Path) -> "BenchmarkData":
        """Store the benchmark's data. The function `read` is given `source`, and a folder to unpack things in."""
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=root) as temporary:
            scratch = Path(temporary)
            contents = read(source, scratch)
            found = {part.name: _write(part, scratch) for part in contents.parts}
            if not found:
                remedy = "docs/evaluation.md lists the files that it should hold."
                raise InputError(source, f"it holds no part of {name}", remedy)
            manifest: Document = {
                "benchmark": name,
                "simulated": ((source if source.is_dir() else source.parent) / SIMULATED).exists(),
                "parts": {part: found[part] for part in contents.expected if part in found},
                "missing": [part for part in contents.expected if part not in found],
                "shortfalls": contents.shortfalls,
            }

            def fill(draft: Path) -> None:
                for file in {file for part in found.values() for file in part["tables"].values()}:
                    (scratch / file).rename(draft / file)
                write_document(draft / _MANIFEST, "benchmark", manifest)

            data = cls(root / fingerprint(manifest))
            build_once(data.folder, fill)
        data._warn_of_gaps(source)
        return data

    @cached_property
    def manifest(self) -> Document:
        return read_document(self.folder / _MANIFEST, "benchmark")

    @property
    def name(self) -> str:
        name: str = self.manifest["benchmark"]
        return name

    @property
    def parts(self) -> list[str]:
        return list(self.manifest["parts"])

    def about(self, part: str) -> Document:
        about: Document = self.manifest["parts"][part]["about"]
        return about

    def tables(self, part: str) -> dict[str, pa.Table]:
        files = self.manifest["parts"][part]["tables"]
        return {name: read_stored(self.folder / file) for name, file in files.items()}

    def coverage(self) -> Document:
        """Return the keys in which every result says how much of the benchmark it covers."""
        parts = self.manifest["parts"]
        missing = self.manifest["missing"]
        partial = {name: part["shortfall"] for name, part in parts.items() if part["shortfall"]}
        partial |= self.manifest["shortfalls"]
        return {
            "complete": not missing and not partial,
            "missing": missing,
            "partial": partial,
            "verified": all(part["verified"] for part in parts.values()),
            "simulated": self.manifest["simulated"],
            "data": self.folder.name,
        }

    def _warn_of_gaps(self, source: Path) -> None:
        if missing := self.manifest["missing"]:
            whole = len(missing) + len(self.parts)
            names = ", ".join(missing[:5]) + ", ..." * (len(missing) > 5)
            log.warning("%s: %d of the %d parts of %s are missing: %s", source, len(missing), whole, self.name, names)
        for name, shortfall in self.coverage()["partial"].items():
            log.warning("%s: %s: %s", source, name, shortfall)


def as_protein(sequence: str) -> str:
    """Keep only the letters A to Z, as the ledger does. Scoring itself uses the sequence as it was published."""
    return re.sub(r"[^A-Z]", "X", sequence.rstrip("*")) or "X"


def digest_of(sequence: str) -> str:
    return xxhash.xxh3_128_hexdigest(as_protein(sequence).encode())


def _write(part: BenchmarkPart, folder: Path) -> Document:
    files = {}
    for name, table in part.tables.items():
        digest = xxhash.xxh3_64(str(table.column_names).encode())
        for column in table.columns:
            _absorb(digest, column.combine_chunks())
        files[name] = f"{digest.hexdigest()}.parquet"
        pq.write_table(table, folder / files[name], compression="zstd")
    return {"about": part.about, "verified": part.verified, "shortfall": part.shortfall, "tables": files}


def _absorb(digest: xxhash.xxh3_64, values: pa.Array) -> None:
    """Hash a table's values. The file's bytes would not do, since they change with PyArrow's version."""
    if pa.types.is_list(values.type):
        digest.update(values.offsets.to_numpy().tobytes())
        _absorb(digest, values.values)
    elif values.type in (pa.string(), pa.large_string()):
        digest.update(b"".join(array.tobytes() for array in unpack_strings(values)))
    else:
        digest.update(values.to_numpy(zero_copy_only=False).tobytes())
