import csv
import io

import pytest
import xxhash

from support.data import fasta, protein
from support.oracle import Oracle
from support.workdir import Workdir, build, plmflow

pytestmark = pytest.mark.xdist_group("ledger commands")

P, Q, R, S = map(protein, "pqrs")
HISTORY = {
    "2020": [("UniRef100_A", P), ("sp|B1|B_HUMAN", Q), ("it's", R), ("it's", R)],
    "2021": [("UniRef100_UPI1", P), ("sp|B1|B_HUMAN", S)],
    "2021.5": [("UniRef100_A", P), ("sp|B1|B_HUMAN", S)],
}
OLD = [("UniRef100_A", P), ("other", Q)]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    study = Workdir(tmp_path_factory.mktemp("ledger")).study(HISTORY, datasets={"old": {"source": "old.fasta"}})
    (study.path / "old.fasta").write_text(fasta(OLD))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(study.path)
        for folder in [*(f"ledger/{year}" for year in HISTORY), "datasets/old"]:
            build(f"results/{folder}/summary.json")
    study.add_release("2022", [("unbuilt", P)])
    return study


@pytest.fixture
def table(built, monkeypatch, capfd):
    monkeypatch.chdir(built.path)
    return lambda *arguments: list(csv.reader(io.StringIO(plmflow(capfd, *arguments).out), delimiter="\t"))


@pytest.mark.parametrize("name", ["release", "added", "forget", "novel", "replay", "union", "intersection"])
def test_export_gives_each_set(table, name):
    flags = ["--with", "old"] if name == "intersection" else []
    rows = table("export", "--year", "2021.5", "--set", name, "--format", "tsv", *flags)
    assert sorted((a, b, int(c)) for a, b, c in rows) == Oracle(list(HISTORY.values())).rows(name, 2, OLD)


def test_export_writes_fasta_by_default(table):
    assert table("export", "--year", "2021.5", "--set", "added") == [[">UniRef100_A"], [P]]
    assert table("export", "--year", "2020", "--set", "replay") == []


def test_a_dataset_stands_outside_the_history(table, built):
    assert sorted(table("export", "--year", "old", "--set", "novel", "--format", "tsv")) == [[*row, "1"] for row in OLD]
    assert built.json("results/datasets/old/summary.json")["union"] == 2
    assert built.json("results/ledger/2021.5/summary.json")["union"] == 5


def test_a_rename_is_reported_with_the_identity_in_force(built):
    summary = built.json("results/ledger/2021/summary.json")
    assert (summary["forget"], summary["renamed"]) == (3, 1)
    assert summary["provenance"]["settings"]["identity"] == "record"


@pytest.mark.parametrize("query", ["UniRef100_A", "A", "UPI1", P, P.lower()])
def test_history_follows_a_sequence_through_its_names(table, query):
    header, *rows = table("history", query)
    assert header == ["year", "release", "event", "identifier", "digest"]
    assert [(row[0], row[2], row[3]) for row in rows] == [
        ("2020", "novel", "UniRef100_A"),
        ("2021", "renamed", "UniRef100_A"),
        ("2021", "novel", "UniRef100_UPI1"),
        ("2021.5", "renamed", "UniRef100_UPI1"),
        ("2021.5", "returned", "UniRef100_A"),
    ]
    assert {row[4] for row in rows} == {xxhash.xxh3_128_hexdigest(P.encode())}


def test_history_follows_a_name_through_its_sequences(table):
    assert [row[2] for row in table("history", "B1")[1:]] == ["novel", "changed", "novel", "kept"]
    assert [row[2] for row in table("history", "it's")[1:]] == ["novel", "removed"]


def test_sql_offers_the_documented_views(table):
    assert table("sql", "SELECT year, records, new_sequences FROM releases ORDER BY position")[1:] == [
        ["2020", "3", "3"],
        ["2021", "2", "1"],
        ["2021.5", "2", "0"],
    ]
    joined = "SELECT identifier, sequence, digest FROM records JOIN sequences USING (digest) WHERE year = '2021'"
    expected = [[name, sequence, xxhash.xxh3_128_hexdigest(sequence.encode())] for name, sequence in HISTORY["2021"]]
    assert sorted(table("sql", joined)[1:]) == expected
    lifetime = "SELECT first_year, last_year, multiplicity FROM lifetimes WHERE identifier = 'UniRef100_A'"
    assert table("sql", lifetime)[1:] == [["2020", "2021.5", "2"]]
    assert table("sql", "FROM dataset_records SELECT count(*)")[1:] == [["2"]]
    assert ["lifetimes"] in table("sql", "SHOW TABLES")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["export", "--year", "2030", "--set", "release"], "no such year or dataset. The choices are: 2020, 2021"),
        (["export", "--year", "2022", "--set", "release"], "Run: snakemake results/ledger/2022/summary.json"),
        (["export", "--year", "2020", "--set", "intersection"], "--with"),
        (["export", "--year", "2020", "--set", "release", "--decontaminated"], "Run: snakemake decontamination"),
        (["history", "x' OR true --"], "no release holds"),
        (["sql", "SELECT nothing FROM records"], "nothing"),
        (["sql", "SELEC 1"], "syntax error"),
        (["sql", "COPY records TO 'out.csv'"], "not one SELECT"),
        (["convert", "absent.fasta"], "absent.fasta: it cannot be read"),
    ],
)
def test_bad_input_exits_2_with_a_remedy(built, monkeypatch, capfd, arguments, message):
    monkeypatch.chdir(built.path)
    captured = plmflow(capfd, *arguments, status=2)
    assert message in captured.err
    assert captured.out == ""


def test_convert_normalises(tmp_path, capfd):
    (tmp_path / "f").write_bytes(b">a description\r\nmk\r\nv*\r\n>b\r\nMLW")
    assert plmflow(capfd, "convert", tmp_path / "f").out == ">a\nMKV\n>b\nMLW\n"
    assert plmflow(capfd, "convert", tmp_path / "f", "--format", "tsv").out == "a\tMKV\nb\tMLW\n"


def test_convert_reads_a_pipe_and_is_quiet_when_its_reader_stops(workdir):
    (workdir.path / "f").write_text(fasta((index, P) for index in range(20_000)))
    done = workdir.run("bash", "-o", "pipefail", "-c", "plmflow convert <(gzip <f) | head -1")
    assert (done.stdout, done.stderr) == (">0\n", "")
