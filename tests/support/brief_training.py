"""A few training steps, in a module that a fresh process can import."""

import numpy as np
import pyarrow as pa

from plmflow.core.allocation import Allocation
from plmflow.corpus.masking import crop_and_mask
from plmflow.models.checkpoint import build_model
from plmflow.models.config import ModelConfig
from plmflow.training import fast_path
from plmflow.training.config import TrainingConfig
from plmflow.training.device import claim_device, has_bf16
from plmflow.training.mlm_step import MlmStep
from plmflow.training.ranks import Rank


def small_model(architecture):
    model = build_model(ModelConfig(architecture=architecture, layers=2, width=64, heads=2, intermediate_size=128))
    model.initialise(0)
    return model


def train_briefly(gpus, architecture, restart_at=None, bf16_on_cpu=False, **settings):
    """Each step's loss on repeats, which are quickly learnt, and how the steps were really computed."""
    fast_path.has_bf16, dtypes = (lambda _: True) if bf16_on_cpu else has_bf16, set()
    device, config, state, losses = claim_device(Allocation(gpus=gpus)), TrainingConfig(**settings), None, []
    sequences = pa.array([("ACDEFGHIKL" * 9)[: 20 + 4 * index] for index in range(16)])
    for step in range(30):
        if step in (0, restart_at):
            model = small_model(architecture)
            mlm_step = MlmStep(model, config, device, Rank())
            output = {"amplify": "wo", "esm2": "attention_out", "esmc": "self_attn.o_proj"}[architecture]
            model.blocks[-1].get_submodule(output).register_forward_hook(lambda _, of, __: dtypes.add(of[0].dtype))
            if state:
                mlm_step.engine.restore(state)
        batch = crop_and_mask(sequences, np.arange(16, dtype=np.uint64) + 16 * step, model.alphabet, 64, 0.15)
        losses.append(mlm_step.accumulate([batch], [1.0]).item())
        # At four times this rate ESM-2 has a loss spike, where runs that differ only in rounding part company.
        mlm_step.engine.step(5e-4)
        state = mlm_step.engine.state(step + 1)
    return losses, (model.kernels.is_flash, model.kernels.is_compiled, dtypes)
