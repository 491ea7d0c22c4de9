"""The second step: searching the input for homologs of the held-out sets, and listing those that were removed."""

import logging
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from Bio.Align import PairwiseAligner, substitution_matrices

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import SEQUENCES
from plmflow.core.documents import read_document, write_document
from plmflow.homology.cascade import Cascade
from plmflow.homology.hit_store import storing_piece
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


HOMOLOGS = pa.schema([*SEQUENCES, ("identity", pa.float64())])

_RARE_RESIDUES = str.maketrans("UOJ", "CKX")


def removed_homologs(drawn: pa.Table, findings: pa.Table, shard: pa.Table, cascade: Cascade) -> pa.Table:
    """List what a shard of a split's input lost for a test sequence, and is no homolog of validation.

    The split names only the best partner, so validation is searched again. A sequence that bridges the two
    sets would spoil the negative control.
    """
    removals = findings.filter(pc.field("stage") != "identical")
    partners = drawn.take(removals["drawn_row"])
    removals = removals.select(["hi", "lo"]).append_column("partner", partners["sequence"])
    removals = removals.filter(pc.equal(partners["held_in"], "test"))
    candidates = shard.join(removals, ["hi", "lo"], join_type="inner", use_threads=False)
    candidates = candidates.sort_by([("hi", "ascending"), ("lo", "ascending")])
    validation = drawn.filter(pc.field("held_in") == "valid")
    kept = candidates.filter(~_has_homolog(candidates, validation, cascade))
    identities = local_identities(kept["sequence"].to_pylist(), kept["partner"].to_pylist())
    return pa.Table.from_arrays([kept["hi"], kept["lo"], kept["sequence"], identities], schema=HOMOLOGS)


def homologs_among(proteins: pa.Table, test: pa.Table, cascade: Cascade) -> pa.Table:
    """Return the digests of the test set's homologs, and which of them are test sequences themselves."""
    found = proteins.filter(_has_homolog(proteins, test, cascade))
    is_identical = pc.is_in(found["sequence"], test["sequence"].combine_chunks())
    return found.select(["hi", "lo"]).append_column("is_identical", is_identical)


def _has_homolog(proteins: pa.Table, among: pa.Table, cascade: Cascade) -> np.typing.NDArray[np.bool_]:
    found = np.zeros(len(proteins), bool)
    if len(proteins) and len(among):
        queries, targets = (table["sequence"].combine_chunks() for table in (proteins, among))
        found[Pairs.of(cascade.links(queries, targets, lambda pairs: np.ones(len(pairs), bool))).queries] = True
    return found


def local_identities(sequences: list[str], partners: list[str]) -> list[float]:
    """Return the share of identical columns, gaps included, in each pair's best local alignment."""
    matrix = substitution_matrices.load("BLOSUM62")
    aligner = PairwiseAligner(mode="local", substitution_matrix=matrix, open_gap_score=-12, extend_gap_score=-1)
    identities = []
    for pair in zip(sequences, partners, strict=True):
        best = next(aligner.align(*(text.translate(_RARE_RESIDUES) for text in pair)), None)
        identities.append(best.counts().identities / best.length if best is not None else 0.0)
    return identities
