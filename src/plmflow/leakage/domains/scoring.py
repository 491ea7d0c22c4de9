"""A head's calls on a held-out set, and what they find. Proteins with no true domain add nothing, and are skipped."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.core.documents import Document
from plmflow.core.messages import Progress
from plmflow.core.rng import key_of, permutation
from plmflow.leakage.domains.annotator import Annotator
from plmflow.leakage.domains.labels import Labels, Protein
from plmflow.leakage.domains.sensitivity import IDENTITIES, OVERLAPS, count_found


def score_set(annotator: Annotator, labels: Labels, matches_file: Path) -> Document:
    """Writes a row for each protein: its true domains' count, how many each rule finds, and its calls."""
    proteins = list(labels)
    real = annotator.read(protein.sequence for protein in proteins)
    shuffled = annotator.read(map(_shuffled, proteins))
    rows = list[Document]()
    false_calls = 0
    progress = Progress("annotating", len(proteins))
    for protein, reading, decoy in zip(proteins, real, shuffled, strict=True):
        calls = [call.domain for call in reading.calls]
        rows.append(
            {
                "identifier": protein.identifier,
                "domains": len(protein.hits),
                **count_found(protein.domains, calls, annotator.families),
                "calls": [call.describe(annotator.families) for call in reading.calls],
            }
        )
        false_calls += len(decoy.calls)
        progress.update(len(rows))
    pq.write_table(pa.Table.from_pylist(rows), matches_file, compression="zstd")
    domains = sum(len(protein.hits) for protein in proteins)
    found = {
        overlap: {identity: sum(row[f"{overlap}.{identity}"] for row in rows) / domains for identity in IDENTITIES}
        for overlap in OVERLAPS
    }
    return {
        "rules": found,
        "scored": {"sequences": len(rows), "domains": domains, "calls": sum(len(row["calls"]) for row in rows)},
        "false_calls": {"calls": false_calls, "sequences": len(rows), "per_sequence": false_calls / len(rows)},
    }


def _shuffled(protein: Protein) -> str:
    """The same for every model."""
    order = permutation(key_of("decoy", protein.hi), len(protein.sequence))
    return np.frombuffer(protein.sequence.encode(), np.uint8)[order].tobytes().decode()
