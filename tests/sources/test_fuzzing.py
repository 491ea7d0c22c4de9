"""A short run of scripts/fuzz-readers.py, and what longer ones and a search for weak spots have found."""

import bz2
import gzip
import io
import lzma
import os
import tarfile
import zipfile
from collections import Counter

import pytest

from plmflow.core.errors import InputError
from plmflow.sources import containers
from plmflow.sources.config import SourcesConfig
from plmflow.sources.expectations import read_note
from plmflow.sources.fetch import look_up
from plmflow.sources.transfer import Client, RemoteFile

from support.data import fasta, protein, read_rows, tar, uniref_xml
from support.fuzzing import KINDS, run_case

RECORDS = [("A", protein(1)), ("B", protein(2))]
XML = uniref_xml(RECORDS)
FIRST, SECOND = (fasta([record]).encode() for record in RECORDS)
BOTH = {"a.fa": FIRST, "b.fa": SECOND}


@pytest.fixture
def read(tmp_path):
    def rows(contents):
        (tmp_path / "f").write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return read_rows(tmp_path / "f")

    return rows


@pytest.mark.parametrize("kind", KINDS)
def test_seeded_cases(tmp_path, kind):
    was_read = Counter(run_case(kind, seed, tmp_path / "case") for seed in range(60))
    assert set(was_read) == ({True} if kind.startswith("valid") else {True, False})


def zipped(files, method=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, contents in files.items():
            archive.writestr(zipfile.ZipInfo(name), contents, method)
    return buffer.getvalue()


def overwritten(data, mark, offset, value):
    at = data.index(mark) + offset
    return data[:at] + value + data[at + len(value) :]


def tar_header(name, size=0, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


LISTING = b"PK\x01\x02"
DAMAGED = {
    "second stream of bzip2": bz2.compress(FIRST) + overwritten(bz2.compress(SECOND), b"BZh", 5, b"?"),
    "second stream of xz": lzma.compress(FIRST) + overwritten(lzma.compress(SECOND), b"7zXZ", 0, b"?"),
    "two tars joined": tar({"a.fa": FIRST}) + tar({"b.fa": SECOND}),
    "tar with a header wiped": overwritten(
        tar({"a.fa": FIRST, "README": b"", "b.fa": SECOND}), b"README", 0, bytes(512)
    ),
    "tar with an endless member": tar_header("README", 1 << 60),
    "tar with an endless name": tar_header("x", 1 << 40, tarfile.GNUTYPE_LONGNAME) + FIRST,
    "tar with endless headers": tar_header("x", 0, tarfile.XHDTYPE) * 2000,
    "tar with a false sparse map": tar_header("x", 20, tarfile.XHDTYPE)
    + b"20 GNU.sparse.map=x\n".ljust(512, b"\0")
    + tar(BOTH),
    "two zips joined": zipped({"a.fa": FIRST}) + zipped({"b.fa": SECOND}),
    "zip whose listing swallows a member": overwritten(zipped(BOTH), LISTING, 32, b"\xff"),
    "zip with a name turned hidden": overwritten(zipped(BOTH), LISTING, 46, b"."),
    "zip of a future version": overwritten(zipped(BOTH), LISTING, 6, b"\xff"),
    "zip with a name that is no UTF-8": overwritten(zipped({"é.fa": FIRST}), LISTING, 46, b"\xff"),
    "zip with a member before its start": overwritten(zipped(BOTH), b"PK\x05\x06", 17, b"\x7f"),
    "zip whose member no longer looks like FASTA": zipped({"a.fa": FIRST, "b": SECOND * 999}).replace(b">B", b"?B", 1),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_damage_neither_loses_records_in_silence_nor_crashes(read, name):
    with pytest.raises(InputError, match="truncated or damaged"):
        read(DAMAGED[name])


@pytest.mark.parametrize(
    "contents",
    [
        lzma.compress(FIRST) + bytes(8) + lzma.compress(SECOND) + bytes(4),
        zipped(BOTH, zipfile.ZIP_BZIP2),
        zipped(BOTH, zipfile.ZIP_LZMA),
        b">A".ljust(256) + b"mustard\n" + FIRST[3:] + SECOND,
    ],
    ids=["padded xz", "bzip2 in zip", "LZMA in zip", "a header that spells tar's mark"],
)
def test_rare_but_whole_files_are_read(read, contents):
    assert [row[:2] for row in read(contents)] == RECORDS


@pytest.mark.parametrize("block_bytes", [30, 4 << 20])
@pytest.mark.parametrize(
    "text",
    [
        XML.replace("</UniRef100>", '<!-- <entry id="C"></entry> --></UniRef100>'),
        XML.replace("<representativeMember>", "<name><![CDATA[</entry>]]></name><representativeMember>"),
        XML.replace("</entry>", '<member><property type="member count" value="7"/></member></entry>'),
    ],
    ids=["an entry commented out", "an end tag in CDATA", "a member's own property"],
)
def test_xml_means_the_same_wherever_it_is_cut(read, monkeypatch, text, block_bytes):
    monkeypatch.setattr(containers, "BLOCK_BYTES", block_bytes)
    assert read(text) == [(*record, 9606, 2) for record in RECORDS]


@pytest.mark.parametrize("sequence", ["MKV", "mkv"])
def test_a_byte_order_mark_within_a_header_is_nothing(read, sequence):
    assert read(f">a OX=96\ufeff06\n{sequence}\n") == [("a", "MKV", 9606, None)]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (XML.replace(protein(1), "MKV<b/>LLW"), "'A' has '<' at residue 4"),
        (XML.replace("representativeMember", "member"), "'A' has no sequence"),
        (XML.replace('<entry id="B"', '<a><entry id="B"').replace("</UniRef100>", "</a></UniRef100>"), "within <a>"),
        (XML.replace("<UniRef100 ", '<!DOCTYPE a SYSTEM "a"><UniRef100 ').replace(protein(1), "MK&b;"), "entity &b;"),
        (XML.encode("utf-16"), "XML in UTF-16"),
        (b">a kin" + bytes(300) + b"LLW\n" + SECOND, "'a' has NUL bytes"),
        (FIRST.decode().encode("utf-16-le"), "UTF-16"),
        (zipped({"[Content_Types].xml": b"<Types/>"}), "workbook or a word processor's"),
        (gzip.compress(zipped(BOTH)), "zip within another wrapping"),
    ],
    ids=range(9),
)
def test_the_cause_is_named(read, contents, message):
    with pytest.raises(InputError, match=message):
        read(contents)


def test_a_zip_from_a_pipe_is_not_called_damaged(tmp_path):
    reading, writing = os.pipe()
    os.write(writing, zipped(BOTH))
    os.close(writing)
    with os.fdopen(reading, "rb") as file, pytest.raises(InputError, match="from a pipe"):
        list(containers.unwrap(file, tmp_path, lambda _: True))


def test_a_note_with_an_endless_number_states_a_wrong_count():
    assert read_note("Number of clusters: " + "9" * 5000, "uniref50")[1] > 10**20


@pytest.mark.parametrize(
    "metalink",
    ['<?xml version="1.0" encoding="x"?><a/>', '<a><files><file name="f"><size>²</size></file></files></a>'],
)
def test_a_damaged_metalink_says_nothing(tmp_path, metalink):
    (tmp_path / "RELEASE.metalink").write_text(metalink)
    assert look_up(Client(SourcesConfig()), f"{tmp_path}/f").file == RemoteFile(f"{tmp_path}/f")
