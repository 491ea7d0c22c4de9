"""The first step: choosing the validation and test sets."""

import logging
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import SEQUENCES
from plmflow.core.atomic import storing
from plmflow.core.documents import to_text
from plmflow.core.errors import InputError
from plmflow.core.locks import locked
from plmflow.homology.cascade import Cascade
from plmflow.homology.smith_waterman import SmithWaterman
from plmflow.splits.holdout import Draw, Graph, cut_components, draw_components, draw_sequences, groups_of
from plmflow.splits.split import DRAWN, Split

log = logging.getLogger(__name__)

# Components are grown in one job, with the whole input in memory.
MOST_FOR_COMPONENTS = 1_000_000
_SAMPLE = 1000
# The homologs of a biased sequence are the least certain, so a few such are passed over. Where there are more, as among
# designed mini-proteins, the held-out sets would be unlike the input without them.
_FEW_BIASED = 0.05


def choose(split: Split, allocation: Allocation) -> None:
    with locked(split.drawn_file):
        if not split.drawn_file.exists():
            drawn = _Chooser(split, allocation).draw()
            with storing(split.drawn_file) as draft:
                pq.write_table(drawn, draft)


class _Chooser:
    """A draw on a graph whose nodes are the input's first sequences in drawing order, then the user's own test set."""

    def __init__(self, split: Split, allocation: Allocation) -> None:
        self._split = split
        self._settings = split.settings
        self._quotas = split.quotas()
        self._cascade = Cascade(split.settings, allocation)
        self._given = split.given_test.sequences() if split.given_test else SEQUENCES.empty_table()
        self._total, self._wanted = split.source.layer.sequences, sum(self._quotas.values())

    def draw(self) -> pa.Table:
        if self._wanted >= self._total:
            cause = f"{self._wanted:,} sequences are to be held out, and the input has only {self._total:,} distinct"
            raise InputError("the split", cause, "Ask for smaller sets.")
        return self._by_components() if self._settings.method == "components" else self._by_sequences()

    def _load(self, count: int) -> None:
        drawn = self._split.source.first_drawn(self._settings.seed, count)
        nodes = pa.concat_tables([drawn, self._given]).combine_chunks()
        self._count = len(drawn)
        self._graph = Graph(nodes, self._cascade, self._split.folder / "rounds")
        searcher = SmithWaterman(self._settings.evalue, self._settings.db_size)
        is_plain, is_long = (
            np.concatenate([test(rows["sequence"]) for rows in nodes.to_batches(10_000)])
            for test in (searcher.finds_itself, searcher.is_long_enough)
        )
        self._is_eligible = is_plain | is_long if np.mean(is_long & ~is_plain) > _FEW_BIASED else is_plain

    def _by_sequences(self) -> pa.Table:
        count = 4 * self._wanted + _SAMPLE
        while True:
            self._load(count)
            draw = draw_sequences(self._graph, self._count, self._is_eligible, self._quotas, self._settings.seed)
            if len(draw.held) == self._wanted or self._count == self._total:
                return self._describe(draw, whole=set(), searched={})
            count *= 4

    def _by_components(self) -> pa.Table:
        if self._total > MOST_FOR_COMPONENTS:
            cause = f"it has {self._total:,} sequences, and components are drawn from at most {MOST_FOR_COMPONENTS:,}"
            raise InputError("the split's input", cause, "Use the method 'sequences'.")
        self._load(self._total)
        draw = draw_components(self._graph, self._count, self._is_eligible, self._quotas, self._settings.seed)
        whole = set(draw.held)
        if missing := dict(Counter(self._quotas) - Counter(draw.held.values())):
            log.info("no more components fit; cutting larger ones for the last %d sequences", sum(missing.values()))
            draw.held = cut_components(self._graph, self._count, self._is_eligible, missing, draw.held)
        return self._describe(draw, whole, self._graph.neighbours)

    def _describe(self, draw: Draw, whole: set[int], searched: dict[int, set[int]]) -> pa.Table:
        """Describe the draw. `whole` has the members of whole components, and `searched` the known neighbours."""
        self._require_quotas(draw)
        given = range(self._count, len(self._graph.sequences))
        sampled = range(min(draw.examined, _SAMPLE))
        held = draw.held | dict.fromkeys(given, "test")
        linked = {node for node, others in searched.items() if others}.union(*searched.values())
        groups = {node: min(group) for group in groups_of(self._graph, draw.held) for node in group}
        nodes = sorted({*held, *sampled})
        settled = whole | ((searched.keys() | linked) - held.keys())
        facts = [
            [held.get(node) for node in nodes],
            [node in given for node in nodes],
            [node in sampled for node in nodes],
            [groups.get(node) for node in nodes],
            [node in linked if node in settled else None for node in nodes],
        ]
        schema = DRAWN.with_metadata({"plmflow": to_text("split", {"tools": self._cascade.versions()})})
        return pa.table([*self._graph.sequences.take(np.array(nodes, np.int64)).columns, *facts], schema=schema)

    def _require_quotas(self, draw: Draw) -> None:
        sizes = Counter(draw.held.values())
        if sizes != Counter(self._quotas):
            got = " and ".join(
                f"{sizes[name]:,} of {quota:,} for {name}" for name, quota in self._quotas.items() if quota
            )
            raise InputError(
                "the split",
                f"only {got} can be held out: of {self._total:,} distinct sequences, "
                f"{np.count_nonzero(~self._is_eligible[: self._count]):,} are too short or repetitive for any match to "
                f"be significant among {self._settings.db_size:,}, and the rest are homologs of the other set",
                "Ask for smaller sets, try another seed, or for short sequences declare a smaller database.",
            )
