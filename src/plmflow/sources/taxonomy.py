"""NCBI's taxonomy, and UniProt's list of species codes."""

import io
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

from plmflow.core.errors import InputError
from plmflow.core.locations import text_of
from plmflow.sources.folders import contents_of, files_under, plain_name, streams_of

SPECIES_LIST = "speclist.txt"
TAXDUMP = "https://ftp.ncbi.nlm.nih.gov/pub/taxonomy/taxdump_archive/taxdmp_2024-01-01.zip"

RANKS = ("domain", "kingdom", "phylum", "class", "order", "family", "genus", "species")

# These are known by number, since NCBI renamed their ranks in 2025.
_DOMAINS = {2: "Bacteria", 2157: "Archaea", 2759: "Eukaryota", 10239: "Viruses"}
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

    def find(self, typed: Collection[str]) -> dict[str, int]:
        """Look up taxa by number or by name. A scientific name goes before any other, and a domain's before both."""
        wanted = {text.casefold() for text in typed if not text.isdecimal()}
        named: dict[str, list[tuple[tuple[bool, bool], int, str]]] = {}
        for taxon, (name, unique, kind) in self._rows("names.dmp", 3) if wanted else ():
            if name.casefold() in wanted:
                rank = taxon in _DOMAINS, kind == "scientific name"
                named.setdefault(name.casefold(), []).append((rank, taxon, unique or name))
        found = {}
        for text in typed:
            if text.isdecimal() and (taxon := self._merged.get(int(text), int(text))) in self._parents:
                found[text] = taxon
                continue
            candidates = named.get(text.casefold(), [])
            best = {taxon: name for rank, taxon, name in candidates if rank == max(candidates)[0]}
            if len(best) != 1:
                choices = " and ".join(f"{taxon} ({name})" for taxon, name in best.items())
                cause = f"it is the name of {choices}" if best else f"the taxonomy in {self._folder} does not have it"
                raise InputError(f"the taxon '{text}'", cause, "Give its number, or its scientific name, from NCBI.")
            (found[text],) = best
        return found

    def below(self, taxa: Collection[int]) -> set[int]:
        """Return these taxa and all their descendants, under their present numbers and their former ones."""
        found, waiting = set(), list(taxa)
        while waiting:
            if (taxon := waiting.pop()) not in found:
                found.add(taxon)
                waiting += self._children.get(taxon, ())
        return found

    def every_taxon(self) -> list[int]:
        return sorted({*self._parents, *(old for old, new in self._merged.items() if new in self._parents)})

    def domains(self) -> dict[str, set[int]]:
        return {name: self.below([taxon]) for taxon, name in _DOMAINS.items()}

    @cached_property
    def _children(self) -> dict[int, list[int]]:
        children: dict[int, list[int]] = {}
        for child, parent in (self._parents | self._merged).items():
            children.setdefault(parent, []).append(child)
        return children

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
