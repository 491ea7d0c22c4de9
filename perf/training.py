"""Training speed against `transformers` at its best. It needs no Snakemake, DuckDB or data.

python perf/training.py             AMPLIFY-120M, ESM-2 650M and the head on a GPU, or small ones if there is none
"""

import argparse
import gc
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import torch
import transformers
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import pad

from plmflow.core.allocation import Allocation
from plmflow.corpus.masking import MaskedBatch, crop_and_mask
from plmflow.leakage.domains.head import Head, choose_loss
from plmflow.models.architectures import ARCHITECTURES, ESM2
from plmflow.models.checkpoint import build_model
from plmflow.models.config import ModelConfig
from plmflow.training.config import TrainingConfig
from plmflow.training.device import claim_device, describe, has_bf16, peak_flops
from plmflow.training.engine import Engine
from plmflow.training.mlm_step import MlmStep, flops_of, parameters_in
from plmflow.training.ranks import ALONE

# A model, the sequences in a step, and the padded tokens in a micro-batch that the peer is tried with.
ON_GPU = {
    "AMPLIFY-120M": (ModelConfig(size="120M"), 1024, (16_384, 32_768)),
    "AMPLIFY-120M, 20,000 tokens a step": (ModelConfig(size="120M"), 64, ()),
    "ESM-2 650M": (ModelConfig(architecture="esm2", size="650M", max_length=1024), 256, (8192, 16_384)),
}
ON_CPU = {
    "ESM-2 1M": (
        ModelConfig(architecture="esm2", layers=4, width=144, heads=4, intermediate_size=576, max_length=1024),
        16,
        (512, 1024, 4096),
    ),
    "ESM-2 8M": (ModelConfig(architecture="esm2", size="8M", max_length=1024), 8, (512, 1024, 4096)),
}
# The encoder's width, the classes, and the residues in a step.
HEAD_ON_GPU, HEAD_ON_CPU = (1280, 72_229, 32_768), (64, 72_229, 2048)
# cuDNN's attention makes a new plan for every padded length, which costs more than the step.
PEERS_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

# Takes one, and gives the operations that it stands for.
Step = Callable[[MaskedBatch], float]


def make_batches(lengths: np.ndarray, size: int, config: ModelConfig, count: int) -> list[MaskedBatch]:
    rng, batches = np.random.default_rng(0), []
    for step in range(count):
        texts = ["".join(rng.choice(list("LAGVSERTIDPKQNFYMHWC"), length)) for length in rng.choice(lengths, size)]
        keys = np.arange(step * size, (step + 1) * size, dtype=np.uint64)
        batches.append(
            crop_and_mask(pa.array(texts), keys, ARCHITECTURES[config.architecture].alphabet, config.max_length, 0.15)
        )
    return batches


def ours(config: ModelConfig, device: torch.device) -> Step:
    """With default settings."""
    model = build_model(config)
    model.initialise(0)
    mlm_step = MlmStep(model, TrainingConfig(), device, ALONE)

    def step(batch: MaskedBatch) -> float:
        mlm_step.accumulate([batch], [1.0])
        mlm_step.engine.step(1e-5)
        return flops_of(model, [batch.offsets])

    return step


def peer(config: ModelConfig, most_tokens: int, compiles: bool, device: torch.device) -> Step:
    """ESM at the same size, with fused attention and AdamW, on proteins grouped by length so that little is padding."""
    shape = config.model_copy(update={"architecture": "esm2"})
    with torch.device("meta"):
        published = build_model(shape).published_config()
    sizes = {"num_hidden_layers": shape.layers, "hidden_size": shape.width, "num_attention_heads": shape.heads}
    del published["model_type"]
    settings = {"vocab_size": len(ESM2), "intermediate_size": shape.intermediate_size, "attn_implementation": "sdpa"}
    with device:
        model = transformers.EsmForMaskedLM(transformers.EsmConfig(**settings, **sizes, **published))
    for layer in model.esm.encoder.layer if compiles else []:
        layer.compile(dynamic=True)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def step(batch: MaskedBatch) -> float:
        labels = np.full(len(batch.tokens), -100)
        labels[batch.selected] = batch.targets
        for rows in grouped(np.diff(batch.offsets), most_tokens):
            inputs, targets = (padded(array, batch.offsets, rows, device) for array in (batch.tokens, labels))
            with torch.autocast(device.type, torch.bfloat16, enabled=has_bf16(device)), sdpa_kernel(PEERS_ATTENTION):
                loss = model(inputs.where(inputs >= 0, 1), attention_mask=inputs >= 0, labels=targets).loss
            loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).item()
        optimiser.step()
        optimiser.zero_grad()
        return 0

    return step


def grouped(lengths: np.ndarray, most_tokens: int) -> list[list[int]]:
    """The lengths are in rising order."""
    groups: list[list[int]] = [[]]
    for row, length in enumerate(lengths):
        if groups[-1] and (len(groups[-1]) + 1) * length > most_tokens:
            groups.append([])
        groups[-1].append(row)
    return groups


def padded(array: np.ndarray, offsets: np.ndarray, rows: list[int], device: torch.device) -> torch.Tensor:
    """On a GPU, to a length that its kernels need not pad again."""
    proteins = [torch.from_numpy(array[offsets[row] : offsets[row + 1]]) for row in rows]
    table = torch.nn.utils.rnn.pad_sequence(proteins, True, -100)
    if device.type == "cpu":
        return table
    return pad(table, (0, -table.shape[1] % 16), value=-100).pin_memory().to(device, non_blocking=True)


def rates(step: Step, batches: list[MaskedBatch], warm_up: int) -> list[float]:
    """Sequences, real tokens and operations a second. The warm-up meets every shape that is then timed."""
    for batch in batches[:warm_up]:
        step(batch)
    started = time.perf_counter()
    flops = sum(map(step, batches))
    seconds = time.perf_counter() - started
    amounts = sum(len(batch.offsets) - 1 for batch in batches), sum(len(batch.tokens) for batch in batches), flops
    return [amount / seconds for amount in amounts]


def head_rates(width: int, classes: int, residues: int, device: torch.device) -> list[float]:
    """Of the head alone, on embeddings that are at hand."""
    head, seconds = Head(width, classes, 1e-5), []
    engine = Engine(head, TrainingConfig(), device, ALONE)
    head.loss = choose_loss(head.fc3, has_bf16(device), device.type == "cuda", ALONE)
    embeddings, targets = (
        torch.randn(residues, width, device=device),
        torch.randint(classes, (residues,), device=device),
    )
    for _ in range(7):
        started = time.perf_counter()
        engine.add_gradient(head(embeddings, targets) / residues)
        engine.end_micro_batch(is_last=True)
        engine.step(1e-5)
        seconds.append(time.perf_counter() - started)
    return [0, residues / median(seconds), 6 * parameters_in(head) * residues / median(seconds)]


def print_row(name: str, trainer: str, measured: list[float], best_peer: float | None, device: torch.device) -> None:
    sequences, tokens, flops = measured
    mfu = f"{flops / peak_flops(device):.0%}" if flops and peak_flops(device) else ""
    ratio = f"{tokens / best_peer:.2f}" if best_peer else ""
    print(f"| {name} | {trainer} | {sequences:,.1f} | {tokens:,.0f} | {mfu} | {ratio} |", flush=True)


def main(proteins: Path | None, has_peer: bool) -> None:
    has_gpu = torch.cuda.is_available()
    device = claim_device(Allocation(threads=8 if has_gpu else 1, gpus=int(has_gpu)))
    # UniProt-like: median 300, mean about 400.
    lengths = np.random.default_rng(0).lognormal(np.log(300), 0.75, 100_000).astype(int).clip(11)
    if proteins:
        from measure import read_proteins

        lengths = np.array([len(sequence) for sequence in read_proteins(proteins)])
    header = "| model | trainer | sequences/s | real tokens/s | MFU | ratio to the best peer |"
    print(f"{describe(device)}\n\n{header}\n{'| --- ' * 6}|")
    for name, (config, size, micro_batches) in (ON_GPU if has_gpu else ON_CPU).items():
        batches, best = make_batches(lengths, size, config, 5), 0.0
        trainers = {
            f"transformers, {tokens:,} tokens{', compiled' * compiles}": partial(peer, config, tokens, compiles)
            for tokens in (micro_batches if has_peer else ())
            for compiles in ((False, True) if has_gpu else (False,))
        }
        for trainer, make in (trainers | {"plmflow": partial(ours, config)}).items():
            try:
                measured = rates(make(device), batches, len(batches) if has_gpu else 1)
                print_row(name, trainer, measured, best if trainer == "plmflow" else None, device)
                best = max(best, measured[1])
            except torch.OutOfMemoryError:
                print(f"| {name} | {trainer} | out of memory | | | |")
            gc.collect()
            torch.cuda.empty_cache()
    print_row("the head", "plmflow", head_rates(*HEAD_ON_GPU if has_gpu else HEAD_ON_CPU, device), None, device)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--proteins", type=Path, help="take the lengths from this FASTA file")
    parser.add_argument("--no-peer", action="store_true", help="time only plmflow")
    arguments = parser.parse_args()
    main(arguments.proteins, not arguments.no_peer)
