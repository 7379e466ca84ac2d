"""A hue for each region that differs plainly from those of its neighbours."""

import numpy as np

from spixgraph.core.jit import kernel
from spixgraph.core.runs import Runs
from spixgraph.graph.adjacency import adjacency

_PLAIN = 6
# The six primary and secondary colours, and then the hues between them.
_HUES = np.append(np.arange(_PLAIN), np.arange(_PLAIN) + 0.5)[:, None]
_COLORS = np.clip(np.abs((_HUES + np.array([0, 4, 2])) % 6 - 3) - 1, 0, 1)


def region_tints(runs: Runs, count: int) -> np.ndarray:
    """RGB `[count, 3]` on 0..1."""
    (source, target), length = adjacency(runs, count, 1)
    return _COLORS[_choose(np.searchsorted(source, np.arange(count + 1)), target, length)]


@kernel
def _choose(first: np.ndarray, target: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Peel off regions with under six neighbours left, and colour them in reverse, so that each finds a free hue.

    That reaches every region if each is one piece. Others may have to share a hue, along their shortest boundary.
    """
    count = len(first) - 1
    left, order, found = np.empty(count, np.int64), np.empty(count, np.int64), 0
    for region in range(count):
        left[region] = first[region + 1] - first[region]
        order[found] = region
        found += left[region] < _PLAIN
    for index in range(count):
        if index == found:
            break
        for edge in range(first[order[index]], first[order[index] + 1]):
            left[target[edge]] -= 1
            if left[target[edge]] == _PLAIN - 1:
                order[found] = target[edge]
                found += 1
    for region in range(count):
        if left[region] >= _PLAIN:
            order[found] = region
            found += 1

    hue, shared = np.full(count, 2 * _PLAIN), np.zeros(2 * _PLAIN + 1)
    for index in range(count - 1, -1, -1):
        region = order[index]
        for each in range(len(shared)):
            shared[each] = 0
        for edge in range(first[region], first[region + 1]):
            shared[hue[target[edge]]] += length[edge]
        best = region % _PLAIN
        for step in range(1, 2 * _PLAIN):
            each = (region + step) % _PLAIN + step // _PLAIN * _PLAIN
            best = each if shared[each] < shared[best] else best
        hue[region] = best
    return hue
