"""The last steps of a split: the audit, which searches between its sets with no shortcut, and the report."""

import logging
from collections.abc import Iterable, Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from plmflow import __version__
from plmflow.core.allocation import Allocation
from plmflow.core.documents import Document, read_document, write_document
from plmflow.core.iterables import gathered
from plmflow.core.locks import locked
from plmflow.homology.cascade import Cascade
from plmflow.splits.clusters import CLUSTERED, clusters_folder, read_clustered_counts
from plmflow.splits.sets import FASTA_NAMES, REMOVED, identifiers_of, read_counts, records_of, sets_folder
from plmflow.splits.split import SETS, Split, drawing_turns

log = logging.getLogger(__name__)

MATCHES = pa.schema([("a", pa.string()), ("b", pa.string()), ("stage", pa.string()), ("evalue", pa.float64())])

_BLOCK_BYTES = 20_000_000
_MATCHES_LISTED = 100


def cross_matches(a: pa.Table, b: pa.Table, cascade: Cascade, unless: pc.Expression | None = None) -> pa.Table:
    """Find the matches between two tables of identifiers and sequences."""
    links = cascade.links_without_shortcuts(a["sequence"].combine_chunks(), b["sequence"].combine_chunks())
    links = links if unless is None else links.filter(~unless)
    names = a["identifier"].take(links["query"]), b["identifier"].take(links["target"])
    return pa.Table.from_arrays([*names, links["stage"], links["evalue"]], schema=MATCHES)


def in_blocks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Yield tables that are large enough for starting the programs to cost little, and small enough for memory."""
    return map(pa.Table.from_batches, gathered(batches, lambda batch: batch.nbytes, _BLOCK_BYTES))


def audit_file(split: Split) -> Path:
    return split.folder / f"audit-{split.settings.audit}.json"


def read_audit(split: Split) -> Document:
    return read_document(audit_file(split), "split")


def audit_split(split: Split, allocation: Allocation) -> None:
    with locked(audit_file(split)):
        if not audit_file(split).exists():
            write_document(audit_file(split), "split", _audit(split, allocation))


def _audit(split: Split, allocation: Allocation) -> Document:
    if not split.settings.audit:
        return {"verdict": "not run"}
    samples = {name: _sample(split, name) for name in SETS}
    cascade = Cascade(split.settings, allocation)
    # One search serves all three pairs of sets, since each start of MMseqs2 costs seconds.
    a, b = (pa.concat_tables([samples[name] for name in names]) for names in (("valid", "test"), ("test", "train")))
    within_test = (pc.field("query") >= len(samples["valid"])) & (pc.field("target") < len(samples["test"]))
    matches = cross_matches(a, b, cascade, unless=within_test)
    sizes = {name: read_counts(split)["sets"][name]["records"] for name in SETS}
    checked = {name: len(sample) for name, sample in samples.items()}
    return {
        "verdict": "leaks" if len(matches) else "clean",
        "is_sample": checked != sizes,
        "records_checked": checked,
        "pairs_checked": sum(a * b for a, b in combinations(checked.values(), 2)),
        "pairs": sum(a * b for a, b in combinations(sizes.values(), 2)),
        "matches": len(matches),
        "first_matches": matches[:_MATCHES_LISTED].to_pylist(),
    }


def _sample(split: Split, name: str) -> pa.Table:
    sample = pa.schema(
        [("hi", pa.uint64()), ("identifier", pa.string()), ("sequence", pa.large_string())]
    ).empty_table()
    for rows in records_of(split, name):
        more = pa.table([rows["hi"], identifiers_of(rows["header"]), rows["sequence"]], schema=sample.schema)
        sample = pa.concat_tables([sample, more])
        order = np.argsort(drawing_turns(sample, split.settings.seed, "audit"), kind="stable")
        sample = sample.take(order[: split.settings.audit])
    return sample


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
    """Measure the shares for the held-out sets and for the input, and from those estimate train's."""
    drawn, shares = counts["drawn"], dict[str, Document]()
    # A stored split without this count followed every drawn sequence.
    followed = {name: facts.get("followed", facts["sequences"]) for name, facts in drawn.items()}
    for name in (name for name in drawn if name != "sample"):
        shares[name] = {
            "no_homolog": drawn[name]["alone"] / followed[name],
            "components": drawn[name]["groups"] or None,
        }
        shares[name] |= {"no_homolog_sample": followed[name]} if followed[name] < drawn[name]["sequences"] else {}
    if "sample" in drawn:
        share, sample_size = drawn["sample"]["alone"] / followed["sample"], followed["sample"]
        # A sequence with no homolog is never removed, so train has all that were not held out.
        held = sum(of["no_homolog"] * split.quotas()[name] for name, of in shares.items())
        in_train = (share * split.source.layer.sequences - held) / counts["sets"]["train"]["records"]
        shares["input"] = {"no_homolog": share, "no_homolog_sample": sample_size}
        shares["train"] = {"no_homolog": min(1.0, max(0.0, in_train)), "no_homolog_sample": sample_size}
    return shares


def _distance(shares: dict[str, float], others: dict[str, float]) -> float:
    """Return the total variation, which is the share of residues that would have to change."""
    return sum(abs(shares.get(letter, 0) - others.get(letter, 0)) for letter in sorted({*shares, *others})) / 2
