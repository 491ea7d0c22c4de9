"""Every score of a finished result, for each of its seeds."""

import math
from dataclasses import dataclass
from statistics import fmean

from plmflow.benchmarks.config import blocks_in
from plmflow.benchmarks.scores import Score, Units
from plmflow.copep.plan import Result
from plmflow.core.arrow import read_stored
from plmflow.core.documents import Document, read_document
from plmflow.training.plan import PROTEIN_LOSSES, Validate


@dataclass(frozen=True)
class Scored:
    result: Document
    scores: dict[str, dict[int, Score]]
    """Under a name such as `proteingym.spearman`, each seed's score."""

    @classmethod
    def of(cls, job: Result) -> "Scored":
        result, scores = read_document(job.path, "result"), dict[str, dict[int, Score]]()
        for outcome, validation in zip(result["seeds"], job.validations, strict=True):
            own = _validation_scores(outcome["validation"], result["provenance"], validation)
            for name, (benchmark, block) in blocks_in(outcome).items():
                own |= {f"{name}.{part}": score for part, score in benchmark.scores(block).items()}
            for name, score in own.items():
                scores.setdefault(name, {})[outcome["seed"]] = score
        return cls(result, scores)

    def mean(self, name: str) -> float | None:
        return _mean([score.value for score in self.scores[name].values()])

    def first(self, name: str) -> Score:
        return next(iter(self.scores[name].values()))

    def spent(self, name: str) -> int | None:
        """Return the mean `steps`, `tokens` or `flops` behind one seed's model."""
        mean = _mean([outcome.get(name) for outcome in self.result["seeds"]])
        return None if mean is None else round(mean)

    @property
    def is_simulated(self) -> bool:
        return self.result["simulated"] or any(block["simulated"] for _, block in blocks_in(self.result).values())


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if len(known) == len(values) else None


def _validation_scores(pooled: Document, origin: Document, job: Validate) -> dict[str, Score]:
    inputs = {
        "proteins": origin["inputs"]["validation_set"],
        "masks": origin["settings"]["validation_seed"],
        "crops": [pooled.get("max_length"), pooled.get("frame_as_whole", False)],
    }
    perplexity, losses, hits = pooled["perplexity"], None, None
    if job.output.exists() and "folder" in job.receipt() and job.folder().exists():
        table = read_stored(job.folder() / PROTEIN_LOSSES)
        table = table.filter(table["masked_tokens"].to_numpy() > 0)
        names, masked = table["hi"].to_pylist(), table["masked_tokens"].to_numpy()
        # This is the tangent of exp at the pooled loss, so the weighted mean of these is the perplexity.
        tangent = perplexity * (1 + table["loss"].to_numpy() / masked - math.log(perplexity))
        losses = Units("proteins", names, tangent, masked)
        hits = Units("proteins", names, table["correct"].to_numpy() / masked, masked)
    return {
        "perplexity": Score(perplexity, False, inputs, losses),
        "accuracy": Score(pooled["accuracy"], True, inputs, hits),
    }
