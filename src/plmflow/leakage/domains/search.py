"""The ground truth: Pfam's hits at the gathering thresholds, and which of those that overlap are kept."""

import logging
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from pyhmmer.easel import Alphabet, DigitalSequenceBlock, TextSequence
from pyhmmer.plan7 import HMM, Pipeline

from plmflow.core.iterables import map_in_order
from plmflow.core.messages import Progress
from plmflow.leakage.domains.pfam import Pfam

log = logging.getLogger(__name__)

# HMMER's limit.
MAX_LENGTH = 100_000

_AMINO = Alphabet.amino()


class Hit(NamedTuple):
    row: int
    family: int
    start: int
    """Of the envelope, as in Pfam's own alignments."""
    stop: int
    aligned_start: int
    aligned_stop: int
    profile_start: int
    profile_stop: int
    bits: float
    p_value: float


def search(profiles: "Sequence[HMM[Any]]", sequences: Sequence[str], threads: int) -> list[Hit]:
    """What `hmmsearch --cut_ga` reports. The thresholds are scores, so no hit depends on what else is searched."""
    rows = [row for row, text in enumerate(sequences) if len(text) <= MAX_LENGTH]
    if len(rows) < len(sequences):
        log.warning("%d proteins are too long for HMMER, and get no domains", len(sequences) - len(rows))
    digital = (TextSequence(name=str(row), sequence=sequences[row]).digitize(_AMINO) for row in rows)
    block = DigitalSequenceBlock(_AMINO, digital)

    def search_one(family: int) -> list[Hit]:
        found = Pipeline(_AMINO, bit_cutoffs="gathering").search_hmm(profiles[family], block)
        return [
            Hit(
                int(protein.name),
                family,
                domain.env_from,
                domain.env_to,
                domain.alignment.target_from,
                domain.alignment.target_to,
                domain.alignment.hmm_from,
                domain.alignment.hmm_to,
                domain.score,
                domain.pvalue,
            )
            for protein in found.reported
            for domain in protein.domains.reported
        ]

    hits = []
    progress = Progress("searching with Pfam", len(profiles))
    for done, more in enumerate(map_in_order(search_one, range(len(profiles) if rows else 0), threads), start=1):
        hits += more
        progress.update(done)
    return sorted(hits)


def without_clan_overlaps(hits: Iterable[Hit], pfam: Pfam) -> list[Hit]:
    """Pfam's rule: from the most significant down, drop a hit whose alignment overlaps a kept one of its clan.

    Families that Pfam declares to nest are exempt.
    """

    def compete(a: Hit, b: Hit) -> bool:
        clan = pfam.families[a.family].clan
        overlap = a.aligned_start <= b.aligned_stop and b.aligned_start <= a.aligned_stop
        is_exempt = not clan or clan != pfam.families[b.family].clan or (a.family, b.family) in pfam.nestings
        return overlap and not is_exempt

    resolved = []
    for _, of_protein in groupby(sorted(hits), lambda hit: hit.row):
        kept: list[Hit] = []
        # Very small P-values are all 0.
        for hit in sorted(of_protein, key=lambda hit: (hit.p_value, -hit.bits)):
            if not any(compete(hit, other) for other in kept):
                kept.append(hit)
        resolved += sorted(kept, key=lambda hit: (hit.start, hit.stop, hit.family))
    return resolved
