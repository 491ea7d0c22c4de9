"""Reading any benchmark, and scoring a checkpoint on it once."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from plmflow.benchmarks import PROTOCOL_VERSION
from plmflow.benchmarks.benchmark import BenchmarkConfig
from plmflow.benchmarks.config import BENCHMARKS
from plmflow.benchmarks.data import BenchmarkData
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
    """Scores that were stored before there was a choice are all in fp32."""
    return block | {"precision": block.get("precision", "fp32")}


def read_benchmark(name: str, source: Path, root: Path, *validation: object) -> BenchmarkData:
    """Store a benchmark's data. `validation` is that set's records and seed, for a benchmark that reads them."""
    read = BENCHMARKS[name].read
    return BenchmarkData.store(name, source, lambda folder, scratch: read(folder, scratch, *validation), root)


def evaluate(
    checkpoint: Path, data: BenchmarkData, config: BenchmarkConfig, root: Path, allocation: Allocation
) -> Evaluation:
    folder = root / fingerprint(checkpoint_digest(checkpoint), data.folder.name, config.deciding(), PROTOCOL_VERSION)
    with locked(folder):
        if not (folder / _SCORES).exists():
            remove_drafts(folder)
            journal = Journal(folder)
            block = _score(checkpoint, data, config, journal, allocation)
            write_document(folder / _SCORES, "benchmark", {"benchmark": data.name, "block": block})
            journal.close()
    return Evaluation(folder)


def _score(
    checkpoint: Path, data: BenchmarkData, config: BenchmarkConfig, journal: Journal, allocation: Allocation
) -> Document:
    # A finished evaluation is found without waiting for torch.
    from plmflow.benchmarks.inference import load_for_inference

    benchmark = BENCHMARKS[data.name]
    model = load_for_inference(checkpoint, allocation, config.computed_in())
    scores = benchmark.score(model, data, config, journal)
    tools = {name: version(name) for name in ("torch", *benchmark.tools)}
    coverage = data.coverage()
    return coverage | scores | {"precision": config.computed_in(), "settings": config.deciding(), "tools": tools}
