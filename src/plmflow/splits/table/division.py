"""Dividing a table's rows among sets, so that no two related proteins are in different ones."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import Floats, Indices
from plmflow.core.digest import in_digest_order
from plmflow.core.errors import InputError
from plmflow.core.rng import key_of
from plmflow.homology.cascade import Cascade
from plmflow.homology.config import HomologyConfig
from plmflow.homology.identity import identities_of, pairs_above
from plmflow.homology.searcher import Pairs
from plmflow.homology.smith_waterman import SmithWaterman
from plmflow.sources.labelled import Labels
from plmflow.splits.table.balance import deal
from plmflow.splits.table.cut import pieces_within

log = logging.getLogger(__name__)

MAX_LINKS = 10_000_000
# A set may be this much over or under its size before rows are removed to even it out.
SLACK = 0.1
_FURTHER_CUTS, _EVEN_ENOUGH, _MOST_REMOVED_FOR_BALANCE = (0.8, 0.6, 0.45, 0.3), 0.015, 0.03
_LEAST_KEPT = 0.5
_SAMPLE, _LEAST_KEPT_OF_A_SAMPLE = 150, 0.25
_QUANTILES, _MOST_STRATA = 10, 100


@dataclass(frozen=True)
class Division:
    sequences: pa.Array
    """The distinct sequences, in an order that does not depend on the rows'."""
    nodes: Indices
    """Each row's place among them."""
    graph: sparse.csr_array
    sets: Indices
    """Each distinct sequence's set, or -1 if it is removed."""


def strata_of(labels: Labels) -> Indices:
    """Give each row its kind: its class or its decile. The rarest of many classes are one, as are missing labels."""
    values, is_known = labels.values, ~np.isnan(labels.values)
    if labels.classes:
        ranks = np.argsort(np.argsort(-np.bincount(values[is_known].astype(np.int64)), kind="stable"))
        kinds = np.minimum(ranks[np.nan_to_num(values).astype(np.int64)], _MOST_STRATA)
    else:
        edges = np.quantile(values[is_known] if is_known.any() else [0], np.arange(1, _QUANTILES) / _QUANTILES)
        kinds = np.searchsorted(edges, values)
    return np.where(is_known, kinds + 1, 0)


@dataclass(frozen=True)
class Divider:
    homology: HomologyConfig
    identity: float | None
    shares: Floats
    seed: int
    allocation: Allocation
    place: str

    def divide(self, rows: list[str], strata: Indices) -> Division:
        every = pa.array(rows, pa.large_string())
        sequences = in_digest_order(every)["sequence"].combine_chunks()
        nodes = pc.index_in(every, sequences).to_numpy().astype(np.int64)
        weights = np.bincount(nodes)
        self._warn_of_peptides(sequences)
        if len(sequences) > 4 * _SAMPLE:
            self._try_a_sample(sequences)
        graph = self._graph_of(sequences)
        sets = self._even_sets(graph, nodes, strata)
        if weights[sets >= 0].sum() < _LEAST_KEPT * len(rows) or len(set(sets) - {-1}) < len(self.shares):
            raise self._refusal(sequences, graph, weights, "its")
        return Division(sequences, nodes, graph, sets)

    def _even_sets(self, graph: sparse.csr_array, nodes: Indices, strata: Indices) -> Indices:
        """A giant that is cut only until it fits decides its set's labels alone, so a cheap further cut is made."""
        best = self._sets(graph, nodes, strata, self._largest_share)
        most_removed = np.mean(best[nodes] < 0) + _MOST_REMOVED_FOR_BALANCE
        for factor in _FURTHER_CUTS if (best < 0).any() else ():
            if (off := self.imbalance(best[nodes], strata)) <= _EVEN_ENOUGH:
                break
            sets = self._sets(graph, nodes, strata, factor * self._largest_share)
            if np.mean(sets[nodes] < 0) > most_removed:
                break
            best = sets if self.imbalance(sets[nodes], strata) < off else best
        return best

    def _sets(self, graph: sparse.csr_array, nodes: Indices, strata: Indices, largest_share: float) -> Indices:
        pieces = pieces_within(graph, np.bincount(nodes), largest_share)
        sets, kept = np.full(len(pieces), -1), np.flatnonzero(pieces[nodes] >= 0)
        counts = np.zeros((pieces.max() + 1, strata.max() + 1), np.int64)
        np.add.at(counts, (pieces[nodes[kept]], strata[kept]), 1)
        sets[pieces >= 0] = deal(counts, self.shares, key_of("deal", self.seed))[pieces[pieces >= 0]]
        self._put_back(graph, np.bincount(nodes), sets)
        return sets

    def imbalance(self, sets: Indices, strata: Indices) -> float:
        """Return the most by which a kind's share of any set differs from its share of all the rows that are kept."""
        counts = np.zeros((len(self.shares), strata.max() + 1))
        np.add.at(counts, (sets[sets >= 0], strata[sets >= 0]), 1)
        shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
        return float(np.abs(shares - counts.sum(axis=0) / counts.sum()).max())

    @property
    def _largest_share(self) -> float:
        return float(min((1 + SLACK) * self.shares.max(), 1 - (1 - SLACK) * (1 - self.shares.max())))

    def _graph_of(self, sequences: pa.Array) -> sparse.csr_array:
        if self.identity:
            pairs = pairs_above(sequences, None, self.identity, self.allocation)[0].both_ways()
        else:
            pairs = Pairs.of(Cascade(self.homology, self.allocation).links_within(sequences)).both_ways()
        return sparse.csr_array((np.ones(len(pairs), bool), (pairs.queries, pairs.targets)), (len(sequences),) * 2)

    def _warn_of_peptides(self, sequences: pa.Array) -> None:
        searcher = SmithWaterman(self.homology.evalue, self.homology.db_size)
        if not self.identity and (short := np.count_nonzero(~searcher.is_long_enough(sequences))):
            log.warning(
                "%s: %s of its %s sequences are too short for any match to be significant, so only their near copies "
                "are kept with them. An identity keeps more together.",
                *(self.place, f"{short:,}", f"{len(sequences):,}"),
            )

    def _try_a_sample(self, sequences: pa.Array) -> None:
        """Refuse in seconds what would take hours. The sequences' order is random, so the first are a fair sample."""
        sample, weights = sequences[:_SAMPLE], np.ones(_SAMPLE, np.int64)
        # One stage is enough to see the large families, and starts no program.
        quick = self.homology.model_copy(update={"stages": ("smith_waterman",)})
        graph = replace(self, homology=quick)._graph_of(sample)
        if np.mean(pieces_within(graph, weights, self._largest_share) >= 0) < _LEAST_KEPT_OF_A_SAMPLE:
            raise self._refusal(sample, graph, weights, "a sample of its")
        if (links := graph.nnz / 2 * (len(sequences) / _SAMPLE) ** 2) > MAX_LINKS and graph.nnz > _SAMPLE:
            cause = f"its large families make about {links:,.0f} related pairs, and the limit is {MAX_LINKS:,}"
            raise InputError(self.place, cause, "Keep fewer members of each large family.")

    def _put_back(self, graph: sparse.csr_array, weights: Indices, sets: Indices) -> None:
        """Keep a removed sequence after all if its relatives went to one set, and that has room."""
        sizes = np.bincount(sets[sets >= 0], weights[sets >= 0], len(self.shares))
        for node in np.flatnonzero(sets < 0):
            near = set(sets[graph.indices[graph.indptr[node] : graph.indptr[node + 1]]].tolist()) - {-1}
            own = min(near) if near else int((sizes / self.shares).argmin())
            room = min((1 + SLACK) * self.shares[own], self._largest_share) * (sizes.sum() + weights[node])
            if len(near) <= 1 and sizes[own] + weights[node] <= room:
                sets[node] = own
                sizes[own] += weights[node]

    def _refusal(self, sequences: pa.Array, graph: sparse.csr_array, weights: Indices, whose: str) -> InputError:
        count, components = connected_components(graph, directed=False)
        sizes = np.bincount(components, weights)
        members = np.flatnonzero(components == sizes.argmax())[:_SAMPLE]
        alike = np.median(identities_of(sequences, Pairs(np.roll(members, 1), members)))
        cause = (
            f"it cannot be split into {len(self.shares)} sets without relatives across them: {whose} proteins form "
            f"{count:,} {'family' if count == 1 else 'families'}, and the largest has {sizes.max() / sizes.sum():.0%} "
            f"of the rows"
        )
        cause += f", with a median identity of {alike:.0%}" if len(members) > 1 else ""
        if alike > 0.8 and sizes.max() > sizes.sum() / 2 and len(members) > 1:
            remedy = "Split them by position or by number of mutations, in a column 'split' of your own."
            return InputError(self.place, f"{cause}, so they are variants of one protein", remedy)
        remedy = "Ask for fewer sets, or keep only closer relatives together, as with an identity of 0.7."
        return InputError(self.place, cause, remedy)
