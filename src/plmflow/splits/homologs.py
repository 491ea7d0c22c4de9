"""The test set's homologs: those that the split removed, with their identities, and those in any other collection."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from Bio.Align import PairwiseAligner, substitution_matrices

from plmflow.core.arrow import SEQUENCES
from plmflow.homology.cascade import Cascade
from plmflow.homology.searcher import Pairs

HOMOLOGS = pa.schema([*SEQUENCES, ("identity", pa.float64())])

_RARE_RESIDUES = str.maketrans("UOJ", "CKX")


def removed_homologs(drawn: pa.Table, findings: pa.Table, shard: pa.Table, cascade: Cascade) -> pa.Table:
    """Of one shard of a split's input: what was removed for a test sequence, and is no homolog of validation.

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
    """Their digests, and which are test sequences themselves."""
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
    """Identical columns over all columns, gaps included, of each pair's best local alignment."""
    matrix = substitution_matrices.load("BLOSUM62")
    aligner = PairwiseAligner(mode="local", substitution_matrix=matrix, open_gap_score=-12, extend_gap_score=-1)
    identities = []
    for pair in zip(sequences, partners, strict=True):
        best = next(aligner.align(*(text.translate(_RARE_RESIDUES) for text in pair)), None)
        identities.append(best.counts().identities / best.length if best is not None else 0.0)
    return identities
