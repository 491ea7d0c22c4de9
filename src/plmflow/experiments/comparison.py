"""The rows that set one result beside another, a score at a time."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

import numpy as np

from plmflow.benchmarks.scores import Score
from plmflow.core.allocation import Allocation
from plmflow.core.documents import Document, write_document
from plmflow.experiments.config import ExperimentSections
from plmflow.experiments.paired import paired_margin
from plmflow.experiments.plan import Comparison, Pair
from plmflow.experiments.scores import Scored
from plmflow.pipeline.study import Study, provenance

COLUMNS = (
    *("experiment", "method", "year", "score", "value", "against", "against_value", "difference", "low", "high"),
    *("verdict", "interval_over", "seeds", "steps", "tokens", "flops", "differs", "simulated"),
)


def write_comparison(job: Comparison, study: Study[ExperimentSections], allocation: Allocation) -> None:
    rows = list(rows_of(job.pairs))
    results = sorted({str(side.result.path) for pair in job.pairs for side in pair.sides})
    origin = provenance(study, {"results": results}, {})
    origin["simulated"] = any(row["simulated"] for row in rows)
    write_document(job.output, "result", {"simulated": origin["simulated"], "rows": rows, "provenance": origin})


def rows_of(pairs: Iterable[Pair]) -> Iterator[Document]:
    """Yield the rows of each result that is current. They have no difference if the other result is not."""
    scored = lru_cache(maxsize=32)(Scored.of)
    for pair in (pair for pair in pairs if pair.own.result.is_current):
        own = scored(pair.own.result)
        other = scored(pair.against.result) if pair.against and pair.against.result.is_current else None
        about = {"experiment": pair.own.experiment, "method": pair.own.method, "year": pair.own.result.year}
        spent = {name: own.spent(name) for name in ("steps", "tokens", "flops")}
        against = {"against": pair.against.name if pair.against else None, "differs": pair.differences()}
        for name, scores in own.scores.items():
            row = about | {"score": name, "value": own.mean(name), "seeds": len(scores)} | spent | against
            if other and name in other.scores:
                row |= {"against_value": other.mean(name)} | difference_of(scores, other.scores[name])
            elif pair.against:
                row["verdict"] = f"not compared: the other is not {'scored on this' if other else 'built'}"
            row["simulated"] = own.is_simulated
            yield {column: row.get(column) for column in COLUMNS}


def difference_of(own: Mapping[int, Score], other: Mapping[int, Score]) -> Document:
    """Compare two models by one score, given its value for each of their seeds."""
    shared = [seed for seed in own if seed in other]
    # Equal seeds draw the same batches. Others are independent, so any pairing of them is sound.
    in_order = ([of[seed] for seed in dict.fromkeys([*shared, *of])] for of in (own, other))
    pairs = list(zip(*in_order, strict=False))
    first, second = pairs[0]
    if unlike := [name for name, value in first.inputs.items() if value != second.inputs[name]]:
        return {"verdict": f"not comparable: measured on other {' and '.join(unlike)}"}
    by_seed = [a.value - b.value for a, b in pairs if a.value is not None and b.value is not None]
    if len(by_seed) < len(pairs):
        return {"verdict": "not compared: a score is undefined"}
    difference, over = float(np.mean(by_seed)), [f"{len(pairs)} seeds"] if pairs[1:] else []
    units = [score.units for pair in pairs for score in pair if score.units]
    if len(units) == 2 * len(pairs) and len(units[0].names) > 1 and all(of.names == units[0].names for of in units):
        values = np.array([of.values for of in units])
        margin = paired_margin(values[::2] - values[1::2], np.asarray(units[0].weights, float))
        over.insert(0, f"{len(units[0].names)} {units[0].kind}")
    else:
        margin = paired_margin(np.array(by_seed)[:, None], np.ones(1))
    if margin is None:
        return {"difference": difference, "verdict": "no interval: it needs several seeds" if difference else "equal"}
    if abs(difference) > margin:
        verdict = "better" if (difference > 0) == first.higher_is_better else "worse"
        verdict += "" if pairs[1:] else ", for this one seed"
    else:
        verdict = "within noise" if margin else "equal"
    interval = {"low": difference - margin, "high": difference + margin, "interval_over": " and ".join(over)}
    return {"difference": difference, "verdict": verdict} | interval
