"""Relatives planted at known identities and years."""

import gzip
import json
import os
import random
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from plmflow.core.errors import InputError
from plmflow.homology.mmseqs import Mmseqs

from support.data import RESIDUES, fasta, protein
from support.workdir import Workdir, build, current_plan, plmflow, with_needs

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("planted relatives")]

LENGTH = 200
NAMES = ["ladder", "returning", "renamed", "fragment", "domain", "edge", "leak", "alone"]
P = {name: protein(name, LENGTH) for name in NAMES} | {"peptide": "MKWVC"}


def relative(name, percent):
    """Changed evenly between intact ends, so that the best local alignment is the whole and has no gap."""
    changes, letters, rng = LENGTH * (100 - percent) / 100, list(P[name]), random.Random(percent)
    for change in range(round(changes)):
        site = 15 + int(change * (LENGTH - 30) / changes)
        letters[site] = rng.choice(RESIDUES.replace(letters[site], ""))
    return "".join(letters)


KEPT = [("l45", relative("ladder", 45)), ("piece", P["fragment"][50:90]), ("e89", relative("edge", 89.5))]
SECOND = [("l70", relative("ladder", 70)), ("host", protein(1, 500) + P["domain"] + protein(2, 500))]
HISTORY = {
    "2020": [*KEPT, ("r", P["returning"]), ("old", P["renamed"]), ("leak", relative("leak", 95))],
    "2021": [*KEPT, *SECOND, ("new", P["renamed"]), ("twin", P["renamed"]), ("pep", P["peptide"])],
    "2022": [
        *KEPT,
        *SECOND[1:],
        ("r", P["returning"]),
        ("l95", relative("ladder", 95)),
        ("l100", P["ladder"]),
        ("e90", relative("edge", 90)),
    ],
}
FIRST_YEARS = """identifier first_exact first_90 first_50 first_30 first_any
ladder 2022 2022 2021 2020 2020
returning 2020 2020 2020 2020 2020
renamed 2020 2020 2020 2020 2020
fragment - - - - 2020
domain - 2021 2021 2021 2021
edge - 2022 2020 2020 2020
leak - 2020 2020 2020 2020
alone - - - - -
peptide 2021 2021 2021 2021 2021
""".replace(" ", "\t").replace("-", "")
METHODS = ["continual", "replay", "gradient_ascent", "single_year", "joint", "first_year"]
TABLE, TIMELINE = "results/exposure/mine.parquet", "results/exposure/timeline.json"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Searched for two years, and then given a third."""
    workdir, searched, search = Workdir(tmp_path_factory.mktemp("planted")), [], Mmseqs.search

    def recording(self, queries, targets, *arguments):
        searched.extend((len(queries), target) for target in targets.to_pylist())
        return search(self, queries, targets, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(workdir.path)
        patch.setattr(Mmseqs, "search", recording)
        Path("mine.fasta").write_text(fasta(P.items()))
        early = {year: HISTORY[year] for year in ("2020", "2021")}
        exposure = {"test_sets": {"mine": "mine.fasta"}, "sensitivity": 7.5}
        sections = {"exposure": exposure, "decontamination": {"sensitivity": 7.5}, "methods": dict.fromkeys(METHODS)}
        workdir.study(early, [("v", P["leak"])], **sections)
        build(TABLE)
        workdir.early_rows = pq.read_table(TABLE).to_pylist()
        os.environ.pop("PLMFLOW_STUDY")
        workdir.add_release("2022", HISTORY["2022"])
        workdir.ran = build(TABLE)
        build(TIMELINE)
        os.environ.pop("PLMFLOW_STUDY")
    workdir.searched = searched
    return workdir


@pytest.fixture
def study(built, tmp_path, monkeypatch):
    copy = built.copy(tmp_path / "it's [a] copy")
    monkeypatch.chdir(copy.path)
    return copy


def training_module(name, among, method=None):
    """For each year: exact, nearest identity, and the relatives in each band."""
    rows = pq.read_table(TABLE).to_pylist()
    chosen = [row for row in rows if (row["identifier"], row["among"], row["method"]) == (name, among, method)]
    assert [row["year"] for row in chosen] == list(HISTORY)
    counted = [f"relatives_{band}" for band in (90, 50, 30, "any")]
    return [(row["exact"], row["nearest_identity"], *(row[column] for column in counted)) for row in chosen]


NOTHING, COPY = (False, None, 0, 0, 0, 0), (True, 1.0, 1, 1, 1, 1)


def test_the_command_gives_each_first_year(study, capfd, monkeypatch):
    monkeypatch.delattr(Mmseqs, "search")
    assert plmflow(capfd, "exposure", "mine.fasta").out == FIRST_YEARS


def test_every_planted_identity_and_count_is_reported_exactly(study):
    first, second = (False, 0.45, 0, 0, 1, 1), (False, 0.7, 0, 1, 2, 2)
    assert training_module("ladder", "release") == [first, second, (True, 1.0, 2, 2, 3, 3)]
    assert training_module("ladder", "ever") == [first, second, (True, 1.0, 2, 3, 4, 4)]
    assert training_module("ladder", "removed") == [NOTHING, NOTHING, (False, 0.7, 0, 1, 1, 1)]
    assert training_module("edge", "release")[1:] == [(False, 0.895, 0, 1, 1, 1), (False, 0.9, 1, 2, 2, 2)]
    assert training_module("fragment", "release") == [(False, None, 0, 0, 0, 1)] * 3
    assert training_module("domain", "release") == [NOTHING, *[(False, 1.0, 1, 1, 1, 1)] * 2]
    assert training_module("alone", "ever") == [NOTHING] * 3


def test_a_sequence_is_followed_through_renaming_removal_and_return(study):
    assert training_module("returning", "release") == [COPY, NOTHING, COPY]
    assert training_module("returning", "removed") == [NOTHING, COPY, NOTHING]
    assert training_module("renamed", "release") == [COPY, COPY, NOTHING]
    assert training_module("renamed", "removed") == [NOTHING, NOTHING, COPY]


def test_training_counts_only_what_each_method_could_draw(study):
    assert training_module("leak", "release")[0] == (False, 0.95, 1, 1, 1, 1)
    assert training_module("leak", "drawable") == [NOTHING] * 3
    assert all(training_module("leak", "training", method) == [NOTHING] * 3 for method in METHODS)
    assert training_module("peptide", "training", "single_year") == [NOTHING, COPY, NOTHING]
    assert training_module("peptide", "training", "first_year") == [NOTHING] * 3
    for method in ("continual", "replay", "gradient_ascent", "joint"):
        assert training_module("peptide", "training", method) == [NOTHING, COPY, COPY]


def test_a_new_release_searches_only_its_new_sequences_and_changes_no_earlier_row(built, study):
    everything = sorted({sequence for records in HISTORY.values() for _, sequence in records})
    # The validation set, of one protein, was searched by decontamination and not again for the timeline.
    assert sorted(built.searched) == [(queries, sequence) for queries in (1, len(P)) for sequence in everything]
    assert built.ran["exposure_search"] == built.ran["exposure_tally"] == 1
    assert [row for row in pq.read_table(TABLE).to_pylist() if row["year"] != "2022"] == built.early_rows


def test_the_timeline_agrees_with_the_first_years(study):
    firsts = [line.split("\t")[1:] for line in FIRST_YEARS.splitlines()[1:]]
    expected = [
        {"test_set": "mine", "year": year, "band": band, "proteins": 9}
        | {"exposed": sum("" < row[level] <= year for row in firsts)}
        for year in HISTORY
        for level, band in enumerate(["exact", "90", "50", "30", "any"])
    ]
    timeline = study.json(TIMELINE)
    assert timeline["rows"][15:] == expected
    assert [(row["test_set"], row["exposed"]) for row in timeline["rows"][:2]] == [("validation", 0), ("validation", 1)]
    about = json.loads(pq.read_schema(TABLE).metadata[b"plmflow"])
    assert about["provenance"]["inputs"]["releases"] == timeline["provenance"]["inputs"]["releases"]
    assert timeline["simulated"] is about["simulated"] is False


def test_a_spurious_rerun_needs_no_source_and_does_no_work(study, monkeypatch):
    monkeypatch.delattr(Mmseqs, "search")
    stored, table = study.contents("results/store"), pq.read_table(TABLE)
    shutil.rmtree("results/receipts")
    Path("mine.fasta").unlink()
    assert build(TABLE)["exposure_search"] == 3
    assert study.contents("results/store") == stored and pq.read_table(TABLE) == table


def test_a_file_as_people_save_it_gives_the_same_answer_from_the_same_hits(study, capfd, monkeypatch):
    monkeypatch.delattr(Mmseqs, "search")
    records = [*reversed(P.items()), ("ladder", P["ladder"])]
    text = "".join(f">{name} a note\r\n{text[:60].lower()}\r\n{text[60:]}*\r\n\r\n" for name, text in records)
    Path("saved.fa.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    header, *rows = FIRST_YEARS.splitlines()
    assert plmflow(capfd, "exposure", "saved.fa.gz").out.splitlines() == [header, *reversed(rows), rows[0]]


def test_the_coverage_rule_is_a_setting_that_needs_no_new_search(study, capfd, monkeypatch):
    monkeypatch.delattr(Mmseqs, "search")
    study.configure(exposure={"coverage": 0.2})
    assert "fragment\t\t2020\t2020\t2020\t2020\n" in plmflow(capfd, "exposure", "mine.fasta").out


def test_the_cascade_gives_the_same_years(study, capfd):
    assert plmflow(capfd, "exposure", "mine.fasta", "--cascade", "--threads", 1).out == FIRST_YEARS
    manifests = [json.loads(path.read_text()) for path in Path("results/store/hits").rglob("hits.json")]
    assert sum(manifest["settings"]["program"] == "cascade" for manifest in manifests) == 3


@pytest.mark.parametrize(
    ("text", "cause"), [("", "holds no protein"), (">a\n" + "ACGT" * 20, "nucleotides"), (">a\nMK-V\n", "gap")]
)
def test_a_bad_file_is_refused_before_any_output(study, capfd, text, cause):
    Path("bad.fasta").write_text(text)
    printed = plmflow(capfd, "exposure", "bad.fasta", status=2)
    assert cause in printed.err and not printed.out


def test_the_command_says_to_build_the_ledger(workdir, capfd):
    workdir.study(HISTORY)
    assert "snakemake ledger" in plmflow(capfd, "exposure", "validation.fasta", status=2).err


def test_nothing_for_a_year_needs_a_later_one_and_no_table_needs_training(workdir):
    def needed(*targets):
        return {(job.rule, job.key) for job in with_needs(*map(current_plan().job_for, targets))}

    of_2021 = [f"results/exposure/{kind}/2021/replay.json" for kind in ("scores", "jumps")]
    before = workdir.study({year: HISTORY[year] for year in ("2020", "2021")}) and needed(*of_2021)
    workdir.add_release("2022", HISTORY["2022"])
    assert needed(*of_2021) == before
    workdir.configure(methods={"replay": None})
    assert not {rule for rule, _ in needed(TIMELINE, "results/exposure/peer.parquet")} & {"corpus", "stable", "decay"}


@pytest.mark.parametrize(
    ("target", "cause"),
    [("temporal/2022.fasta", "no release follows"), ("jumps/2020/replay.json", "no release precedes")],
)
def test_a_target_that_cannot_be_is_explained(workdir, target, cause):
    workdir.study(HISTORY)
    with pytest.raises(InputError, match=cause):
        current_plan().job_for(f"results/exposure/{target}")


def test_a_test_set_may_not_take_a_built_in_name(workdir):
    workdir.study(HISTORY, exposure={"test_sets": {"peer": "mine.fasta"}})
    with pytest.raises(InputError, match="built-in"):
        current_plan()
