import csv
import gzip
import json
import tempfile
from functools import cache
from pathlib import Path

import pytest
import torch

from plmflow.core.errors import PlmflowError
from plmflow.demo.benchmarks import write_benchmarks
from plmflow.demo.history import Simulator
from plmflow.models.checkpoint import build_model, save_checkpoint
from plmflow.models.config import ModelConfig
from plmflow.models.files import locate

from support.reference_amplify import reference_logits
from support.workdir import plmflow


@cache
def _simulated():
    folder = tempfile.TemporaryDirectory()
    write_benchmarks(Path(folder.name), Simulator())
    return folder


def simulated(name):
    """The demo's folder for a benchmark. Copy it before changing it."""
    return Path(_simulated().name) / name


def tiny_model(architecture="amplify", **shape):
    """With weights large enough that context and position matter."""
    sizes = {"layers": 2, "width": 16, "heads": 2, "intermediate_size": 24, "max_length": 512} | shape
    torch.manual_seed(0)
    return build_model(ModelConfig(architecture=architecture, **sizes)).requires_grad_(False)


def tiny_checkpoint(folder, architecture="amplify", **shape):
    save_checkpoint(tiny_model(architecture, **shape), folder)
    return folder


def peer_logits(model, checkpoint):
    """A function from tokens to logits that shares no code with our models."""
    if model.config.architecture.startswith("amplify"):
        return lambda tokens: reference_logits(model.state_dict(), tokens, model.config.heads)
    from transformers import AutoModelForMaskedLM

    theirs = AutoModelForMaskedLM.from_pretrained(checkpoint).eval().requires_grad_(False)
    return lambda tokens: theirs(torch.tensor([tokens])).logits[0]


def published_esm2(size):
    try:
        return locate({"8M": "facebook/esm2_t6_8M_UR50D", "35M": "facebook/esm2_t12_35M_UR50D"}[size])
    except PlmflowError:
        pytest.skip("the Hugging Face hub cannot be reached")


def evaluated(capfd, checkpoint, out, *flags):
    plmflow(capfd, "evaluate", checkpoint, "--out", out, "--threads", 1, *flags)
    return json.loads(out.read_text())


def read_csv(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return list(csv.DictReader(file))
