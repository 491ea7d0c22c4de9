"""The limits of docs/sources.md, met by a process that is short of memory and time."""

import bz2
import gzip
import json
import lzma
import random
import struct
import subprocess
import sys
import tarfile
import zipfile
import zlib

import pytest

from plmflow.core.errors import InputError
from plmflow.sources import archives, containers, scan
from plmflow.sources.archives import Expansion

from support.data import fasta, protein, read_pairs, tar, uniref_xml

MIB = 1 << 20
CHILD = """
import json, resource, sys
from pathlib import Path
from plmflow.core.errors import InputError
from plmflow.sources.releases import read_releases
from plmflow.core.settings import SettingsFile
from plmflow.sources.reader import SourceReader

resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
readers = {".yaml": SettingsFile.read, ".tsv": read_releases}
for path in map(Path, sys.argv[1:]):
    try:
        readers.get(path.suffix, lambda path: sum(map(len, SourceReader([path]))))(path)
    except InputError as error:
        print(json.dumps([path.name, error.cause]), flush=True)
"""
RECORDS = [("A", protein(1)), ("B", protein(2))]
XML = uniref_xml(RECORDS)
IN_AN_ENTRY = XML[: XML.index("<property")].encode()
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(10))
ENTITIES = "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 9}">' for n in range(12))


def endless(start, unit, mebibytes=2048):
    return gzip.compress(start) + gzip.compress(unit * (MIB // len(unit))) * mebibytes


def nested_tars(depth):
    return tar({"a": nested_tars(depth - 1)}) if depth else fasta(RECORDS).encode()


def sparse_tar():
    member = tarfile.TarInfo("a")
    member.pax_headers = {"GNU.sparse.map": "0,0", "GNU.sparse.size": str(1 << 50)}
    return member.tobuf() + bytes(1024)


def zip_around(packed, method):
    """The standard library would compress it again."""
    shared = struct.pack("<HHHIIIIHH", 46, 0, method, 0, 0, len(packed), 1 << 31, 4, 0)
    member, listing = b"PK\3\4" + shared + b"a.fa" + packed, b"PK\1\2\0\0" + shared + bytes(14) + b"a.fa"
    return member + listing + b"PK\5\6" + struct.pack("<HHHHIIH", 0, 0, 1, 1, len(listing), len(member), 0)


def xz_with_a_vast_dictionary():
    data = bytearray(lzma.compress(fasta(RECORDS).encode()))
    data[16] = 40
    data[20:24] = struct.pack("<I", zlib.crc32(data[12:20]))
    return bytes(data)


CASES = {
    "one line": (lambda: endless(b">a\n", b"M"), "runs on for over 64 MiB"),
    "one header": (lambda: endless(b">a", b" "), "runs on for over 64 MiB"),
    "blank lines": (lambda: endless(b">a\n", b"\n", 60), "5,000,000 lines"),
    "spaced residues": (lambda: endless(b">a\n", b"MK ", 60), "over 1,000,000 residues"),
    "empty records": (lambda: endless(b"", b">\n"), "over 100,000 records are malformed"),
    "repeated records": (lambda: gzip.compress(endless(b"", b">a\n" + b"MKL" * 9999 + b"\n")), "500 times its size"),
    "zeros after a tar": (lambda: endless(tar({"a.fa": b">a\nMKV\n"}), b"\0"), "500 times its size"),
    "sparse member": (lambda: sparse_tar(), "500 times its size"),
    "bzip2 in a zip": (lambda: zip_around(bz2.compress(b">" * MIB) * 2048, zipfile.ZIP_BZIP2), "runs on for over"),
    "xz dictionary": (xz_with_a_vast_dictionary, "not enough memory"),
    "tars in tars": (lambda: nested_tars(9), "wrapped over 8 times"),
    "deep XML": (lambda: endless(IN_AN_ENTRY, b"<a>", 8), "nests over 32 deep"),
    "crowded XML": (lambda: endless(IN_AN_ENTRY, b"<a/>"), "over 5,000,000 tags"),
    "XML comment": (lambda: endless(IN_AN_ENTRY + b"<!--", b"a"), "runs on for over 8 MiB"),
    "XML sequence": (lambda: endless(IN_AN_ENTRY + b"<representativeMember><sequence>", b"M"), "over 64 MiB"),
    "XML entities": (lambda: f'<!DOCTYPE a [<!ENTITY a0 "M">{ENTITIES}]><UniRef>&a12;</UniRef>'.encode(), "entities"),
    "deep.yaml": (lambda: b"a: " + b"[" * 500_000, "over 12 deep"),
    "wide.yaml": (lambda: b"a: [" + b"a," * 500_000 + b"]", "over 20,000 in all"),
    "aliases.yaml": (ALIASES.encode, "over 20,000 in all"),
    "aliases in a key.yaml": (lambda: f"? {{{ALIASES.replace(chr(10), ', ')}}}\n: a".encode(), "where a key should"),
    "large.yaml": (lambda: b"#" * 2 * MIB, "over 1 MiB"),
    "long.tsv": (lambda: b"year,release,source\n" + b"".join(b"%d,r,f\n" % n for n in range(9999)), "1,000 releases"),
    "wide.tsv": (lambda: b"year,release,source\n1,r," + b"f" * MIB, "not a table"),
}


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, (contents, _) in CASES.items():
        (folder / name).write_bytes(contents())
    done = subprocess.run([sys.executable, "-c", CHILD, *CASES], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return dict(map(json.loads, done.stdout.splitlines()))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a process's mapped memory")
def test_each_limit_refuses_within_a_gibibyte(refusals):
    assert {name: refusals.get(name) for name, (_, cause) in CASES.items() if cause not in refusals.get(name, "")} == {}


def test_the_deepest_allowed_nesting_is_read(tmp_path):
    (tmp_path / "f").write_bytes(nested_tars(8))
    assert read_pairs(tmp_path / "f") == RECORDS


def test_an_archive_of_uniprots_size_and_ratio_is_allowed():
    expansion = Expansion("uniref.tar.gz")
    for _ in range(400):
        expansion.count_packed(10**9)
        # The outer gzip's output, and the inner one's.
        expansion.count_unpacked(10**9 + 7 * 10**9)
    with pytest.raises(InputError, match="500 times"):
        expansion.count_unpacked(500 * 400 * 10**9)


def test_only_repetitive_files_meet_the_limit_on_expansion(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED_BYTES", 0)
    records = [(f"p{index}", protein(index)) for index in range(2000)]
    inner = tar({"uniref100.xml.gz": gzip.compress(uniref_xml(records).encode())})
    (tmp_path / "f").write_bytes(gzip.compress(tar({"uniref100.tar": inner})))
    assert read_pairs(tmp_path / "f") == records


@pytest.mark.parametrize("threads", [1, 3])
def test_an_entry_may_be_longer_than_a_chunk_but_not_endless(tmp_path, monkeypatch, threads):
    monkeypatch.setattr(containers, "BLOCK_BYTES", 100)
    monkeypatch.setattr(scan, "MAX_CHUNK_BYTES", 500)
    rng = random.Random(0)
    members = "".join(f'<member id="{"é" * rng.randrange(9)}"/>' for _ in range(300))
    (tmp_path / "f").write_text(XML.replace("</entry>", f"{members}</entry>", 1))
    assert read_pairs(tmp_path / "f", threads=threads) == RECORDS
    monkeypatch.setattr("plmflow.sources.uniref_xml.MAX_ENTRY_BYTES", 3000)
    with pytest.raises(InputError, match="an entry runs on"):
        read_pairs(tmp_path / "f", threads=threads)
