import json

import pytest

from support.data import fasta, mutate, protein, read_pairs
from support.workdir import plmflow

pytestmark = pytest.mark.slow

RECORDS = [
    (f"f{family}.{member}", mutate(protein(family), 4 + 8 * member, member))
    for family in range(20)
    for member in range(1 + family % 3)
]


def test_split_writes_every_file_and_a_report_that_agrees_with_them(workdir, capfd):
    (workdir.path / "in.fasta").write_text(fasta(RECORDS))
    captured = plmflow(capfd, "split", "in.fasta", "--out", "my split", "--valid", "4", "--test", "0.2")
    assert "The input has only 39" in captured.err and captured.out == ""
    out = workdir.path / "my split"
    report = json.loads((out / "report.json").read_text())
    assert len(list(out.iterdir())) == 9
    for key, name in (("train", "train"), ("train_full", "train.full"), ("valid", "valid"), ("test", "test")):
        assert report["sizes"][key] == len(read_pairs(out / f"{name}.fasta"))
    test = read_pairs(out / "test.full.fasta")
    families = {name.partition(".")[0] for name, _ in test}
    assert (len(test), report["kept_fraction"]) == (8, 1)
    assert report["sizes"]["test"] == report["sets"]["test"]["components"] == len(families)
    assert report["sets"]["test"]["no_homolog"] == sum(int(name[1:]) % 3 == 0 for name in families) / 8
    assert report["sets"]["input"]["mean_length"] == 120
    assert (report["audit"]["verdict"], report["audit"]["is_sample"]) == ("clean", False)


def test_audit_lists_matches_under_their_own_names(workdir, capfd):
    (workdir.path / "a").write_text(
        fasta([("sp|P00001|A_HUMAN x", protein(1)), ("uc7", protein(2)), ("p", "MKWVTFISL")])
    )
    (workdir.path / "b").write_text(
        fasta(
            [("ABC12345.1", mutate(protein(1), 45)), ("7", protein(3)), ("q", "MKWVTFISL"), ("x", "X" * 50), ("m", "M")]
        )
    )
    rows = [line.split("\t")[:3] for line in plmflow(capfd, "audit", "a", "b", status=1).out.splitlines()]
    assert rows == [["sp|P00001|A_HUMAN", "ABC12345.1", "phmmer"], ["p", "q", "identical"]]


def test_the_declared_size_decides_a_weak_match(workdir, capfd):
    (workdir.path / "a").write_text(fasta([("a", protein(1))]))
    (workdir.path / "b").write_text(fasta([("b", protein(2, 50) + protein(1)[50:64] + protein(3, 50))]))
    flags = ("--stages", "blastp,phmmer")
    assert plmflow(capfd, "audit", "a", "b", *flags).out == ""
    assert plmflow(capfd, "audit", "a", "b", *flags, "--db-size", 10, status=1).out.startswith("a\tb\tblastp\t")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--valid", "2.5"], "--valid: 2.5 should be a fraction below 1, or a whole number"),
        (["--db-size", "0"], "--db-size"),
        (["--stages", "hmmer"], "should be 'phmmer', 'mmseqs'"),
        (["--test", "100"], "the input has only 39 distinct"),
        (["--test", "3", "--test-set", "train.fasta"], "one of the two"),
        (["--out", "."], "would overwrite it"),
    ],
)
def test_bad_flags_exit_2(workdir, capfd, flags, message):
    (workdir.path / "train.fasta").write_text(fasta(RECORDS))
    assert message in plmflow(capfd, "split", "train.fasta", "--out", "out", *flags, status=2).err


def test_audit_exits_1_even_if_its_reader_stops_early(workdir):
    (workdir.path / "a").write_text(fasta((f"name{index}", protein(0, 30)) for index in range(150)))
    workdir.run("bash", "-o", "pipefail", "-c", "plmflow audit a a --stages smith_waterman | head -1", status=1)
