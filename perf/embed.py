"""`plmflow embed` beside padded batches in `transformers`, on real lengths, and its memory at two sizes of input.

python perf/embed.py PROTEINS
"""

import argparse
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch

from plmflow.cli.main import main as plmflow
from plmflow.models.checkpoint import build_model, save_checkpoint
from plmflow.models.config import ModelConfig

from measure import measured, print_table, read_proteins, seconds

MODEL = "facebook/esm2_t6_8M_UR50D"
COUNT = 192


def ours(model: object, fasta: Path) -> None:
    with suppress(SystemExit):
        plmflow(["embed", str(model), str(fasta), "--out", f"{fasta}.parquet", "--threads", "1"])


@torch.no_grad()
def padded(sequences: list[str], size: int) -> np.ndarray:
    # The processes whose memory is measured import this file too.
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model, means = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL), []
    for first in range(0, len(sequences), size):
        texts = sequences[first : first + size]
        states = model(**tokenizer(texts, padding=True, return_tensors="pt")).last_hidden_state
        means += [vectors[1 : 1 + len(text)].mean(0).numpy() for vectors, text in zip(states, texts, strict=True)]
    return np.array(means)


def written(path: Path, sequences: list[str]) -> Path:
    path.write_text("".join(f">{number}\n{sequence}\n" for number, sequence in enumerate(sequences)))
    return path


def main(source: Path) -> None:
    torch.set_num_threads(1)
    every = [sequence[:1022] for sequence in read_proteins(source)[:10_000]]
    sequences = every[:COUNT]
    with tempfile.TemporaryDirectory() as scratch:
        fasta = written(Path(scratch, "real.fasta"), sequences)
        difference = np.abs(padded(sequences[:8], 8) - _vectors_of(written(Path(scratch, "few.fasta"), sequences[:8])))
        own = seconds(lambda: ours(MODEL, fasta), repeats=1)
        peers = {f"sorted, in batches of {size}": (sorted(sequences, key=len), size) for size in (4, 16)}
        peers["unsorted, in batches of 16"] = sequences, 16
        times = {name: seconds(lambda of=of: padded(*of), repeats=1) for name, of in peers.items()}
        print_table(
            ["peer", "peer, s", "plmflow, s", "ratio"], [[name, of, own, of / own] for name, of in times.items()]
        )
        print(f"\nThe vectors differ by at most {difference.max():.1g}.")
        small = Path(scratch, "small")
        save_checkpoint(
            build_model(ModelConfig(layers=1, width=16, heads=1, intermediate_size=16, max_length=128)), small
        )
        files = {copies: written(Path(scratch, f"{copies}.fasta"), every * copies) for copies in (1, 10)}
        rows = [[f"{copies * len(every):,}", *measured(ours, small, file)] for copies, file in files.items()]
        print_table(["proteins", "seconds", "peak GB"], rows)


def _vectors_of(fasta: Path) -> np.ndarray:
    ours(MODEL, fasta)
    return np.array(pq.read_table(f"{fasta}.parquet")["embedding"].to_pylist())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("proteins", type=Path)
    main(parser.parse_args().proteins)
