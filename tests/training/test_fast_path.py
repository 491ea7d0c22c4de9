"""The GPU's path, run on a CPU: filled micro-batches, whole compiled blocks, and the head's loss."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch._dynamo.utils import counters
from torch.nn.functional import cross_entropy

from plmflow.core.arrow import offsets_of
from plmflow.leakage.domains.head import HeadLoss
from plmflow.models.checkpoint import build_model
from plmflow.models.config import ModelConfig
from plmflow.models.kernels import Kernels
from plmflow.models.packing import Packed
from plmflow.training.config import TrainingConfig
from plmflow.training.mlm_step import Footprint, multiple_for, parameters_in

from support import flash_on_cpu

CPU = torch.device("cpu")


def random_model(architecture, **more):
    torch.manual_seed(0)
    model = build_model(
        ModelConfig(architecture=architecture, layers=3, width=16, heads=2, intermediate_size=24, **more)
    )
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return model


def logits_and_gradients(model, lengths, kernels, multiple=1):
    offsets = offsets_of(np.array(lengths))
    tokens = np.random.default_rng(0).integers(len(model.alphabet), size=offsets[-1])
    packed = Packed.filled(tokens, offsets, CPU, multiple, model.config.max_length)
    if model.config.hidden_dropout:
        packed = packed.with_dropout(np.arange(len(lengths), dtype=np.uint64), offsets)
    logits = model(packed, torch.arange(0, len(tokens), 3), kernels)
    return [logits.detach(), *torch.autograd.grad(logits.square().mean(), list(model.parameters()))]


@given(st.lists(st.integers(1, 300), min_size=1, max_size=6), st.integers(1, 600), st.integers(3, 200))
def test_filling_gives_the_size_asked_for_and_leaves_the_proteins_alone(lengths, multiple, context):
    offsets = offsets_of(np.array(lengths))
    packed = Packed.filled(np.ones(offsets[-1], np.int64), offsets, CPU, multiple, context)
    assert len(packed.tokens) == packed.offsets[-1] == -(-sum(lengths) // multiple) * multiple
    assert packed.offsets[: len(offsets)].tolist() == offsets.tolist() and packed.offsets.diff().min() > 0
    assert packed.length_limit == -(-max(lengths) // context) * context >= packed.offsets.diff().max()


@pytest.mark.parametrize("usual", [20_000, 32_768, 65_000])
def test_filler_is_a_small_share_and_leaves_few_sizes(usual):
    sizes = np.arange(int(0.97 * usual), int(1.03 * usual))
    filled = np.array([size + -size % multiple_for(size) for size in sizes.tolist()])
    assert filled.sum() < 1.02 * sizes.sum() and len(set(filled)) <= 4


@pytest.mark.long
@pytest.mark.parametrize(
    ("architecture", "attend", "recomputes"),
    [
        ("amplify", Packed.attend_in_one_kernel, False),
        ("esm2", Packed.attend_in_one_kernel, True),
        ("esmc", Packed.attend_in_one_kernel, False),
        ("amplify", Packed.attend_plainly, False),
    ],
)
def test_compiled_blocks_equal_the_plain_path_and_compile_once_for_a_size(architecture, attend, recomputes):
    model, kernels = (
        random_model(architecture, hidden_dropout=0.2 * (architecture == "esmc")),
        Kernels(attend=attend).compiled(),
    )
    torch.compiler.reset()
    counters.clear()
    stand_in, graphs = flash_on_cpu.install(), []
    try:
        for lengths in ([5, 40, 40, 100], [256], [9] * 20):
            model.recomputes_activations = False
            expected = logits_and_gradients(model, lengths, Kernels())
            model.recomputes_activations = recomputes
            found = logits_and_gradients(model, lengths, kernels, multiple=256)
            torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)
            graphs.append(counters["stats"]["unique_graphs"])
    finally:
        stand_in._destroy()
    assert len(set(graphs)) == 1
    # A whole block, and the attention of the last one.
    assert graphs[0] == 2 or not kernels.is_flash


@pytest.mark.parametrize("is_compiled", [False, pytest.param(True, marks=pytest.mark.long)])
@pytest.mark.parametrize(("in_bf16", "tolerance"), [(False, 1e-5), (True, 0.02)])
def test_the_heads_loss_and_gradients_are_torchs(is_compiled, in_bf16, tolerance):
    torch.manual_seed(0)
    loss, layer = HeadLoss(logits_at_once=64 * 320, in_bf16=in_bf16), torch.nn.Linear(8, 301)
    loss = loss.compiled() if is_compiled else loss
    for rows in (200, 64, 0):
        features, classes = torch.randn(rows, 8, requires_grad=True), torch.randint(301, (rows,))
        found, expected = (
            [value.detach(), *torch.autograd.grad(0.3 * value, [features, layer.weight, layer.bias])]
            for value in (loss(features, layer, classes), cross_entropy(layer(features), classes, reduction="sum"))
        )
        assert all(
            (ours - theirs).norm() <= tolerance * theirs.norm() for ours, theirs in zip(found, expected, strict=True)
        )


@pytest.mark.parametrize(
    ("shape", "measured_gib"), [({"size": "120M"}, 20), ({"architecture": "esm2", "size": "650M"}, 60)]
)
def test_the_micro_batch_follows_from_the_memory_that_was_measured_on_an_h200(shape, measured_gib):
    with torch.device("meta"):
        model = build_model(ModelConfig(**shape))
    kernels = Kernels(in_bf16=True, whole_block=print)

    def footprint(**settings):
        return Footprint.of_pretraining(model.config, parameters_in(model), TrainingConfig(**settings), kernels)

    assert 1 <= (footprint().fixed + 32_768 * footprint().per_token) / (measured_gib * 2**30) < 1.1
    sizes = [footprint().tokens_in(gib * 2**30) for gib in (16, 40, 80, 140)]
    assert sizes == sorted(sizes) and sizes[0] < 32_768 < sizes[2] and sizes[3] == 65_536
    assert footprint(activation_checkpointing=True).tokens_in(24 * 2**30) > footprint().tokens_in(24 * 2**30)
