"""Tiny runs, and the plain torch loop that they must equal."""

import json
from itertools import pairwise

import torch
from safetensors.torch import load_file

from plmflow.core.allocation import Allocation
from plmflow.corpus.masking import crop_and_mask
from plmflow.corpus.stream import CorpusStream
from plmflow.models.amplify import Amplify
from plmflow.models.architectures import AMPLIFY
from plmflow.models.config import ModelConfig
from plmflow.training.config import TrainingConfig
from plmflow.training.launch import train
from plmflow.training.phase import Phase
from plmflow.training.run import LossTerm, Run

from support.corpora import corpus_of
from support.data import protein
from support.reference_amplify import reference_logits

MODEL = ModelConfig(layers=2, width=8, heads=2, intermediate_size=12, max_length=24)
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


def make_terms(folder):
    new = corpus_of(folder / "new", {protein(index, 10 + index): 1 for index in range(20)})
    old = corpus_of(folder / "old", {protein(-index, 40): index for index in range(1, 5)})
    return [LossTerm(new, 0.7, "new"), LossTerm(old, 0.3, "old")]


def two_tasks(root, terms, **changes):
    training = TRAINING.model_copy(update=changes)
    first = Run(root, Phase("stable", 0, 3, MODEL, training), terms[:1])
    second = Run(root, first.phase.followed_by(MODEL, training), terms, first.folder)
    return first, second, Run(root, second.phase.decay, terms, second.folder)


def final_weights(runs):
    for run in runs:
        train(run, Allocation())
    return load_file(runs[-1].folder / "checkpoint/model.safetensors")


def metrics_of(*runs):
    """Without the timings."""
    rows = (json.loads(line) for run in runs for line in (run.folder / "metrics.jsonl").read_text().splitlines())
    return [{name: value for name, value in row.items() if "second" not in name} for row in rows]


def plain_loop(terms):
    """The weights after `two_tasks`, and each step's (rate, loss, gradient norm)."""
    model = Amplify(MODEL)
    model.initialise(3)
    weights = {name: tensor.detach().double().requires_grad_() for name, tensor in model.named_parameters()}
    optimiser, steps = torch.optim.AdamW(weights.values(), betas=(0.9, 0.95), eps=1e-4, weight_decay=0.1), []
    for step, rate in enumerate([0.005, *[0.01] * 8, 0.005]):
        optimiser.zero_grad()
        loss = 0
        for term in terms if step >= 4 else terms[:1]:
            batch = crop_and_mask(*CorpusStream(term.corpus, 3).draw(step * 6, 6), AMPLIFY, 24, 0.15)
            logits = torch.cat([reference_logits(weights, batch.tokens[a:b], 2) for a, b in pairwise(batch.offsets)])
            loss += term.weight * torch.nn.functional.cross_entropy(logits[batch.selected], torch.tensor(batch.targets))
        loss.backward()
        steps.append((rate, loss.item(), torch.nn.utils.clip_grad_norm_(weights.values(), 0.05).item()))
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
    return {name: tensor.detach().float() for name, tensor in weights.items()}, steps


def assert_equal_to_the_plain_loop(runs, terms):
    weights, steps = plain_loop(terms)
    assert min(norm for _, _, norm in steps) > TRAINING.clip_norm
    torch.testing.assert_close(final_weights(runs), weights, atol=5e-6, rtol=0)
    recorded = [(row["learning_rate"], row["loss"], row["gradient_norm"]) for row in metrics_of(*runs)]
    torch.testing.assert_close(recorded, steps, atol=1e-4, rtol=0)
