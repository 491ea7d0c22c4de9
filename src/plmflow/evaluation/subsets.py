"""The proteins that a benchmark tests on, and its scores on some of them. Neither needs a model."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import pyarrow as pa

from plmflow.core.parquet import read_stored
from plmflow.evaluation.benchmark_data import BenchmarkData, as_protein, digest_of
from plmflow.evaluation.benchmarks import Evaluation
from plmflow.evaluation.dgeb import tasks as dgeb
from plmflow.evaluation.peer import tasks as peer
from plmflow.evaluation.peer.metrics import score_of
from plmflow.evaluation.proteingym.metrics import summarise


class HeldOutProtein(NamedTuple):
    task: str
    """Or the assay's DMS_id."""
    identifier: str
    sequence: str


def held_out_proteins(data_folder: Path) -> Iterator[HeldOutProtein]:
    """An assay's wild type, or each protein of a task's test examples, whole. A sequence may come many times."""
    data = BenchmarkData(data_folder)
    for part in data.parts:
        for identifier, sequence in _proteins_of(data, part):
            yield HeldOutProtein(part, identifier, as_protein(sequence))


def _proteins_of(data: BenchmarkData, part: str) -> Iterator[tuple[str, str]]:
    if data.name == "proteingym":
        yield data.about(part)["protein"], data.about(part)["sequence"]
    elif data.name == "peer":
        for row, proteins in enumerate(data.tables(part)["test"]["proteins"].to_pylist()):
            yield from ((f"test.{row}.{side}", sequence) for side, sequence in enumerate(proteins, start=1))
    elif data.name == "dgeb":
        split = dgeb.TASKS[part].splits[-1]
        for row, cells in enumerate(data.tables(part)[split].to_pylist()):
            yield from (
                (f"{split}.{row}.{column}", cells[column]) for column in dgeb.SEQUENCE_COLUMNS if column in cells
            )
    else:
        yield from ((digest_of(text), text) for text in data.tables(part)["proteins"]["sequence"].to_pylist())


def score_on_assays(evaluation_folder: Path, assays: Iterable[str], metric: str = "spearman") -> float | None:
    """ProteinGym's official average over these assays alone."""
    scored = Evaluation(evaluation_folder).block()["assays"]
    score: float | None = summarise(scored[name] for name in set(assays))[metric]
    return score


def can_score_subsets(benchmark: str, task: str) -> bool:
    """Not where a score is of the set as a whole, as a clustering's is."""
    return benchmark == "peer" or (benchmark == "dgeb" and "test" in dgeb.TASKS[task].splits)


def score_on_proteins(evaluation_folder: Path, task: str, sequences: Iterable[str]) -> tuple[float | None, int]:
    """A task of PEER or DGEB, on the test examples whose proteins are all among these, and how many those are.

    Nothing is fitted again. The score is None where it is undefined.
    """
    wanted = set(map(digest_of, sequences))

    def outcomes(name: str) -> pa.Table:
        table = read_stored(evaluation_folder / f"{name}.parquet")
        return table.filter([wanted.issuperset(digests) for digests in table["digests"].to_pylist()])

    if task in dgeb.TASKS:
        # scikit-learn is slow to import.
        from plmflow.evaluation.dgeb import metrics

        kept = outcomes(task)
        return metrics.score_of(dgeb.TASKS[task], kept) if len(kept) else None, len(kept)
    runs = [outcomes(f"{task}.{run['seed']}") for run in Evaluation(evaluation_folder).block()["tasks"][task]["runs"]]
    scores = [score for kept in runs if len(kept) and (score := score_of(peer.TASKS[task], kept)) is not None]
    return fmean(scores) if len(scores) == len(runs) else None, len(runs[0])
