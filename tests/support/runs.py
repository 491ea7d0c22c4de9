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


def muon_by_svd(matrix, momentum, rate):
    """Muon's iterations act on each singular value alone, so here they are applied to those."""
    momentum.mul_(0.95).add_(matrix.grad)
    left, values, right = torch.linalg.svd(matrix.grad + 0.95 * momentum, full_matrices=False)
    values /= values.norm()
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    matrix.data -= rate * (0.1 * matrix.data + 0.2 * max(matrix.shape) ** 0.5 * left * values @ right)


def plain_loop(terms, with_muon):
    """The weights after `two_tasks`, and each step's (rate, loss, gradient norm)."""
    model = Amplify(MODEL)
    model.initialise(3)
    weights = {name: tensor.detach().double().requires_grad_() for name, tensor in model.named_parameters()}
    in_blocks = (of for name, of in weights.items() if name.startswith("transformer_encoder") and "norm" not in name)
    momenta = {matrix: torch.zeros_like(matrix) for matrix in in_blocks if with_muon}
    others = [weight for weight in weights.values() if weight not in momenta]
    optimiser, steps = torch.optim.AdamW(others, betas=(0.9, 0.95), eps=1e-4, weight_decay=0.1), []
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
        for matrix, momentum in momenta.items():
            muon_by_svd(matrix, momentum, rate)
            matrix.grad = None
    return {name: tensor.detach().float() for name, tensor in weights.items()}, steps


def assert_equal_to_the_plain_loop(runs, terms):
    weights, steps = plain_loop(terms, with_muon := runs[0].settings.optimizer == "muon")
    assert min(norm for _, _, norm in steps) > TRAINING.clip_norm
    # Muon multiplies the smallest singular values, and their rounding to fp32, by several hundred.
    torch.testing.assert_close(final_weights(runs), weights, atol=5e-5 if with_muon else 5e-6, rtol=0)
    recorded = [(row["learning_rate"], row["loss"], row["gradient_norm"]) for row in metrics_of(*runs)]
    torch.testing.assert_close(recorded, steps, atol=1e-4, rtol=0)
