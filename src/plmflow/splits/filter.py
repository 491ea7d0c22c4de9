"""The second step: finding the held-out sequences' homologs in the input, one shard at a time."""

import logging
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from plmflow.core.allocation import Allocation
from plmflow.core.documents import read_document, write_document
from plmflow.homology.cascade import Cascade
from plmflow.homology.pieces import storing_piece
from plmflow.homology.searcher import Pairs
from plmflow.splits.split import Split

log = logging.getLogger(__name__)

# A row with a stage removes the sequence (hi, lo). One without says only that `drawn_row` has a homolog.
FINDINGS = pa.schema(
    [
        ("hi", pa.uint64()),
        ("lo", pa.uint64()),
        ("drawn_row", pa.int64()),
        ("stage", pa.string()),
        ("evalue", pa.float64()),
    ]
)


def shard_files(split: Split) -> dict[Path, range]:
    listing = split.folder / f"shards-{split.settings.shard_residues}.json"
    if not listing.exists():
        shards = split.source.shards(split.settings.shard_residues)
        write_document(listing, "split", {"shards": [[rows.start, rows.stop] for rows in shards]})
    spans = read_document(listing, "split")["shards"]
    return {split.folder / "shards" / f"{start}-{stop}.parquet": range(start, stop) for start, stop in spans}


def filter_shards(split: Split, allocation: Allocation, job: int = 0, jobs: int = 1) -> None:
    """Search this job's share of the shards, skipping those that are finished."""
    drawn = split.drawn()
    cascade = Cascade(split.settings, allocation)
    mine = list(shard_files(split).items())[job::jobs]
    for done, (path, rows) in enumerate(mine, start=1):
        if not path.exists():
            with storing_piece(path, split.folder, cascade.versions()) as draft:
                pq.write_table(_search(drawn, split.source.layer.new_sequences_in(rows), cascade), draft)
            log.info("searched shard %d of %d", done, len(mine))


def _search(drawn: pa.Table, shard: pa.Table, cascade: Cascade) -> pa.Table:
    drawn_rows = np.flatnonzero(drawn["has_homolog"].is_null().to_numpy())
    queries = drawn.take(drawn_rows)
    sequences = queries["sequence"].combine_chunks(), shard["sequence"].combine_chunks()
    links = cascade.links(*sequences)
    is_itself = pc.and_(pc.equal(links["stage"], "identical"), pc.invert(queries["is_given"].take(links["query"])))
    links = links.filter(pc.invert(is_itself))
    matched = pa.table({"drawn_row": drawn_rows[np.unique(Pairs.of(links).queries)]})

    held_from_input = drawn.filter(pc.field("held_in").is_valid() & ~pc.field("is_given"))["sequence"]
    stays_held = pc.is_in(sequences[1], held_from_input.combine_chunks()).take(links["target"])
    links = links.filter(pc.and_(queries["held_in"].take(links["query"]).is_valid(), pc.invert(stays_held)))
    # One partner is enough to name: an identical one, or else the best-scoring, or else the first drawn.
    scores = pc.fill_null(links["score"], np.iinfo(np.int64).max).to_numpy()
    best_first = links.take(np.argsort(-scores, kind="stable"))
    best = best_first.take(np.unique(Pairs.of(best_first).targets, return_index=True)[1])
    removals = cascade.in_stage_order(*sequences, best)
    removed = shard.select(["hi", "lo"]).take(removals["target"])
    columns = [*removed.columns, drawn_rows[Pairs.of(removals).queries], removals["stage"], removals["evalue"]]
    return pa.concat_tables([pa.Table.from_arrays(columns, schema=FINDINGS), matched], promote_options="default")
