"""Training speed against padded `transformers`. It needs no Snakemake, DuckDB or data.

python perf/training.py             AMPLIFY-120M and ESM-2 650M on a GPU, or small models if there is none
"""

import argparse
import gc
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
import transformers

from plmflow.core.allocation import Allocation
from plmflow.core.config import ModelConfig, TrainingConfig
from plmflow.corpus.masking import MaskedBatch, crop_and_mask
from plmflow.models.alphabet import ALPHABETS, ESM2
from plmflow.models.checkpoint import build_model
from plmflow.training.device import claim_device, describe, has_bf16, peak_flops
from plmflow.training.learner import Learner, flops_of
from plmflow.training.ranks import Rank

# A model, the sequences in a step, our tokens in a micro-batch, and the peer's sequences in one.
ON_GPU = {
    "AMPLIFY-120M": (ModelConfig(size="120M"), 1024, 49_152, 64),
    "ESM-2 650M": (ModelConfig(architecture="esm2", size="650M", max_length=1024), 256, 24_576, 8),
}
ON_CPU = {
    "ESM-2 1M": (
        ModelConfig(architecture="esm2", layers=4, width=144, heads=4, intermediate_size=576, max_length=1024),
        16,
        4096,
        16,
    ),
    "ESM-2 8M": (ModelConfig(architecture="esm2", size="8M", max_length=1024), 8, 4096, 8),
}


def make_batches(lengths: np.ndarray, size: int, config: ModelConfig, count: int) -> list[MaskedBatch]:
    rng, batches = np.random.default_rng(0), []
    for step in range(count):
        texts = ["".join(rng.choice(list("LAGVSERTIDPKQNFYMHWC"), length)) for length in rng.choice(lengths, size)]
        keys = np.arange(step * size, (step + 1) * size, dtype=np.uint64)
        batches.append(crop_and_mask(pa.array(texts), keys, ALPHABETS[config.architecture], config.max_length, 0.15))
    return batches


def ours(config: ModelConfig, tokens: int, device: torch.device) -> Callable[[MaskedBatch], float]:
    model = build_model(config)
    model.initialise(0)
    learner = Learner(model, TrainingConfig(micro_batch_tokens=tokens), device, Rank())

    def step(batch: MaskedBatch) -> float:
        learner.accumulate([batch], [1.0])
        learner.engine.step(1e-5)
        return flops_of(model, [batch])

    return step


def padded(config: ModelConfig, sequences: int, device: torch.device) -> Callable[[MaskedBatch], float]:
    """ESM at the same size, in batches of random order padded to their longest."""
    shape = config.model_copy(update={"architecture": "esm2"})
    with torch.device("meta"):
        published = build_model(shape).published_config()
    sizes = {"num_hidden_layers": shape.layers, "hidden_size": shape.width, "num_attention_heads": shape.heads}
    del published["model_type"]
    with device:
        model = transformers.EsmForMaskedLM(
            transformers.EsmConfig(
                vocab_size=len(ESM2), intermediate_size=shape.intermediate_size, **sizes, **published
            )
        )
    optimiser, rng = torch.optim.AdamW(model.parameters(), 1e-5, fused=True), np.random.default_rng(0)

    def step(batch: MaskedBatch) -> float:
        labels = np.full(len(batch.tokens), -100)
        labels[batch.selected] = batch.targets
        order = rng.permutation(len(batch.offsets) - 1)
        for rows in np.array_split(order, len(order) // sequences):
            inputs, targets = (
                torch.nn.utils.rnn.pad_sequence(
                    [torch.from_numpy(array[batch.offsets[row] : batch.offsets[row + 1]]) for row in rows], True, -100
                ).to(device)
                for array in (batch.tokens, labels)
            )
            with torch.autocast(device.type, torch.bfloat16, enabled=has_bf16(device)):
                loss = model(inputs.where(inputs >= 0, 1), attention_mask=inputs >= 0, labels=targets).loss
            loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).item()
        optimiser.step()
        optimiser.zero_grad()
        return 0

    return step


def rates(step: Callable[[MaskedBatch], float], batches: list[MaskedBatch], warm_up: int) -> tuple[float, float, float]:
    """Sequences, real tokens and operations a second."""
    for batch in batches[:warm_up]:
        step(batch)
    timed, started = batches[warm_up:], time.perf_counter()
    flops = sum(map(step, timed))
    seconds = time.perf_counter() - started
    return (
        sum(len(b.offsets) - 1 for b in timed) / seconds,
        sum(len(b.tokens) for b in timed) / seconds,
        flops / seconds,
    )


def main(proteins: Path | None) -> None:
    has_gpu = torch.cuda.is_available()
    device = claim_device(Allocation(threads=8 if has_gpu else 1, gpus=int(has_gpu)))
    # UniProt-like: median 300, mean about 400.
    lengths = np.random.default_rng(0).lognormal(np.log(300), 0.75, 100_000).astype(int).clip(11)
    if proteins:
        from measure import read_proteins

        lengths = np.array([len(sequence) for sequence in read_proteins(proteins)])
    print(f"{describe(device)}\n\n| model | trainer | sequences/s | real tokens/s | MFU | ratio |\n{'| --- ' * 6}|")
    for name, (config, size, tokens, sequences) in (ON_GPU if has_gpu else ON_CPU).items():
        warm_up = 3 if has_gpu else 1
        batches, measured = make_batches(lengths, size, config, warm_up + (8 if has_gpu else 4)), {}
        for trainer, make, micro_batch in (("padded transformers", padded, sequences), ("plmflow", ours, tokens)):
            measured[trainer] = per_second, tokens_per_second, flops = rates(
                make(config, micro_batch, device), batches, warm_up
            )
            mfu = f"{flops / peak_flops(device):.0%}" if flops and peak_flops(device) else ""
            ratio = tokens_per_second / measured["padded transformers"][1]
            print(
                f"| {name} | {trainer} | {per_second:,.1f} | {tokens_per_second:,.0f} | {mfu} | {ratio:.2f} |",
                flush=True,
            )
            gc.collect()
            torch.cuda.empty_cache()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--proteins", type=Path, help="take the lengths from this FASTA file")
    main(parser.parse_args().proteins)
