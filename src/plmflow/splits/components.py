"""Holding out whole components of the homology graph, uniformly and without computing the graph.

A component is grown from a seed, and taken only if that seed is its leader: the member that ranks first in a
second shuffle. Every component so has one chance, whatever its size, and growth stops as soon as a member
outranks the seed, which in a large component is at once.
"""

from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from plmflow.core.messages import Progress
from plmflow.homology.searcher import Pairs
from plmflow.splits.collection import drawing_turns
from plmflow.splits.graph import Graph, add_reachable

# A larger component would make its set unlike the input, unless the set is only a few families anyway.
_LARGEST_SHARE, _ALWAYS_SMALL_ENOUGH = 0.5, 50


@dataclass
class Draw:
    held: dict[int, str] = field(default_factory=dict)
    """Each held-out node's set."""
    examined: int = 0
    """How many nodes, from the first, were looked at."""


def draw_components(
    graph: Graph, candidates: int, is_eligible: NDArray[np.bool_], quotas: dict[str, int], seed: int
) -> Draw:
    """The first `candidates` nodes are the input, in drawing order; a component that touches any other is left."""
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
    """By chance alone, so that validation and test come from one distribution."""
    return names[0] if chance * sum(quotas[name] for name in names) < quotas[names[0]] else names[-1]


def _grow(
    graph: Graph, seeds: list[int], ranks: NDArray[np.float64], largest: float, hopeless: set[int]
) -> dict[int, set[int]]:
    """The whole components that these seeds lead, in the seeds' order. All grow together, to share searches."""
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
                # Doubling: few rounds, and little is wasted if the component is then given up.
                wanted |= dict.fromkeys(unsearched[: max(1, len(members) - len(unsearched))], seed)
            else:
                whole[seed] = growing.pop(seed)
        graph.search(wanted, is_decisive=partial(_outranks_seed, ranks, wanted))
    return dict(sorted(whole.items()))


def _outranks_seed(ranks: NDArray[np.float64], seeds: dict[int, int], links: Pairs) -> NDArray[np.bool_]:
    """One such link ends a component's growth, so its weaker links need not be looked for."""
    return ranks[links.targets] < ranks[[seeds[node] for node in links.queries.tolist()]]
