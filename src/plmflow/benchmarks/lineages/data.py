"""Finding each validation protein's lineage from its header, in NCBI's taxonomy and UniProt's list of species codes."""

import io
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

import pyarrow as pa

from plmflow.benchmarks.data import BenchmarkData, BenchmarkPart, Contents
from plmflow.benchmarks.downloads import PinnedFile
from plmflow.benchmarks.folders import contents_of, files_under, plain_name, streams_of
from plmflow.core.documents import Document
from plmflow.core.errors import InputError
from plmflow.core.locations import text_of
from plmflow.corpus.validation_set import distinct_sequences

log = logging.getLogger(__name__)

SPECIES_LIST = "speclist.txt"
# UniProt's list is of its current release; a code keeps its species. Neither has a published checksum.
ADDRESSES = (
    "https://ftp.ncbi.nlm.nih.gov/pub/taxonomy/taxdump_archive/taxdmp_2024-01-01.zip",
    f"https://ftp.uniprot.org/pub/databases/uniprot/current_release/knowledgebase/complete/docs/{SPECIES_LIST}",
)

RANKS = ("domain", "kingdom", "phylum", "class", "order", "family", "genus", "species")

# These are Bacteria, Archaea, Eukaryota and Viruses, whose ranks NCBI renamed in 2025.
_DOMAINS = (2, 2157, 2759, 10239)
_SPECIES_LINE = re.compile(r"^([A-Z0-9]{1,5}) +[A-Z] +(\d+): N=", re.MULTILINE)
_DUMP = re.compile(r"(new_)?taxdu?mp.*\.(tar\.gz|tgz|zip)")


class Taxonomy:
    def __init__(self, folder: Path) -> None:
        self._folder, self._files = folder, files_under(folder)
        self._parents: dict[int, int] = {}
        self._ranks: dict[int, str] = {}
        for taxon, (parent, rank) in self._rows("nodes.dmp", 2):
            self._parents[taxon] = self._taxon(parent, "nodes.dmp")
            if rank in RANKS[1:] or taxon in _DOMAINS:
                self._ranks[taxon] = RANKS[0 if taxon in _DOMAINS else RANKS.index(rank)]
        if not self._parents:
            raise InputError(folder, "it holds no nodes.dmp", "Put NCBI's taxdump there, packed or unpacked.")
        self._merged = {old: self._taxon(new, "merged.dmp") for old, (new,) in self._rows("merged.dmp", 1)}

    def species_codes(self) -> dict[str, int]:
        """Read UniProt's list of species codes. The answer is empty if the folder has no such list."""
        for file in (file for file in self._files if plain_name(file) == SPECIES_LIST):
            for stream in streams_of(file):
                if codes := _SPECIES_LINE.findall(text_of(contents_of(stream), file)):
                    return {code: int(taxon) for code, taxon in codes}
            raise InputError(file, "it lists no species code", "Download it again from UniProt.")
        return {}

    def lineage(self, taxon: int) -> list[int]:
        """List a taxon's ancestors at the main ranks, from its domain down. An unknown taxon has none."""
        ancestors: dict[int, None] = {}
        taxon = self._merged.get(taxon, taxon)
        while taxon in self._parents and taxon not in ancestors:
            ancestors[taxon], taxon = None, self._parents[taxon]
        ranked = [ancestor for ancestor in reversed(ancestors) if ancestor in self._ranks]
        return ranked if ranked and ranked[0] in _DOMAINS else []

    def rank(self, taxon: int) -> str:
        return self._ranks[taxon]

    def names(self, taxa: Collection[int]) -> dict[int, str]:
        rows = self._rows("names.dmp", 3)
        names = {taxon: name for taxon, (name, _, kind) in rows if taxon in taxa and kind == "scientific name"}
        if unnamed := set(taxa) - set(names):
            raise InputError(self._folder, f"no names.dmp here names taxon {min(unnamed)}", "Use one whole taxdump.")
        return names

    def _rows(self, name: str, fields: int) -> Iterator[tuple[int, list[str]]]:
        unpacked = [file for file in self._files if plain_name(file) == name]
        for file in (unpacked or [file for file in self._files if _DUMP.fullmatch(file.name)])[:1]:
            for stream in streams_of(file, name.__eq__):
                for line in io.TextIOWrapper(io.BufferedReader(stream, 1 << 20), "utf-8", "replace"):
                    taxon, *cells = line.removesuffix("\n").removesuffix("\t|").split("\t|\t", fields + 1)
                    if len(cells) >= fields:
                        yield self._taxon(taxon, name), cells[:fields]
                    elif line.strip():
                        raise InputError(stream.place, f"{line[:40]!r} is no row of {name}", "Download it again.")

    def _taxon(self, cell: str, name: str) -> int:
        if not cell.isdecimal():
            raise InputError(f"{self._folder}, {name}", f"{cell[:40]!r} is no taxon's number", "Download it again.")
        return int(cell)


PART = "validation"

# A header is ACCESSION|ENTRY_CODE, with or without the database before it.
_SPECIES_CODE = re.compile(r"(?:\S*\|)?(?!UniRef)[A-Za-z0-9]+_([A-Z0-9]{1,5})(?:\s|$)")
_NO_SPECIES = "no species in the header"


def downloads() -> list[PinnedFile]:
    return [PinnedFile(address.rpartition("/")[2], address) for address in ADDRESSES]


def read(folder: Path, scratch: Path, records: Sequence[pa.RecordBatch], seed: int) -> Contents:
    """Group the validation set's `records`, which have their whole headers. `seed` fixes their masks."""
    return Contents([PART], [_map_proteins(Taxonomy(folder), records, seed)])


def _map_proteins(taxonomy: Taxonomy, records: Sequence[pa.RecordBatch], seed: int) -> BenchmarkPart:
    codes = taxonomy.species_codes()
    lineage_of = cache(taxonomy.lineage)
    lineages: dict[str, list[int]] = {}
    unknown: dict[str, str] = {}
    for record in (record for batch in records for record in batch.to_pylist()):
        sequence = record["sequence"]
        code = (_SPECIES_CODE.match(record["identifier"]) or ["", ""])[1]
        if lineage := lineage_of(record["taxon"] or 0) or lineage_of(codes.get(code, 0)):
            # A sequence that several species share counts for what they have in common.
            lineages[sequence] = [taxon for taxon in lineages.get(sequence, lineage) if taxon in lineage]
        else:
            unknown[sequence] = code or (f"taxon {record['taxon']}" if record["taxon"] else _NO_SPECIES)
    proteins = distinct_sequences(records)
    sequences = proteins["sequence"].to_pylist()
    listed = [lineages.get(sequence, []) for sequence in sequences]
    unmapped = Counter(unknown.get(text, "several domains") for text in sequences if not lineages.get(text))
    about = {
        "seed": seed,
        "proteins": len(proteins),
        "unmapped": unmapped.total(),
        "unmapped_by_species": dict(sorted(unmapped.items())),
        "groups": _groups(taxonomy, listed),
    }
    hint = "" if codes else f", and there is no {SPECIES_LIST}"
    shortfall = f"{unmapped.total():,} of {len(proteins):,} proteins have no lineage{hint}" if unmapped else ""
    table = proteins.append_column("lineage", pa.array(listed, pa.list_(pa.int64())))
    return BenchmarkPart(PART, {"proteins": table}, about, shortfall=shortfall)


def _groups(taxonomy: Taxonomy, lineages: list[list[int]]) -> list[Document]:
    """List the groups by rank, and within a rank the largest first."""
    sizes = Counter(taxon for lineage in lineages for taxon in lineage)
    parents = {child: parent for lineage in lineages for parent, child in pairwise(lineage)}
    names = taxonomy.names(sizes)
    groups: list[Document] = [
        {
            "taxon": taxon,
            "name": names[taxon],
            "rank": taxonomy.rank(taxon),
            "depth": RANKS.index(taxonomy.rank(taxon)) + 1,
            "parent": parents.get(taxon),
            "proteins": size,
        }
        for taxon, size in sizes.items()
    ]
    return sorted(groups, key=lambda group: (group["depth"], -group["proteins"], group["taxon"]))


def composition_of(data: BenchmarkData) -> Document:
    about = {name: value for name, value in data.about(PART).items() if name != "seed"}
    return data.coverage() | {"missing": list(about["unmapped_by_species"])} | about
