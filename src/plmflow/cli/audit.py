"""`plmflow audit`."""

import logging
import sys
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa

from plmflow.cli.flags import allocation_from, settings_from
from plmflow.cli.tables import write_rows
from plmflow.core.allocation import Allocation
from plmflow.core.errors import until_the_reader_stops
from plmflow.homology.cascade import Cascade
from plmflow.homology.config import HomologyConfig
from plmflow.homology.identity import identity_criterion, pairs_above
from plmflow.sources.config import Columns
from plmflow.sources.mistakes import warn_of_repeats_among
from plmflow.sources.reader import SourceReader
from plmflow.splits.report import criterion, cross_matches, in_blocks
from plmflow.splits.table.config import IdentitySetting

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    settings, identity = settings_from(arguments, HomologyConfig), settings_from(arguments, IdentitySetting).identity
    allocation, columns = allocation_from(arguments), Columns(sequence=arguments.sequence_column)
    search = partial(_above, identity, allocation) if identity else partial(_significant, Cascade(settings, allocation))

    def blocks(path: Path) -> Iterator[pa.Table]:
        return in_blocks(SourceReader([path], columns=columns, numbers_rows=True))

    # Both are read through first, so that bad input is refused before hours of searching.
    sizes = []
    for path in (arguments.a, arguments.b):
        names = pa.concat_tables(block.select(["identifier"]) for block in blocks(path))["identifier"]
        warn_of_repeats_among(path, names)
        sizes.append(len(names))
    significance = criterion(settings.evalue, settings.db_size, sum(sizes)) + " --db-size changes it."
    log.info("%s", identity_criterion(identity) if identity else significance)
    found = 0
    with until_the_reader_stops():
        for a in blocks(arguments.a):
            for b in blocks(arguments.b):
                found += len(matches := search(a, b))
                write_rows(sys.stdout, matches)
    what = "matches over that identity" if identity else "significant matches"
    log.info("%s %s among %s pairs", f"{found:,}", what, f"{sizes[0] * sizes[1]:,}")
    if found:
        sys.exit(1)


def _significant(cascade: Cascade, a: pa.Table, b: pa.Table) -> list[list[str]]:
    matches = cross_matches(a, b, cascade).to_pylist()
    return [[hit["a"], hit["b"], hit["stage"], f"{hit['evalue']:.3g}"] for hit in matches]


def _above(identity: float, allocation: Allocation, a: pa.Table, b: pa.Table) -> list[list[str]]:
    pairs, values = pairs_above(a["sequence"].combine_chunks(), b["sequence"].combine_chunks(), identity, allocation)
    names = a["identifier"].take(pairs.queries).to_pylist(), b["identifier"].take(pairs.targets).to_pylist()
    return [[first, second, "identity", f"{value:.3f}"] for first, second, value in zip(*names, values, strict=True)]
