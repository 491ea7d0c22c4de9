"""Looking for homology between sets with none of the splitter's shortcuts."""

from collections.abc import Iterable, Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from plmflow.core.allocation import Allocation
from plmflow.core.documents import Document, read_document, write_document
from plmflow.core.iterables import gathered
from plmflow.core.locks import locked
from plmflow.homology.cascade import Cascade
from plmflow.splits.collection import drawing_turns
from plmflow.splits.sets import identifiers_of, read_counts, records_of
from plmflow.splits.split import SETS, Split

MATCHES = pa.schema([("a", pa.string()), ("b", pa.string()), ("stage", pa.string()), ("evalue", pa.float64())])

_BLOCK_BYTES = 20_000_000
_MATCHES_LISTED = 100


def cross_matches(a: pa.Table, b: pa.Table, cascade: Cascade, unless: pc.Expression | None = None) -> pa.Table:
    """Between two tables of identifiers and sequences."""
    links = cascade.links_without_shortcuts(a["sequence"].combine_chunks(), b["sequence"].combine_chunks())
    links = links if unless is None else links.filter(~unless)
    names = a["identifier"].take(links["query"]), b["identifier"].take(links["target"])
    return pa.Table.from_arrays([*names, links["stage"], links["evalue"]], schema=MATCHES)


def in_blocks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Tables large enough that starting the programs costs little, and small enough for memory."""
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
