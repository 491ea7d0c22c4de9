"""The training step on each device. On a GPU machine: pytest tests/gpu --noconftest

It needs no Snakemake, DuckDB or data. Each device gets a process of its own, as DeepSpeed picks one for good.
"""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import pytest
import torch

from plmflow.models.kernels import Kernels
from plmflow.models.packing import Packed
from plmflow.training.fast_path import checked
from plmflow.training.ranks import Rank

from support.brief_training import small_model, train_briefly

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("devices")]


@pytest.fixture(scope="module")
def run_on():
    with (
        ProcessPoolExecutor(1, mp_context=get_context("spawn")) as cpu,
        ProcessPoolExecutor(1, mp_context=get_context("spawn")) as gpu,
    ):
        yield (
            lambda gpus, *arguments, **settings: (
                (gpu if gpus else cpu).submit(train_briefly, gpus, *arguments, **settings).result()
            )
        )


@pytest.mark.parametrize("gpus", [0, pytest.param(1, marks=needs_gpu)])
@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("amplify", {"zero_stage": 2, "micro_batch_tokens": 300}),
        ("esm2", {"activation_checkpointing": True}),
        ("esmc", {}),
    ],
)
def test_a_resumed_run_on_this_device_follows_plain_fp32(run_on, gpus, architecture, settings):
    expected, _ = run_on(0, architecture)
    losses, used = run_on(gpus, architecture, restart_at=15, **settings)
    assert used == (bool(gpus), bool(gpus), {torch.bfloat16 if gpus else torch.float32})
    assert expected[-1] < expected[0] - 0.5
    assert losses == pytest.approx(expected, abs=0.05 if gpus else 1e-4)


@pytest.mark.parametrize("architecture", ["amplify", "esm2", "esmc"])
def test_bf16_reaches_attention_and_stays_far_within_the_gpus_tolerance(run_on, architecture):
    losses, (_, _, dtypes) = run_on(0, architecture, bf16_on_cpu=True, activation_checkpointing=True)
    assert dtypes == {torch.bfloat16}
    assert losses == pytest.approx(run_on(0, architecture)[0], abs=0.005)


def test_the_start_up_check_refuses_a_kernel_that_attends_across_proteins(caplog):
    def leaky(packed, *tensors):
        return replace(packed, runs=[(1, len(packed.tokens))]).attend_plainly(*tensors)

    def rounded(packed, *tensors):
        return packed.attend_plainly(*(tensor.bfloat16() for tensor in tensors)).float()

    model, plain, cpu = small_model("amplify"), Kernels(), torch.device("cpu")
    assert checked(model, cpu, plain, Kernels(attend=rounded), "rounded", Rank()).attend is rounded
    assert checked(model, cpu, plain, Kernels(attend=leaky), "leaky", Rank()) is plain
    assert checked(model, cpu, plain, Kernels(attend=Packed.attend_in_one_kernel), "flash", Rank()) is plain
    assert "leaky is off by" in caplog.text and "flash fails" in caplog.text
