"""Runs in real processes: several ranks, real signals, kill -9."""

import os
import pickle
import random
import signal
import subprocess
import sys
import time

import pyarrow as pa
import pytest
import torch

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import RECORDS
from plmflow.core.messages import show_messages
from plmflow.corpus.validation_set import ValidationSet
from plmflow.models.checkpoint import load_checkpoint
from plmflow.training.engine import State
from plmflow.training.launch import train
from plmflow.training.validation import validate

from support.data import protein
from support.runs import assert_equal_to_the_plain_loop, make_terms, metrics_of, two_tasks
from support.slurm import wait_until

pytestmark = pytest.mark.slow

TWO_RANKS = Allocation(threads=2, cpu_ranks=2)

# Imports once, then trains in a child for each line of input, so that a restart takes no time.
RESTARTER = """
import os, pickle, sys
import deepspeed, torch._dynamo, plmflow.training.process
from plmflow.core.errors import exit_status_of
from plmflow.training.launch import train
run, allocation = pickle.loads(bytes.fromhex(sys.argv[1]))
for _ in sys.stdin:
    if not (child := os.fork()):
        os._exit(exit_status_of(lambda: train(run, allocation)))
    print("child", child, flush=True)
    print("status", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


class Restarter(subprocess.Popen):
    def __init__(self, run, allocation):
        command = [sys.executable, "-c", RESTARTER, pickle.dumps((run, allocation)).hex()]
        super().__init__(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"DS_ACCELERATOR": "cpu"},
        )

    def start(self):
        print(file=self.stdin, flush=True)
        return self.read("child")

    def read(self, word):
        return next(int(line.split()[1]) for line in self.stdout if line.startswith(word))


def steps_logged(run):
    path = run.folder / "metrics.jsonl"
    return path.read_text().count("\n") if path.exists() else 0


@pytest.fixture
def terms(tmp_path):
    return make_terms(tmp_path)


def test_state_passes_between_one_rank_and_two_under_any_zero_stage(tmp_path, terms):
    # At 8 tokens, there are more micro-batches than proteins.
    runs = [
        two_tasks(tmp_path, terms, zero_stage=stage, micro_batch_tokens=tokens)[index]
        for index, (stage, tokens) in enumerate([(0, 8), (2, 40), (0, 999)])
    ]
    for run in runs[:2]:
        train(run, TWO_RANKS)
    assert_equal_to_the_plain_loop(runs, terms)


def test_muons_state_passes_from_two_ranks_to_one(tmp_path, terms):
    runs = two_tasks(tmp_path, terms, optimizer="muon")
    train(runs[0], TWO_RANKS)
    assert_equal_to_the_plain_loop(runs, terms)


def test_two_ranks_stop_together_on_sigterm_and_one_rank_goes_on(tmp_path, terms):
    run, whole = (two_tasks(tmp_path / name, terms, steps=150, zero_stage=1)[0] for name in ("stopped", "whole"))
    with Restarter(run, TWO_RANKS) as restarter:
        job = restarter.start()
        wait_until(lambda: steps_logged(run) >= 3, 180)
        os.kill(job, signal.SIGTERM)
        assert restarter.read("status") == 3
    assert State.load(run.folder / "state.safetensors").step == steps_logged(run) < 148
    train(run, Allocation())
    train(whole, Allocation())
    assert [row["tokens"] for row in metrics_of(run)] == [row["tokens"] for row in metrics_of(whole)]
    torch.testing.assert_close(
        *(State.load(each.folder / "state.safetensors").weights for each in (run, whole)), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_killed_at_random_moments_a_run_ends_bit_for_bit_the_same(tmp_path, terms, optimizer):
    changes = {"steps": 120, "save_minutes": 0, "optimizer": optimizer}
    killed, whole = (two_tasks(tmp_path / name, terms, **changes) for name in ("killed", "whole"))
    run, rng, kills, kills_while_saving = killed[0], random.Random(0), 0, 0
    with Restarter(run, Allocation()) as restarter:
        while steps_logged(run) < 100 and (kills < 10 or not kills_while_saving):
            reached, job = steps_logged(run), restarter.start()
            wait_until(lambda reached=reached: steps_logged(run) > reached, 120)
            time.sleep(rng.uniform(0, 0.02))
            while kills % 2 and not any(run.folder.glob(".*.partial")) and steps_logged(run) < 100:
                pass
            os.kill(job, signal.SIGKILL)
            assert restarter.read("status") == -signal.SIGKILL
            kills, kills_while_saving = kills + 1, kills_while_saving + any(run.folder.glob(".*.partial"))
    assert kills >= 3 and kills_while_saving
    train(run, Allocation())
    train(whole[0], Allocation())
    assert (run.folder / "state.safetensors").read_bytes() == (whole[0].folder / "state.safetensors").read_bytes()
    assert metrics_of(run) == metrics_of(whole[0])
    assert sorted(path.name for path in run.folder.iterdir()) == [
        ".metrics.jsonl.xxh3",
        "metrics.jsonl",
        "run.json",
        "state.safetensors",
    ]


def test_two_jobs_never_write_one_run(tmp_path, terms):
    run = two_tasks(tmp_path, terms, steps=60, save_minutes=0)[0]
    with Restarter(run, Allocation()) as restarter:
        restarter.start()
        wait_until(lambda: steps_logged(run) >= 1, 120)
        train(run, Allocation())
        assert restarter.read("status") == 0
    assert [row["step"] for row in metrics_of(run)] == list(range(1, 59))


# Rank 1 alone cannot compile. It also takes its gradients by another graph, so they arrive in another order, and it
# runs out of memory on any pass of over 30 tokens.
UNLIKE_RANKS = """
import sys
if "plmflow.training.worker" in sys.orig_argv:
    import torch
    from plmflow.models.encoder import Encoder
    is_odd_one, forward = sys.orig_argv[-1] == "1", Encoder.forward

    def compiled(function, **_):
        def fails(*_):
            raise RuntimeError("no compiler here")
        return fails if is_odd_one else lambda *arguments: function(*arguments)

    def unlike(model, packed, selected, kernels=None):
        if kernels:
            return forward(model, packed, selected, kernels)
        assert not model.kernels.is_compiled
        nothing = sum(0 * weight.sum() for weight in list(model.parameters())[::-1]) if is_odd_one else 0
        logits = forward(model, packed, selected) + nothing
        def midway(_):
            raise torch.OutOfMemoryError("CUDA out of memory")
        if is_odd_one and len(packed.tokens) > 30:
            logits.register_hook(midway)
        return logits

    torch.compile, Encoder.forward = compiled, unlike
"""


def test_ranks_that_differ_in_kernels_graphs_and_memory_train_and_validate_as_one_under_zero_2(
    tmp_path, terms, monkeypatch
):
    (tmp_path / "sitecustomize.py").write_text(UNLIKE_RANKS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    rows = [{"identifier": "v", "sequence": protein(f"v{index}", 30)} for index in range(9)]
    proteins = ValidationSet.store([pa.RecordBatch.from_pylist(rows, RECORDS)], tmp_path)
    runs = two_tasks(tmp_path, terms, zero_stage=2, compile=True, validate_steps=4, snapshot_steps=8)
    show_messages(tmp_path / "log")
    for run in runs[:2]:
        train(run, TWO_RANKS, (proteins.folder, 0))
    assert_equal_to_the_plain_loop([*runs[:2], two_tasks(tmp_path, terms)[2]], terms)
    log = (tmp_path / "log").read_text()
    assert "torch.compile fails (no compiler here) on rank 1, so every rank goes on without it" in log
    assert "memory ran out, so micro-batches have" in log
    alone = validate(load_checkpoint(runs[1].snapshot(8)), proteins.sequences(), 0, torch.device("cpu"))
    shared = metrics_of(runs[1])[-1]
    assert [shared[f"validation/{name}"] for name in ("perplexity", "accuracy")] == pytest.approx(
        [alone["perplexity"], alone["accuracy"]], rel=1e-6
    )
