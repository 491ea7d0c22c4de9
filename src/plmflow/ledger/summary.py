"""The counts that describe a release."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from plmflow.core.messages import Progress
from plmflow.ledger.config import LedgerConfig
from plmflow.ledger.database import Connection
from plmflow.ledger.layer import Layer, partitions_of
from plmflow.ledger.sets import CONDITIONS, presence

# Losing more than this of the release before points to a change of policy, not to curation.
MASS_REMOVAL = 0.25


def summarise(connection: Connection, layers: Sequence[Layer], settings: LedgerConfig) -> dict[str, Any]:
    """The sizes of the last layer's sets, before decontamination."""
    conditions = CONDITIONS | {"renamed": f"{CONDITIONS['forget']} AND sequence_remains"}
    counters = ", ".join(f"count(*) FILTER ({condition})" for condition in conditions.values())
    sizes: Counter[str] = Counter()
    multiplicities: Counter[int] = Counter()
    partitions = partitions_of(layers)
    progress = Progress("counting", len(partitions))
    for partition in partitions:
        remaining = f"(SELECT DISTINCT hi, lo, true AS sequence_remains FROM {layers[-1].rows('records', partition)})"
        rows = connection.execute(
            f"""SELECT multiplicity, {counters}
            FROM {presence(layers, settings, partition)} LEFT JOIN {remaining} USING (hi, lo)
            GROUP BY multiplicity"""
        ).fetchall()
        for multiplicity, *counts in rows:
            by_set = dict(zip(conditions, counts, strict=True))
            sizes.update(by_set)
            multiplicities[multiplicity] += by_set["union"]
        progress.update(partition.index + 1)
    previous = sizes["release"] - sizes["added"] + sizes["forget"]
    lost_fraction = sizes["forget"] / previous if previous else 0.0
    return {
        "records": sizes["release"],
        "duplicates": layers[-1].read - sizes["release"],
        **{name: sizes[name] for name in ("added", "forget", "novel", "renamed", "union")},
        "multiplicity": {str(value): multiplicities[value] for value in sorted(multiplicities)},
        "rejected": layers[-1].rejected,
        "lost_fraction": lost_fraction,
        "mass_removal": lost_fraction > MASS_REMOVAL,
    }
