import gzip
import re

import pytest
from Bio.SeqIO.FastaIO import SimpleFastaParser
from hypothesis import given, settings
from hypothesis import strategies as st

from plmflow.core.errors import InputError
from plmflow.sources import containers
from plmflow.sources.fasta import parse_any, parse_tidy
from plmflow.sources.scan import PADDING

from support.data import fasta, protein, read_pairs, read_rows, shared

RECORDS = [("a", protein(1)), ("sp|P1|B_HUMAN", "MKJJUOBZX"), ("c", protein(2, 61))]
CLEAN = f">a 3'->5' exonuclease\n{protein(1)[:60]}\n{protein(1)[60:]}\n" + fasta(RECORDS[1:])


def on_sequence_lines(change):
    return "".join((line if line.startswith(">") else change(line)) + "\n" for line in CLEAN.splitlines())


SAVED_AS = {
    "clean, with > in a description": CLEAN.encode(),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "Latin-1 description": CLEAN.replace("exo", "\xe9xo").encode("latin-1"),
    "joined files": b"".join(fasta([record]).encode("utf-8-sig") for record in RECORDS),
    "blank and comment lines": ("\n; by hand\n" + CLEAN.replace("\n", "\n\n# note\n")).encode(),
    "lower case": on_sequence_lines(str.lower).encode(),
    "spaces": on_sequence_lines(lambda line: f" {line[:5]} \t\xa0{line[5:]} ").encode(),
    "space after >": CLEAN.replace("\n>", "\n> ").encode(),
    "final stop": fasta((name, f"{sequence}*") for name, sequence in RECORDS).encode(),
    "no final newline": CLEAN.rstrip().encode(),
}


@pytest.mark.parametrize("block_bytes", [7, 4 << 20])
@pytest.mark.parametrize("variant", SAVED_AS)
def test_fasta_reads_the_same_however_it_was_saved(tmp_path, monkeypatch, variant, block_bytes):
    monkeypatch.setattr(containers, "BLOCK_BYTES", block_bytes)
    (tmp_path / "f").write_bytes(SAVED_AS[variant])
    assert read_pairs(tmp_path / "f", threads=2) == RECORDS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (">a\nMKV\n>b\n\n>c\nMLA\n", "f, line 3: the record 'b' has no sequence"),
        (">a\r\nMKV\r\n>b\r\nMK-V\r\n", "line 3: the record 'b' has '-' at residue 3 (an alignment gap)"),
        (">a\nMK*V\n", "a stop before the end"),
        (">a\nMKV\n>b\nMLA>c\nMV\n", "'b' has '>'"),
        (">\nMKV\n", "has no identifier"),
        (">a\n" + "MK" * 500_001, "over 1,000,000 residues"),
        (">a\n" + "GATTACA" * 9, "nucleotides"),
        ("<!DOCTYPE html><html><body>503</body></html>", "HTML page"),
        ("MKVLA\n", "neither FASTA nor UniRef XML"),
        ("@read\nACGT\n+\nIIII\n", "neither FASTA nor UniRef XML"),
        ("", "holds no protein"),
    ],
    ids=range(11),
)
@pytest.mark.parametrize("block_bytes", [50, 4 << 20])
def test_what_is_no_protein_is_refused_with_its_place(tmp_path, monkeypatch, text, message, block_bytes):
    monkeypatch.setattr(containers, "BLOCK_BYTES", block_bytes)
    (tmp_path / "f").write_bytes(text.encode())
    with pytest.raises(InputError) as error:
        read_pairs(tmp_path / "f")
    assert message in str(error.value)


@pytest.mark.parametrize("block_bytes", [1, 5, 64])
def test_records_after_one_that_is_set_aside_are_kept(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(containers, "BLOCK_BYTES", block_bytes)
    (tmp_path / "f").write_bytes(b">a\r\nMKV\r\n>z\r\nMW\r\nMW\r\n>b\r\n\r\n>c\r\nMLA")
    aside = []
    pairs = read_pairs(tmp_path / "f", on_malformed=lambda *facts: aside.append(facts))
    assert pairs == [("a", "MKV"), ("z", "MWMW"), ("c", "MLA")]
    assert aside == [(f"{tmp_path}/f, line 6", "b", "has no sequence")]


def test_an_endless_record_is_refused_early(tmp_path):
    (tmp_path / "f").write_bytes(gzip.compress(b">a\n") + gzip.compress(b"M" * (1 << 20)) * 100_000)
    with pytest.raises(InputError, match="runs on for over 64 MiB"):
        read_pairs(tmp_path / "f")


@pytest.mark.parametrize(
    ("header", "taxon", "members"),
    [
        ("UniRef90_A Kinase n=12 Tax=Homo sapiens TaxID=9606 RepID=A_HUMAN", 9606, 12),
        ("UniRef100_A Kinase n=1 Tax=Homo sapiens RepID=A_HUMAN", None, 1),
        ("UniRef50_A Repeat n=3 Tax=x TaxID=5 protein n=7 Tax=root TaxID=1 RepID=A", 1, 7),
        ("UniRef100_A Odd n=2 Tax=unknown TaxID=N/A RepID=A", None, 2),
        ("sp|P1|A_HUMAN Kinase OS=Homo sapiens OX=9606 GN=n=3 PE=1 SV=2", 9606, None),
        ("sp|P1|A_HUMAN Kinase OS=Homo sapiens PE=1 SV=2", None, None),
        ("a OX=99999999999999999999", None, None),
    ],
)
@pytest.mark.parametrize("sequence", ["MKV", "mkv"])
def test_headers_give_taxon_and_members(tmp_path, header, taxon, members, sequence):
    (tmp_path / "f").write_text(f">{header}\n{sequence}\n")
    assert read_rows(tmp_path / "f") == [(header.split()[0], "MKV", taxon, members)]


pieces = st.sampled_from(
    [b" n=", b"12", b" Tax=", b" OX=", b" TaxID=", b" ", b"\t", b">", b"=", b"x", b"\xe9", b"\x01"]
)
headers = st.lists(pieces, max_size=8).map(lambda parts: b">id" + b"".join(parts) + b"\n")
lines = st.sampled_from([b"MKV\n"] * 12 + [b"\n", b"mk\n", b"M K\n", b"MK*\n", b"#c\n", b">\n"])


@settings(max_examples=600)
@given(st.lists(st.tuples(headers, st.lists(lines, min_size=1, max_size=3)), min_size=1, max_size=3))
def test_the_fast_path_agrees_with_the_plain_one_or_declines(records):
    chunk = b"".join(header + b"".join(body) for header, body in records) + PADDING
    assert parse_tidy(chunk) in (None, parse_any(chunk, "chunk"))


@pytest.mark.parametrize(
    "name", ["uniref90_2022_05_sample1000.fasta.gz", "uniref50_2022_100_long.fasta.gz", "uniref100_2016_no_taxid.fasta"]
)
def test_real_uniref_agrees_with_biopython(name):
    path = shared(f"uniref/{name}")
    with (gzip.open if name.endswith(".gz") else open)(path, "rt") as file:
        expected = []
        for header, sequence in SimpleFastaParser(file):
            fields = dict(re.findall(r"(\w+)=(\d+) ", header))
            taxon = int(fields["TaxID"]) if "TaxID" in fields else None
            expected.append((header.split()[0], sequence, taxon, int(fields["n"])))
    assert read_rows(path) == expected


REFUSED_SPECIMENS = {
    "biopython/dups.fasta": "nucleotides",
    "easel/fasta.odd.1": "has no sequence",
    "seqkit/blank.fx": "holds no protein",
    "seqkit/empty.fx": "holds no protein",
    "seqkit/empty_id_and_seq.fa": "has no sequence",
    "seqkit/empty_id_and_seq2.fa": "has no sequence",
    "specimens/LICENSE.md": "neither FASTA",
    "specimens/badfasta.fasta": "nucleotides",
    "specimens/bug2901.fasta": "nucleotides",
    "specimens/fa01.fasta": "alignment gap",
    "specimens/spaced_fasta.fasta": "nucleotides",
}


def test_every_specimen_is_read_as_biopython_reads_it_or_refused_with_the_reason():
    root = shared("fasta_specimens")
    files = sorted(root.glob("*/*"))
    assert len(files) > 20
    for path in files:
        if reason := REFUSED_SPECIMENS.get(str(path.relative_to(root))):
            with pytest.raises(InputError, match=reason):
                read_pairs(path)
        else:
            text = [line for line in path.read_text().splitlines(keepends=True) if not line.startswith("#")]
            expected = [
                (header.split()[0], sequence.upper().rstrip("*")) for header, sequence in SimpleFastaParser(iter(text))
            ]
            assert read_pairs(path) == expected, path
