import random
import subprocess

import numpy as np
import pyarrow as pa
import pyopal
import pytest
from Bio import Align
from Bio.Align import substitution_matrices

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import HITS
from plmflow.core.errors import PlmflowError
from plmflow.homology.blast import Blast
from plmflow.homology.cascade import Cascade
from plmflow.homology.config import HomologyConfig
from plmflow.homology.mmseqs import Mmseqs, cluster
from plmflow.homology.phmmer import Phmmer
from plmflow.homology.searcher import Pairs, read_hits
from plmflow.homology.smith_waterman import SmithWaterman, score_all

from support.data import RESIDUES, fasta, mutate, protein, read_pairs, shared

ONE = Allocation(memory_mb=4000)
Z = 81_514_348


def evalues(searcher, queries, targets, pairs=None):
    hits = pa.Table.from_batches(searcher.search(pa.array(queries), pa.array(targets, pa.string()), ONE, pairs), HITS)
    return {
        (row["query"], row["target"]): row["evalue"] for row in hits.sort_by([("evalue", "descending")]).to_pylist()
    }


def test_scores_are_biopythons():
    aligner = Align.PairwiseAligner(mode="local", open_gap_score=-12, extend_gap_score=-1)
    aligner.substitution_matrix = substitution_matrices.load("BLOSUM62")
    query = protein(0, 300)
    targets = [query, mutate(query[:90] + query[97:], 80), protein(1, 40), "W" * 4000]
    pairs, scores, _ = score_all(pa.array([query, "W" * 4000]), pa.array(targets), lambda _, s, __: s >= 0, ONE)
    assert len(pairs) == 8
    assert scores.tolist() == [aligner.score(a, b) for a in (query, "W" * 4000) for b in targets]


@pytest.mark.parametrize(("seed", "counts"), [(0, (1, 70)), (1, (70, 3)), (2, (66, 130)), (3, (131, None))])
def test_every_pair_is_scored_once_and_as_pyopal_does_whatever_fills_the_lanes(seed, counts):
    rng = random.Random(seed)
    sides = [
        [mutate(protein(row % 9, 150), row % 99, row)[row and rng.randrange(149) :] for row in range(count)]
        for count in filter(None, counts)
    ]
    arrays = [*map(pa.array, sides), None][:2]
    pairs, scores, _ = score_all(*arrays, lambda _, s, __: s >= 0, Allocation(threads=2))
    aligner, database = pyopal.Aligner("BLOSUM62", 12, 1), pyopal.Database(sides[-1])
    expected = [
        (row, other, hit.score)
        for row, query in enumerate(sides[0])
        for other, hit in enumerate(aligner.align(query, database))
        if counts[1] or row < other
    ]
    assert list(zip(pairs.queries, pairs.targets, scores, strict=True)) == expected
    assert scores.max() > 255


def test_a_score_past_sixteen_bits_is_exact():
    _, scores, _ = score_all(pa.array(["W" * 6000]), pa.array(["W" * 6000, "AW"]), lambda _, s, __: s >= 0, ONE)
    assert scores.tolist() == [66_000, 11]


def test_one_link_is_found_for_just_the_queries_that_have_any_whatever_their_company():
    targets = pa.array([mutate(protein(row // 3), 20, row) for row in range(30)] + ["MKV"])
    queries = pa.array([mutate(protein(row % 12), 20 + row, -row) for row in range(70)] + ["MKV"])
    cascade = Cascade(HomologyConfig(stages=["smith_waterman", "phmmer"]), ONE)
    every, one = cascade.links(queries, targets).to_pylist(), cascade.any_link(queries, targets).to_pylist()
    assert [link["query"] for link in one] == sorted({link["query"] for link in every})
    assert all(link in every for link in one) and 20 < len(one) < 60
    later = cascade.any_link(queries[25:], targets).to_pylist()
    assert [link | {"query": link["query"] + 25} for link in later] == [link for link in one if link["query"] >= 25]


def test_blast_takes_sequences_that_are_mostly_rare_letters():
    assert set(evalues(Blast(0.01, Z), [protein(0)], ["UOJ" * 200, protein(0)])) == {(0, 1)}


def test_biased_compositions_make_no_false_homologs():
    rng = random.Random(0)
    weights = [[rng.gammavariate(1, 1) + 6 * (letter in "PEKS") for letter in RESIDUES] for _ in range(300)]
    biased = ["".join(rng.choices(RESIDUES, shares, k=400)) for shares in weights]
    _, _, plain = score_all(pa.array(biased[:60]), pa.array(biased[60:]), lambda _, __, p: p < 1e-4, ONE)
    assert len(plain) > 1000
    # By chance, 1.4 of the 14,400 pairs.
    assert len(evalues(SmithWaterman(1e-4, 1), biased[:60], biased[60:])) <= 5
    assert evalues(SmithWaterman(0.01, Z), biased[:1], [mutate(biased[0], 120)])


@pytest.mark.parametrize("kind", [Phmmer, Mmseqs, Blast, SmithWaterman])
def test_an_evalue_does_not_depend_on_the_other_targets(kind):
    query, searcher = protein("query"), kind(1.0, Z)
    targets = [mutate(query, 68), *(protein(seed) for seed in range(200))]
    only = Pairs(np.array([0]), np.array([0]))
    alone, in_company = evalues(searcher, [query], targets[:1], only), evalues(searcher, [query], targets)
    assert alone == in_company and 0 < alone[0, 0] < 1
    assert evalues(searcher, [query], [], None) == {}


def test_an_unknown_identifier_in_a_hit_is_fatal(tmp_path):
    for name in ("7", "P00001"):
        (tmp_path / "hits").write_text(f"0\t{name}\t1e-9\t5\t5\t1\t5\t5\t1\t5\t5\n")
        with pytest.raises(PlmflowError, match="it reported"):
            list(read_hits(tmp_path / "hits", 1, 1))


@pytest.mark.slow
def test_on_real_proteins_the_screened_cascade_finds_all_that_stock_programs_do(tmp_path):
    proteins = [
        sequence for _, sequence in read_pairs(shared("proteins/uniprot_20k.fasta.xz")) if 60 < len(sequence) < 200
    ]
    queries, targets = proteins[:80], proteins[80:1000]
    for name, sequences in (("q", queries), ("t", targets)):
        (tmp_path / name).write_text(fasta((f"{name}{row}", sequence) for row, sequence in enumerate(sequences)))
    blast = "makeblastdb -in {1} -dbtype prot >/dev/null; BLAST_USAGE_REPORT=false blastp -query {0} -db {1} "
    blast += f"-dbsize {Z * 400} -evalue 0.01 -outfmt '6 qseqid sseqid'"
    phmmer = (
        f"phmmer -Z {Z} -E 0.01 -o /dev/null --tblout hits {{0}} {{1}}; grep -v '^#' hits | awk '{{{{print $1, $3}}}}'"
    )
    stock = set()
    for command in (template.format(*order) for template in (blast, phmmer) for order in ("qt", "tq")):
        lines = subprocess.check_output(["sh", "-ec", command], cwd=tmp_path, text=True).splitlines()
        stock |= {tuple(int(name[1:]) for name in sorted(line.split())) for line in lines}
    links = Cascade(HomologyConfig(), ONE).links(pa.array(queries), pa.array(targets))
    found = set(zip(links["query"].to_pylist(), links["target"].to_pylist(), strict=True))
    assert len(stock) > 50
    assert stock <= found
    assert len(found) < 1.2 * len(stock)


@pytest.mark.slow
def test_a_weak_match_that_phmmer_adds_up_over_repeats_is_not_screened_out():
    unit = protein("unit", 76)
    # Each has a short piece of the unit, of which some are too weak for Smith-Waterman to pass on.
    others = [protein(seed, 100) + mutate(unit[20:42], 11, seed) + protein(-seed, 100) for seed in range(1, 150)]
    repeated, settings = pa.array([unit * 9]), HomologyConfig(stages=["phmmer"])
    significant = {query for query, _ in evalues(Phmmer(0.01, Z), others, [unit * 9])}
    pairs, _, _ = score_all(pa.array(others), repeated, lambda _, __, p: p > 0.0011, ONE)
    assert significant & set(pairs.queries.tolist())
    assert significant <= set(Cascade(settings, ONE).links(pa.array(others), repeated)["query"].to_pylist())
    assert significant <= set(Cascade(settings, ONE).links(repeated, pa.array(others))["target"].to_pylist())


@pytest.mark.slow
def test_mmseqs_copes_with_nothing_but_peptides():
    peptides = [protein(seed, 7) for seed in range(3)]
    assert evalues(Mmseqs(0.01, Z), [protein(9)], peptides) == {}
    assert cluster([pa.array(peptides)], 3, 0.5, ONE).tolist() == [0, 1, 2]
