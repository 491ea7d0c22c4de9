"""A made-up species for each simulated family, in NCBI's taxdump and UniProt's speclist.txt."""

from pathlib import Path

from plmflow.benchmarks.lineages.taxonomy import SPECIES_LIST
from plmflow.demo.archives import NOTICE, write_tar
from plmflow.demo.history import FAMILIES, Protein

# The domains are the real ones, since they are known by number.
_DOMAINS = [(2759, "Eukaryota", "E")] * 5 + [(2, "Bacteria", "B")] * 2 + [(2157, "Archaea", "A")]
_FAMILIES_IN = {"kingdom": 4, "phylum": 2, "class": 1, "species": 1}


def validation_header(protein: Protein) -> str:
    """As in AMPLIFY's validation set: ACCESSION|ENTRY, with no taxon."""
    return f"{protein.accession}|{protein.accession}_{_code(protein.family)} simulated"


def write_taxonomy(folder: Path) -> None:
    nodes, species = {1: (1, "no rank", "root")}, []
    for family in range(FAMILIES):
        domain, name, letter = _DOMAINS[family * len(_DOMAINS) // FAMILIES]
        nodes[parent := domain] = 1, "superkingdom", name
        for level, (rank, size) in enumerate(_FAMILIES_IN.items(), start=1):
            taxon = 90_000_000 + domain * 1000 + level * 100 + family // size
            nodes[taxon] = parent, rank, f"Simulated {rank} {letter}{family // size}"
            parent = taxon
        species.append(f"{_code(family)} {letter} {parent}: N={nodes[parent][2]}\n")
    tables: dict[str, list[tuple[object, ...]]] = {
        "nodes.dmp": [(taxon, parent, rank, "") for taxon, (parent, rank, _) in nodes.items()],
        "names.dmp": [(taxon, name, "", "scientific name") for taxon, (_, _, name) in nodes.items()],
        "merged.dmp": [],
    }
    dump = {name: "".join("\t|\t".join(map(str, row)) + "\t|\n" for row in rows) for name, rows in tables.items()}
    write_tar(folder / "taxdump.tar.gz", {name: text.encode() for name, text in dump.items()})
    (folder / SPECIES_LIST).write_text(f"{NOTICE}\n(1) Real organism codes\n\n{''.join(species)}")


def _code(family: int) -> str:
    return f"SIM{family:02d}"
