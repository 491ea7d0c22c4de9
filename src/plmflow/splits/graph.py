"""The homology graph of some sequences, uncovered only where it is looked at."""

from collections.abc import Collection, Iterable
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.core.digest import CollectionDigest
from plmflow.core.parquet import read_stored
from plmflow.homology.cascade import Cascade, Decisive
from plmflow.homology.pieces import storing_piece
from plmflow.homology.searcher import Pairs


class Graph:
    """Nodes are rows of `sequences`. Each round of searching is stored in `folder`, so a kill loses only one."""

    def __init__(self, sequences: pa.Table, cascade: Cascade, folder: Path) -> None:
        self.sequences, self._cascade, self._folder = sequences, cascade, folder
        self._rounds = count()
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
        # Numbered, since the same nodes may be searched again with more at stake.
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
    """These searched nodes, in groups with no link between them. The order is that of each group's first node."""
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
