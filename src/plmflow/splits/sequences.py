"""Holding out single sequences, as the leakage paper does. Their homologs are then dropped from train.

A sequence joins the set that holds its homologs, is passed over if both do, and otherwise goes by chance.
Dropping one set's homologs from the other would instead leave that one with the short and the lonely.
"""

import logging
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from plmflow.splits.collection import drawing_turns
from plmflow.splits.components import Draw, pick_set
from plmflow.splits.graph import Graph, groups_of

log = logging.getLogger(__name__)

_MOST_AT_ONCE = 2000
# A set that is this far over its size has had its luck, and takes no new family.
_OVERFULL = 1.5


def draw_sequences(
    graph: Graph, candidates: int, is_eligible: NDArray[np.bool_], quotas: dict[str, int], seed: int
) -> Draw:
    """The first `candidates` nodes are the input, in drawing order; any others are the user's own test set."""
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
    """With few families, chance may have given one set nearly all of them."""
    rich, poor = sorted(quotas, key=lambda name: quotas[name] - sizes[name])
    for group in groups_of(graph, [node for node in sides if sides[node] == rich]):
        if sizes[poor] < quotas[poor] and sizes[rich] - len(group) >= quotas[rich]:
            sides.update(dict.fromkeys(group, poor))
            sizes.update({poor: len(group), rich: -len(group)})
