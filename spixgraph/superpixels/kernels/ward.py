"""Merging the pieces of a clustering by what they hold, so that small distinct ones survive."""

import numpy as np

from spixgraph.core.jit import kernel
from spixgraph.core.runs import OUTSIDE, Runs, contacts, encode, unique


def merge_alike(runs: Runs, features: np.ndarray, count: int, position_weight: float) -> Runs:
    """Merge neighbours down to `count`, first those that add least variance in `features` `[H, W, C]` and position."""
    pairs, regions = runs.label[contacts(runs)[0][:, :2]].astype(np.int64), int(runs.label.max()) + 1
    a, b = np.divmod(unique(pairs.min(1) * regions + pairs.max(1))[0], regions)
    sums = _sums(runs.first, runs.stop, runs.label, features, regions)
    sums[:, -3:-1] *= position_weight
    owner = _merge(a, b, sums, regions - count)
    merged = runs.relabelled(np.append(owner, OUTSIDE).astype(np.int32)[runs.label])
    return encode(merged.paint().astype(np.int32))  # Runs that now have one label must become one.


@kernel
def _sums(first: np.ndarray, stop: np.ndarray, label: np.ndarray, features: np.ndarray, count: int) -> np.ndarray:
    """Each region's sum of each feature, of y and of x, and last its area."""
    sums = np.zeros((count + 1, features.shape[2] + 3))
    for y in range(len(features)):
        start = np.uint32(0)
        for run in range(first[y], first[y + 1]):
            row = sums[label[run]]
            for x in range(start, stop[run]):
                for channel in range(features.shape[2]):
                    row[channel] += features[y, x, channel]
                row[-3] += y
                row[-2] += x
            row[-1] += stop[run] - start
            start = stop[run]
    return sums[:count]


@kernel
def _merge(a: np.ndarray, b: np.ndarray, sums: np.ndarray, merges: int) -> np.ndarray:
    """In each round, the cheapest pairs that share no region merge."""
    owner, cost = np.arange(len(sums)), np.empty(len(a))
    while merges > 0 and len(a):
        for pair in range(len(a)):
            one, other, squares = sums[a[pair]], sums[b[pair]], 1e-6
            for channel in range(len(one) - 1):
                squares += (one[channel] / one[-1] - other[channel] / other[-1]) ** 2
            cost[pair] = squares * one[-1] * other[-1] / (one[-1] + other[-1])
        busy = np.zeros(len(sums), np.bool_)
        for pair in np.argsort(cost[: len(a)], kind="mergesort")[: max(merges // 2, min(merges, 8))]:
            if not (busy[a[pair]] or busy[b[pair]]):
                busy[a[pair]] = busy[b[pair]] = True
                sums[a[pair]] += sums[b[pair]]
                owner[b[pair]], merges = a[pair], merges - 1
        owner, a, b = owner[owner], owner[a], owner[b]
        a, b = a[a != b], b[a != b]
    return owner
