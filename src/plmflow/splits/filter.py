"""The second step: searching the input for homologs of the held-out sets, and listing those that were removed."""

import logging
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from Bio.Align import PairwiseAligner, substitution_matrices
from numpy.typing import NDArray

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import SEQUENCES, Indices
from plmflow.core.documents import read_document, write_document
from plmflow.homology.all_pairs import RARE_RESIDUES
from plmflow.homology.cascade import Cascade, best_of_each_query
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

_FOLLOWED = 200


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
    # Each keeps its own targets ready, and those of the first are the same for every shard.
    cascades = Cascade(split.settings, allocation), Cascade(split.settings, allocation)
    mine = list(shard_files(split).items())[job::jobs]
    for done, (path, rows) in enumerate(mine, start=1):
        if not path.exists():
            with storing_piece(path, split.folder, cascades[0].versions()) as draft:
                pq.write_table(_search(drawn, split.source.layer.new_sequences_in(rows), *cascades), draft)
            log.info("searched shard %d of %d", done, len(mine))


def _search(drawn: pa.Table, shard: pa.Table, of_held: Cascade, of_shard: Cascade) -> pa.Table:
    sequences = shard["sequence"].combine_chunks()
    is_held, is_given, is_unknown = (
        column.to_numpy() for column in (drawn["held_in"].is_valid(), drawn["is_given"], drawn["has_homolog"].is_null())
    )
    is_gone = pc.is_in(sequences, drawn["sequence"].filter(is_held & ~is_given).combine_chunks())
    is_gone = is_gone.to_numpy(zero_copy_only=False).copy()
    # A whole component is known to have no homolog outside itself.
    held, candidates = np.flatnonzero(is_held & is_unknown), np.flatnonzero(~is_gone)
    links = of_held.any_link(sequences.take(candidates), drawn["sequence"].take(held).combine_chunks())
    removed, partners = candidates[Pairs.of(links).queries], held[Pairs.of(links).targets]
    columns = [*shard.select(["hi", "lo"]).take(removed).columns, partners, links["stage"], links["evalue"]]

    is_gone[removed] = True
    is_unknown = is_unknown & np.any([*followed_rows(drawn).values()], axis=0) & ~np.isin(range(len(drawn)), partners)
    # What stays in train has just been found to be no homolog of any held-out sequence.
    searches = (is_unknown & is_held, sequences.filter(is_gone)), (is_unknown & ~is_held, sequences)
    matched = [_with_homologs(drawn, np.flatnonzero(which), among, of_shard) for which, among in searches]
    tables = [pa.Table.from_arrays(columns, schema=FINDINGS), pa.table({"drawn_row": np.concatenate(matched)})]
    return pa.concat_tables(tables, promote_options="default")


def followed_rows(drawn: pa.Table) -> dict[str, NDArray[np.bool_]]:
    """Mark the rows of each held-out set, and of the input's sample, for which the report asks if they have a homolog.

    To know that of all would take the search of every removed sequence, which is most of a split's cost.
    """
    is_known, most = drawn["has_homolog"].is_valid().to_numpy(), max(_FOLLOWED, len(drawn) // 100)
    groups = {name: pc.equal(drawn["held_in"], name).fill_null(False) for name in ("valid", "test")}
    members = {name: column.to_numpy() for name, column in (groups | {"sample": drawn["is_sampled"]}).items()}
    # The rows are in a random order, so the first of them are a fair sample.
    return {name: rows if is_known[rows].all() else rows & (np.cumsum(rows) <= most) for name, rows in members.items()}


def _with_homologs(drawn: pa.Table, rows: Indices, among: pa.Array, cascade: Cascade) -> Indices:
    """Return those of the drawn rows that have a homolog other than themselves."""
    queries = drawn["sequence"].take(rows).combine_chunks()
    itself = np.where(drawn["is_given"].to_numpy()[rows], -1, pc.index_in(queries, among).fill_null(-1).to_numpy())

    def is_another(pairs: Pairs) -> NDArray[np.bool_]:
        return np.asarray(pairs.targets != itself[pairs.queries])

    pairs = Pairs.of(cascade.links(queries, among, is_another))
    return rows[np.unique(pairs.queries[is_another(pairs)])]


HOMOLOGS = pa.schema([*SEQUENCES, ("identity", pa.float64())])


def removed_homologs(drawn: pa.Table, findings: pa.Table, shard: pa.Table, cascade: Cascade) -> pa.Table:
    """List what a shard of a split's input lost for a test sequence, and is no homolog of validation.

    The split names only one partner, so both sets are searched again: validation, since a sequence that bridges the
    two would spoil the negative control, and test, for the nearest homolog.
    """
    removals = findings.filter(pc.field("stage") != "identical")
    removals = removals.filter(pc.equal(drawn["held_in"].take(removals["drawn_row"]), "test")).select(["hi", "lo"])
    candidates = shard.join(removals, ["hi", "lo"], join_type="inner", use_threads=False)
    candidates = candidates.sort_by([("hi", "ascending"), ("lo", "ascending")])
    validation, test = (drawn.filter(pc.field("held_in") == name) for name in ("valid", "test"))
    kept = candidates.filter(~_has_homolog(candidates, validation, cascade))
    links = cascade.links(kept["sequence"].combine_chunks(), test["sequence"].combine_chunks())
    nearest = Pairs.of(best_of_each_query(links))
    kept, partners = kept.take(nearest.queries), test["sequence"].take(nearest.targets)
    identities = local_identities(kept["sequence"].to_pylist(), partners.to_pylist())
    return pa.Table.from_arrays([kept["hi"], kept["lo"], kept["sequence"], identities], schema=HOMOLOGS)


def homologs_among(proteins: pa.Table, test: pa.Table, cascade: Cascade) -> pa.Table:
    """Return the digests of the test set's homologs, and which of them are test sequences themselves."""
    found = proteins.filter(_has_homolog(proteins, test, cascade))
    is_identical = pc.is_in(found["sequence"], test["sequence"].combine_chunks())
    return found.select(["hi", "lo"]).append_column("is_identical", is_identical)


def _has_homolog(proteins: pa.Table, among: pa.Table, cascade: Cascade) -> NDArray[np.bool_]:
    found = np.zeros(len(proteins), bool)
    if len(proteins) and len(among):
        queries, targets = (table["sequence"].combine_chunks() for table in (proteins, among))
        found[Pairs.of(cascade.any_link(queries, targets)).queries] = True
    return found


def local_identities(sequences: list[str], partners: list[str]) -> list[float]:
    """Return the share of identical columns, gaps included, in each pair's best local alignment."""
    matrix = substitution_matrices.load("BLOSUM62")
    aligner = PairwiseAligner(mode="local", substitution_matrix=matrix, open_gap_score=-12, extend_gap_score=-1)
    identities = []
    for pair in zip(sequences, partners, strict=True):
        best = next(aligner.align(*(text.translate(RARE_RESIDUES) for text in pair)), None)
        identities.append(best.counts().identities / best.length if best is not None else 0.0)
    return identities
