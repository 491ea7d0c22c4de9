import tarfile

import pytest
import torch

from plmflow.benchmarks.evaluation import read_benchmark
from plmflow.benchmarks.lineages.data import composition_of
from plmflow.corpus.validation_set import distinct_sequences
from plmflow.models.checkpoint import load_checkpoint
from plmflow.sources.reader import SourceReader
from plmflow.training.validation import validate

from support.benchmarks import evaluated, simulated, tiny_checkpoint
from support.data import extract, fasta, protein, shared
from support.workdir import plmflow

SPECIES_LIST = """\
Code    Taxon    N=Official (scientific) name
_____ _ _______  ____________________________
ECOLI B   83333: N=Escherichia coli (strain K12)
HUMAN E    9606: N=Homo sapiens
                 C=Human
MOUSE E   10090: N=Mus musculus
"""


def records_of(path, pairs):
    path.write_text(fasta(pairs))
    return list(SourceReader([path], whole_headers=True))


def test_headers_are_mapped_through_ncbis_taxonomy_and_the_rest_are_counted(tmp_path):
    with tarfile.open(shared("taxonomy.tar.xz")) as archive:
        extract(archive, tmp_path / "taxa")
    (tmp_path / "taxa/speclist.txt").write_text(SPECIES_LIST)
    headers = [
        "P1|A_HUMAN",
        "sp|P2|B_HUMAN A protein",
        "P3|C_ECOLI",
        "P4 A protein OX=10090",
        "P5|E_NOONE",
        "UniRef50_P6",
    ]
    pairs = [(header, protein(header)) for header in headers] + [
        (f"P7|S_{of}", protein(7)) for of in ("HUMAN", "MOUSE")
    ]
    found = composition_of(
        read_benchmark("lineages", tmp_path / "taxa", tmp_path, records_of(tmp_path / "v.fa", pairs), 0)
    )
    groups = {group["name"]: group for group in found["groups"]}
    sizes = {"Eukaryota": 4, "Bacteria": 1, "Mammalia": 4, "Primates": 2, "Homo sapiens": 2, "Escherichia coli": 1}
    assert {name: groups[name]["proteins"] for name in sizes} == sizes
    assert [groups["Mammalia"][key] for key in ("taxon", "rank", "depth", "parent")] == [40674, "class", 4, 7711]
    assert (found["unmapped"], found["missing"]) == (2, ["NOONE", "no species in the header"])
    assert not found["complete"] and groups["Eukaryota"]["parent"] is None


def test_merged_taxa_and_the_ranks_of_2025_are_followed(tmp_path):
    nodes = [
        (1, 1, "no rank"),
        (10239, 1, "acellular root"),
        (5, 10239, "realm"),
        (6, 5, "species"),
        (8, 9, "genus"),
        (9, 8, "genus"),
    ]
    (tmp_path / "nodes.dmp").write_text("".join(f"{a}\t|\t{b}\t|\t{rank}\t|\r\n" for a, b, rank in nodes))
    (tmp_path / "names.dmp").write_text("".join(f"{a}\t|\tN{a}\t|\t\t|\tscientific name\t|\n" for a, _, _ in nodes))
    (tmp_path / "merged.dmp").write_text("7\t|\t6\t|\n")
    records = records_of(tmp_path / "v.fa", [(f"P{taxon} x OX={taxon}", protein(taxon)) for taxon in (7, 8)])
    found = composition_of(read_benchmark("lineages", tmp_path, tmp_path / "store", records, 0))
    assert [(group["taxon"], group["rank"]) for group in found["groups"]] == [(10239, "domain"), (6, "species")]
    assert found["missing"] == ["taxon 8"]


def test_a_groups_perplexity_is_that_of_its_proteins_alone(tmp_path, capfd):
    checkpoint, path = tiny_checkpoint(tmp_path / "tiny", max_length=64), tmp_path / "v.fa"
    pairs = [(f"P{index}|E_SIM{index % 16:02d}", protein(index, 30 + index * 7 % 60)) for index in range(48)]
    records_of(path, pairs)
    result = evaluated(
        capfd, checkpoint, tmp_path / "o.json", "--validation", path, "--lineages", simulated("lineages")
    )
    block = result["lineages"]
    assert block["complete"] and block["perplexity"] == pytest.approx(result["validation"]["perplexity"])
    assert {group["rank"] for group in block["groups"]} == {"domain", "kingdom", "phylum", "class"}
    archaea = distinct_sequences(records_of(path, [pair for pair in pairs if pair[0].endswith(("14", "15"))]))
    alone = validate(load_checkpoint(checkpoint), archaea, 0, torch.device("cpu"))
    group = next(group for group in block["groups"] if group["name"] == "Archaea")
    for key in ("proteins", "masked_tokens", "perplexity"):
        assert group[key] == pytest.approx(alone[key], rel=1e-5)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "nothing to score"),
        (["--lineages", "."], "Give --validation too"),
        (["--peer", "nowhere"], "there is no folder here"),
        (["--dgeb", "."], "it holds no part of dgeb"),
        (["--proteingym", "."], "it holds no DMS_substitutions.csv"),
    ],
)
def test_evaluate_refuses_bad_flags_before_it_looks_for_the_model(flags, message, workdir, capfd):
    assert message in plmflow(capfd, "evaluate", "absent", "--out", "o.json", *flags, status=2).err
    assert not list(workdir.path.iterdir())
