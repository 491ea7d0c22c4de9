"""ProteinGym against its published values, and against the usual scoring loop.

    python perf/proteingym.py FOLDER [--model 8M|35M] [--loop] [--most-passes N]

FOLDER holds the reference file, some assays and, in published/, ProteinGym's per-assay tables.
"""

import argparse
import csv
import gzip
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from plmflow.benchmarks.evaluation import read_benchmark
from plmflow.benchmarks.inference import MaskedMarginals, load_for_inference
from plmflow.benchmarks.mutants import substitutions_of
from plmflow.benchmarks.proteingym.scoring import metrics_of, scored_range
from plmflow.core.allocation import Allocation
from plmflow.models.files import locate

from measure import print_table

MODELS = {"8M": "facebook/esm2_t6_8M_UR50D", "35M": "facebook/esm2_t12_35M_UR50D"}
TABLES = {"spearman": "Spearman", "auc": "AUC", "mcc": "MCC", "ndcg": "NDCG", "top_recall": "Top_recall"}
WINDOW = 1024


def published(folder: Path, size: str, metric: str) -> dict[str, float]:
    with gzip.open(folder / f"published/DMS_substitutions_{TABLES[metric]}_DMS_level.csv.gz", "rt") as file:
        return {row["DMS ID"]: float(row[f"ESM2 ({size})"]) for row in csv.DictReader(file)}


class UsualLoop:
    """transformers, one masked position a pass, every position."""

    def __init__(self, name: str, most_passes: int | None) -> None:
        from transformers import AutoTokenizer, EsmForMaskedLM

        self.tokenizer, self.model = AutoTokenizer.from_pretrained(name), EsmForMaskedLM.from_pretrained(name).eval()
        self.most_passes = most_passes

    @torch.no_grad()
    def score(self, sequence: str, mutants, start: int) -> tuple[np.ndarray, float, str]:
        """The scores, the CPU seconds, and how many passes were run. All of a protein's passes are of one size."""
        rows, positions, letters = substitutions_of(mutants)
        positions = (positions - start + 1).tolist()
        tokens = self.tokenizer(sequence, return_tensors="pt")["input_ids"]
        mutated = set(positions)
        sites = sorted(range(1, len(sequence) + 1), key=lambda site: site not in mutated)
        sites = sites[: max(len(mutated), self.most_passes or len(sites))]
        started, log_probabilities = time.process_time(), {}
        for site in sites:
            masked, first = tokens.clone(), max(0, min(site - WINDOW // 2, tokens.shape[1] - WINDOW))
            masked[0, site] = self.tokenizer.mask_token_id
            logits = self.model(masked[:, first : first + WINDOW]).logits
            log_probabilities[site] = logits[0, site - first].log_softmax(-1).tolist()
        seconds = (time.process_time() - started) * len(sequence) / len(sites)
        scores, token_of = np.zeros(len(mutants)), self.tokenizer.get_vocab()
        for row, site, letter in zip(rows, positions, letters, strict=True):
            at_site = log_probabilities[site]
            scores[row] += at_site[token_of[chr(letter)]] - at_site[token_of[sequence[site - 1]]]
        return scores, seconds, f"{len(sites)} of {len(sequence)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", choices=MODELS, default="8M")
    parser.add_argument("--loop", action="store_true", help="also time the usual loop")
    parser.add_argument("--most-passes", type=int, help="time this many of the loop's passes an assay, and scale up")
    arguments = parser.parse_args()
    model = load_for_inference(locate(MODELS[arguments.model]), Allocation())
    loop = UsualLoop(MODELS[arguments.model], arguments.most_passes) if arguments.loop else None
    expected = {metric: published(arguments.folder, arguments.model, metric) for metric in TABLES}
    agreement, speed = [], []
    with tempfile.TemporaryDirectory() as root:
        data = read_benchmark("proteingym", arguments.folder, Path(root))
        for name in data.parts:
            mutants = data.tables(name)["mutants"]
            start, end = scored_range(data.about(name), mutants, msa_crop=True)
            sequence, started = data.about(name)["sequence"][start - 1 : end], time.process_time()
            scores = MaskedMarginals(model).score(sequence, mutants, start)
            seconds, metrics = time.process_time() - started, metrics_of(mutants, scores)
            gap = max(abs(metrics[metric] - expected[metric][name]) for metric in TABLES)
            agreement.append([name, f"{metrics['spearman']:.4f}", expected["spearman"][name], f"{gap:.4f}", seconds])
            if loop:
                theirs, their_seconds, passes = loop.score(sequence, mutants, start)
                difference = f"{np.abs(theirs - scores).max():.0e}"
                speed.append([name, passes, their_seconds, seconds, their_seconds / seconds, difference])
    print_table(["assay", "Spearman", "published", "largest gap of the five metrics", "CPU s"], agreement)
    if loop:
        theirs, ours = (sum(row[column] for row in speed) for column in (2, 3))
        header = ["assay", "passes of the loop timed", "loop, CPU s", "plmflow, CPU s", "ratio", "largest difference"]
        print_table(header, [*speed, ["all", "", f"{theirs:.0f}", ours, theirs / ours, ""]])


if __name__ == "__main__":
    main()
