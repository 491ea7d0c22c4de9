"""The two commands that continue ESM-2 8M on a file, with `transformers` as the judge of the gain.

python perf/continuing.py FASTA DIR
"""

import argparse
import subprocess
import time
from pathlib import Path

import numpy as np
import torch
from Bio.SeqIO.FastaIO import SimpleFastaParser
from transformers import AutoModelForMaskedLM, AutoTokenizer

from measure import print_table

BASE = "facebook/esm2_t6_8M_UR50D"


@torch.no_grad()
def losses_of(name: str, sequences: list[str]) -> np.ndarray:
    """Return each protein's summed loss and count of masks. All masks are <mask>, and none is one of plmflow's."""
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForMaskedLM.from_pretrained(name)
    generator, found = torch.Generator().manual_seed(0), []
    for sequence in sequences:
        tokens = tokenizer(sequence, truncation=True, max_length=1024, return_tensors="pt").input_ids
        chosen = torch.rand(tokens.shape, generator=generator) < 0.15
        chosen[:, [0, -1]] = False
        logits = model(tokens.masked_fill(chosen, tokenizer.mask_token_id)).logits
        found.append([torch.nn.functional.cross_entropy(logits[chosen], tokens[chosen], reduction="sum"), chosen.sum()])
    return np.array(found, float)


def main(fasta: Path, folder: Path) -> None:
    started = time.perf_counter()
    subprocess.run(["plmflow", "init", folder, "--start-from", BASE, "--fasta", fasta], check=True)
    subprocess.run(["snakemake"], cwd=folder, check=True)
    minutes = (time.perf_counter() - started) / 60
    subprocess.run(["plmflow", "export-model", "mine/continual", "exported"], cwd=folder, check=True)
    with (folder / "config/validation.fasta").open() as file:
        sequences = [sequence for _, sequence in SimpleFastaParser(file)]
    before, after = (losses_of(name, sequences) for name in (BASE, str(folder / "exported")))
    draws = np.random.default_rng(0).integers(len(sequences), size=(2000, len(sequences)))
    gains = 1 - np.exp((after - before)[draws, 0].sum(axis=1) / before[draws, 1].sum(axis=1))
    perplexities = [f"{np.exp(of[:, 0].sum() / of[:, 1].sum()):.3f}" for of in (before, after)]
    interval = "{:.1%} to {:.1%}".format(*np.quantile(gains, [0.025, 0.975]))
    print_table(["minutes", "before", "after", "95% interval of the gain"], [[minutes, *perplexities, interval]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fasta", type=Path)
    parser.add_argument("folder", type=Path)
    main(**vars(parser.parse_args()))
