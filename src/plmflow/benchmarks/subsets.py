"""The proteins that a benchmark tests on, and its scores on some of them. Neither needs a model."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from plmflow.benchmarks.config import BENCHMARKS
from plmflow.benchmarks.data import BenchmarkData, as_protein, digest_of
from plmflow.benchmarks.evaluation import Evaluation
from plmflow.benchmarks.proteingym.metrics import summarise


class HeldOutProtein(NamedTuple):
    task: str
    """Or the assay's DMS_id."""
    identifier: str
    sequence: str


def held_out_proteins(data_folder: Path) -> Iterator[HeldOutProtein]:
    """An assay's wild type, or each protein of a task's test examples, whole. A sequence may come many times."""
    data = BenchmarkData(data_folder)
    for part in data.parts:
        for identifier, sequence in BENCHMARKS[data.name].test_proteins(data, part):
            yield HeldOutProtein(part, identifier, as_protein(sequence))


def score_on_assays(evaluation_folder: Path, assays: Iterable[str], metric: str = "spearman") -> float | None:
    """ProteinGym's official average over these assays alone."""
    scored = Evaluation(evaluation_folder).block()["assays"]
    score: float | None = summarise(scored[name] for name in set(assays))[metric]
    return score


def score_on_proteins(evaluation_folder: Path, task: str, sequences: Iterable[str]) -> tuple[float | None, int] | None:
    """Score a task on the test examples whose proteins are all among these, and count those examples.

    Nothing is fitted again. The score is None where it is undefined, and the whole answer is None for a task that
    cannot be scored in part.
    """
    score = BENCHMARKS[Evaluation(evaluation_folder).benchmark()].score_subset
    return score(evaluation_folder, task, set(map(digest_of, sequences))) if score else None
