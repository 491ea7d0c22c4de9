"""`plmflow audit`."""

import logging
import sys
from argparse import Namespace

from plmflow.cli.flags import allocation_from, settings_from
from plmflow.cli.tables import write_rows
from plmflow.core.errors import until_the_reader_stops
from plmflow.homology.cascade import Cascade
from plmflow.homology.config import HomologyConfig
from plmflow.sources.reader import SourceReader
from plmflow.splits.audit import cross_matches, in_blocks
from plmflow.splits.report import criterion

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    settings = settings_from(arguments, HomologyConfig)
    cascade = Cascade(settings, allocation_from(arguments))
    # Both are read through first, so that bad input is refused before hours of searching.
    sizes = [sum(map(len, SourceReader([path]))) for path in (arguments.a, arguments.b)]
    log.info("%s", criterion(settings.evalue, settings.db_size, sum(sizes)) + " --db-size changes it.")
    found = 0
    with until_the_reader_stops():
        for a in in_blocks(SourceReader([arguments.a])):
            for b in in_blocks(SourceReader([arguments.b])):
                matches = cross_matches(a, b, cascade).to_pylist()
                found += len(matches)
                write_rows(sys.stdout, ([of["a"], of["b"], of["stage"], f"{of['evalue']:.3g}"] for of in matches))
    log.info("%s significant matches among %s pairs", f"{found:,}", f"{sizes[0] * sizes[1]:,}")
    if found:
        sys.exit(1)
