"""Identifiers that a spreadsheet would run, or that would upset a reader of CSV."""

import csv
import io

import pytest

from support.data import fasta, mutate, protein
from support.workdir import build, plmflow

FORMULAS = ["=SUM(A1)", "@cmd|x", "+a", "-b"]
NAMES = [*FORMULAS, '"open', 'in"side', "plain"]
RECORDS = [(name, protein(name)) for name in NAMES]
# A leading ' is how a spreadsheet is told that a cell is text.
FOR_PEOPLE = [f"'{name}" if name in FORMULAS else name for name in NAMES]


def cells(text):
    return list(csv.reader(io.StringIO(text), delimiter="\t"))


def test_programs_get_identifiers_unchanged_and_people_get_text(workdir, capfd):
    workdir.study({1: RECORDS})
    build("results/ledger/1/summary.json")

    def first_column(*command):
        return sorted(row[0] for row in cells(plmflow(capfd, *command).out))

    for command in (["export", "--year", 1, "--set", "release"], ["convert", "1.fasta"]):
        assert first_column(*command, "--format", "tsv") == sorted(NAMES)
        assert first_column(*command, "--format", "sheet") == sorted(FOR_PEOPLE)
        assert ">=SUM(A1)\n" in plmflow(capfd, *command).out
    assert first_column("sql", "SELECT identifier FROM records") == sorted([*FOR_PEOPLE, "identifier"])
    assert cells(plmflow(capfd, "sql", "SELECT -1, '-1.5e3'").out)[1] == ["-1", "-1.5e3"]
    assert "'=SUM(A1)" in cells(plmflow(capfd, "history", "=SUM(A1)").out)[1]


@pytest.mark.slow
def test_the_tables_of_a_split_and_an_audit_read_back_whole(workdir, capfd):
    family = [(f"{name}{of} =about", mutate(protein(name), 5, of)) for name in NAMES for of in range(3)]
    (workdir.path / "in.fasta").write_text(
        fasta([*family, *RECORDS, *((f"={name}", sequence) for name, sequence in RECORDS)])
    )
    plmflow(capfd, "split", "in.fasta", "--out", "out", "--valid", 4, "--test", 8, "--stages", "phmmer")
    tables = {path.name: cells(path.read_text()) for path in (workdir.path / "out").glob("*.tsv")}
    assert len(tables["removed.tsv"]) > 1 and len(tables["test.clusters.tsv"]) >= 8
    tables["audit"] = cells(plmflow(capfd, "audit", "in.fasta", "in.fasta", "--stages", "phmmer", status=1).out)
    assert len(tables["audit"]) == 7 * 5 * 5
    for rows in tables.values():
        assert len({len(row) for row in rows}) <= 1
        assert not [cell for row in rows for cell in row if cell.startswith(("=", "@", "+", "-"))]
