"""The last step: the report, and the list of the files that go with it."""

import logging
from pathlib import Path

from plmflow import __version__
from plmflow.core.documents import Document
from plmflow.splits.audit import read_audit
from plmflow.splits.clusters import CLUSTERED, clusters_folder, read_clustered_counts
from plmflow.splits.sets import FASTA_NAMES, REMOVED, read_counts, sets_folder
from plmflow.splits.split import Split

log = logging.getLogger(__name__)

REPORT = "report.json"
FILE_NAMES = [
    *FASTA_NAMES.values(),
    REMOVED,
    *(f"{name}.{kind}" for name in CLUSTERED for kind in ("fasta", "clusters.tsv")),
]


def output_files(split: Split) -> list[Path]:
    folders = [sets_folder(split), *(clusters_folder(split, name) for name in CLUSTERED)]
    return [folder / name for folder in folders for name in FILE_NAMES if (folder / name).exists()]


def make_report(split: Split, simulated: bool) -> Document:
    counts = read_counts(split)
    settings = split.settings
    audit = read_audit(split)
    sets, removed = counts["sets"], counts["removed"]
    for name, share in _shares_without_homolog(split, counts).items():
        sets[name] |= share
    for name, summary in sets.items():
        if name != "input" and summary["records"]:
            summary["composition_distance"] = _distance(summary["composition"], sets["input"]["composition"])
    for name in CLUSTERED:
        sets[name]["clustered"] = read_clustered_counts(split, name)
    if audit["verdict"] == "leaks":
        log.warning("the audit found %d significant matches between the sets; see %s", audit["matches"], REPORT)
    layers = {"source": split.source, "test_set": split.given_test}
    return {
        "simulated": simulated,
        "criterion": criterion(settings.evalue, settings.db_size, sets["input"]["records"]),
        "sizes": {
            "input": sets["input"]["records"],
            "train": sets["train"]["clustered"]["records"],
            "train_full": sets["train"]["records"],
            "valid": sets["valid"]["records"],
            "test": sets["test"]["clustered"]["records"],
            "test_full": sets["test"]["records"],
            "removed": sum(removed.values()),
        },
        "kept_fraction": 1 - sum(removed.values()) / sets["input"]["records"],
        "removed": dict.fromkeys(["duplicate", "identical", *settings.stages, "near_copy"], 0) | removed,
        "audit": audit,
        "sets": sets,
        "provenance": {
            "simulated": simulated,
            "inputs": {name: collection.layer.name for name, collection in layers.items() if collection},
            "settings": settings.deciding(),
            "seed": settings.seed,
            "tools": {"plmflow": __version__, **split.tools()},
        },
    }


def criterion(evalue: float, db_size: int, records: int) -> str:
    text = f"Significant means E <= {evalue:g} against a declared database of {db_size:,} sequences."
    if db_size > 10 * records:
        text += f" The input has only {records:,}, so weak matches that would be significant at its own size are not."
    return text


def _shares_without_homolog(split: Split, counts: Document) -> dict[str, Document]:
    """Exact for the held-out sets, and from a uniform sample for the input and so for train."""
    drawn = counts["drawn"]
    shares = {
        name: {"no_homolog": facts["alone"] / facts["sequences"], "components": facts["groups"] or None}
        for name, facts in drawn.items()
        if name != "sample"
    }
    if "sample" in drawn:
        share = drawn["sample"]["alone"] / drawn["sample"]["sequences"]
        sample_size = drawn["sample"]["sequences"]
        # A sequence with no homolog is never removed, so train has all that were not held out.
        held = sum(drawn[name]["alone"] for name in drawn if split.quotas().get(name))
        in_train = (share * split.source.layer.sequences - held) / counts["sets"]["train"]["records"]
        shares["input"] = {"no_homolog": share, "no_homolog_sample": sample_size}
        shares["train"] = {"no_homolog": min(1.0, max(0.0, in_train)), "no_homolog_sample": sample_size}
    return shares


def _distance(shares: dict[str, float], others: dict[str, float]) -> float:
    """Total variation: the share of residues that would have to change."""
    return sum(abs(shares.get(letter, 0) - others.get(letter, 0)) for letter in sorted({*shares, *others})) / 2
