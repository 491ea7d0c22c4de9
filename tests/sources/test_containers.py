import bz2
import gzip
import io
import lzma
import zipfile

import pyarrow as pa
import pytest
from Bio import bgzf

from plmflow.core.errors import InputError
from plmflow.sources.expectations import Expectations, read_note

from support.data import fasta, protein, read_pairs, shared, tar, uniref_xml

RECORDS = [(f"UniRef100_{index}", protein(index)) for index in range(1500)]
TEXT = fasta(RECORDS).encode()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in files.items():
            archive.writestr(name, contents)
    return buffer.getvalue()


def bgzipped(contents):
    buffer = io.BytesIO()
    buffer.close = lambda: None
    with bgzf.BgzfWriter(fileobj=buffer) as writer:
        writer.write(contents)
    return buffer.getvalue()


def uniref_archive(release="2020_01", stated=1500, wrap_inner=bytes, suffix=""):
    def level(number, records, count):
        note = f"Release: {release}, 26-Feb-2020\nNumber of clusters: {count:,}\n".encode()
        xml = gzip.compress(uniref_xml(records, release).encode())
        files = {"README": b"> not a record", f"uniref{number}.release_note": note, f"uniref{number}.xml.gz": xml}
        return f"uniref{number}.tar{suffix}", wrap_inner(tar(files))

    return gzip.compress(tar(dict([level(100, RECORDS, stated), level(90, RECORDS[:9], 9), level(50, RECORDS[:5], 5)])))


WRAPPED = {
    "gzip": gzip.compress(TEXT),
    "gzip in two members": gzip.compress(TEXT[:999]) + gzip.compress(TEXT[999:]),
    "bgzip": bgzipped(TEXT),
    "zstd": pa.compress(TEXT, "zstd", asbytes=True),
    "xz": lzma.compress(TEXT),
    "bzip2": bz2.compress(TEXT),
    "zip": zipped({"a/dev.fasta": TEXT, "__MACOSX/a/._dev.fasta": b"\0\5", "notes.txt": b"Hello"}),
    "tar of two": tar({"a.fa": fasta(RECORDS[:700]).encode(), "b": gzip.compress(fasta(RECORDS[700:]).encode())}),
    "UniRef": uniref_archive(),
    "UniRef with inner tar.gz": uniref_archive(wrap_inner=gzip.compress, suffix=".gz"),
    "Swiss-Prot": gzip.compress(
        tar(
            {
                "uniprot_sprot.dat.gz": gzip.compress(b"ID   X"),
                "uniprot_sprot.fasta.gz": gzip.compress(TEXT),
                "uniprot_sprot.xml.gz": gzip.compress(b'<uniprot xmlns="http://uniprot.org/uniprot"/>'),
                "uniprot_sprot_varsplic.fasta.gz": gzip.compress(b">isoform\nMKV\n"),
            }
        )
    ),
}


@pytest.mark.parametrize("wrapping", WRAPPED)
def test_any_wrapping_is_told_by_content(tmp_path, wrapping):
    (tmp_path / "f").write_bytes(WRAPPED[wrapping])
    assert read_pairs(tmp_path / "f") == RECORDS


@pytest.mark.parametrize("kept", [0.01, 0.3, 0.6, 0.9, 0.9999])
@pytest.mark.parametrize("wrapping", [name for name in WRAPPED if name != "tar of two"])
def test_a_truncated_file_is_refused(tmp_path, wrapping, kept):
    (tmp_path / "f").write_bytes(WRAPPED[wrapping][: int(kept * len(WRAPPED[wrapping]))])
    with pytest.raises(InputError, match="truncated"):
        read_pairs(tmp_path / "f")


@pytest.mark.parametrize("wrapping", ["gzip", "xz", "zip", "UniRef"])
def test_a_corrupt_byte_is_noticed(tmp_path, wrapping):
    contents = bytearray(WRAPPED[wrapping])
    contents[len(contents) // 2] ^= 4
    (tmp_path / "f").write_bytes(contents)
    with pytest.raises(InputError):
        read_pairs(tmp_path / "f")


@pytest.mark.parametrize(
    "contents", [tar({"a.fa": b">a\nMKV\n", "b.fa": b">b\nMLA\n"})[:1024], bgzipped(TEXT)[:-28]], ids=["tar", "bgzip"]
)
def test_a_cut_between_members_is_noticed(tmp_path, contents):
    (tmp_path / "f").write_bytes(contents)
    with pytest.raises(InputError, match="truncated"):
        read_pairs(tmp_path / "f")


def test_endless_wrapping_is_refused(tmp_path):
    contents = b">a\nMKV\n"
    for _ in range(20):
        contents = gzip.compress(contents)
    (tmp_path / "f").write_bytes(contents)
    with pytest.raises(InputError, match="wrapped over 8 times"):
        read_pairs(tmp_path / "f")


def test_the_database_chooses_the_level(tmp_path):
    (tmp_path / "f").write_bytes(WRAPPED["UniRef"])
    assert read_pairs(tmp_path / "f", database="uniref50") == RECORDS[:5]
    with pytest.raises(InputError, match="it holds uniref100, uniref90, uniref50, not swissprot"):
        read_pairs(tmp_path / "f", database="swissprot")


@pytest.mark.parametrize(
    ("contents", "expectations", "message"),
    [
        (uniref_archive(stated=1501), Expectations(), "holds 1,500 records, but its release note says 1,501"),
        (uniref_archive(), Expectations(records=7), "states 1,500 records, but the config or releases.tsv says 7"),
        (TEXT, Expectations(records=1501), "holds 1,500 records"),
        (uniref_archive(), Expectations("2020_02"), "it is release 2020_01, but 2020_02 was asked for"),
        (uniref_xml(RECORDS).encode(), Expectations("2020_02"), "it is release 2020_01"),
    ],
    ids=range(5),
)
def test_a_source_must_be_what_it_was_said_to_be(tmp_path, contents, expectations, message):
    (tmp_path / "f").write_bytes(contents)
    with pytest.raises(InputError, match=message):
        read_pairs(tmp_path / "f", expectations=expectations)


def test_real_release_notes():
    notes = shared("uniref/relnotes_2025_03.txt").read_text()
    assert read_note(shared("uniref/uniref90.release_note").read_text(), "uniref90") == ("2025_03", 208_005_650)
    assert read_note(notes, "uniref100") == ("2025_03", 465_330_530)
    assert read_note(notes, "uniref50") == ("2025_03", 70_198_728)
    assert read_note(notes, "swissprot") == ("2025_03", 573_661)
