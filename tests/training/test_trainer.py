import os
import signal
import socket
import time
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from plmflow.core.allocation import Allocation
from plmflow.core.errors import PlmflowError
from plmflow.corpus.stream import CorpusStream
from plmflow.models.encoder import Encoder
from plmflow.training.batches import batch_size_of
from plmflow.training.config import TrainingConfig
from plmflow.training.engine import Engine, State
from plmflow.training.launch import train
from plmflow.training.metrics import read_metrics
from plmflow.training.phase import Phase
from plmflow.training.ranks import Rank, _own_address

from support.runs import (
    MODEL,
    TRAINING,
    assert_equal_to_the_plain_loop,
    final_weights,
    make_terms,
    metrics_of,
    two_tasks,
)


@pytest.fixture
def terms(tmp_path):
    return make_terms(tmp_path)


def test_the_schedule_is_the_papers():
    tasks = [Phase("stable", 0, 0, MODEL, TrainingConfig())]
    for _ in range(9):
        tasks.append(tasks[-1].followed_by(MODEL, TrainingConfig()))
    first, sixth, last = tasks[0], tasks[5], tasks[9].decay
    assert (first.steps, sixth.steps.stop, last.steps) == (range(90_000), 540_000, range(900_000, 910_000))
    assert [first.learning_rate(step - 1) for step in (5_000, 10_000, 90_000)] == [0.00025, 0.0005, 0.0005]
    assert sixth.learning_rate(450_000) == 0.0005
    assert [last.learning_rate(step) for step in (900_000, 905_000, 910_000)] == [0.0005, 0.00025, 0]


def test_the_cosine_schedule_is_the_leakage_papers():
    settings = TrainingConfig(
        schedule="cosine", steps=200_000, warmup_steps=2500, cosine_steps=100_000, learning_rate=4e-4
    )
    stable, decay = (Phase(kind, 0, 0, MODEL, settings) for kind in ("stable", "decay"))
    rates = [stable.learning_rate(step - 1) for step in (1250, 2500, 51_250, 100_000, 150_000)]
    assert [*rates, decay.learning_rate(199_999)] == pytest.approx([2e-4, 4e-4, 2.2e-4, 4e-5, 4e-5, 4e-5])
    following = stable.followed_by(MODEL, settings)
    assert (decay.hands_on, following.steps.start, following.learning_rate(201_249)) == (True, 200_000, 2e-4)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"micro_batch_tokens": 20, "activation_checkpointing": True},
        {"micro_batch_tokens": 50, "zero_stage": 1},
        {"micro_batch_tokens": 50, "zero_stage": 2},
        {"micro_batch_tokens": 50, "optimizer": "muon"},
    ],
    ids=str,
)
def test_three_jobs_on_deepspeed_equal_one_plain_torch_loop(tmp_path, terms, changes):
    assert_equal_to_the_plain_loop(two_tasks(tmp_path / "runs", terms, **changes), terms)


@pytest.mark.parametrize(
    ("how", "own"),
    [
        ("SIGTERM", {}),
        ("SIGUSR1", {"zero_stage": 1}),
        ("crash", {"zero_stage": 2}),
        ("crash", {"optimizer": "muon"}),
        ("crash while saving", {}),
    ],
    ids=str,
)
@pytest.mark.slow
def test_a_run_stopped_at_every_step_ends_bit_for_bit_the_same(tmp_path, terms, monkeypatch, how, own):
    changes = {**own, "micro_batch_tokens": 30, "save_minutes": 15 if how.startswith("SIG") else 0}
    whole = two_tasks(tmp_path / "whole", terms, **changes)
    expected = final_weights(whole)
    owner, name = (State, "save") if how == "crash while saving" else (Phase, "learning_rate")
    original, calls = getattr(owner, name), []

    def interrupted(*arguments):
        calls.append(name)
        if how.startswith("SIG"):
            os.kill(os.getpid(), getattr(signal, how))
        elif len(calls) == 2:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(owner, name, interrupted)
    runs, stops = two_tasks(tmp_path / "stopped", terms, **changes), 0
    while not runs[-1].is_finished:
        try:
            calls.clear()
            final_weights(runs)
        except (PlmflowError, KeyboardInterrupt):
            stops += 1
            assert stops < 20
    assert stops >= 2
    torch.testing.assert_close(final_weights(runs), expected, atol=0, rtol=0)
    assert metrics_of(*runs) == metrics_of(*whole)
    assert [row["step"] for row in metrics_of(*runs)] == list(range(1, 11))


def test_a_damaged_state_gives_way_to_the_save_before_it(tmp_path, terms, caplog):
    expected = final_weights(two_tasks(tmp_path / "whole", terms))
    runs = two_tasks(tmp_path / "damaged", terms, save_minutes=0)
    train(runs[0], Allocation(), pause_at=3)
    damaged = bytearray((state := runs[0].folder / "state.safetensors").read_bytes())
    damaged[-5] ^= 1
    state.write_bytes(damaged)
    torch.testing.assert_close(final_weights(runs), expected, atol=0, rtol=0)
    assert "so the run goes on from step 2" in caplog.text
    assert [row["step"] for row in metrics_of(*runs)] == list(range(1, 11))


@pytest.mark.parametrize("zero_stage", [0, 1, 2])
def test_an_edit_of_the_weights_survives_the_next_step(zero_stage):
    module = torch.nn.Linear(5, 3)
    engine = Engine(module, TrainingConfig(zero_stage=zero_stage), torch.device("cpu"), Rank())
    halved = {name: tensor / 2 for name, tensor in module.state_dict().items()}
    engine.set_weights(halved)
    engine.add_gradient(module(torch.ones(5)).sum())
    engine.end_micro_batch(is_last=True)
    engine.step(learning_rate=0)
    torch.testing.assert_close(engine.state(1).weights, halved, atol=0, rtol=0)


def test_a_batch_in_tokens_is_a_fixed_count_of_sequences(tmp_path, terms):
    mean_length = sum(min(length + 2, 24) for length in range(10, 30)) / 20
    assert batch_size_of(two_tasks(tmp_path, terms, batch_tokens=1000)[1]) == round(1000 / mean_length)


def test_each_term_is_in_the_metrics_and_in_tensorboard(tmp_path, terms):
    runs = two_tasks(tmp_path, terms, trackers=("tensorboard",))
    final_weights(runs)
    rows = metrics_of(runs[1])
    assert [row["loss"] for row in rows] == pytest.approx(
        [0.7 * row["loss/new"] + 0.3 * row["loss/old"] for row in rows]
    )
    events = EventAccumulator(str(runs[1].folder / "tensorboard")).Reload().Scalars("loss/old")
    assert [(event.step, event.value) for event in events] == [
        (row["step"], pytest.approx(row["loss/old"])) for row in rows
    ]


def test_wandb_gets_the_metrics(tmp_path, terms, monkeypatch):
    pytest.importorskip("wandb", reason="wandb is not installed")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    run = two_tasks(tmp_path, terms, trackers=("wandb",))[0]
    train(run, Allocation())
    assert b"gradient_norm" in next(run.folder.glob("wandb/offline-*/*.wandb")).read_bytes()


def test_a_run_is_named_by_what_acts_on_it_and_nothing_else(tmp_path, terms):
    first, second, _ = two_tasks(tmp_path, terms)

    def changed(run, **changes):
        return replace(run, phase=replace(run.phase, training=TRAINING.model_copy(update=changes))).folder != run.folder

    assert changed(first, warmup_steps=1) and changed(second, learning_rate=1.0) and changed(second, batch_size=2)
    assert not changed(second, warmup_steps=1)
    assert not changed(first, steps=7, decay_steps=3)
    assert not changed(first, micro_batch_tokens=5, save_minutes=1, snapshot_steps=2, zero_stage=2, compile=True)
    assert replace(first, terms=terms[1:]).folder != first.folder


def test_snapshots_and_the_pre_decay_state_are_kept(tmp_path, terms):
    runs = two_tasks(tmp_path, terms, snapshot_steps=4)
    final_weights(runs)
    state = State.load(runs[1].folder / "state.safetensors")
    assert state.step == 8
    weights = {name: tensor for name, tensor in state.weights.items() if name != "frequencies"}
    torch.testing.assert_close(load_file(runs[1].folder / "snapshots/8/model.safetensors"), weights, atol=0, rtol=0)


def test_a_diverging_run_stops_with_a_finite_state(tmp_path, terms):
    run = two_tasks(tmp_path, terms, learning_rate=1e30, save_minutes=0)[0]
    with pytest.raises(PlmflowError, match="not finite at step"):
        train(run, Allocation())
    assert not run.is_finished
    assert all(tensor.isfinite().all() for tensor in State.load(run.folder / "state.safetensors").weights.values())


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a usable GPU")
def test_a_job_that_cannot_use_its_gpu_fails_at_once(tmp_path, terms):
    with pytest.raises(PlmflowError, match="given a GPU and cannot use it"):
        train(two_tasks(tmp_path / "runs", terms)[0], Allocation(gpus=1))
    assert not list(tmp_path.glob("runs/*/*"))


@pytest.mark.parametrize("zero_stage", [0, 2])
def test_running_out_of_memory_halves_the_micro_batch_and_changes_no_result(
    tmp_path, terms, monkeypatch, caplog, zero_stage
):
    forward, sizes, room = Encoder.forward, [], 45

    def limited(model, packed, *others):
        sizes.append(len(packed.tokens))
        if len(packed.tokens) > room:
            # A real refusal, by torch's own allocator.
            torch.empty(1 << 60, dtype=torch.uint8)
        return forward(model, packed, *others)

    monkeypatch.setattr(Encoder, "forward", limited)
    assert_equal_to_the_plain_loop(two_tasks(tmp_path, terms, zero_stage=zero_stage), terms)
    assert "memory ran out" in caplog.text and 0 < sum(size > room for size in sizes) < len(sizes) / 4
    room = 5
    with pytest.raises(PlmflowError, match=r"memory ran out on a single protein.*activation_checkpointing"):
        train(two_tasks(tmp_path / "other", terms)[0], Allocation())


def test_the_metrics_have_the_time_spent_waiting_for_data_and_saving(tmp_path, terms, monkeypatch):
    def slowed(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: time.sleep(0.3) or original(*arguments))

    slowed(CorpusStream, "draw")
    slowed(State, "save")
    train(run := two_tasks(tmp_path, terms)[0], Allocation())
    rows = list(read_metrics(run.folder))
    assert rows[0]["data_seconds"] >= 0.3 and rows[0]["tokens"] / rows[0]["tokens_per_second"] > rows[0]["data_seconds"]
    assert [row["save_seconds"] for row in rows[:-1]] == [0, 0, 0] and rows[-1]["save_seconds"] >= 0.3


def test_gradients_are_pooled_with_an_hours_patience():
    engine = Engine(torch.nn.Linear(5, 3), TrainingConfig(zero_stage=2), torch.device("cpu"), Rank())._engine
    for group in (engine.data_parallel_group, engine.optimizer.dp_process_group):
        assert group._get_backend(torch.device("cpu")).options._timeout.total_seconds() == 3600


@pytest.mark.parametrize(("given", "is_kept"), [("127.0.0.1", True), ("192.0.2.1", False)])
def test_master_addr_counts_only_if_it_is_the_first_ranks_own(monkeypatch, given, is_kept):
    """The second is an address that is reserved for examples. It is only bound to, which sends nothing."""
    monkeypatch.setenv("MASTER_ADDR", given)
    assert _own_address() == (given if is_kept else socket.gethostname())
