"""The filters on real proteins and NCBI's real taxonomy, against a count made with Biopython."""

import csv
import lzma
import re
import tarfile
from collections import Counter
from pathlib import Path

import pytest
from Bio.SeqIO.FastaIO import SimpleFastaParser

from plmflow.core.errors import InputError
from plmflow.corpus.plan import CorpusPlan

from support.data import extract, shared
from support.workdir import build, current_plan, plmflow

pytestmark = pytest.mark.slow

TAXDUMP = Path("taxonomy/taxdump_2013")
BY_SEQUENCE = {"min_length": 50, "max_length": 1500, "max_ambiguous": 0.002}


@pytest.fixture
def lineage_of(workdir, monkeypatch):
    monkeypatch.setattr("plmflow.homology.mmseqs.Mmseqs.search", lambda *_: iter(()))
    with tarfile.open(shared("taxonomy.tar.xz")) as archive:
        extract(archive, ".")
    parents = {}
    for name in ("nodes.dmp", "merged.dmp"):
        parents |= dict(map(int, line.split("|")[:2]) for line in (TAXDUMP / name).read_text().splitlines())

    def lineage(taxon):
        return {taxon} | (lineage(parents[taxon]) if parents.get(taxon, 1) != 1 else set())

    return lineage


def assert_counts(capfd, year, path, lineage_of, wanted, excluded):
    with Path(path).open() as file:
        records = {(header.split()[0], sequence): header for header, sequence in SimpleFastaParser(file)}
    dropped, kept, no_taxon = Counter(), set(), 0
    for (name, sequence), header in records.items():
        taxon = re.search(r" OX=(\d+)", header)
        lineage, no_taxon = lineage_of(int(taxon[1])) if taxon else set(), no_taxon + (not taxon)
        fails = {
            "min_length": len(sequence) < 50,
            "max_length": len(sequence) > 1500,
            "max_ambiguous": len(re.findall("[XBZJ]", sequence)) > 0.002 * len(sequence),
            "exclude_taxa": lineage & excluded,
            "taxa": wanted and not lineage & wanted,
        }
        dropped.update([cause for cause in fails if fails[cause]][:1])
        kept |= set() if any(fails.values()) else {(name, sequence)}
    build(job := current_plan().of(CorpusPlan).corpus(year, "release"))
    counts = job.receipt()["selection"]
    assert (+Counter(counts["dropped"]), counts["no_taxon"], counts["kept"]) == (dropped, no_taxon, len(kept))
    rows = plmflow(capfd, "export", "--year", year, "--set", "release", "--format", "tsv", "--decontaminated").out
    assert {tuple(row.split("\t")[:2]) for row in rows.splitlines()} == kept
    return dropped


def test_yeast_has_no_taxa_until_2019(workdir, lineage_of, capfd):
    with tarfile.open(shared("history_yeast.tar.xz")) as archive:
        extract(archive, ".")
    workdir.study({}, data=BY_SEQUENCE | {"taxonomy": str(TAXDUMP)})
    files = sorted(Path("history_yeast").iterdir())
    for file in files:
        workdir.add_release(file.stem[6:].replace("-", "_"), source=f"../{file}")
    assert_counts(capfd, "2016_08", files[1], lineage_of, set(), set())
    workdir.configure(data={"taxa": ["Fungi"]})
    for file in (files[2], files[-1]):
        assert assert_counts(capfd, file.stem[6:].replace("-", "_"), file, lineage_of, {4751}, set()).keys() >= {
            "min_length"
        }
    with pytest.raises(InputError, match=r"nothing is left to train on.* 6,\d+ had no taxon"):
        build(current_plan().of(CorpusPlan).corpus("2012_02", "release"))


def test_20000_proteins_of_all_kingdoms(workdir, lineage_of, capfd):
    """These headers are from before UniProt wrote `OX=`, so it is added from the organism's name."""
    with Path("taxonomy/organism_name_to_taxid.tsv").open() as file:
        numbers = {row["name"]: row["tax_id"] for row in csv.DictReader(file, delimiter="\t") if row["tax_id"]}
    with lzma.open(shared("proteins/uniprot_20k.fasta.xz"), "rt") as file:
        named = [(re.search(r"OS=(.*?) [A-Z]{2}=", row[0])[1], *row) for row in SimpleFastaParser(file)]
    records = [
        (header + (f" OX={numbers[name]}" if name in numbers else ""), sequence) for name, header, sequence in named
    ]
    taxa = {"taxa": [2, "archaea", "Metazoa"], "exclude_taxa": ["Proteobacteria", 9606], "taxonomy": str(TAXDUMP)}
    workdir.study({"1": records}, data=BY_SEQUENCE | taxa)
    dropped = assert_counts(capfd, "1", "1.fasta", lineage_of, {2, 2157, 33208}, {1224, 9606})
    assert len(dropped) == 5 and dropped["taxa"] > 1000 < dropped["exclude_taxa"]
