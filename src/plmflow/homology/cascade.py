"""Homology between two sets of sequences, by several programs in turn and in both directions."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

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
from plmflow.homology.smith_waterman import SmithWaterman, score_all, score_pairs
from plmflow.homology.windows import Windows

log = logging.getLogger(__name__)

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

# Statistics say nothing of peptides and repeats. Such a pair is still linked if one is nearly within the other.
_NEAR_COPY_SHARE, _NEAR_COPY_SCORE = 0.8, 40

# A program is asked only about pairs whose plain P-value is at most (E / database size) ** reach.
# `perf/homology.py reach` checks that this hides nothing from them.
REACH: dict[Stage, float] = {"phmmer": 0.3, "mmseqs": 0.55, "blastp": 0.55, "smith_waterman": 1.0}

# So many pairs keep a program busy for about a minute.
_MANY_PAIRS = 50_000

Decisive = Callable[[Pairs], NDArray[np.bool_]]
# These are some pairs of windows, their scores and their plain P-values.
Scored = tuple[Pairs, Indices, Floats]

_SEARCHERS = {"phmmer": Phmmer, "mmseqs": Mmseqs, "blastp": Blast, "smith_waterman": SmithWaterman}
_PROGRAMS = {"mmseqs": ["mmseqs"], "blastp": ["blastp", "makeblastdb"]}


class Cascade:
    """A search that links two sequences if they are nearly identical, or significant to any stage either way."""

    def __init__(self, settings: HomologyConfig, allocation: Allocation) -> None:
        self._settings, self._allocation = settings, allocation
        self._targets: tuple[pa.Array, Windows] | None = None
        self._versions: dict[str, str] = {}
        self.searchers: dict[Stage, Searcher] = {
            stage: _SEARCHERS[stage](settings.evalue, settings.db_size) for stage in settings.stages
        }
        self._cheapest_first = sorted(self.searchers, key=lambda stage: (stage != "smith_waterman", stage == "phmmer"))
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
        sides = self._windows(queries, targets)
        found = self._decide(*sides, self._screen(*sides), self._cheapest_first, is_decisive)
        return _first_of_each([_identical(queries, targets), *found])

    def links_within(self, sequences: pa.Array) -> pa.Table:
        """Find every linked pair among some distinct sequences, once."""
        windows = Windows.of(sequences)
        links = _first_of_each(self._decide(windows, windows, self._screen(windows, None), self._cheapest_first))
        return links.filter(pc.field("query") != pc.field("target"))

    def any_link(self, queries: pa.Array, targets: pa.Array) -> pa.Table:
        """Find one link for each query that has any. Which one depends only on that query and on the targets.

        The pairs that share the most words are tried first, and only the queries that they leave meet every target.
        """
        identical = _identical(queries, targets)
        sides = self._windows(queries, targets)
        guesses = sides[1].seeds.guesses(sides[0].sequences, self._allocation)
        scored = guesses, *score_pairs(sides[0].sequences, sides[1].sequences, guesses, self._allocation)
        found = pa.concat_tables([identical, *self._decide(*sides, scored, self._cheapest_first[:1])])
        left = np.setdiff1d(np.arange(len(queries)), Pairs.of(found).queries)
        rest = self.links(queries.take(left), targets, lambda pairs: np.ones(len(pairs), bool))
        return best_of_each_query(
            pa.concat_tables([found, rest.set_column(0, "query", [left[Pairs.of(rest).queries]])])
        )

    def links_without_shortcuts(self, queries: pa.Array, targets: pa.Array) -> pa.Table:
        """Have each program search everything, both ways. A pair's stage is the first that finds it."""
        sides = self._windows(queries, targets)
        edge = self._edge("smith_waterman")

        def keep(pairs: Pairs, scores: Indices, p_values: Floats) -> NDArray[np.bool_]:
            return (p_values <= edge) | _is_near_copy(*sides, pairs, scores)

        scored = score_all(sides[0].sequences, sides[1].sequences, keep, self._allocation)
        # Smith-Waterman has been through every pair already.
        found = [
            self._ask(stage, *sides, is_reversed, scored[0] if stage == "smith_waterman" else None)
            for stage, is_reversed in _searches(list(self.searchers))
        ]
        return _first_of_each([_identical(queries, targets), *self._with_copies(*sides, scored, found)])

    def _screen(self, queries: Windows, targets: Windows | None) -> Scored:
        """Score every pair, and keep those that are within some program's reach."""
        loosest, others = max(map(self._edge, self.searchers)), targets or queries

        def keep(pairs: Pairs, scores: Indices, p_values: Floats) -> NDArray[np.bool_]:
            slack = np.maximum(queries.slack[pairs.queries], others.slack[pairs.targets])
            return (p_values <= loosest * slack) | _is_near_copy(queries, others, pairs, scores)

        return score_all(queries.sequences, targets.sequences if targets else None, keep, self._allocation)

    def _decide(
        self,
        queries: Windows,
        targets: Windows,
        scored: Scored,
        stages: Sequence[Stage],
        is_decisive: Decisive | None = None,
    ) -> list[pa.Table]:
        pairs, scores, p_values = scored
        is_open = ~_is_near_copy(queries, targets, pairs, scores)
        found = self._ask_in_turn(queries, targets, stages, pairs[is_open], p_values[is_open], is_decisive)
        return self._with_copies(queries, targets, scored, list(found))

    def _with_copies(self, queries: Windows, targets: Windows, scored: Scored, found: list[pa.Table]) -> list[pa.Table]:
        """Add the near copies to what the programs found, and give every link its score and its sequences' rows."""
        pairs, scores, p_values = scored
        is_copy = _is_near_copy(queries, targets, pairs, scores)
        copies = _table(pairs[is_copy], "near_copy", p_values[is_copy] * self._settings.db_size)
        return [_by_owner(_with_scores(table, pairs, scores), queries, targets) for table in [*found, copies]]

    def _windows(self, queries: pa.Array, targets: pa.Array) -> tuple[Windows, Windows]:
        """Return both sides' windows. The last targets' are kept, since one search after another has the same."""
        if self._targets is None or not self._targets[0].equals(targets):
            self._targets = targets, Windows.of(targets)
        return Windows.of(queries), self._targets[1]

    def _edge(self, stage: Stage) -> float:
        return float((self._settings.evalue / self._settings.db_size) ** REACH[stage])

    def _ask_in_turn(
        self,
        queries: Windows,
        targets: Windows,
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
            if len(asked) > _MANY_PAIRS:
                log.info("asking %s about %s pairs%s", stage, f"{len(asked):,}", ", the other way round" * is_reversed)
            if len(asked):
                found = self._ask(stage, queries, targets, is_reversed, asked)
                is_open &= ~np.isin(pairs.codes(), Pairs.of(found).codes())
                if is_decisive:
                    owners = Pairs.of(_by_owner(found, queries, targets))
                    is_open &= ~np.isin(queries.owners[pairs.queries], owners.queries[is_decisive(owners)])
                yield found

    def _ask(
        self, stage: Stage, queries: Windows, targets: Windows, is_reversed: bool, among: Pairs | None
    ) -> pa.Table:
        sides = (targets.sequences, queries.sequences) if is_reversed else (queries.sequences, targets.sequences)
        asked = among.swapped() if is_reversed and among is not None else among
        batches = self.searchers[stage].search(*sides, self._allocation, asked)
        tables = [
            _table(Pairs.of(hits).swapped() if is_reversed else Pairs.of(hits), stage, hits["evalue"])
            for hits in batches
        ]
        return pa.concat_tables([LINKS.empty_table(), *tables]).sort_by("evalue")


def best_of_each_query(links: pa.Table) -> pa.Table:
    """Keep one link of each query: an identical target, or else the best-scoring, or else the first."""
    pairs, scores = Pairs.of(links), pc.fill_null(links["score"], np.iinfo(np.int64).max).to_numpy()
    order = np.lexsort((pairs.targets, -scores, pairs.queries))
    return links.take(order[np.unique(pairs.queries[order], return_index=True)[1]])


def _is_near_copy(queries: Windows, targets: Windows, pairs: Pairs, scores: Indices) -> NDArray[np.bool_]:
    smaller = np.minimum(queries.self_scores[pairs.queries], targets.self_scores[pairs.targets])
    return scores >= np.maximum(_NEAR_COPY_SCORE, _NEAR_COPY_SHARE * smaller)


def _searches(stages: Sequence[Stage]) -> list[tuple[Stage, bool]]:
    both_ways = [(stage, is_reversed) for stage in stages for is_reversed in (False, True)]
    return [search for search in both_ways if search != ("smith_waterman", True)]


def _table(pairs: Pairs, stage: str, evalues: Floats | pa.Array) -> pa.Table:
    columns = [pairs.queries, pairs.targets, pa.repeat(stage, len(pairs)), evalues, pa.nulls(len(pairs), pa.int64())]
    return pa.Table.from_arrays(columns, schema=LINKS)


def _with_scores(links: pa.Table, scored: Pairs, scores: Indices) -> pa.Table:
    places = pc.index_in(pa.array(Pairs.of(links).codes()), pa.array(scored.codes()))
    return links.set_column(4, LINKS.field("score"), pa.array(scores).take(places))


def _by_owner(links: pa.Table, queries: Windows, targets: Windows) -> pa.Table:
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
