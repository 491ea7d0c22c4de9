import hashlib
import random
import re
import shutil
import time

import pytest

from plmflow.core.errors import InputError, PlmflowError
from plmflow.sources.config import SourcesConfig
from plmflow.sources.fetch import fetch_file, fetch_release, look_up
from plmflow.sources.transfer import Client

from support.data import shared
from support.server import Server

CONTENTS = random.Random(0).randbytes(400_000)
MD5 = hashlib.md5(CONTENTS).hexdigest()
ARCHIVE = "previous_releases/release-2020_06/uniref/uniref2020_06.tar.gz"
NAME = "uniref2020_06.tar.gz"
CURRENT = "current_release/uniref/uniref100/uniref100.fasta.gz"


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path / "served") as running:
        yield running


def settings(*mirrors, **changes):
    return SourcesConfig(**{"mirrors": mirrors, "retries": 2, "stall_seconds": 0.5} | changes)


def fetch(server, tmp_path, **changes):
    return fetch_release("uniref100", "2020_06", None, tmp_path / "got", settings(server.url, **changes))


@pytest.mark.parametrize(
    ("faults", "starts"),
    [
        ([], [0]),
        (["drop"], [0, 200_000]),
        (["drop"] * 4, [0, 200_000, 300_000, 350_000, 375_000]),
        (["stall"], [0, 200_000]),
        (["drop", "ignore ranges"], [0, 200_000]),
        ([503, 503], [0, 0, 0]),
        (["corrupt"], [0, 0]),
        (["corrupt, drop"], [0, 200_000, 0]),
    ],
)
def test_a_download_outlasts_a_bad_server_and_repeats_no_more_than_it_must(server, tmp_path, faults, starts):
    server.publish(ARCHIVE, CONTENTS, "2020_06")
    server.faults[NAME] = faults
    fetched = fetch(server, tmp_path)
    assert (fetched.path.read_bytes(), fetched.md5) == (CONTENTS, MD5)
    assert server.starts(NAME) == starts
    assert list(fetched.path.parent.iterdir()) == [fetched.path]


def test_a_trickle_counts_as_a_stall(server, tmp_path):
    server.publish(ARCHIVE, CONTENTS, "2020_06")
    server.faults[NAME] = ["trickle"]
    assert fetch(server, tmp_path).path.read_bytes() == CONTENTS
    assert 200_000 < server.starts(NAME)[1] < 200_500


def test_it_waits_as_long_as_it_is_told_to(server, tmp_path, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    server.publish(ARCHIVE, CONTENTS, "2020_06")
    server.faults[NAME] = [429, 503, 503, 503]
    fetch(server, tmp_path, retries=4)
    assert waits == [1, 1, 2, 4]


@pytest.mark.parametrize(
    ("faults", "message"),
    [([503] * 9, "answered 503"), (["corrupt"] * 9, "MD5 checksum is"), (["ignore ranges, drop"] * 9, "connection")],
)
def test_a_hopeless_server_gives_a_clear_error_and_no_file(server, tmp_path, faults, message):
    server.publish(ARCHIVE, CONTENTS, "2020_06")
    server.faults[NAME] = faults
    with pytest.raises(PlmflowError, match=message) as error:
        fetch(server, tmp_path)
    assert error.value.exit_status == 3
    assert not (tmp_path / "got" / NAME).exists()
    faults.clear()
    assert fetch(server, tmp_path).path.read_bytes() == CONTENTS


def test_a_release_that_no_mirror_has_is_bad_input(server, tmp_path):
    with pytest.raises(InputError, match=f"{NAME}: the server answered 404"):
        fetch(server, tmp_path)


def test_the_next_mirror_continues_where_the_last_failed(server, tmp_path):
    server.publish(ARCHIVE, CONTENTS, "2020_06")
    server.faults[NAME] = ["drop", 503, 503, 503]
    with Server(tmp_path / "empty") as empty, Server(server.root) as second:
        mirrors = settings(empty.url, server.url, second.url)
        assert fetch_release("uniref100", "2020_06", None, tmp_path / "got", mirrors).md5 == MD5
        assert second.starts(NAME) == [200_000]
        assert fetch_file(f"{empty.url}/{ARCHIVE}", None, "2020_06", tmp_path / "by url", mirrors).md5 == MD5


def test_pieces_of_two_versions_are_never_joined(server, tmp_path):
    url = server.publish("f.fasta", CONTENTS)
    server.faults["f.fasta"] = ["drop", 503]
    with pytest.raises(PlmflowError):
        fetch_file(url, None, "", tmp_path / "got", settings(server.url, retries=0))
    server.publish("f.fasta", CONTENTS[::-1])
    assert fetch_file(url, None, "", tmp_path / "got", settings(server.url)).path.read_bytes() == CONTENTS[::-1]


def test_a_file_staged_beforehand_is_verified_and_used(server, tmp_path):
    server.publish(ARCHIVE, CONTENTS, "2020_06")
    (tmp_path / "got").mkdir()
    (tmp_path / "got" / NAME).write_bytes(CONTENTS)
    fetch(server, tmp_path)
    assert server.starts(NAME) == []
    (tmp_path / "got" / NAME).write_bytes(CONTENTS[:-1])
    assert fetch(server, tmp_path).path.read_bytes() == CONTENTS


def test_a_folder_serves_as_a_mirror_without_a_copy(server, tmp_path):
    server.publish(ARCHIVE, CONTENTS, "2020_06")
    mirror = settings(server.root.as_uri())
    assert fetch_release("uniref100", "2020_06", None, tmp_path / "got", mirror).path == server.root / ARCHIVE
    (server.root / ARCHIVE).write_bytes(CONTENTS[1:])
    with pytest.raises(InputError, match="MD5 checksum"):
        fetch_release("uniref100", "2020_06", None, tmp_path / "got", mirror)


def test_a_count_that_the_release_notes_contradict_is_refused_before_the_archive_is_asked_for(server, tmp_path):
    server.publish(ARCHIVE, CONTENTS, "2020_06")
    notes = b"UniRef100 Release 2020_06 consists of 1,234 entries"
    server.publish("previous_releases/release-2020_06/relnotes.txt", notes)
    with pytest.raises(InputError, match=r"relnotes.txt gives uniref100 2020_06 1,234 .* your 'records' gives 1,000"):
        fetch_release("uniref100", "2020_06", None, tmp_path / "got", settings(server.url), records=1000)
    assert not server.starts(ARCHIVE.rpartition("/")[2])
    assert fetch_release("uniref100", "2020_06", None, tmp_path / "got", settings(server.url), 1234).path.exists()


def test_the_current_release_is_used_only_while_it_is_the_one_asked_for(server, tmp_path):
    server.publish(ARCHIVE, CONTENTS, "2020_06")
    server.publish(CURRENT, b"current", "2020_06")
    server.publish("current_release/relnotes.txt", b"UniRef100 Release 2020_06 consists of 1,234 entries")
    fetched = fetch(server, tmp_path)
    assert (fetched.path.read_bytes(), fetched.stated_records) == (b"current", 1234)
    url = server.publish(CURRENT, b"newer", "2021_01")
    assert fetch(server, tmp_path).path.read_bytes() == CONTENTS
    with pytest.raises(InputError, match="it is release 2021_01, but 2020_06 was asked for"):
        fetch_file(url, None, "2020_06", tmp_path / "got", settings(server.url))


@pytest.mark.parametrize(
    ("database", "path"),
    [
        ("swissprot", "previous_releases/release-2020_06/knowledgebase/uniprot_sprot-only2020_06.tar.gz"),
        ("swissprot", "current_release/knowledgebase/complete/uniprot_sprot.fasta.gz"),
        ("uniref50", "current_release/uniref/uniref50/uniref50.fasta.gz"),
        ("uniref90", ARCHIVE),
    ],
)
def test_each_database_has_its_place(server, tmp_path, database, path):
    server.publish(path, CONTENTS, "2020_06")
    assert fetch_release(database, "2020_06", None, tmp_path / "got", settings(server.url)).md5 == MD5


def test_a_proxy_is_used(server, tmp_path, monkeypatch):
    with Server(tmp_path / "behind the proxy") as origin:
        server.publish("f.fasta", CONTENTS)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name)
        monkeypatch.setenv("http_proxy", server.url)
        assert fetch_file(f"{origin.url}/f.fasta", MD5, "", tmp_path / "got", settings(origin.url)).md5 == MD5
        assert origin.requests == []


def test_a_file_too_large_for_the_disk_is_not_begun(server, tmp_path, monkeypatch):
    server.publish(ARCHIVE, CONTENTS, "2020_06")
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1000))
    with pytest.raises(PlmflowError, match="needs 400 KB more, and the disk has 1 KB free"):
        fetch(server, tmp_path)
    assert (tmp_path / "got" / f"{NAME}.partial").stat().st_size == 0


@pytest.mark.parametrize(("name", "release"), [("embeddings_2024_01", "2024_01"), ("knowledgebase_2025_04", "2025_04")])
def test_real_metalinks(tmp_path, name, release):
    text = shared(f"uniref/{name}.RELEASE.metalink").read_text()
    (tmp_path / "RELEASE.metalink").write_text(text)
    files = re.findall(r'<file name="(.*?)">\s*<size>(\d+)</size>.*?"md5">(\w+)<', text, re.DOTALL)
    assert files
    for file, size, md5 in files:
        listing = look_up(Client(SourcesConfig()), str(tmp_path / file))
        assert (listing.release, listing.file.size, listing.file.md5) == (release, int(size), md5)
