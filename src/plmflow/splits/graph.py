"""The homology graph of some sequences, uncovered only where it is looked at."""

from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.core.atomic import replacing
from plmflow.core.digest import CollectionDigest
from plmflow.homology.cascade import Cascade
from plmflow.homology.searcher import Pairs


class Graph:
    """Nodes are rows of `sequences`. Each round of searching is stored in `folder`, so a kill loses only one."""

    def __init__(self, sequences: pa.Table, cascade: Cascade, folder: Path) -> None:
        self.sequences, self._cascade, self._folder = sequences, cascade, folder
        self.neighbours: dict[int, set[int]] = {}

    def search(self, nodes: Iterable[int], among: Iterable[int] | None = None) -> None:
        """Fill in `neighbours` for these nodes."""
        queries = np.array(sorted(set(nodes) - self.neighbours.keys()), np.int64)
        targets = np.arange(len(self.sequences)) if among is None else np.array(sorted(among), np.int64)
        if len(queries) == 0:
            return
        sides, digest = [self.sequences.take(rows) for rows in (queries, targets)], CollectionDigest()
        for side in sides:
            digest.add(side)
        path = self._folder / f"{len(queries)}-{digest.hex()}.parquet"
        if not path.exists():
            links = self._cascade.links(*(side["sequence"].combine_chunks() for side in sides))
            with replacing(path) as draft:
                pq.write_table(links, draft)
        self.neighbours |= {node: set() for node in queries.tolist()}
        for row, found in Pairs.of(pq.read_table(path)).by_query():
            self.neighbours[int(queries[row])] = set(targets[found].tolist()) - {int(queries[row])}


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
