"""The manual's walk on seven real snapshots, against one search of all their sequences by stock MMseqs2."""

import csv
import re
import subprocess
from collections import defaultdict

import pyarrow.parquet as pq
import pytest

from support.data import CHECKOUT, fasta, read_pairs, shared
from support.workdir import Workdir, build

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("exposure on the real history")]

PAGE = CHECKOUT / "docs/exposure.md"
BANDS = {"90": 0.9, "50": 0.5, "30": 0.3, "any": 0}
# The preset's threshold, for 1,000 sequences of 400 residues. MMseqs2 prints four digits, so a hit this near to it
# may fall on either side.
EVALUE, DECLARED_RESIDUES, TOLERANCE = 1e-3, 400_000, 0.002
# Step by step, since easy-search cannot turn the correction for composition off for the seeds alone.
DIRECT_SEARCH = [
    "createdb queries.fasta q",
    "createdb targets.fasta t",
    "prefilter q t seeds -s 7.5 -k 6 --mask 0 --comp-bias-corr 0 --max-seqs 100000 --threads 1",
    "align q t seeds found -a -e 1 --threads 1",
    "convertalis q t found hits.tsv --format-output query,target,evalue,nident,alnlen,qstart,qend",
]


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """The page's first block, word for word, from a folder that holds the history."""
    root = tmp_path_factory.mktemp("walk")
    (root / "history").symlink_to(shared("history"))
    commands = re.search(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)[1].replace("\\\n", "")
    assert len(commands.splitlines()) == 3
    study = Workdir(root / "study")
    study.messages = Workdir(root).run("bash", "-ec", commands, timeout=1800).stderr
    return study


@pytest.fixture(scope="module")
def direct(tmp_path_factory):
    """For each year, its sequences, and each protein's hits as (E-value, identity or None, target)."""
    folder, queries = tmp_path_factory.mktemp("direct"), [s for _, s in read_pairs(shared("history/validation.fasta"))]
    (folder / "queries.fasta").write_text(fasta(enumerate(queries)))
    rows = csv.DictReader(shared("history/releases.tsv").read_text().splitlines(), delimiter="\t")
    releases = {row["year"]: {of for _, of in read_pairs(shared(f"history/{row['source']}"))} for row in rows}
    targets = sorted(set.union(*releases.values()))
    (folder / "targets.fasta").write_text(fasta(enumerate(targets)))
    for step in DIRECT_SEARCH:
        subprocess.run(["mmseqs", *step.split()], cwd=folder, check=True, capture_output=True)
    found = {year: (held, defaultdict(list)) for year, held in releases.items()}
    scale = DECLARED_RESIDUES / sum(map(len, targets))
    for line in (folder / "hits.tsv").read_text().splitlines():
        query, target, evalue, same, columns, start, end = map(float, line.split("\t"))
        is_covered = (end - start + 1) / len(queries[int(query)]) >= 0.5
        for held, hits in found.values():
            if targets[int(target)] in held:
                hits[int(query)].append((evalue * scale, same / columns if is_covered else None, targets[int(target)]))
    return queries, found


def answer(direct, year, query, evalue):
    """Exact, nearest identity, and the count in each band."""
    queries, found = direct
    targets, hits = found[year]
    identities = {target: identity for value, identity, target in hits[query] if value <= evalue}
    identities |= {queries[query]: 1.0} if queries[query] in targets else {}
    values = [identity or 0 for identity in identities.values()]
    counts = (sum(value >= least for value in values) for least in BANDS.values())
    return queries[query] in targets, max(values, default=0), *counts


def is_between(found, strict, lenient):
    return all(low <= value <= high for low, value, high in zip(strict, found, lenient, strict=True))


def test_the_walk_prints_what_the_page_says_and_what_direct_searches_give(walk, direct):
    lines = (walk.path / "exposure.tsv").read_text().splitlines()
    said = re.findall(r"^plmflow: by .*", PAGE.read_text(), re.MULTILINE)
    assert len(said) == 2 and set(said) <= set(walk.messages.splitlines())
    shown = re.search(r"```tsv\n(.*?)```", PAGE.read_text(), re.DOTALL)[1].splitlines()
    assert {line.rstrip() for line in shown} <= {line.rstrip() for line in lines}
    assert [line.split("\t")[0] for line in lines[1:]] == [
        name for name, _ in read_pairs(shared("history/validation.fasta"))
    ]
    for query, line in enumerate(lines[1:]):
        answers = {year: answer(direct, year, query, EVALUE) for year in direct[1]}
        firsts = [next((year for year in answers if answers[year][column]), "") for column in (0, 2, 3, 4, 5)]
        assert line.split("\t")[1:] == firsts


def test_every_count_is_that_of_a_direct_search_and_nothing_is_searched_twice(walk, direct, monkeypatch):
    monkeypatch.chdir(walk.path)
    stored = walk.contents("results/store/hits")
    build("results/exposure/timeline.json")
    assert walk.contents("results/store/hits") == stored
    build("results/exposure/validation.parquet")
    rows = pq.read_table("results/exposure/validation.parquet").to_pylist()
    for year in direct[1]:
        of_release = [row for row in rows if (row["year"], row["among"]) == (year, "release")]
        assert len(of_release) == 300
        for query, row in enumerate(of_release):
            found = row["exact"], row["nearest_identity"] or 0, *(row[f"relatives_{band}"] for band in BANDS)
            bounds = [answer(direct, year, query, EVALUE * (1 + side * TOLERANCE)) for side in (-1, 1)]
            assert is_between(found, *bounds), (year, row["identifier"], found, bounds)
    # It is also the validation set, so decontamination leaves training nothing close.
    assert not any(row["relatives_90"] for row in rows if row["among"] in ("drawable", "training"))
