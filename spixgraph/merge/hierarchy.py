"""A sequence of merges, and its cuts."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from spixgraph.core.arrays import as_count
from spixgraph.core.jit import kernel
from spixgraph.core.runs import OUTSIDE, Runs


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """All the segmentations that merging gives, from single nodes up. It is computed once and cut cheaply.

    Attributes:
        merges: `[M, 2]` nodes: the second's region joins the first's, which keeps its name.
        heights: `[M]`, never decreasing. A cut makes the merges whose height is at most its threshold.
        num_leaves: The number of nodes.
        pixels: The nodes' pixels, if the graph had a pixel map.
        threshold: Where to cut when neither a threshold nor a count is given.
    """

    merges: np.ndarray
    heights: np.ndarray
    num_leaves: int
    pixels: Runs | None = None
    threshold: float = 0.5

    @property
    def leaves(self) -> Runs:
        if self.pixels is None:
            raise ValueError("this hierarchy's graph had no pixel map. Use node_labels() in place of cut().")
        return self.pixels

    def cut(self, threshold: float | None = None, n_regions: int | None = None) -> np.ndarray:
        """The label map `[H, W]` at one level, with regions from 0 and -1 outside a mask.

        Args:
            threshold: Higher gives fewer regions.
            n_regions: Exactly this many, if there are as many nodes and no more unconnected parts.
        """
        region = np.append(self.node_labels(threshold, n_regions), OUTSIDE).astype(np.int32)
        return self.leaves.relabelled(region[self.leaves.label]).paint()

    def node_labels(self, threshold: float | None = None, n_regions: int | None = None) -> np.ndarray:
        """Each node's region `[N]` at one level, numbered in the order of the nodes."""
        check_cut(threshold, n_regions)
        if n_regions is None:
            return self.groupings([self.threshold if threshold is None else threshold])[0]
        made = min(max(self.num_leaves - n_regions, 0), len(self.merges))
        return _groupings(self.merges, np.array([made]), self.num_leaves)[0]

    def groupings(self, thresholds: Any) -> np.ndarray:
        """`node_labels` for T thresholds at once, as `[T, N]`."""
        return _groupings(self.merges, np.searchsorted(self.heights, thresholds, "right"), self.num_leaves)


def check_cut(threshold: float | None, n_regions: int | None) -> None:
    if threshold is not None and n_regions is not None:
        raise ValueError("both a threshold and a number of regions were given. Pass one of them.")
    if threshold is not None and math.isnan(threshold):
        raise ValueError("threshold is NaN. Pass a number, usually between 0 and 1.")
    if n_regions is not None:
        as_count(n_regions, "n_regions")


@kernel
def _groupings(merges: np.ndarray, made: np.ndarray, count: int) -> np.ndarray:
    groups, root = np.empty((len(made), count), np.int64), np.empty(count, np.int64)
    for level in range(len(made)):
        number, regions = np.full(count, -1), 0
        for node in range(count):
            root[node] = node
        for merge in range(made[level] - 1, -1, -1):
            root[merges[merge, 1]] = root[merges[merge, 0]]
        for node in range(count):
            if number[root[node]] < 0:
                number[root[node]] = regions
                regions += 1
            groups[level, node] = number[root[node]]
    return groups
