import os
import signal
from dataclasses import replace
from itertools import pairwise

import pyarrow.parquet as pq
import pytest
import torch
from safetensors.torch import load_file

from plmflow.core.allocation import Allocation
from plmflow.core.config import ModelConfig, TrainingConfig
from plmflow.core.errors import PlmflowError
from plmflow.corpus.masking import crop_and_mask
from plmflow.corpus.stream import CorpusStream
from plmflow.models.alphabet import AMPLIFY
from plmflow.models.amplify import Amplify
from plmflow.training.engine import Engine
from plmflow.training.phase import Phase
from plmflow.training.run import LossTerm, Run
from plmflow.training.state import State
from plmflow.training.trainer import train

from support.corpora import corpus_of
from support.data import protein
from support.reference_amplify import reference_logits

MODEL = ModelConfig(layers=1, width=8, heads=2, intermediate_size=12, max_length=24)
TRAINING = TrainingConfig(
    steps=6,
    warmup_steps=2,
    decay_steps=2,
    batch_size=6,
    learning_rate=0.01,
    clip_norm=0.05,
    epsilon=1e-4,
    weight_decay=0.1,
)


@pytest.fixture
def terms(tmp_path):
    new = corpus_of(tmp_path / "new", {protein(index, 10 + index): 1 for index in range(20)})
    old = corpus_of(tmp_path / "old", {protein(-index, 40): index for index in range(1, 5)})
    return [LossTerm(new, 0.7), LossTerm(old, 0.3)]


def two_tasks(root, terms, training=TRAINING):
    first = Run(root, Phase("stable", 0, 3, MODEL, training), terms[:1])
    second = Run(root, Phase("stable", 1, 3, MODEL, training), terms, first.folder)
    return first, second, Run(root, Phase("decay", 1, 3, MODEL, training), terms, second.folder)


def final_weights(runs):
    for run in runs:
        train(run, Allocation())
    return load_file(runs[-1].folder / "checkpoint/model.safetensors")


def test_the_schedule_is_the_papers():
    first, sixth, last = (
        Phase(kind, t, 0, MODEL, TrainingConfig()) for kind, t in (("stable", 0), ("stable", 5), ("decay", 9))
    )
    assert (first.steps, sixth.steps.stop, last.steps) == (range(90_000), 540_000, range(900_000, 910_000))
    assert [first.learning_rate(step - 1) for step in (5_000, 10_000, 90_000)] == [0.00025, 0.0005, 0.0005]
    assert sixth.learning_rate(450_000) == 0.0005
    assert [last.learning_rate(step) for step in (900_000, 905_000, 910_000)] == [0.0005, 0.00025, 0]


@pytest.mark.parametrize("micro_batch_tokens", [10_000, 20])
def test_three_jobs_on_deepspeed_equal_one_plain_torch_loop(tmp_path, terms, micro_batch_tokens):
    model = Amplify(MODEL)
    model.initialise(3)
    weights = {name: tensor.double().requires_grad_() for name, tensor in model.state_dict().items()}
    optimiser = torch.optim.AdamW(weights.values(), betas=(0.9, 0.95), eps=1e-4, weight_decay=0.1)
    for step, rate in enumerate([0.005, *[0.01] * 8, 0.005]):
        optimiser.zero_grad()
        for term in terms if step >= 4 else terms[:1]:
            batch = crop_and_mask(*CorpusStream(term.corpus, 3).draw(step * 6, 6), AMPLIFY, 24, 0.15)
            logits = torch.cat([reference_logits(weights, batch.tokens[a:b], 2) for a, b in pairwise(batch.offsets)])
            loss = torch.nn.functional.cross_entropy(logits[batch.selected], torch.tensor(batch.targets))
            (term.weight * loss).backward()
        assert torch.nn.utils.clip_grad_norm_(weights.values(), 0.05) > 0.05
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()

    runs = two_tasks(tmp_path / "runs", terms, TRAINING.model_copy(update={"micro_batch_tokens": micro_batch_tokens}))
    trained = {name: tensor.double() for name, tensor in final_weights(runs).items()}
    torch.testing.assert_close(trained, weights, atol=2e-6, rtol=0)


@pytest.mark.parametrize("how", ["signal", "crash", "crash while saving"])
def test_a_run_stopped_at_every_step_ends_bit_for_bit_the_same(tmp_path, terms, monkeypatch, how):
    whole = two_tasks(tmp_path / "whole", terms)
    expected = final_weights(whole)
    training = TRAINING.model_copy(update={"save_minutes": 15 if how == "signal" else 0})
    owner, name = (State, "save") if how == "crash while saving" else (Engine, "step")
    original, calls = getattr(owner, name), []

    def interrupted(*arguments):
        calls.append(name)
        if how == "signal":
            os.kill(os.getpid(), signal.SIGTERM)
        elif len(calls) == 2:
            raise KeyboardInterrupt
        original(*arguments)

    monkeypatch.setattr(owner, name, interrupted)
    runs, stops = two_tasks(tmp_path / "stopped", terms, training), 0
    while not runs[-1].is_finished:
        try:
            calls.clear()
            final_weights(runs)
        except (PlmflowError, KeyboardInterrupt):
            stops += 1
            assert stops < 20
    assert stops >= 7
    torch.testing.assert_close(final_weights(runs), expected, atol=0, rtol=0)
    for run, uninterrupted in zip(runs, whole, strict=True):
        assert pq.read_table(run.folder / "curve.parquet") == pq.read_table(uninterrupted.folder / "curve.parquet")


def test_a_run_is_named_by_what_acts_on_it_and_nothing_else(tmp_path, terms):
    first, second, _ = two_tasks(tmp_path, terms)

    def changed(run, **changes):
        return replace(run, phase=replace(run.phase, training=TRAINING.model_copy(update=changes))).folder != run.folder

    assert changed(first, warmup_steps=1) and changed(second, learning_rate=1.0) and changed(second, batch_size=2)
    assert not changed(second, warmup_steps=1)
    assert not changed(first, steps=7, decay_steps=3)
    assert not changed(first, micro_batch_tokens=5, save_minutes=1, snapshot_steps=2)
    assert replace(first, terms=terms[1:]).folder != first.folder


def test_snapshots_and_the_pre_decay_state_are_kept(tmp_path, terms):
    runs = two_tasks(tmp_path, terms, TRAINING.model_copy(update={"snapshot_steps": 4}))
    final_weights(runs)
    state = State.load(runs[1].folder / "state.safetensors")
    assert state.step == 8
    torch.testing.assert_close(
        load_file(runs[1].folder / "snapshots/8/model.safetensors"), state.weights, atol=0, rtol=0
    )


def test_a_diverging_run_stops_with_a_finite_state(tmp_path, terms):
    run = two_tasks(tmp_path, terms, TRAINING.model_copy(update={"learning_rate": 1e30, "save_minutes": 0}))[0]
    with pytest.raises(PlmflowError, match="not finite at step"):
        train(run, Allocation())
    assert not run.is_finished
    assert all(tensor.isfinite().all() for tensor in State.load(run.folder / "state.safetensors").weights.values())


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a usable GPU")
def test_a_job_that_cannot_use_its_gpu_fails_at_once(tmp_path, terms):
    with pytest.raises(PlmflowError, match="given a GPU and cannot use it"):
        train(two_tasks(tmp_path / "runs", terms)[0], Allocation(gpus=1))
    assert not (tmp_path / "runs").exists()
