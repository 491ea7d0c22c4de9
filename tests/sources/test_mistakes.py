"""Files that are made of letters, and were once read as proteins that they do not hold."""

from pathlib import Path

import pytest

from support.data import fasta, protein, shared
from support.workdir import plmflow


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("10-sequence-unavailable/a.fasta", "line 3: the record 'GENE2|TX2' has no sequence, but the words"),
        ("11-three-line-labels/a.fasta", "looks like a label for each residue"),
        ("11-three-line-labels/set.fasta", "looks like a label for each residue"),
    ],
)
def test_a_message_or_a_line_of_labels_is_refused(capfd, case, message):
    assert message in plmflow(capfd, "convert", shared(f"cases/{case}"), status=2).err


def test_a_final_dot_is_a_stop(capfd):
    path = shared("cases/12-stop-as-dot/dot.fasta")
    assert plmflow(capfd, "convert", path).out == path.read_text().replace(".", "")


@pytest.mark.parametrize("name", ["peptide", "sel", "row19"])
def test_blast_takes_files_that_are_rich_in_rare_letters(capfd, name):
    files = (shared(f"cases/13-makeblastdb-U-J-O/{of}.fasta") for of in ("plain", name))
    assert "0 significant matches" in plmflow(capfd, "audit", *files, "--stages", "blastp").err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (">a\nNo UTR is annotated for this transcript, so it is not given\n", "has no sequence"),
        (">a\nMKVLA...\n", "has '.' at residue 6"),
        (f">a\r\n{protein(0, 30)}\r\n{'C' * 9 + 'H' * 12 + 'E' * 9}\r\n", "a label for each residue"),
        (f">101m_A mol:protein length:120\n{protein(0)}\n>100d_A mol:na length:10\nCCGGCGCCGG\n", "such as '100d_A'"),
    ],
)
def test_others_of_their_kinds_are_refused(workdir, capfd, text, message):
    Path("in.fasta").write_text(text)
    assert message in plmflow(capfd, "convert", "in.fasta", status=2).err


def test_odd_proteins_among_ordinary_ones_are_kept_and_those_like_genes_are_pointed_out(workdir, capfd):
    odd = f">tail\n{protein(0, 60)}\n{'ST' * 30}\n>blocks\nmkvlaaglla mkv\n>glycine\n{'GA' * 20}\n>gene\n{'ATGC' * 9}\n"
    Path("in.fasta").write_text(fasta((row, protein(row)) for row in range(3)) + odd)
    captured = plmflow(capfd, "convert", "in.fasta")
    assert captured.out.count(">") == 7 and "1 of its records look like nucleotides, such as 'gene'" in captured.err


def test_repeated_identifiers_are_pointed_out(workdir, capfd):
    Path("in.fasta").write_text(fasta((f"p{min(row, 8)} row {row}", protein(row)) for row in range(10)))
    flags, warning = ("--stages", "smith_waterman"), "1 of its identifiers are repeated, such as 'p8'"
    assert warning in plmflow(capfd, "audit", "in.fasta", "in.fasta", *flags, status=1).err
    assert warning in plmflow(capfd, "split", "in.fasta", "--out", "out", "--valid", 1, "--test", 1, *flags).err
