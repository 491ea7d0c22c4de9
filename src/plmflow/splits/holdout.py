"""The two ways to hold sequences out: as whole components of the homology graph, or one by one.

A component is grown from a seed, and taken only if that seed is its leader: the member that ranks first in a
second shuffle. Every component so has one chance, whatever its size, and the graph is never computed whole: growth
stops as soon as a member outranks the seed, which in a large component is at once.

Single sequences are held out as in the leakage paper, and their homologs are then dropped from train. A sequence
joins the set that holds its homologs, is passed over if both do, and otherwise goes by chance. Dropping one set's
homologs from the other would instead leave that one with the short and the lonely.
"""

import itertools
import logging
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from plmflow.core.arrow import read_stored
from plmflow.core.digest import CollectionDigest
from plmflow.core.messages import Progress
from plmflow.homology.cascade import Cascade, Decisive
from plmflow.homology.hit_store import storing_piece
from plmflow.homology.searcher import Pairs
from plmflow.splits.split import drawing_turns

log = logging.getLogger(__name__)


class Graph:
    """A graph of homology between the rows of `sequences`. Each round of searching is stored, so a kill loses one."""

    def __init__(self, sequences: pa.Table, cascade: Cascade, folder: Path) -> None:
        self.sequences, self._cascade, self._folder = sequences, cascade, folder
        self._rounds = itertools.count()
        self.neighbours: dict[int, set[int]] = {}
        self.partly_searched: set[int] = set()

    def search(
        self, nodes: Iterable[int], among: Iterable[int] | None = None, is_decisive: Decisive | None = None
    ) -> None:
        """Fill in `neighbours` for these nodes. One with a link that `is_decisive` is only partly searched."""
        queries = np.array(self.unsearched(nodes), np.int64)
        targets = np.arange(len(self.sequences)) if among is None else np.array(sorted(among), np.int64)
        if len(queries) == 0:
            return

        def as_nodes(pairs: Pairs) -> Pairs:
            return Pairs(queries[pairs.queries], targets[pairs.targets])

        sides = [self.sequences.take(rows) for rows in (queries, targets)]
        digest = CollectionDigest()
        for side in sides:
            digest.add(side)
        # The rounds are numbered, since the same nodes may be searched again with more at stake.
        path = self._folder / f"{next(self._rounds)}-{digest.hex()}.parquet"
        if not path.exists():
            first, second = (side["sequence"].combine_chunks() for side in sides)
            with storing_piece(path, self._folder.parent, self._cascade.versions()) as draft:
                links = self._cascade.links(
                    first, second, (lambda pairs: is_decisive(as_nodes(pairs))) if is_decisive else None
                )
                pq.write_table(links, draft)
        found = as_nodes(Pairs.of(read_stored(path)))
        self.neighbours |= {node: set() for node in queries.tolist()}
        self.neighbours |= {node: set(others.tolist()) - {node} for node, others in found.by_query()}
        self.partly_searched -= set(queries.tolist())
        if is_decisive:
            self.partly_searched |= set(found.queries[is_decisive(found)].tolist())

    def unsearched(self, nodes: Iterable[int]) -> list[int]:
        return sorted({node for node in nodes if node not in self.neighbours or node in self.partly_searched})


def groups_of(graph: Graph, nodes: Collection[int]) -> list[set[int]]:
    """Divide searched nodes into groups with no link between them, in the order of each group's first node."""
    edges: dict[int, set[int]] = {node: set() for node in nodes}
    for node in nodes:
        for other in graph.neighbours[node] & edges.keys():
            edges[node].add(other)
            edges[other].add(node)
    groups, seen = [], set[int]()
    for first in sorted(nodes):
        if first not in seen:
            groups.append({first})
            add_reachable(groups[-1], edges)
            seen |= groups[-1]
    return groups


def add_reachable(members: set[int], edges: dict[int, set[int]]) -> None:
    waiting = list(members)
    while waiting:
        new = edges.get(waiting.pop(), set()) - members
        members |= new
        waiting += new


# A larger component would make its set unlike the input, unless the set is only a few families anyway.
_LARGEST_SHARE, _ALWAYS_SMALL_ENOUGH = 0.5, 50


@dataclass
class Draw:
    held: dict[int, str] = field(default_factory=dict)
    """The set of each held-out node."""
    examined: int = 0
    """How many nodes, from the first, were looked at."""


def draw_components(
    graph: Graph, candidates: int, is_eligible: NDArray[np.bool_], quotas: dict[str, int], seed: int
) -> Draw:
    """Draw whole components of the first `candidates` nodes. One that touches any other node is left alone."""
    ranks = np.where(is_eligible, drawing_turns(graph.sequences, seed, "leader") / 2.0**64, np.inf)
    ranks[candidates:] = -np.inf
    chances = drawing_turns(graph.sequences, seed, "set") / 2.0**64
    largest = max(_ALWAYS_SMALL_ENOUGH, _LARGEST_SHARE * min(filter(None, quotas.values()), default=0))
    draw = Draw()
    room = dict(quotas)
    progress = Progress("drawing components", sum(quotas.values()))
    # Any component that fits is still better than a cut one.
    for limit in (largest, np.inf):
        seeds, hopeless = range(0), set[int]()
        while any(room.values()) and seeds.stop < candidates:
            # A seed brings one sequence on average, so this seldom overshoots.
            seeds = range(seeds.stop, min(candidates, seeds.stop + max(8, sum(room.values()) * 3 // 4)))
            hopeful = [node for node in seeds if is_eligible[node] and node not in hopeless and node not in draw.held]
            for leader, members in _grow(graph, hopeful, ranks, min(limit, max(room.values())), hopeless).items():
                fitting = [name for name in room if room[name] >= len(members)]
                if fitting and members.isdisjoint(draw.held):
                    name = pick_set(fitting, quotas, chances[leader])
                    draw.held |= dict.fromkeys(sorted(members), name)
                    room[name] -= len(members)
            draw.examined = max(draw.examined, seeds.stop)
            progress.update(len(draw.held), f"{len(draw.held):,} held out")
    return draw


def cut_components(
    graph: Graph, candidates: int, is_eligible: NDArray[np.bool_], missing: dict[str, int], held: dict[int, str]
) -> dict[int, str]:
    """Make up the sets from components that are too large. Taking close neighbours drops the fewest homologs."""
    sides = held | dict.fromkeys(range(candidates, len(graph.sequences)), "given")
    for name, count in missing.items():
        barred = {other for node in sides for other in graph.neighbours.get(node, ()) if sides[node] != name}
        seeds = iter(np.flatnonzero(is_eligible[:candidates]).tolist())
        waiting = list[int]()
        while count and (waiting or (waiting := list(islice(seeds, 1)))):
            waiting = [node for node in dict.fromkeys(waiting) if node not in sides and node not in barred]
            batch, waiting = waiting[:count], waiting[count:]
            graph.search(batch)
            for node in batch:
                if all(sides.get(other, name) == name for other in graph.neighbours[node]):
                    sides[node], count = name, count - 1
                    waiting += sorted(graph.neighbours[node])
                else:
                    barred.add(node)
    return {node: name for node, name in sides.items() if name != "given"}


def pick_set(names: list[str], quotas: dict[str, int], chance: float) -> str:
    """Pick a set by chance alone, so that validation and test come from one distribution."""
    return names[0] if chance * sum(quotas[name] for name in names) < quotas[names[0]] else names[-1]


def _grow(
    graph: Graph, seeds: list[int], ranks: NDArray[np.float64], largest: float, hopeless: set[int]
) -> dict[int, set[int]]:
    """Grow the whole components that these seeds lead, in order. All of them grow together, to share searches."""
    growing, whole = {seed: {seed} for seed in seeds}, {}
    while growing:
        wanted: dict[int, int] = {}
        for seed, members in list(growing.items()):
            add_reachable(members, graph.neighbours)
            leader = min(members, key=ranks.__getitem__)
            unsearched = graph.unsearched(members)
            if leader != seed or len(members) > largest or seed in hopeless:
                hopeless |= members - {leader} if len(members) <= largest and seed not in hopeless else members
                del growing[seed]
            elif unsearched:
                # Doubling takes few rounds, and wastes little if the component is then given up.
                wanted |= dict.fromkeys(unsearched[: max(1, len(members) - len(unsearched))], seed)
            else:
                whole[seed] = growing.pop(seed)
        graph.search(wanted, is_decisive=partial(_outranks_seed, ranks, wanted))
    return dict(sorted(whole.items()))


def _outranks_seed(ranks: NDArray[np.float64], seeds: dict[int, int], links: Pairs) -> NDArray[np.bool_]:
    """Tell which links end a component's growth, after which its weaker links need not be looked for."""
    return ranks[links.targets] < ranks[[seeds[node] for node in links.queries.tolist()]]


_MOST_AT_ONCE = 2000
# A set that is this far over its size has had its luck, and takes no new family.
_OVERFULL = 1.5


def draw_sequences(
    graph: Graph, candidates: int, is_eligible: NDArray[np.bool_], quotas: dict[str, int], seed: int
) -> Draw:
    """Draw single sequences from the first `candidates` nodes. Any other nodes are the user's own test set."""
    given = range(candidates, len(graph.sequences))
    chances = drawing_turns(graph.sequences, seed, "set") / 2.0**64
    sides = dict.fromkeys(given, "given")
    sizes = Counter[str]()
    examined = 0
    while (missing := sum((Counter(quotas) - sizes).values())) and examined < candidates:
        first = examined
        examined = min(candidates, examined + min(_MOST_AT_ONCE, max(16, missing)))
        batch = [node for node in range(first, examined) if is_eligible[node]]
        graph.search(batch, among=[*sides, *batch])
        for node in batch:
            linked = {sides[other] for other in graph.neighbours[node] if other in sides}
            if not linked:
                hungry = [name for name in quotas if sizes[name] < _OVERFULL * quotas[name]]
                linked = {pick_set(hungry, quotas, chances[node])} if hungry else set()
            if len(linked) == 1 and linked != {"given"}:
                sides[node] = linked.pop()
                sizes[sides[node]] += 1
        log.info("drawing sequences: %d of %d held out", sum((Counter(quotas) & sizes).values()), sum(quotas.values()))
    if missing:
        _move_spare_groups(graph, sides, sizes, quotas)
    # What is over goes back at random, not by its time of arrival, which would favour some families.
    turns = drawing_turns(graph.sequences, seed, "keep")
    kept = {
        name: sorted((node for node in sides if sides[node] == name), key=turns.__getitem__)[:quota]
        for name, quota in quotas.items()
    }
    return Draw({node: name for name, nodes in kept.items() for node in nodes}, examined)


def _move_spare_groups(graph: Graph, sides: dict[int, str], sizes: Counter[str], quotas: dict[str, int]) -> None:
    """Move groups between the sets, since with few families chance may have given one set nearly all of them."""
    rich, poor = sorted(quotas, key=lambda name: quotas[name] - sizes[name])
    for group in groups_of(graph, [node for node in sides if sides[node] == rich]):
        if sizes[poor] < quotas[poor] and sizes[rich] - len(group) >= quotas[rich]:
            sides.update(dict.fromkeys(group, poor))
            sizes.update({poor: len(group), rich: -len(group)})
