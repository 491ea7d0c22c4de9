"""Scoring a checkpoint on any benchmark once, a piece at a time, and scoring it again on some of the proteins."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from plmflow.benchmarks import PROTOCOL_VERSION
from plmflow.benchmarks.benchmark import BenchmarkConfig
from plmflow.benchmarks.config import KINDS
from plmflow.benchmarks.data import BenchmarkData, as_protein, digest_of
from plmflow.benchmarks.journal import Journal
from plmflow.core.allocation import Allocation
from plmflow.core.atomic import remove_drafts
from plmflow.core.documents import Document, read_document, write_document
from plmflow.core.fingerprint import fingerprint
from plmflow.core.locks import locked
from plmflow.models.files import checkpoint_digest

_SCORES = "scores.json"


@dataclass(frozen=True)
class Evaluation:
    folder: Path

    def benchmark(self) -> str:
        return str(read_document(self.folder / _SCORES, "benchmark")["benchmark"])

    def block(self) -> Document:
        return with_precision(read_document(self.folder / _SCORES, "benchmark")["block"])


def with_precision(block: Document) -> Document:
    """Fill in a missing precision. Scores that were stored before there was a choice are all in fp32."""
    return block | {"precision": block.get("precision", "fp32")}


def read_benchmark(name: str, source: Path, root: Path, *more: object) -> BenchmarkData:
    """Store a benchmark's data. `more` is what else its `read` takes, such as a probe's settings."""
    read = KINDS[name].read
    return BenchmarkData.store(name, source, lambda folder, scratch: read(folder, scratch, *more), root)


def evaluate(
    checkpoint: Path,
    data: BenchmarkData,
    config: BenchmarkConfig,
    root: Path,
    allocation: Allocation,
    length: int | None = None,
    frame_as_whole: bool = False,
) -> Evaluation:
    """Score a checkpoint unless that has been done. `length` and `frame_as_whole` stand in for its own settings."""
    settings = config.deciding(), PROTOCOL_VERSION, *filter(None, [length, frame_as_whole])
    folder = root / fingerprint(checkpoint_digest(checkpoint), data.folder.name, *settings)
    with locked(folder):
        if not (folder / _SCORES).exists():
            remove_drafts(folder)
            journal = Journal(folder)
            block = _score(checkpoint, data, config, journal, allocation, length, frame_as_whole)
            write_document(folder / _SCORES, "benchmark", {"benchmark": data.name, "block": block})
            journal.close()
    return Evaluation(folder)


def _score(
    checkpoint: Path,
    data: BenchmarkData,
    config: BenchmarkConfig,
    journal: Journal,
    allocation: Allocation,
    length: int | None,
    frame_as_whole: bool,
) -> Document:
    # A finished evaluation is found without waiting for torch.
    from plmflow.benchmarks.inference import load_for_inference

    benchmark = KINDS[data.name]
    model = load_for_inference(
        checkpoint, allocation, config.computed_in(), length, frame_as_whole, benchmark.needs_head
    )
    scores = benchmark.score(model, data, config, journal)
    tools = {name: version(name) for name in ("torch", *benchmark.tools)}
    coverage = data.coverage()
    return coverage | scores | {"precision": config.computed_in(), "settings": config.deciding(), "tools": tools}


class HeldOutProtein(NamedTuple):
    task: str
    """The name of the task, or the DMS_id of the assay."""
    identifier: str
    sequence: str


def held_out_proteins(data_folder: Path) -> Iterator[HeldOutProtein]:
    """List each assay's wild type, or the whole proteins of each task's test examples. A sequence may repeat."""
    data = BenchmarkData(data_folder)
    for part in data.parts:
        for identifier, sequence in KINDS[data.name].test_proteins(data, part):
            yield HeldOutProtein(part, identifier, as_protein(sequence))


def score_on_proteins(evaluation_folder: Path, task: str, sequences: Iterable[str]) -> tuple[float | None, int] | None:
    """Score a task on the test examples whose proteins are all among these, and count those examples.

    Nothing is fitted again. The score is None where it is undefined, and the whole answer is None for a task that
    cannot be scored in part.
    """
    score = KINDS[Evaluation(evaluation_folder).benchmark()].score_subset
    return score(evaluation_folder, task, set(map(digest_of, sequences))) if score else None
