"""Reading any benchmark, and scoring a checkpoint on it once. Each one's modules are imported only for its turn."""

import importlib
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from plmflow.core.allocation import Allocation
from plmflow.core.atomic import remove_drafts
from plmflow.core.config.benchmarks import BenchmarkConfig, BenchmarkName
from plmflow.core.documents import Document, read_document, write_document
from plmflow.core.fingerprint import fingerprint
from plmflow.core.locks import locked
from plmflow.evaluation import PROTOCOL_VERSION
from plmflow.evaluation.benchmark_data import BenchmarkData
from plmflow.evaluation.journal import Journal
from plmflow.models.files import checkpoint_digest

_SCORES = "scores.json"


@dataclass(frozen=True)
class Evaluation:
    folder: Path

    def block(self) -> Document:
        return with_precision(read_document(self.folder / _SCORES, "benchmark")["block"])


def with_precision(block: Document) -> Document:
    """Scores that were stored before there was a choice are all in fp32."""
    return block | {"precision": block.get("precision", "fp32")}


def read_benchmark(name: BenchmarkName, source: Path, root: Path) -> BenchmarkData:
    """Any but `lineages`, which needs the validation proteins too."""
    return BenchmarkData.store(name, source, importlib.import_module(f"plmflow.evaluation.{name}.data").read, root)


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
    from plmflow.evaluation.inference import load_for_inference

    scoring = importlib.import_module(f"plmflow.evaluation.{data.name}.scoring")
    model = load_for_inference(checkpoint, allocation, config.computed_in())
    scores: Document = scoring.score(model, data, config, journal)
    tools = {name: version(name) for name in ("torch", *getattr(scoring, "TOOLS", ()))}
    coverage = data.coverage()
    return coverage | scores | {"precision": config.computed_in(), "settings": config.deciding(), "tools": tools}
