"""Settings that change from a release on."""

from itertools import pairwise
from pathlib import Path

import pytest

from plmflow.core.errors import InputError
from plmflow.corpus.stream import CorpusStream
from plmflow.training.plan import Stable

from support.data import fasta, protein
from support.workdir import build, current_plan, plmflow, with_needs

HISTORY = {year: [(f"p{of}", protein(of, 100)) for of in range(year, year + 8)] for year in (1, 2)}
TRAINING = {"steps": 12, "warmup_steps": 4, "decay_steps": 2, "learning_rate": 1e-3}
UPDATE = {
    "training": {"steps": 10, "batch_size": 8, "learning_rate": 2e-4},
    "model": {"max_length": 64},
    "data": {"mix": {"extra": 0.25}},
}
EXTRA = [protein(f"extra {of}", 90) for of in range(3)]


@pytest.fixture
def study(workdir, monkeypatch):
    monkeypatch.setattr("plmflow.homology.mmseqs.Mmseqs.search", lambda *_: iter(()))
    Path("extra.fasta").write_text(fasta(enumerate(EXTRA)))
    return workdir.study(HISTORY, training=TRAINING, datasets={"extra": {"source": "extra.fasta"}})


def with_update(study, year=3, changes=UPDATE):
    study.add_release(3, [(f"p{of}", protein(of, 100)) for of in range(3, 11)])
    study.configure(from_year={year: changes})


def test_no_job_of_an_earlier_year_changes(study):
    before = {path: job.key for path, job in current_plan().jobs.items()}
    earlier = with_needs(
        *(current_plan().job_for(f"results/copep/2/{name}.json") for name in current_plan().study.method_configs)
    )
    with_update(study)
    after = current_plan().jobs
    assert len(earlier) > 30
    assert all(after[job.output].key == before[job.output] for job in earlier)


def test_the_rate_ramps_to_its_new_value(study):
    with_update(study)
    jobs = with_needs(current_plan().job_for("results/copep/3/continual.json"))
    phases = sorted((job.phase for job in jobs if isinstance(job, Stable)), key=lambda phase: phase.steps.start)
    rates = [phase.learning_rate(step) for phase in phases for step in phase.steps]
    assert [phase.steps for phase in phases] == [range(10), range(10, 20), range(20, 28), range(28, 30)]
    assert rates[19:25] == pytest.approx([1e-3, 8e-4, 6e-4, 4e-4, 2e-4, 2e-4])
    assert max(abs(after - before) for before, after in pairwise(rates)) <= 2.5e-4 + 1e-12


@pytest.mark.slow
def test_a_new_release_alone_is_trained_and_reads_what_sample_lists(study, capfd, monkeypatch):
    build("results/copep/2/continual.json")
    with_update(study)
    draw, read = CorpusStream.draw, []

    def recording(stream, *slots):
        sequences, keys = draw(stream, *slots)
        read.extend(sequences.to_pylist())
        return sequences, keys

    with monkeypatch.context() as patch:
        patch.setattr(CorpusStream, "draw", recording)
        ran = build("results/copep/3/continual.json")
    assert (ran["stable"], ran["decay"], ran["validate"]) == (1, 1, 1)

    rows = [line.split("\t") for line in plmflow(capfd, "sample", "3/continual", "--count", 80).out.splitlines()]
    assert len(read) == 80
    for step in range(0, 80, 8):
        assert sorted(sequence for _, _, sequence in rows[step : step + 8]) == sorted(read[step : step + 8])
    assert {(term, source, sequence in EXTRA) for term, source, sequence in rows} == {
        ("release", "3", False),
        ("release", "extra", True),
    }

    before, after = (study.json(f"results/copep/{year}/continual.json") for year in (2, 3))
    assert after["steps"] == 30
    assert [(of["source"], of["draws"], of["passes"]) for of in after["data"]] == [
        ("3", 60, 7.5),
        ("extra", 20, 20 / 3),
    ]
    for name in ("masked_tokens", "baseline"):
        assert after["validation"][name] == before["validation"][name]


@pytest.mark.parametrize(
    ("year", "changes", "message"),
    [
        (3, {"model": {"width": 16}}, "cannot be continued with another width"),
        (3, {"training": {"schedule": "cosine"}}, "would jump"),
        (3, {"training": {"optimizer": "muon"}}, "cannot go on from the state of the other"),
        (3, {"training": {"step": 5}}, "Did you mean 'steps'"),
        (3, {"training": {"steps": 2}}, "should leave room"),
        (4, {"training": {"steps": 20}}, "there is no year '4'"),
    ],
)
def test_a_change_that_cannot_be_made_is_refused(study, year, changes, message):
    with_update(study, year, changes)
    with pytest.raises(InputError, match=rf"config.yaml, line \d+.*{message}"):
        current_plan()
