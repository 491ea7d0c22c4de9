"""Homology between two sets of sequences, by several programs in turn and in both directions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import HITS, Floats, Indices
from plmflow.core.values import Stage
from plmflow.homology.blast import Blast
from plmflow.homology.config import HomologyConfig
from plmflow.homology.mmseqs import Mmseqs
from plmflow.homology.phmmer import Phmmer
from plmflow.homology.searcher import Pairs, Searcher, require_program
from plmflow.homology.smith_waterman import SmithWaterman, repeat_counts, residue_counts, score_all, self_scores

# There is a row for each homologous pair. `score` is its plain Smith-Waterman score, where that was needed.
LINKS = pa.schema(
    [
        ("query", pa.int64()),
        ("target", pa.int64()),
        ("stage", pa.string()),
        ("evalue", pa.float64()),
        ("score", pa.int64()),
    ]
)

# HMMER refuses 100,000 residues, and its memory grows with the product of two lengths.
WINDOW, WINDOW_OVERLAP = 10_000, 2_000

# Statistics say nothing of peptides and repeats. Such a pair is still linked if one is nearly within the other.
_NEAR_COPY_SHARE, _NEAR_COPY_SCORE = 0.8, 40

# A program is asked only about pairs whose plain P-value is at most (E / database size) ** reach.
# `perf/homology.py reach` checks that this hides nothing from them.
REACH: dict[Stage, float] = {"phmmer": 0.3, "mmseqs": 0.55, "blastp": 0.55, "smith_waterman": 1.0}

Decisive = Callable[[Pairs], NDArray[np.bool_]]

_SEARCHERS = {"phmmer": Phmmer, "mmseqs": Mmseqs, "blastp": Blast, "smith_waterman": SmithWaterman}
_PROGRAMS = {"mmseqs": ["mmseqs"], "blastp": ["blastp", "makeblastdb"]}


@dataclass(frozen=True)
class _Windows:
    sequences: pa.Array
    owners: Indices

    @cached_property
    def slack(self) -> Indices:
        """Each target's extra margin. pHMMER adds up a match over repeats, so a far weaker one is then significant."""
        return repeat_counts(self.sequences) ** 2

    @cached_property
    def self_scores(self) -> Indices:
        return self_scores(residue_counts(self.sequences))

    @classmethod
    def of(cls, sequences: pa.Array) -> "_Windows":
        lengths = pc.binary_length(sequences).to_numpy()
        step = WINDOW - WINDOW_OVERLAP
        if not (lengths > WINDOW).any():
            return cls(sequences, np.arange(len(sequences)))
        pieces = [
            (row, text[start : start + WINDOW])
            for row, text in enumerate(sequences.to_pylist())
            for start in range(0, max(1, len(text) - WINDOW_OVERLAP), step)
        ]
        return cls(pa.array([text for _, text in pieces]), np.array([row for row, _ in pieces]))


class Cascade:
    """A search that links two sequences if they are nearly identical, or significant to any stage either way."""

    def __init__(self, settings: HomologyConfig, allocation: Allocation) -> None:
        self._settings, self._allocation = settings, allocation
        self._targets: tuple[pa.Array, _Windows] | None = None
        self._versions: dict[str, str] = {}
        self.searchers: dict[Stage, Searcher] = {
            stage: _SEARCHERS[stage](settings.evalue, settings.db_size) for stage in settings.stages
        }
        for stage in settings.stages:
            for program in _PROGRAMS.get(stage, []):
                require_program(program)

    def versions(self) -> dict[str, str]:
        self._versions = self._versions or {stage: searcher.version() for stage, searcher in self.searchers.items()}
        return self._versions

    def links(self, queries: pa.Array, targets: pa.Array, is_decisive: Decisive | None = None) -> pa.Table:
        """Find every linked pair. One Smith-Waterman pass settles most, and spares the programs the hopeless ones.

        A query is searched no further once it has a link that `is_decisive`, so it may then have more.
        """
        cheapest_first = sorted(self.searchers, key=lambda stage: (stage != "smith_waterman", stage == "phmmer"))
        return self._link(queries, targets, cheapest_first, True, is_decisive)

    def links_without_shortcuts(self, queries: pa.Array, targets: pa.Array) -> pa.Table:
        """Have each program search everything, both ways. A pair's stage is the first that finds it."""
        return self._link(queries, targets, list(self.searchers), False, None)

    def in_stage_order(self, queries: pa.Array, targets: pa.Array, links: pa.Table) -> pa.Table:
        """Return the same links, each under the first stage in the configured order that finds it."""
        is_final = pc.equal(links["stage"], "identical")
        rest = links.filter(pc.invert(is_final))
        windows, pairs = self._windows(queries, targets), Pairs.of(rest)
        # A long sequence has several windows, and is left under the stage that found it.
        firsts = [
            np.searchsorted(side.owners, rows)
            for side, rows in zip(windows, (pairs.queries, pairs.targets), strict=True)
        ]
        found = self._ask_in_turn(*windows, list(self.searchers), Pairs(*firsts), np.zeros(len(pairs)))
        return _first_of_each([links.filter(is_final), *(_by_owner(table, *windows) for table in found), rest])

    def _link(
        self,
        queries: pa.Array,
        targets: pa.Array,
        stages: Sequence[Stage],
        is_screened: bool,
        is_decisive: Decisive | None,
    ) -> pa.Table:
        windows = self._windows(queries, targets)
        loosest = max(map(self._edge, stages)) if is_screened else self._edge("smith_waterman")

        def is_near_copy(rows: Indices | int, among: Indices | slice, scores: Indices) -> NDArray[np.bool_]:
            smaller = np.minimum(windows[0].self_scores[rows], windows[1].self_scores[among])
            return scores >= np.maximum(_NEAR_COPY_SCORE, _NEAR_COPY_SHARE * smaller)

        def keep(row: int, scores: Indices, p_values: Floats) -> NDArray[np.bool_]:
            slack = np.maximum(windows[0].slack[row], windows[1].slack) if is_screened else 1
            return (p_values <= loosest * slack) | is_near_copy(row, slice(None), scores)

        pairs, scores, p_values = score_all(windows[0].sequences, windows[1].sequences, keep, self._allocation)
        is_copy = is_near_copy(pairs.queries, pairs.targets, scores)
        copies = _table(pairs[is_copy], "near_copy", p_values[is_copy] * self._settings.db_size)
        if is_screened:
            found = list(self._ask_in_turn(*windows, stages, pairs[~is_copy], p_values[~is_copy], is_decisive))
        else:
            found = list(self._ask_everything(*windows, stages, pairs))
        scored = (_by_owner(_with_scores(table, pairs, scores), *windows) for table in [*found, copies])
        return _first_of_each([_identical(queries, targets), *scored])

    def _windows(self, queries: pa.Array, targets: pa.Array) -> tuple[_Windows, _Windows]:
        """Return the targets' windows. The last are kept, since growing components and naming stages reuse them."""
        if self._targets is None or not self._targets[0].equals(targets):
            self._targets = targets, _Windows.of(targets)
        return _Windows.of(queries), self._targets[1]

    def _edge(self, stage: Stage) -> float:
        return float((self._settings.evalue / self._settings.db_size) ** REACH[stage])

    def _ask_in_turn(
        self,
        queries: _Windows,
        targets: _Windows,
        stages: Sequence[Stage],
        pairs: Pairs,
        p_values: Floats,
        is_decisive: Decisive | None = None,
    ) -> Iterator[pa.Table]:
        """Give each program the pairs that are within its reach and that no program before it has found."""
        is_open = np.ones(len(pairs), bool)
        for stage, is_reversed in _searches(stages):
            slack = queries.slack[pairs.queries] if is_reversed else targets.slack[pairs.targets]
            asked = pairs[is_open & (p_values <= self._edge(stage) * (slack if stage == "phmmer" else 1))]
            if len(asked):
                found = self._ask(stage, queries, targets, is_reversed, asked)
                is_open &= ~np.isin(pairs.codes(), Pairs.of(found).codes())
                if is_decisive:
                    owners = Pairs.of(_by_owner(found, queries, targets))
                    is_open &= ~np.isin(queries.owners[pairs.queries], owners.queries[is_decisive(owners)])
                yield found

    def _ask_everything(
        self, queries: _Windows, targets: _Windows, stages: Sequence[Stage], scored: Pairs
    ) -> Iterator[pa.Table]:
        for stage, is_reversed in _searches(stages):
            # Smith-Waterman has been through every pair already.
            yield self._ask(stage, queries, targets, is_reversed, scored if stage == "smith_waterman" else None)

    def _ask(
        self, stage: Stage, queries: _Windows, targets: _Windows, is_reversed: bool, among: Pairs | None
    ) -> pa.Table:
        sides = (targets.sequences, queries.sequences) if is_reversed else (queries.sequences, targets.sequences)
        asked = among.swapped() if is_reversed and among is not None else among
        batches = self.searchers[stage].search(*sides, self._allocation, asked)
        tables = [
            _table(Pairs.of(hits).swapped() if is_reversed else Pairs.of(hits), stage, hits["evalue"])
            for hits in batches
        ]
        return pa.concat_tables([LINKS.empty_table(), *tables]).sort_by("evalue")


def _searches(stages: Sequence[Stage]) -> list[tuple[Stage, bool]]:
    both_ways = [(stage, is_reversed) for stage in stages for is_reversed in (False, True)]
    return [search for search in both_ways if search != ("smith_waterman", True)]


def _table(pairs: Pairs, stage: str, evalues: Floats | pa.Array) -> pa.Table:
    columns = [pairs.queries, pairs.targets, pa.repeat(stage, len(pairs)), evalues, pa.nulls(len(pairs), pa.int64())]
    return pa.Table.from_arrays(columns, schema=LINKS)


def _with_scores(links: pa.Table, scored: Pairs, scores: Indices) -> pa.Table:
    places = pc.index_in(pa.array(Pairs.of(links).codes()), pa.array(scored.codes()))
    return links.set_column(4, LINKS.field("score"), pa.array(scores).take(places))


def _by_owner(links: pa.Table, queries: _Windows, targets: _Windows) -> pa.Table:
    pairs = Pairs.of(links)
    owners = [queries.owners[pairs.queries], targets.owners[pairs.targets]]
    return pa.Table.from_arrays([*owners, *links.columns[2:]], schema=LINKS)


def _identical(queries: pa.Array, targets: pa.Array) -> pa.Table:
    left, right = (
        pa.table({"sequence": sequences.cast(pa.large_string()), name: np.arange(len(sequences))})
        for name, sequences in (("query", queries), ("target", targets))
    )
    pairs = Pairs.of(left.join(right, "sequence", join_type="inner", use_threads=False))
    return _table(pairs, "identical", np.zeros(len(pairs)))


def _first_of_each(tables: Sequence[pa.Table]) -> pa.Table:
    """Keep one row for each pair, in the pairs' order."""
    links = pa.concat_tables(tables)
    return links.take(np.unique(Pairs.of(links).codes(), return_index=True)[1])


# The cascade holds its pairs in memory, and within one family that is every pair.
SHARD_RESIDUES = 10_000_000
_PAIRS_AT_ONCE = 5_000_000

_ANY_EVALUE = 1e30


@dataclass(frozen=True)
class CascadeSearcher:
    config: HomologyConfig

    def settings(self) -> dict[str, object]:
        return {"program": "cascade", **self.config.model_dump(mode="json")}

    def version(self) -> str:
        versions = Cascade(self.config, Allocation()).versions()
        return "; ".join(f"{stage} {version}" for stage, version in versions.items())

    def search(
        self, queries: pa.Array, targets: pa.Array, allocation: Allocation, pairs: Pairs | None = None
    ) -> Iterator[pa.RecordBatch]:
        cascade = Cascade(self.config, allocation)
        step = max(1, _PAIRS_AT_ONCE // max(1, len(targets)))
        for first in range(0, len(queries) if len(targets) else 0, step):
            links = cascade.links(queries.slice(first, step), targets)
            found = Pairs(Pairs.of(links).queries + first, Pairs.of(links).targets)
            is_asked = np.full(len(found), True) if pairs is None else np.isin(found.codes(), pairs.codes())
            if is_asked.any():
                evalues = links["evalue"].to_numpy()[is_asked]
                yield self._measured(queries, targets, found[is_asked], pa.array(evalues), allocation)

    def _measured(
        self, queries: pa.Array, targets: pa.Array, found: Pairs, evalues: pa.Array, allocation: Allocation
    ) -> pa.RecordBatch:
        """Measure every link with one aligner, so that an identity does not depend on which program found it."""
        aligner = Mmseqs(_ANY_EVALUE, self.config.db_size)
        aligned = pa.Table.from_batches(aligner.search(queries, targets, allocation, found), HITS)
        rows = pc.index_in(pa.array(found.codes()), pa.array(Pairs.of(aligned).codes()))
        measures = [aligned[name].take(rows).combine_chunks() for name in HITS.names[3:]]
        return pa.RecordBatch.from_arrays([found.queries, found.targets, evalues, *measures], schema=HITS)
