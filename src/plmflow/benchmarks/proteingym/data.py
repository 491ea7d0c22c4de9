"""The reference file and the assays, zipped as published or unpacked."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from plmflow.benchmarks import mutants
from plmflow.benchmarks.data import BenchmarkData, BenchmarkPart, Contents
from plmflow.benchmarks.downloads import PinnedFile
from plmflow.core.checksums import checksum_of
from plmflow.core.documents import Document
from plmflow.core.errors import InputError
from plmflow.core.tables import Row, Sheet
from plmflow.sources.folders import SIMULATED, files_under, plain_name, sheet_of, streams_of
from plmflow.sources.records import normalise

log = logging.getLogger(__name__)

REFERENCE, ASSAY_FOLDER = "DMS_substitutions.csv", "DMS_ProteinGym_substitutions"
ARCHIVE = f"{ASSAY_FOLDER}.zip"
# These are the files of version 1.3.
ADDRESS = "https://zenodo.org/records/15293562/files/"
SHA256 = {
    REFERENCE: "a8f498011532a74aa9fe556a50555a75e928c5837d19c06a87592ae04049b308",
    ARCHIVE: "3a83766254ac9ac9984ec25cb73c6e010ea4418f5e35f143933e6b6e6473b921",
}

_PUBLISHED_ASSAYS = 217
_REFERENCE_COLUMNS = ("DMS_id", "target_seq", "UniProt_ID", "coarse_selection_type")
_ASSAY_COLUMNS = (mutants.COLUMN, "DMS_score", "DMS_score_bin")


@dataclass(frozen=True)
class _Assay:
    name: str
    about: Document
    stated_mutants: int | None


def read(folder: Path, scratch: Path) -> Contents:
    files = files_under(folder)
    reference = next((file for file in files if plain_name(file) == REFERENCE), None)
    if not reference:
        raise InputError(folder, f"it holds no {REFERENCE}", "Put ProteinGym's reference file beside the assays.")
    assays: dict[str, _Assay] = {}
    names: dict[str, None] = {}
    for row in sheet_of(reference, _REFERENCE_COLUMNS):
        assay = _describe(row)
        file_name = row.get("DMS_filename") or f"{assay.name}.csv"
        if assay.name in names or file_name in assays:
            raise InputError(row.place, f"{assay.name} or its file is listed twice", "Keep one.")
        assays[file_name], names[assay.name] = assay, None
    is_cut = len(names) < _PUBLISHED_ASSAYS and not (folder / SIMULATED).exists()
    shortfalls = {REFERENCE: f"it lists {len(names)} assays, not ProteinGym's {_PUBLISHED_ASSAYS}"} if is_cut else {}
    return Contents(list(names), _parts(folder, files, assays, _is_published(reference)), shortfalls)


def _describe(row: Row) -> _Assay:
    try:
        sequence = normalise(row.text("target_seq"))
    except ValueError as error:
        raise InputError(row.place, f"target_seq {error}", "Correct it.") from None
    start, end, stated = (
        row.integer(column) if row.get(column) else None
        for column in ("MSA_start", "MSA_end", "DMS_total_number_mutants")
    )
    about = {
        "sequence": sequence,
        "protein": row.text("UniProt_ID"),
        "category": row.text("coarse_selection_type"),
        "msa_range": [max(start or 1, 1), min(end or len(sequence), len(sequence))],
    }
    return _Assay(row.text("DMS_id"), about, stated)


def _parts(folder: Path, files: list[Path], assays: dict[str, _Assay], is_published: bool) -> Iterator[BenchmarkPart]:
    waiting = dict(assays)
    for archive in (file for file in files if file.name == ARCHIVE):
        verified = is_published and _is_published(archive)
        for stream in streams_of(archive, waiting.__contains__):
            yield _read_assay(waiting.pop(stream.file_name), sheet_of(stream, _ASSAY_COLUMNS), verified)
    for file in files:
        name = plain_name(file)
        is_among_assays = file.parent.name in (ASSAY_FOLDER, "assays")
        # Models' scores are published under the assays' own file names.
        if name in waiting and (is_among_assays or file.parent == folder or _has_measurements(file)):
            yield _read_assay(waiting.pop(name), sheet_of(file, _ASSAY_COLUMNS), verified=False)
        elif is_among_assays and name.endswith(".csv") and name not in (*assays, REFERENCE):
            log.warning("%s is left out, since %s does not list it", file, REFERENCE)


def _read_assay(assay: _Assay, sheet: Sheet, verified: bool) -> BenchmarkPart:
    listed, fitness, is_fit = [], [], []
    for row in sheet:
        listed.append(mutants.Mutant.parse(row.text(mutants.COLUMN), row.place, assay.about["sequence"]))
        fitness.append(row.number("DMS_score"))
        is_fit.append(row.integer("DMS_score_bin"))
        if is_fit[-1] not in (0, 1):
            raise InputError(row.place, f"DMS_score_bin is {is_fit[-1]}", "It should be 0 or 1.")
    if not listed:
        raise InputError(sheet.place, "it lists no mutant", "Copy it again, or remove it.")
    table = mutants.as_table(listed).append_column("fitness", [fitness])
    table = table.append_column("is_fit", pa.array(is_fit, pa.int8()))
    is_whole = assay.stated_mutants in (None, len(listed))
    shortfall = "" if is_whole else f"it has {len(listed):,} mutants, and {REFERENCE} says {assay.stated_mutants:,}"
    return BenchmarkPart(assay.name, {"mutants": table}, assay.about, verified, shortfall)


def _has_measurements(file: Path) -> bool:
    return any(b"dms_score" in stream.head.lower() for stream in streams_of(file))


def _is_published(file: Path) -> bool:
    return checksum_of(file, "sha256") == SHA256.get(file.name)


def downloads() -> list[PinnedFile]:
    return [PinnedFile(name, ADDRESS + name, sha256=sha256) for name, sha256 in SHA256.items()]


def test_proteins(data: BenchmarkData, assay: str) -> list[tuple[str, str]]:
    return [(data.about(assay)["protein"], data.about(assay)["sequence"])]
