"""The best checkpoint so far for each score, year by year."""

from collections.abc import Iterator, Sequence

from plmflow.benchmarks.config import BENCHMARKS
from plmflow.core.documents import Document
from plmflow.experiments.config import MAIN
from plmflow.experiments.plan import Side
from plmflow.experiments.scores import Scored

_HEADLINES = ["perplexity", "accuracy", *(f"{name}.{of.headline}" for name, of in BENCHMARKS.items())]


def best_so_far(sides: Sequence[Side], years: Sequence[str]) -> Iterator[Document]:
    """Yield each score's leader after each year. Only current results count, and only on the first one's inputs."""
    inputs: dict[str, Document] = {}
    entries: dict[str, list[tuple[float, str, str, float]]] = {}
    for side in (side for side in sides if side.result.year in years and side.result.is_current):
        scored, year = Scored.of(side.result), side.result.year
        name = (
            f"{year}/{side.method}"
            if side.experiment == MAIN
            else f"experiments/{side.experiment}/{year}/{side.method}"
        )
        for score in scored.scores:
            first, value = scored.first(score), scored.mean(score)
            if value is not None and inputs.setdefault(score, first.inputs) == first.inputs:
                entries.setdefault(score, []).append((-value if first.higher_is_better else value, year, name, value))
    for score, found in entries.items():
        for index, year in enumerate(years):
            if any(entry[1] == year for entry in found):
                so_far = (entry for entry in found if entry[1] in years[: index + 1])
                *_, name, value = min(so_far, key=lambda entry: entry[0])
                is_minor = score not in _HEADLINES and not score.startswith("probes.")
                yield {"score": score, "year": year, "model": name, "value": value, "is_minor": is_minor}
