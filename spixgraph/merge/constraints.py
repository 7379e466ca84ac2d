"""Cuts of a hierarchy that obey must-link and cannot-link pairs of pixels."""

import heapq
from typing import Any, NamedTuple

import numpy as np

from spixgraph.core.arrays import to_numpy
from spixgraph.core.jit import kernel, root_of
from spixgraph.core.runs import OUTSIDE, Runs
from spixgraph.graph.adjacency import adjacency
from spixgraph.merge.contours import join_steps

_NONE = -1


class Links(NamedTuple):
    """Pairs of pixels `[P, 2, D]`, as (x, y) or (x, y, z), and their leaves `[P, 2]`."""

    name: str
    points: np.ndarray
    leaves: np.ndarray

    def text(self, pair: int) -> str:
        first, second = map(tuple, self.points[pair].tolist())
        return f"{self.name} pair {first}, {second}"


class LeafEdges(NamedTuple):
    """The edges between a hierarchy's leaves."""

    ends: np.ndarray  # [2, E], in both directions, sorted by source
    start: np.ndarray  # [N + 1] each leaf's first edge
    length: np.ndarray  # [E]
    step: np.ndarray  # [E] the merge that joins the two leaves, or M
    cost: np.ndarray  # [E] that merge's height, scaled to lie above 0 and below 3
    by_step: np.ndarray  # One direction of each edge that some merge joins, in the order of the merges


def leaf_edges(merges: np.ndarray, heights: np.ndarray, count: int, pixels: Runs) -> LeafEdges:
    ends, length = adjacency(pixels, count, 1)
    step = join_steps(merges, count, ends)
    # A merge across a corner or a gap has no shared side to stand for it.
    apart = np.flatnonzero(np.bincount(step, minlength=len(merges) + 1)[:-1] == 0)
    ends = np.concatenate([ends, merges[apart].T, merges[apart].T[::-1]], 1)
    order = np.argsort(ends[0], kind="stable")
    ends, step = np.ascontiguousarray(ends[:, order]), np.concatenate([step, apart, apart])[order]
    length = np.append(length, np.ones(2 * len(apart)))[order]
    finite = heights[np.isfinite(heights)]
    low, high = finite.min(initial=0), finite.max(initial=1e-9)
    cost = 1e-3 + np.append((heights - low) / (high - low), 2).clip(0, 2)[step]
    once = np.flatnonzero((ends[0] < ends[1]) & (step < len(merges)))
    start = np.searchsorted(ends[0], np.arange(count + 1))
    return LeafEdges(ends, start, length, step, cost, once[np.argsort(step[once], kind="stable")])


def as_links(pairs: Any, name: str, pixels: Runs) -> Links:
    axes = len(pixels.shape)
    advice = f"Pass pairs of {'(x, y, z)' if axes == 3 else '(x, y)'} pixels, as in [({(4,) * axes}, {(9,) * axes})]."
    try:
        given = to_numpy(() if pairs is None else pairs).astype(np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} is not an array of numbers. {advice}") from None
    if given.size and given.shape[1:] != (2, axes):
        raise ValueError(f"{name} has shape {given.shape}. {advice}")
    points, size = np.rint(given.reshape(-1, axes)), pixels.shape[::-1]
    if len(beyond := points[~((points >= 0) & (points < size)).all(1)]):
        point = ", ".join(f"{each:g}" for each in beyond[0])
        raise ValueError(
            f"{name} has the point ({point}), outside an image {size[0]} wide and {size[1]} high. {advice}"
        )
    points = points.astype(np.int64)
    rows = np.ravel_multi_index(tuple(points.T[:0:-1]), pixels.shape[:-1])
    leaves = np.empty(len(points), np.int64)
    for index, (first, last, x) in enumerate(
        zip(pixels.first[rows], pixels.first[rows + 1], points[:, 0], strict=True)
    ):
        leaves[index] = pixels.label[first:last][np.searchsorted(pixels.stop[first:last], x, "right")]
    if len(masked := points[leaves == OUTSIDE]):
        raise ValueError(f"{name} has the point {tuple(masked[0].tolist())}, outside the mask. Pass one inside it.")
    return Links(name, points.reshape(-1, 2, axes), leaves.reshape(-1, 2))


def steered(edges: LeafEdges, must: Links, cannot: Links, made: int, n_regions: int | None) -> np.ndarray:
    """Each leaf's region, where the plain cut makes `made` merges. With `n_regions`, that count ends the merging."""
    count = len(edges.start) - 1
    piece = _join_paths(edges, must, cannot, made)
    order = edges.by_step if n_regions else edges.by_step[: np.searchsorted(edges.step[edges.by_step], made)]
    ordered = (np.ascontiguousarray(each[..., order]) for each in (edges.ends, edges.length, edges.step))
    labels = _kruskal(*ordered, piece, cannot.leaves, n_regions or 1)
    if n_regions and labels.max() >= count - made:
        raise ValueError(
            f"n_regions is {n_regions}, but the cannot_link pairs leave {labels.max() + 1} regions. "
            "Ask for that many, or drop a pair."
        )
    return labels


def _join_paths(edges: LeafEdges, must: Links, cannot: Links, made: int) -> np.ndarray:
    """For each leaf, a leaf that names its piece, once each must-link pair is joined by a path."""
    count = len(edges.start) - 1
    group = np.arange(count)
    for a, b in must.leaves:
        group[group == group[b]] = group[a]
    for pair in np.flatnonzero(np.equal(*group[cannot.leaves.T])).tolist():
        if np.equal(*cannot.leaves[pair]):
            raise ValueError(f"the {cannot.text(pair)} lies in one superpixel. Move a point, or use more superpixels.")
        raise ValueError(f"the {cannot.text(pair)} is joined by the must_link pairs. Drop one of them.")
    # Any way round inside a region is cheaper than leaving it, so a pair that is together changes nothing.
    cost = np.where(edges.step < made, edges.cost * (1e-4 / count), edges.cost)
    pairs, tried_first = list(range(len(must.leaves))), {0}
    while True:
        piece, blocked = _route(edges, cost, must.leaves[pairs], cannot.leaves, group.copy())
        if blocked is None:
            return piece
        pair = pairs.pop(blocked)
        if blocked == 0 or pair in tried_first:
            raise ValueError(
                f"found no path for the {must.text(pair)}: the mask or the cannot_link pairs stand between them. "
                "Drop a pair, or link points along the way that it should take."
            )
        # An earlier path may have walled this one in, where the other order leaves room for both.
        pairs.insert(0, pair)
        tried_first.add(pair)


def _route(
    edges: LeafEdges, cost: np.ndarray, must: np.ndarray, cannot: np.ndarray, group: np.ndarray
) -> tuple[np.ndarray, int | None]:
    """The pieces, and the first pair without a path. A `group` holds the leaves that must end up in one region."""
    piece = np.arange(len(group))
    for pair, (a, b) in enumerate(must):
        if piece[a] == piece[b]:
            continue
        rivals, banned = group[cannot], np.zeros(len(group), bool)
        banned[rivals[:, ::-1][rivals == group[a]]] = True
        while True:
            path = _cheapest_path(edges.start, edges.ends[1], cost, piece, group, banned, a, b)
            if not len(path):
                return piece, pair
            clashes = rivals[np.isin(rivals, group[path]).all(1)]
            if not len(clashes):
                break
            banned[clashes[0, 0]] = True
        for names in (piece, group):
            names[np.isin(names, names[path], kind="table")] = names[a]
    return piece, None


@kernel
def _cheapest_path(
    start: np.ndarray,
    target: np.ndarray,
    cost: np.ndarray,
    piece: np.ndarray,
    group: np.ndarray,
    banned: np.ndarray,
    source: int,
    goal: int,
) -> np.ndarray:
    """Dijkstra's search, around the banned groups and free within a piece. The path is empty if there is none."""
    distance, previous = np.full(len(piece), np.inf), np.full(len(piece), _NONE)
    distance[source], queue = 0.0, [(0.0, source)]
    while queue:
        reached, leaf = heapq.heappop(queue)
        if leaf == goal:
            path = [goal]
            while path[-1] != source:
                path.append(previous[path[-1]])
            return np.array(path)
        if reached > distance[leaf]:
            continue
        for edge in range(start[leaf], start[leaf + 1]):
            other = target[edge]
            further = reached + (0.0 if piece[other] == piece[leaf] else cost[edge])
            if further < distance[other] and not banned[group[other]]:
                distance[other], previous[other] = further, leaf
                heapq.heappush(queue, (further, other))
    return np.empty(0, np.int64)


@kernel
def _kruskal(
    ends: np.ndarray, length: np.ndarray, step: np.ndarray, parent: np.ndarray, cannot: np.ndarray, fewest: int
) -> np.ndarray:
    """Join across the edges in turn, unless that joins a cannot-link pair, until `fewest` regions are left.

    Each region has a linked list of its ends of cannot-link pairs, 2 * pair + side.
    """
    count = len(parent)
    head, following, listed = np.full(count, _NONE), np.empty(cannot.size, np.int64), np.zeros(count, np.int64)
    for half in range(cannot.size):
        region = parent[cannot[half >> 1, half & 1]]
        following[half], head[region] = head[region], half
        listed[region] += 1
    regions, edge = 0, 0
    for leaf in range(count):
        regions += parent[leaf] == leaf

    while edge < len(step) and regions > fewest:
        # One merge can offer a region both sides of a refused one. It takes the side with the longer boundary.
        shared, current = {_NONE: 0.0}, step[edge]
        while edge < len(step) and step[edge] == current:
            a, b = root_of(parent, ends[0, edge]), root_of(parent, ends[1, edge])
            key = min(a, b) * count + max(a, b)
            shared[key] = shared.get(key, 0.0) + length[edge]
            edge += 1
        offers = [(-total, key) for key, total in shared.items() if key != _NONE]
        heapq.heapify(offers)
        while offers and regions > fewest:
            key = heapq.heappop(offers)[1]
            kept, gone = root_of(parent, key // count), root_of(parent, key % count)
            if listed[kept] < listed[gone]:
                kept, gone = gone, kept
            half, last = head[gone] if kept != gone else _NONE, _NONE
            while half != _NONE and root_of(parent, cannot[half >> 1, 1 - (half & 1)]) != kept:
                half, last = following[half], half
            if kept == gone or half != _NONE:
                continue
            if last != _NONE:
                following[last], head[kept] = head[kept], head[gone]
            listed[kept] += listed[gone]
            parent[gone] = kept
            regions -= 1

    labels, numbered = np.full(count, _NONE), 0
    for leaf in range(count):
        root = root_of(parent, leaf)
        if labels[root] == _NONE:
            labels[root] = numbered
            numbered += 1
        labels[leaf] = labels[root]
    return labels
