"""NCBI's taxonomy, and UniProt's list of species codes."""

import io
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from plmflow.benchmarks.folders import contents_of, files_under, plain_name, streams_of
from plmflow.core.errors import InputError
from plmflow.core.text import text_of

SPECIES_LIST = "speclist.txt"
# UniProt's list is of its current release; a code keeps its species. Neither has a published checksum.
ADDRESSES = (
    "https://ftp.ncbi.nlm.nih.gov/pub/taxonomy/taxdump_archive/taxdmp_2024-01-01.zip",
    f"https://ftp.uniprot.org/pub/databases/uniprot/current_release/knowledgebase/complete/docs/{SPECIES_LIST}",
)

RANKS = ("domain", "kingdom", "phylum", "class", "order", "family", "genus", "species")

# Bacteria, Archaea, Eukaryota and Viruses, whose ranks NCBI renamed in 2025.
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
        """Empty if the folder has no list."""
        for file in (file for file in self._files if plain_name(file) == SPECIES_LIST):
            for stream in streams_of(file):
                if codes := _SPECIES_LINE.findall(text_of(contents_of(stream), file)):
                    return {code: int(taxon) for code, taxon in codes}
            raise InputError(file, "it lists no species code", "Download it again from UniProt.")
        return {}

    def lineage(self, taxon: int) -> list[int]:
        """Its ancestors at the main ranks, from its domain down. Empty if it is unknown or in no domain."""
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
