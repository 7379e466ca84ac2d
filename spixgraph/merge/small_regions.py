"""Cuts of a hierarchy whose regions have a least size."""

from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from spixgraph.core.jit import kernel, root_of
from spixgraph.merge.constraints import LeafEdges


def absorbed(labels: np.ndarray, edges: LeafEdges, area: np.ndarray, min_size: int, cannot: np.ndarray) -> np.ndarray:
    """Each leaf's region, once those under `min_size` have joined a neighbour. `cannot` `[P, 2]` leaves stay apart."""
    count, (a, b) = labels.max() + 1, labels[edges.ends]
    between = np.flatnonzero(a < b)
    pairs, pair = np.unique(a[between] * count + b[between], return_inverse=True)
    step = np.full(len(pairs), edges.step.max(initial=0))
    np.minimum.at(step, pair, edges.step[between])
    # One merge can bring a region to several neighbours at once. The longest boundary then decides.
    order = np.lexsort((-np.bincount(pair, edges.length[between]), step))
    low, high = np.divmod(pairs[order], count)
    return _absorb(low, high, np.bincount(labels, area), min_size, labels[cannot])[labels]


def with_count(cut: Callable[[int], np.ndarray], n_regions: int, leaves: int) -> np.ndarray:
    """The coarsest `cut(k)` that has `n_regions`, or as many as any has. A finer cut never leaves fewer."""
    cut = lru_cache(2)(cut)
    if cut(n_regions).max() + 1 >= n_regions:
        return cut(n_regions)
    last = min(n_regions - 1, cut(leaves).max())
    found = bisect_left(range(leaves), last, n_regions, key=lambda count: cut(count).max())
    # Links can make the count jump.
    return cut(found) if cut(found).max() < n_regions else cut(found - 1)


@kernel
def _absorb(low: np.ndarray, high: np.ndarray, size: np.ndarray, min_size: int, cannot: np.ndarray) -> np.ndarray:
    """Join each pair of regions in turn if one is too small, and number the results."""
    parent, linked = np.arange(len(size)), np.zeros(len(size), np.bool_)
    for pair in range(len(cannot)):
        linked[cannot[pair, 0]] = linked[cannot[pair, 1]] = True
    for edge in range(len(low)):
        a, b = root_of(parent, low[edge]), root_of(parent, high[edge])
        kept, gone = min(a, b), max(a, b)
        joins = kept != gone and min(size[kept], size[gone]) < min_size
        if joins and linked[kept] and linked[gone]:
            for pair in range(len(cannot)):
                a, b = root_of(parent, cannot[pair, 0]), root_of(parent, cannot[pair, 1])
                joins &= min(a, b) != kept or max(a, b) != gone
        if joins:
            parent[gone] = kept
            size[kept] += size[gone]
            linked[kept] |= linked[gone]
    number, count = np.empty(len(size), np.int64), 0
    for region in range(len(size)):  # A parent comes before its children.
        number[region] = count
        number[region] = number[parent[region]]
        count += parent[region] == region
    return number
