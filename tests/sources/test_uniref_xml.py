import gzip
import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from plmflow.core.errors import InputError
from plmflow.sources import containers
from plmflow.sources.reader import SourceReader
from plmflow.sources.uniref_xml import EntryParser

from support import data
from support.data import protein, read_pairs, read_rows, shared

RECORDS = [("UniRef100_A", protein(1)), ("UniRef100_B", protein(2))]
CLEAN = data.uniref_xml(RECORDS)

WRITTEN_AS = {
    "clean": CLEAN,
    "one wrapped, one not": CLEAN.replace(protein(1), f"\n{protein(1)[:60]}\n{protein(1)[60:]}\n  "),
    "CRLF": CLEAN.replace(protein(1), f"\n{protein(1)}\n").replace("\n", "\r\n"),
    "Latin-1": CLEAN.replace("<representativeMember>", "<name>Prot\xe9ine</name><representativeMember>"),
    "the other root": CLEAN.replace("<UniRef100 ", "<UniRef ").replace("</UniRef100>", "</UniRef>"),
    "https namespace": CLEAN.replace("http:", "https:"),
    "single quotes": CLEAN.replace('"', "'"),
    "attributes reordered": re.sub(r'(type="[^"]*") (value="[^"]*")', r"\2 \1", CLEAN),
    "id last": re.sub(r'(id="[^"]*") (updated="[^"]*")', r"\2 \1", CLEAN),
    "comment": CLEAN.replace("<representativeMember>", "<!-- <sequence>W</sequence> --><representativeMember>"),
    "character reference": CLEAN.replace("100_A", "100&#95;A"),
    "CDATA": CLEAN.replace(protein(1), f"<![CDATA[{protein(1)}]]>"),
    "prefixed": re.sub(r"<(/?)(?=\w)", r"<\1u:", CLEAN).replace("xmlns=", "xmlns:u="),
    "one line": CLEAN.replace("\n", ""),
    "doctype": CLEAN.replace("<UniRef100 ", '<!DOCTYPE UniRef100 SYSTEM "uniref100.dtd">\n<UniRef100 '),
}


@pytest.mark.parametrize("block_bytes", [100, 4 << 20])
@pytest.mark.parametrize("variant", WRITTEN_AS)
def test_equivalent_xml_reads_the_same(tmp_path, monkeypatch, variant, block_bytes):
    monkeypatch.setattr(containers, "BLOCK_BYTES", block_bytes)
    (tmp_path / "f").write_bytes(WRITTEN_AS[variant].encode("latin-1"))
    assert read_rows(tmp_path / "f", threads=2) == [(*record, 9606, 2) for record in RECORDS]


@pytest.mark.parametrize(
    "name",
    [
        "uniref100_2012_11_transcribed.xml",
        "uniref100_2020_02_Q9EPI6.xml",
        "uniref50_2020_02_Q9EPI6.xml",
        "uniref50_2014_11_two_clusters.xml.gz",
    ],
)
def test_real_xml_agrees_with_lxml_and_takes_the_fast_path(monkeypatch, name):
    path, expected = shared(f"uniref/{name}"), []
    with (gzip.open if name.endswith(".gz") else open)(path, "rb") as file:
        for entry in etree.parse(file).iterfind("{*}entry"):
            values = {element.get("type"): element.get("value") for element in entry.iterfind("{*}property")}
            sequence = "".join(entry.findtext("{*}representativeMember/{*}sequence").split())
            expected.append((entry.get("id"), sequence, int(values["common taxon ID"]), int(values["member count"])))
    parse = EntryParser.parse

    def only_for_the_root(parser, text):
        assert b"<entry" not in text
        return parse(parser, text)

    monkeypatch.setattr(EntryParser, "parse", only_for_the_root)
    assert read_rows(path) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (data.uniref_xml(RECORDS, namespace="http://uniprot.org/uniprot"), "UniProtKB XML"),
        ("<feed><entry/></feed>", "not UniRef XML"),
        (CLEAN[: CLEAN.index("</UniRef100>")], "after entry 2: the XML is truncated"),
        (CLEAN[: CLEAN.index(protein(2)) + 5], "after entry 1: the XML is truncated"),
        (CLEAN + CLEAN, "truncated or damaged"),
        (CLEAN.replace(protein(2), ""), "entry 2: the record 'UniRef100_B' has no sequence"),
        (re.sub("<sequence.*</sequence>", "", CLEAN, count=1), "entry 1: the record 'UniRef100_A' has no sequence"),
        (CLEAN.replace("<UniRef100 ", '<!DOCTYPE a [<!ENTITY b "c">]><UniRef100 '), "not UniRef XML"),
        (data.uniref_xml([]), "holds no protein"),
    ],
    ids=range(9),
)
def test_bad_xml_is_refused_with_the_reason(tmp_path, text, message):
    (tmp_path / "f").write_text(text)
    with pytest.raises(InputError, match=message):
        read_pairs(tmp_path / "f")


def test_an_entry_may_have_100_000_members(tmp_path):
    member = (
        '<member><dbReference type="UniParc ID" id="U"><property type="length" value="1"/></dbReference></member>\n'
    )
    (tmp_path / "f").write_text(CLEAN.replace("</entry>", member * 100_000 + "</entry>", 1))
    assert read_pairs(tmp_path / "f") == RECORDS


def test_memory_does_not_grow_with_the_file(tmp_path):
    head, tail = CLEAN[: CLEAN.index("<entry")], "</UniRef100>\n"
    entries = gzip.compress(CLEAN.removeprefix(head).removesuffix(tail).encode() * 1000)
    (tmp_path / "f").write_bytes(gzip.compress(head.encode()) + entries * 300 + gzip.compress(tail.encode()))
    tracemalloc.start()
    count = sum(map(len, SourceReader([tmp_path / "f"])))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 600_000
    assert peak < 50e6  # of 200 MB


@settings(max_examples=400)
@given(st.integers(0, len(CLEAN) - 1), st.integers(0, 30), st.sampled_from(["", "<", ">", '"', "&", " ", "<entry "]))
def test_damaged_xml_is_refused_or_read_but_never_crashes(tmp_path_factory, start, length, inserted):
    path = tmp_path_factory.getbasetemp() / "damaged.xml"
    path.write_text(CLEAN[:start] + inserted + CLEAN[start + length :])
    try:
        assert len(read_pairs(path)) == len(RECORDS)
    except InputError as error:
        assert str(path) in str(error)
