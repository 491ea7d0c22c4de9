import fcntl
import hashlib
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
import xxhash

from plmflow.core.atomic import build_once, replacing
from plmflow.core.digest import digest_sequences
from plmflow.core.documents import read_document
from plmflow.core.errors import InputError
from plmflow.core.fingerprint import fingerprint
from plmflow.core.locks import is_locked, lock_file
from plmflow.core.rng import random_words


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(tmp_path / "file") as draft:
        draft.write_text("ne")
        raise ZeroDivisionError
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


def test_a_writer_waits_for_the_kind_of_lock_that_an_older_version_holds(tmp_path):
    with lock_file(tmp_path / "built").open("a") as old, ThreadPoolExecutor(1) as pool:
        fcntl.flock(old, fcntl.LOCK_EX)
        building = pool.submit(build_once, tmp_path / "built", lambda _: None)
        time.sleep(0.2)
        was_waiting = is_locked(tmp_path / "built") and not building.done()
        fcntl.flock(old, fcntl.LOCK_UN)
    assert was_waiting and (tmp_path / "built").exists()


def test_two_builders_of_one_folder_do_the_work_once(tmp_path):
    seen_early = []

    def fill(draft):
        time.sleep(0.2)
        (draft / "file").write_text("whole")
        seen_early.append((tmp_path / "built").exists())

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: build_once(tmp_path / "built", fill), range(2)))
    assert seen_early == [False]
    assert (tmp_path / "built/file").read_text() == "whole"


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"format": "plmflow.layer", "format_version": 99}', "a newer plmflow"), ("{", "damaged"), ("[]", "damaged")],
)
def test_a_document_that_cannot_be_understood_is_refused(tmp_path, text, message):
    (tmp_path / "layer.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_document(tmp_path / "layer.json", "layer")


def test_the_digest_is_xxh3_128():
    hi, lo = digest_sequences(pa.array(["skipped", "MKV"]).slice(1))
    assert int(hi[0]) << 64 | int(lo[0]) == xxhash.xxh3_128_intdigest(b"MKV")


def test_fingerprints_are_of_canonical_json():
    assert fingerprint({"b": (1, 0.5), "a": None}) == hashlib.sha256(b'[{"a":null,"b":[1,0.5]}]').hexdigest()[:16]


def test_random_words_are_splitmix64s_published_ones():
    assert random_words(1234567, range(3)).tolist() == [6457827717110365317, 3203168211198807973, 9817491932198370423]
