"""The leakage paper's Figures 2, 3, 5 and 6 and its Table 1; and the timeline of exposure."""

import math

from plmflow.core.documents import Document
from plmflow.figures.data.results import Results

_SETS = ("valid", "test")


def compute(results: Results) -> list[Document]:
    """List the control's scores by step, and those of the published model, which has no step."""
    control, rows = results.one("control"), []
    for checkpoint in control["checkpoints"]:
        rows += _sensitivities(control["condition"], checkpoint, checkpoint["step"])
    for result in results.of("reference"):
        levels = {"loss": math.log(result["perplexity"]["train"]), "perplexity": result["perplexity"]["valid"]}
        rows += [{"panel": panel, "condition": result["condition"], "value": value} for panel, value in levels.items()]
        rows += _sensitivities(result["condition"], result, None)
    return _curves(control) + rows


def conditions(results: Results) -> list[Document]:
    """List each condition's scores. The stars are for the difference from `clean`."""
    comparison = results.one("comparison")
    tests = {(pair["b"], pair["set"]): pair for pair in comparison["pairs"] if pair["a"] == "clean"}
    rows = [row for result in results.of("conditions") for row in _curves(result)]
    for name in _SETS:
        for condition, by_set in comparison["sensitivity"].items():
            low, high = by_set[name]["interval"]
            test = {key: tests.get((condition, name), {}).get(key) for key in ("p_value", "stars")}
            rows.append({"panel": "sensitivity", "condition": condition, "set": name, "value": by_set[name]["value"]})
            rows[-1] |= {"low": low, "high": high, **test}
    return rows


def _curves(result: Document) -> list[Document]:
    return [
        {"panel": panel, "condition": result["condition"], "step": step, "value": value}
        for panel in ("loss", "perplexity")
        for step, value in result["curves"][panel]
    ]


def _sensitivities(condition: str, result: Document, step: int | None) -> list[Document]:
    about = {"panel": "sensitivity", "condition": condition, "step": step}
    return [about | {"set": name, "value": result["sensitivity"][name]} for name in _SETS]


def case_study(results: Results) -> list[Document]:
    case = results.one("case")
    rows = [
        {
            "kind": "protein",
            "start": 1,
            "stop": case["length"],
            **{key: case[key] for key in ("identifier", "family", "rule")},
        }
    ]
    spans = ("family", "start", "stop")
    rows += [
        {"kind": "truth", **{key: hit[key] for key in (*spans, "profile_start", "profile_stop", "profile_length")}}
        for hit in case["truth"]
    ]
    for model in case["models"]:
        rows += [
            {"kind": "call", "model": model["name"], **{key: call[key] for key in spans}} for call in model["calls"]
        ]
        chances = zip(model["family_probability"], model["none_probability"], strict=True)
        rows += [
            {
                "kind": "residue",
                "model": model["name"],
                "start": position,
                "family_probability": own,
                "none_probability": none,
            }
            for position, (own, none) in enumerate(chances, start=1)
        ]
    return rows


def dataset_table(results: Results) -> list[Document]:
    columns = ("sequences", "residues", "domains", "families", "family_in_train")
    return [
        {"set": name, **{key: counts.get(key) for key in columns}}
        for name, counts in results.one("datasets")["sets"].items()
    ]


def exposure(results: Results) -> list[Document]:
    return [row | {"share": row["exposed"] / row["proteins"]} for row in results.one("timeline")["rows"]]
