"""Muon beside torch's own, and in a study. test_trainer.py and test_processes.py hold whole runs to a plain loop."""

from pathlib import Path

import pytest
import torch

from plmflow.core.errors import InputError
from plmflow.training.muon import Muon
from plmflow.training.ranks import Rank

from support.data import protein
from support.hugging_face import random_published
from support.workdir import build, current_plan

METHODS = ["continual", "replay", "shrink_perturb", "hare_tortoise", "gradient_ascent", "random_labels", "joint"]
HISTORY = {year: [(number, protein(number, 30)) for number in range(year, year + 8)] for year in (1, 2)}


def test_steps_equal_torchs_within_its_rounding_to_bf16():
    generator, shapes = torch.Generator().manual_seed(0), [(16, 48), (48, 16), (48, 16), (24, 40)]
    starts = [0.02 * torch.randn(shape, generator=generator) for shape in shapes]
    ours, theirs = ([torch.nn.Parameter(start.clone()) for start in starts] for _ in range(2))
    muon = Muon(ours, 0.5, Rank())
    peer = torch.optim.Muon(theirs, lr=0.01, weight_decay=0.5, adjust_lr_fn="match_rms_adamw")
    for _ in range(5):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = other.grad = torch.randn(one.shape, generator=generator)
        muon.step(0.01)
        peer.step()
    for one, other, start in zip(ours, theirs, starts, strict=True):
        assert (one - other).norm() < 0.03 * (other - start).norm()


def test_it_is_refused_under_zero(workdir):
    workdir.study(HISTORY, training={"optimizer": "muon", "zero_stage": 1})
    with pytest.raises(InputError, match=r"config.yaml, line \d+.*zero_stage should be 0 with Muon"):
        current_plan()


@pytest.mark.slow
def test_every_method_trains_another_model_with_it(workdir):
    workdir.study(HISTORY, methods={"hare_tortoise": {"reset_steps": 2}}, training={"optimizer": "muon"})

    def weights(method):
        build(target := f"results/copep/2/{method}.json")
        return Path(workdir.json(target)["checkpoint"], "model.safetensors").read_bytes()

    found = set(map(weights, METHODS))
    workdir.configure(training={"optimizer": "adamw"})
    assert len({*found, weights("continual")}) == len(METHODS) + 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["EsmForMaskedLM", "EsmcForMaskedLM"])
def test_it_warns_when_it_continues_a_published_model(workdir, caplog, kind):
    random_published(kind).save_pretrained("base")
    workdir.study(HISTORY, model={"start_from": "base"}, training={"optimizer": "muon"})
    build("results/copep/2/continual.json")
    assert caplog.text.count("Muon will continue base. If Adam trained that") == 1
