"""Clustering by identity, with MMseqs2's default rule: 80% of both sequences are covered."""

from collections.abc import Iterable
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import Indices
from plmflow.homology.mmseqs import DECOY, create_database, memory_limit, mmseqs
from plmflow.homology.programs import scratch_folder

# `linclust` is linear in time, and at high identity finds nearly all that `cluster` does.
_MOST_FOR_CLUSTER = 1_000_000
_HIGH_IDENTITY = 0.9
# Each step of `cluster` takes seconds to start, which only a larger set repays.
_MOST_IN_ONE_STEP = 5000
# MMseqs2 takes no longer sequence. Its beginning stands for it.
_MAX_LENGTH = 65_000


def cluster(batches: Iterable[pa.Array], count: int, identity: float, allocation: Allocation) -> Indices:
    """For each of `count` distinct sequences, the row of its representative. Their order can change the answer."""
    representatives = np.arange(count)
    if count < 2:
        return representatives
    is_linear = identity >= _HIGH_IDENTITY or count > _MOST_FOR_CLUSTER
    program = (
        ("linclust", "--kmer-per-seq", 80)
        if is_linear
        else ("cluster", "--max-seqs", 1000, *(["--single-step-clustering", 1] if count <= _MOST_IN_ONE_STEP else []))
    )
    common = ("--threads", allocation.threads, "-v", 1)
    with scratch_folder(allocation) as folder:
        shortened = (pc.utf8_slice_codeunits(batch, 0, _MAX_LENGTH) for batch in batches)
        create_database(chain(shortened, [pa.array([DECOY])]), folder, "sequences")
        options = ("--min-seq-id", identity, "--alignment-mode", 3, *memory_limit(allocation), *common)
        mmseqs(folder, program[0], "sequences", "clusters", "work", *program[1:], *options)
        mmseqs(folder, "createtsv", "sequences", "sequences", "clusters", "table", *common)
        table = pyarrow.csv.read_csv(
            folder / "table",
            read_options=pyarrow.csv.ReadOptions(column_names=["representative", "member"]),
            parse_options=pyarrow.csv.ParseOptions(delimiter="\t"),
        )
    table = table.filter((pc.field("member") < count) & (pc.field("representative") < count))
    representatives[table["member"].to_numpy()] = table["representative"].to_numpy()
    return representatives
