"""Our numbers beside those that the papers print. `differences` names the settings that are not the paper's."""

from plmflow.core.documents import Document
from plmflow.figures.data.results import Results, at, estimate

# These are from CoPeP's Table 2, after 2024, and from its Table 4.
_PERPLEXITIES = {
    "first_year": 4.535,
    "continual": 4.568,
    "replay": 4.342,
    "gradient_ascent": 4.450,
    "hare_tortoise": 4.507,
    "random_labels": 4.460,
    "shrink_perturb": 4.470,
}
_REFERENCES = {"chandar-lab/AMPLIFY_120M_base": 4.359}

# The leakage paper's Table 1 gives these rounded counts of sequences, residues, domains and families.
_DATASETS = {
    "train": (24e6, 6.6e9, 15.4e6, 22.3e3),
    "valid": (17e3, 7e6, 26e3, 5e3),
    "test_full": (97e3, 17e6, 41.3e3, 8e3),
    "ur50": (50e6, 14.1e9, 37.6e6, 24e3),
}
# Its section 4.2 gives "2.5%" and "5%", read here as points of sensitivity.
_GAINS = {"leaky": 0.025, "leaky10x": 0.05}
_ESM2 = {("perplexity", "valid"): 5.41, ("sensitivity", "test"): 0.82}


def copep(results: Results) -> list[Document]:
    rows, differences = [], results.context["differences"]
    for result in results.of("results"):
        own = [*differences, *results.context["of_method"][result["method"]]]
        ours = estimate(result, "validation", "perplexity")["value"]
        rows.append(
            _row(f"perplexity of {result['method']}, {result['year']}", ours, _PERPLEXITIES.get(result["method"]), own)
        )
    for result in results.of("references"):
        theirs = _REFERENCES.get(result["source"])
        rows.append(
            _row(f"perplexity of {result['reference']}", result["validation"]["perplexity"], theirs, differences)
        )
    return rows


def leakage(results: Results) -> list[Document]:
    rows, differences = [], results.context["differences"]
    for name, ours in results.one("datasets")["sets"].items():
        counts = zip(("sequences", "residues", "domains", "families"), _DATASETS.get(name, ()), strict=False)
        rows += [_row(f"{what} of {name}", ours[what], round(theirs), differences) for what, theirs in counts]
    for pair in results.one("comparison")["pairs"]:
        if (pair["a"], pair["set"]) == ("clean", "test") and pair["b"] in _GAINS:
            rows.append(
                _row(f"test sensitivity, {pair['b']} less clean", pair["difference"], _GAINS[pair["b"]], differences)
            )
    for result in results.of("reference"):
        rows += [
            _row(f"{' on '.join(keys)} of ESM-2", at(result, *keys), theirs, differences)
            for keys, theirs in _ESM2.items()
        ]
    return rows


def _row(quantity: str, ours: float, theirs: float | None, differences: list[str]) -> Document:
    is_comparable = theirs is not None and not differences
    return {
        "quantity": quantity,
        "ours": ours,
        "the_paper": theirs,
        "comparable": is_comparable,
        "differs_in": ", ".join(differences),
    }
