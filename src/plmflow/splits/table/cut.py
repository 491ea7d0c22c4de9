"""Removing as few proteins as we can find from a component that is too large for any set, so that it falls apart.

The best cut is NP-hard to find. The graph's Fiedler vector lays the nodes along a line, on which weakly joined parts
lie apart, and a maximum flow then gives the lightest nodes that separate one end of that line from the other.
"""

from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components, maximum_flow
from scipy.sparse.linalg import eigsh
from threadpoolctl import threadpool_limits

from plmflow.core.arrow import Indices
from plmflow.core.rng import random_fractions

# These shares of the line's two ends are tried as the parts to be separated.
_ENDS = (0.02, 0.1, 0.3, 0.45)
_MOST_REMOVED_A_ROW_GAINED = 0.5
_MOST_FOR_DENSE = 500


def pieces_within(graph: sparse.csr_array, weights: Indices, largest_share: float) -> Indices:
    """Number each node's piece, so that none has over this share of the weight that is kept. Removed nodes get -1."""
    pieces = np.zeros(len(weights), np.int64)
    while len(kept := np.flatnonzero(pieces >= 0)):
        pieces[kept] = connected_components(graph[kept][:, kept], directed=False)[1]
        sizes = np.bincount(pieces[kept], weights[kept])
        giant = np.flatnonzero(pieces == sizes.argmax())
        # This is the most that it could keep if it were only trimmed.
        room = largest_share / (1 - largest_share) * (sizes.sum() - sizes.max())
        if sizes.max() <= np.ceil(room) or len(giant) == 1:
            break
        pieces[giant[_to_remove(graph[giant][:, giant], weights[giant], room, largest_share * sizes.sum())]] = -1
    return pieces


def _to_remove(graph: sparse.csr_array, weights: Indices, room: float, limit: float) -> NDArray[np.bool_]:
    """Cut the graph if that is cheap, or else trim it. No cut parts a graph in which every pair is linked."""
    is_complete = graph.nnz == len(weights) * (len(weights) - 1)
    if not is_complete and (is_cut := _best_cut(graph, weights, limit)) is not None:
        return is_cut
    # The best-linked go first, since the rest may then fall apart.
    order = np.argsort(-np.diff(graph.indptr), kind="stable")
    count = np.searchsorted(np.cumsum(weights[order]), (weights.sum() - room) / (1 if is_complete else 2))
    return np.isin(np.arange(len(weights)), order[: np.clip(count, 1, len(weights) - 1)])


def _best_cut(graph: sparse.csr_array, weights: Indices, limit: float) -> NDArray[np.bool_] | None:
    """Find the cut that shrinks the largest piece most for each row that it removes, if any is cheap enough."""
    line, best, least_cost = _fiedler_order(graph), None, _MOST_REMOVED_A_ROW_GAINED
    for first, last in product(_ENDS, _ENDS):
        ends = line[: int(np.ceil(first * len(line)))], line[-int(np.ceil(last * len(line))) :]
        is_cut = _lightest_cut(graph, weights, *ends)
        rest = connected_components(graph[~is_cut][:, ~is_cut], directed=False)[1]
        gain = weights.sum() - max(limit, np.bincount(rest, weights[~is_cut], 1).max())
        if weights[is_cut].sum() < least_cost * gain:
            best, least_cost = is_cut, weights[is_cut].sum() / gain
    return best


def _fiedler_order(graph: sparse.csr_array) -> Indices:
    count, scale = graph.shape[0], 1 / np.sqrt(np.diff(graph.indptr))
    walk = sparse.diags_array(scale) @ graph @ sparse.diags_array(scale)
    # BLAS would start a thread for each of the machine's cores, and they only wait for one another.
    with threadpool_limits(1):
        if count <= _MOST_FOR_DENSE:
            vector = np.linalg.eigh(walk.toarray())[1][:, -2]
        else:
            vector = eigsh(walk, 2, which="LA", v0=random_fractions(0, np.arange(count)), tol=1e-8)[1][:, 0]
    # Its sign and its last digits depend on the machine.
    places = np.round(vector * scale, 7)
    return np.argsort(places * np.sign(places[np.abs(places).argmax()]), kind="stable")


def _lightest_cut(graph: sparse.csr_array, weights: Indices, first: Indices, last: Indices) -> NDArray[np.bool_]:
    """Each node becomes an entrance and an exit, with its weight as the capacity between them."""
    count, links = len(weights), graph.tocoo()
    nodes, source, sink = np.arange(count), 2 * count, 2 * count + 1
    tails = np.concatenate([nodes, count + links.row, np.full(len(first), source), count + last])
    heads = np.concatenate([count + nodes, links.col, first, np.full(len(last), sink)])
    capacities = np.append(weights, np.full(len(tails) - count, weights.sum() + 1)).astype(np.int32)
    network = sparse.csr_array((capacities, (tails.astype(np.int32), heads.astype(np.int32))), (sink + 1, sink + 1))
    unused = network - maximum_flow(network, source, sink).flow
    is_reached = np.isin(np.arange(source), breadth_first_order(unused > 0, source, return_predecessors=False))
    return is_reached[:count] & ~is_reached[count:]
