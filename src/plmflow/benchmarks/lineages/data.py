"""Finding each validation protein's lineage from its header, in NCBI's taxonomy and UniProt's list of species codes."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

import pyarrow as pa

from plmflow.benchmarks.data import BenchmarkData, BenchmarkPart, Contents
from plmflow.benchmarks.downloads import PinnedFile
from plmflow.core.documents import Document
from plmflow.corpus.validation_set import distinct_sequences
from plmflow.sources.taxonomy import RANKS, SPECIES_LIST, TAXDUMP, Taxonomy

# UniProt's list is of its current release; a code keeps its species. Neither has a published checksum.
ADDRESSES = (
    TAXDUMP,
    f"https://ftp.uniprot.org/pub/databases/uniprot/current_release/knowledgebase/complete/docs/{SPECIES_LIST}",
)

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
