import pytest

from plmflow.core.errors import InputError
from plmflow.sources.releases import read_releases

from support.data import CHECKOUT

CLEAN = "year\trelease\tsource\n2015\t2015_12\t\n2016\t2016_11\tmy files/b.fasta\n"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "releases.tsv").write_bytes(text.encode(encoding))
    return [(row.year, row.release, row.source) for row in read_releases(tmp_path / "releases.tsv")]


def test_the_checkout_lists_the_papers_table_4():
    releases = read_releases(CHECKOUT / "config/releases.tsv")
    assert [release.year for release in releases] == [str(year) for year in range(2015, 2025)]
    assert (releases[0].release, releases[-1].release) == ("2015_12", "2024_06")
    assert sum(release.records for release in releases) == 2_350_765_061


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN, "utf-16"),
        (CLEAN.replace("\n", "\r\n"), "cp1252"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        (CLEAN.rstrip(), "utf-8"),
        (CLEAN.replace("2015\t", "2015.0\t").replace("2016\t", "2016,00\t"), "utf-8"),
        (CLEAN.replace("2016\t", "year\trelease\tsource\n2016\t"), "utf-8"),
        (CLEAN.replace("source", "source\tremarks").replace("fasta", "fasta\tfrom the lab"), "utf-8"),
        (CLEAN.replace("\t", ","), "utf-8"),
        (CLEAN.replace("\t", ";"), "utf-8"),
        (CLEAN.replace("\t", "    "), "utf-8"),
        (CLEAN.replace("\t", " \t "), "utf-8"),
        (CLEAN.replace("2016\t2016_11\t", "2016  2016_11  "), "utf-8"),
        (CLEAN.replace("2015_12\t", "2015_12"), "utf-8"),
        (CLEAN.replace("\n", "\t\t\n"), "utf-8"),
        (CLEAN.replace("my files/b.fasta", '"my files/b.fasta"'), "utf-8"),
        (CLEAN.replace("year\trelease", "Year\tRELEASE"), "utf-8"),
        (f"Our releases\t\t\n\n# year\trelease\n{CLEAN}\t\t\n# 2017\t2017_12\n", "utf-8"),
        ("source\tyear\trelease\n\t2015\t2015_12\nmy files/b.fasta\t2016\t2016_11\n", "utf-8"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == [("2015", "2015_12", ""), ("2016", "2016_11", "my files/b.fasta")]


def test_a_count_that_a_spreadsheet_wrote_with_every_digit_is_read(tmp_path):
    (tmp_path / "releases.tsv").write_text("year\trelease\tsource\trecords\n2015\t2015_12\t\t7.0511308E+07\n")
    assert read_releases(tmp_path / "releases.tsv")[0].records == 70_511_308


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "2016\t2016_12\t\n", "line 4: the year 2016 appears twice"),
        (CLEAN + "2013\t2013_01\t\n", "time order"),
        (CLEAN + "2017\t201712\t\n", "line 4: with no source, the release should be a name like 2015_12"),
        (CLEAN + "../x\tr\tf\n", "line 4, year"),
        (CLEAN + "..\tr\tf\n", "line 4, year"),
        (CLEAN + "2017\t\tf\n", "the release is empty"),
        (CLEAN + "2017\tr\tf\textra\n", "no column name"),
        (CLEAN.replace("source", "sorce"), "Did you mean 'source'"),
        (CLEAN.partition("\n")[2], "no header"),
        (CLEAN.partition("\n")[0], "lists no release"),
        ("year\trelease\tsource\tmd5\n1\tr\tf\tabc\n", "32 hexadecimal"),
        ("year\trelease\tsource\trecords\n1\tr\tf\t4.36E+08\n", "records"),
        ("year;release;source;date\n1;r;a.fasta;b.fasta\n", "line 2, date: 'b.fasta' has slipped in"),
        (CLEAN + "2017\tr\ta\0b\n", "should not hold '\\x00'"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError) as error:
        read(tmp_path, text)
    assert message in str(error.value)


@pytest.mark.parametrize("count", ["70511308", "70,511,308", "70.511.308", "70 511 308"])
def test_counts_may_have_thousands_separators(tmp_path, count):
    (tmp_path / "t").write_text(f"year\trelease\tsource\trecords\n2015\t2015_12\t\t{count}\n")
    assert read_releases(tmp_path / "t")[0].records == 70_511_308


@pytest.mark.parametrize(
    ("rows", "is_doubted"),
    [
        ("2016 b x\n2015 a x", True),
        ("old sprot_2016-06 x\nnew sprot_2016-04 x", True),
        ("2016.10 b x\n2016.9 a x", True),
        ("2016.9 b x\n2016.10 a x", False),
        ("2016 2016_01 x\n2016.2 2016_06 x", False),
        ("2015 b x\n2016 a x", False),
        ("10 b x\n9 a x", False),
    ],
)
def test_rows_that_look_out_of_order_are_pointed_out(tmp_path, caplog, rows, is_doubted):
    assert len(read(tmp_path, f"year release source\n{rows}\n")) == 2
    assert ("line 3" in caplog.text and "put the rows in time order" in caplog.text) == is_doubted
