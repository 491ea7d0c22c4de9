import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plmflow.core.errors import PlmflowError
from plmflow.corpus import manifest, stream
from plmflow.corpus.stream import CorpusStream

from support.corpora import corpus_of
from support.data import protein

WEIGHTS = {protein(index, 12): 1 + index % 3 * 2 for index in range(300)}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """So that a few hundred rows span several windows and files."""
    for module in (manifest, stream):
        monkeypatch.setattr(module, "BLOCK_ROWS", 7)
    monkeypatch.setattr(manifest, "BLOCKS_PER_FILE", 4)


def draw(corpus, first, count, seed=0):
    return CorpusStream(corpus, seed).draw(first, count)[0].to_pylist()


@settings(max_examples=30)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=150), st.integers(1, 64), st.integers(0, 99))
def test_one_pass_draws_each_sequence_exactly_as_often_as_its_weight(values, batch_size, seed):
    weights = {protein(index, 12): weight for index, weight in enumerate(values)}
    with tempfile.TemporaryDirectory() as scratch:
        source, total = CorpusStream(corpus_of(Path(scratch) / "c", weights), seed), sum(values)
        batches = [source.draw(first, min(batch_size, total - first))[0] for first in range(0, total, batch_size)]
    assert Counter(sequence for batch in batches for sequence in batch.to_pylist()) == weights


def test_every_batch_holds_the_parts_in_proportion(tmp_path):
    corpus = corpus_of(tmp_path / "c", WEIGHTS)
    for step in (0, 1, 17, 10**9):
        shares = Counter(WEIGHTS[sequence] for sequence in draw(corpus, step * 45, 45))
        assert all(abs(shares[weight] - 5 * weight) <= 2 for weight in (1, 3, 5))


def test_a_rare_part_is_drawn_fairly_in_a_short_run(tmp_path):
    corpus = corpus_of(tmp_path / "c", {"MRARE": 1, "MCOMMON": 9})
    assert 25 <= sum(draw(corpus, 0, 1, seed) == ["MRARE"] for seed in range(400)) <= 55


def test_a_batch_depends_on_its_step_and_not_on_what_was_drawn_before(tmp_path):
    corpus = corpus_of(tmp_path / "c", WEIGHTS)
    running = CorpusStream(corpus, 0)
    in_order = [running.draw(step * 50, 50) for step in range(40)]
    for step in (39, 3, 18):
        sequences, keys = CorpusStream(corpus, 0).draw(step * 50, 50)
        assert (sequences, keys.tolist()) == (in_order[step][0], in_order[step][1].tolist())
    assert len({key for _, keys in in_order for key in keys.tolist()}) == 2000


def test_seeds_and_passes_differ_in_order(tmp_path):
    corpus = corpus_of(tmp_path / "c", dict.fromkeys(WEIGHTS, 1))
    first, second, reseeded = draw(corpus, 0, 300), draw(corpus, 300, 300), draw(corpus, 0, 300, seed=1)
    assert sorted(first) == sorted(second) == sorted(reseeded)
    assert len(set(first[:30]) & set(second[:30])) < 15
    assert len(set(first[:30]) & set(reseeded[:30])) < 15


def test_the_digest_covers_sequences_and_weights_but_not_files(tmp_path):
    corpus, rebuilt = corpus_of(tmp_path / "a", WEIGHTS), corpus_of(tmp_path / "b", WEIGHTS, batch_rows=11)
    assert (corpus.digest, draw(corpus, 5, 99)) == (rebuilt.digest, draw(rebuilt, 5, 99))
    assert corpus_of(tmp_path / "c", WEIGHTS | {protein(0, 12): 3}).digest != corpus.digest
    assert corpus_of(tmp_path / "d", WEIGHTS | {"MKV": 1}).digest != corpus.digest


def test_a_damaged_file_stops_training(tmp_path):
    corpus = corpus_of(tmp_path / "c", {protein(0, 3000): 1})
    path = corpus.folder / corpus.parts[0].files[0]
    contents = bytearray(path.read_bytes())
    contents[800] ^= 1
    path.write_bytes(contents)
    with pytest.raises(PlmflowError, match=rf"{path.name}: it is damaged.*verify --repair"):
        draw(corpus, 0, 1)
