"""Which records each method really trains on, observed inside the real trainer."""

from collections import Counter

import pytest

from plmflow.corpus.stream import CorpusStream

from support.data import mutate, protein
from support.workdir import Workdir, build

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("draws")]

VALIDATION = protein("validation")
SEQUENCES = {name: protein(name) for name in ("kept", "gone", "back", "second", "third", "moved")}
SEQUENCES |= {"leak": VALIDATION, "near leak": mutate(VALIDATION, 5)}
NAMES = {sequence: name for name, sequence in SEQUENCES.items()}


def release(*names, moved_as="moved"):
    return [(moved_as if name == "moved" else name.replace(" ", "_"), SEQUENCES[name]) for name in names]


HISTORY = {
    "1": release("kept", "gone", "back", "moved", "leak", "near leak"),
    "2": release("kept", "kept", "second", "moved", "leak"),
    "3": release("kept", "back", "second", "third", "moved", moved_as="renamed"),
    "4": release("kept", "back", "second", "third", "moved", moved_as="renamed"),
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    # Every corpus's total weight divides 840, so each batch is a whole number of passes.
    return Workdir(tmp_path_factory.mktemp("draws")).study(HISTORY, training={"batch_size": 840, "steps": 2})


@pytest.fixture
def drawn(study, monkeypatch):
    """Builds a result, and gives it with the batches of its last step, as relative counts by name."""
    monkeypatch.chdir(study.path)
    draw, batches = CorpusStream.draw, []

    def recording(stream, first_slot, count):
        sequences, keys = draw(stream, first_slot, count)
        batches.append((first_slot, Counter(NAMES[sequence] for sequence in sequences.to_pylist())))
        return sequences, keys

    monkeypatch.setattr(CorpusStream, "draw", recording)

    def last_step(year, method):
        build(f"results/copep/{year}/{method}.json")
        assert not {"leak", "near leak"} & {name for _, batch in batches for name in batch}
        last = [batch for slot, batch in batches if slot == batches[-1][0]]
        relative = [{name: round(count / min(batch.values()), 1) for name, count in batch.items()} for batch in last]
        return study.json(f"results/copep/{year}/{method}.json"), relative

    return last_step


def test_continual_draws_the_whole_release_evenly(drawn):
    result, batches = drawn("3", "continual")
    assert batches == [{"kept": 1, "back": 1, "second": 1, "third": 1, "moved": 1}]
    assert result["steps"] == 4


def test_single_year_starts_afresh(drawn):
    result, batches = drawn("2", "single_year")
    assert batches == [{"kept": 1, "second": 1, "moved": 1}]
    assert (result["steps"], len(result["provenance"]["inputs"]["runs"])) == (2, 2)


def test_replay_draws_the_novel_and_the_past_by_multiplicity(drawn):
    result, batches = drawn("3", "replay")
    assert batches == [{"third": 1, "moved": 1}, {"kept": 2, "moved": 2, "gone": 1, "back": 1, "second": 1}]
    weights = [(corpus["set"], corpus["weight"]) for corpus in result["corpora"]]
    assert weights == [("novel", 1 - 0.357495045651384), ("replay", 0.357495045651384)]


def test_a_year_with_nothing_added_trains_on_replay_alone(drawn):
    result, batches = drawn("4", "replay")
    assert batches == [{"kept": 3, "moved": 3, "gone": 1, "back": 2, "second": 2, "third": 1}]
    assert [(corpus["set"], corpus["weight"]) for corpus in result["corpora"]] == [("replay", 1)]


def test_replay_can_count_returns_as_new(drawn, study):
    study.configure(methods={"replay": {"new_data": "added"}})
    try:
        assert drawn("3", "replay")[1][0] == {"third": 1, "moved": 1, "back": 1}
    finally:
        study.configure(methods={"replay": None})


def test_each_seed_is_its_own_run(study, monkeypatch):
    monkeypatch.chdir(study.path)
    study.configure(seeds=[0, 5])
    try:
        build("results/copep/1/continual.json")
    finally:
        study.configure(seeds=[0])
    result = study.json("results/copep/1/continual.json")
    first, second = result["seeds"]
    assert (first["seed"], second["seed"], result["validation"]) == (0, 5, first["validation"])
    assert first["validation"]["perplexity"] != second["validation"]["perplexity"]
    assert first["validation"]["baseline"] == second["validation"]["baseline"]
