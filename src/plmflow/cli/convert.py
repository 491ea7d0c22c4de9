"""`plmflow convert`."""

import sys
from argparse import Namespace

from plmflow.core.allocation import Allocation
from plmflow.sources.reader import SourceReader
from plmflow.sources.writing import WRITERS


def run(arguments: Namespace) -> None:
    write = WRITERS[arguments.format]
    for records in SourceReader(
        [arguments.file], database=arguments.database, threads=Allocation.for_a_command().threads
    ):
        sys.stdout.buffer.write(write(records["identifier"], records["sequence"]))
