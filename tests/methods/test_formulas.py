"""Each method through DeepSpeed, against the paper's formula in plain torch."""

import os
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
import torch
from safetensors.torch import load_file
from scipy.stats import chisquare
from torch.nn.functional import cross_entropy, kl_div

from plmflow.core.rng import key_of
from plmflow.corpus.masking import crop_and_mask
from plmflow.corpus.stream import CorpusStream
from plmflow.methods.config import Component, MethodConfig
from plmflow.models.amplify import Amplify
from plmflow.models.architectures import AMPLIFY
from plmflow.training import fast_path
from plmflow.training.engine import State

from support.data import CHECKOUT, protein
from support.methods import METHOD_CONFIGS, make_corpora, runs_of
from support.reference_amplify import reference_logits
from support.runs import MODEL, final_weights

pytestmark = pytest.mark.xdist_group("formulas")


def initial_weights(seed):
    model = Amplify(MODEL)
    model.initialise(seed)
    return {name: tensor.detach().double() for name, tensor in model.named_parameters()}


def by_the_paper(method, corpora):
    weights = {name: tensor.requires_grad_() for name, tensor in initial_weights(3).items()}
    optimiser = torch.optim.AdamW(weights.values(), betas=(0.9, 0.95), eps=1e-4, weight_decay=0.1)
    slow = initial_weights(3)

    def predict(set_name, using=weights, size=6):
        batch = crop_and_mask(*CorpusStream(corpora[set_name], 3).draw(step * size, size), AMPLIFY, 24, 0.15)
        logits = torch.cat([reference_logits(using, batch.tokens[a:b], 2) for a, b in pairwise(batch.offsets)])
        return logits[batch.selected], torch.tensor(batch.targets), torch.tensor(np.floor(batch.noise * 27).astype(int))

    def loss_on(set_name, size=6):
        return cross_entropy(*predict(set_name, size=size)[:2])

    def divergence():
        student, teacher = (predict("release", using)[0].log_softmax(-1) for using in (weights, last_year))
        return kl_div(student, teacher, log_target=True, reduction="batchmean")

    later_losses = {
        "replay": lambda: 0.7 * loss_on("novel") + 0.3 * loss_on("replay"),
        "combined": lambda: 0.7 * loss_on("novel", 4) + 0.3 * loss_on("replay", 2),
        "gradient_ascent": lambda: loss_on("release") - 0.2 * loss_on("forget"),
        "random_labels": lambda: loss_on("release") + 0.6 * cross_entropy(*predict("forget")[::2]),
        "distil": lambda: loss_on("release") + 50 * divergence(),
        "anchored": lambda: loss_on("release") + sum(((weights[n] - last_year[n]) ** 2).sum() for n in weights),
    }
    for step, rate in enumerate([0.005, 0.01, 0.01, 0.01, 0.01]):
        if step == 2:
            last_year = {name: tensor.detach().clone() for name, tensor in weights.items()}
            for name, noise in initial_weights(key_of("fresh weights", 3, 2)).items():
                if method in ("shrink_perturb", "combined"):
                    weights[name].data = 0.4 * weights[name].data + 0.7 * noise
        optimiser.zero_grad()
        (later_losses[method]() if step >= 2 and method in later_losses else loss_on("release")).backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 0.05)
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
        for name in weights if method == "hare_tortoise" else []:
            slow[name] = 0.8 * slow[name] + 0.2 * weights[name].data
            if (step + 1) % 3 == 0:
                weights[name].data = slow[name].clone()
    return {name: tensor.detach().float() for name, tensor in weights.items()}


@pytest.fixture(scope="module")
def corpora(tmp_path_factory):
    return make_corpora(tmp_path_factory.mktemp("corpora"))


@pytest.fixture(scope="module")
def expected(corpora):
    return {method: by_the_paper(method, corpora) for method in METHOD_CONFIGS}


def test_no_formula_is_close_to_plain_training(expected):
    for method in METHOD_CONFIGS.keys() - {"continual"}:
        assert max((expected[method][name] - plain).abs().max() for name, plain in expected["continual"].items()) > 2e-4


@pytest.mark.parametrize(
    ("method", "zero_stage"),
    [
        *((name, 0) for name in METHOD_CONFIGS),
        *((name, stage) for name in ("shrink_perturb", "hare_tortoise") for stage in (1, 2)),
    ],
)
def test_on_one_rank(tmp_path, corpora, expected, method, zero_stage):
    found = final_weights(runs_of(tmp_path, METHOD_CONFIGS[method], corpora, zero_stage=zero_stage))
    torch.testing.assert_close(found, expected[method], atol=5e-6, rtol=0)


@pytest.mark.slow
def test_on_two_ranks(tmp_path, corpora, expected):
    command = [sys.executable, "-m", "support.methods", "be_one_of_two_ranks", tmp_path]
    ranks = [subprocess.Popen([*command, number], cwd=CHECKOUT / "tests", env=os.environ) for number in "01"]
    assert [rank.wait(600) for rank in ranks] == [0, 0]
    for method, method_config in METHOD_CONFIGS.items():
        found = load_file(
            runs_of(tmp_path / method, method_config, corpora)[-1].folder / "checkpoint/model.safetensors"
        )
        torch.testing.assert_close(found, expected[method], atol=5e-6, rtol=0)


@pytest.mark.parametrize("zero_stage", [0, 1, 2])
def test_an_edit_lasts_in_bf16_too(tmp_path, corpora, monkeypatch, zero_stage):
    monkeypatch.setattr(fast_path, "has_bf16", lambda _: True)
    # Through `.data`, an edit leaves no trace on the tensor.
    code = "from plmflow.methods import Method\nclass Halve(Method):\n def start_task(self, task):\n"
    halving = MethodConfig(
        (Component("halve.py", {}, code + "  for weight in task.weights.values(): weight.data.mul_(0.5)"),)
    )
    runs = runs_of(tmp_path, halving, corpora, zero_stage=zero_stage, learning_rate=1e-20)
    found = final_weights(runs)
    first = State.load(runs[0].folder / "state.safetensors").weights
    torch.testing.assert_close(found, {name: first[name] / 2 for name in found}, atol=1e-15, rtol=0)


@pytest.mark.parametrize(
    "neutral",
    [
        Component("shrink_perturb", {"shrink": 1, "noise": 0}),
        Component("hare_tortoise", {"momentum": 0, "reset_steps": 2}),
        Component("gradient_ascent", {"weight": 0}),
        Component("random_labels", {"weight": 0}),
    ],
    ids=lambda component: component.name,
)
def test_at_its_neutral_value_a_method_is_continual(tmp_path, corpora, neutral):
    found, plain = (
        final_weights(runs_of(tmp_path / str(n), MethodConfig((component,)), corpora))
        for n, component in enumerate([neutral, Component("continual")])
    )
    torch.testing.assert_close(found, plain, atol=0, rtol=0)


def test_random_targets_are_uniform_and_ignore_the_true_ones():
    sequences = pa.array([protein(index, 200) for index in range(600)])
    batch = crop_and_mask(sequences, np.arange(600, dtype=np.uint64), AMPLIFY, 256, 0.15)
    pairs = np.unique(batch.targets * 27 + (batch.noise * 27).astype(int), return_counts=True)[1]
    assert len(pairs) == 20 * 27 and chisquare(pairs).pvalue > 0.01
