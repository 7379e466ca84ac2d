"""A sequence of merges, and its cuts."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from spixgraph.core.arrays import as_count, to_numpy
from spixgraph.core.indices import as_indices, as_node_runs
from spixgraph.core.jit import kernel
from spixgraph.core.lazy import cached_property
from spixgraph.core.runs import OUTSIDE, Runs
from spixgraph.merge.constraints import LeafEdges, as_links, leaf_edges, steered
from spixgraph.merge.contours import contour_map

if TYPE_CHECKING:
    from networkx import DiGraph

    from spixgraph.graph.region_graph import RegionGraph


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """All the segmentations that merging gives, from single nodes up. It is computed once and cut cheaply.

    Attributes:
        merges: `[M, 2]` nodes: the second's region joins the first's, which keeps its name.
        heights: `[M]`, never decreasing. A cut makes the merges whose height is at most its threshold.
        num_leaves: The number of nodes.
        pixels: The nodes' pixels, if the graph had a pixel map. By hand, pass a label map with -1 for no node.
        threshold: Where to cut when neither a threshold nor a count is given.
    """

    merges: np.ndarray
    heights: np.ndarray
    num_leaves: int
    pixels: Runs | None = None
    threshold: float = 0.5

    def __post_init__(self) -> None:
        count = as_count(self.num_leaves, "num_leaves")
        if count >= 2**31:
            raise ValueError(f"num_leaves is {count}. Pass the number of nodes, below 2**31.")
        check_cut(self.threshold, None)
        merges = _as_merges(self.merges, count)
        heights = _as_heights(self.heights, len(merges))
        pixels = None if self.pixels is None else as_node_runs(self.pixels, count)
        for array in (merges, heights, *(pixels[1:] if pixels else ())):
            array.flags.writeable = False  # These are copies, and kernels trust them from here on.
        vars(self).update(merges=merges, heights=heights, num_leaves=count, pixels=pixels)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.merges, self.heights, self.num_leaves, self.pixels, self.threshold)

    @property
    def leaves(self) -> Runs:
        """`pixels`, or an error if there are none."""
        if self.pixels is None:
            raise ValueError("this hierarchy's graph had no pixel map. Use node_labels(), without pairs of pixels.")
        # Read-only arrays would have each kernel compiled a second time.
        return Runs(self.pixels.shape, *(each.copy() for each in self.pixels[1:]))

    def cut(
        self,
        threshold: float | None = None,
        n_regions: int | None = None,
        *,
        must_link: Any = None,
        cannot_link: Any = None,
    ) -> np.ndarray:
        """The label map `[H, W]` at one level, with regions from 0 and -1 outside a mask.

        Args:
            threshold: Higher gives fewer regions.
            n_regions: Exactly this many, if there are as many nodes and no more unconnected parts.
            must_link: Pairs of (x, y) pixels that end up in one region, with the regions on the cheapest
                path between them.
            cannot_link: Pairs of (x, y) pixels that end up in different regions. A merge that would join
                a pair is left out.
        """
        labels = self.node_labels(threshold, n_regions, must_link=must_link, cannot_link=cannot_link)
        leaves = self.leaves
        return leaves.relabelled(np.append(labels, OUTSIDE).astype(np.int32)[leaves.label]).paint()

    def node_labels(
        self,
        threshold: float | None = None,
        n_regions: int | None = None,
        *,
        must_link: Any = None,
        cannot_link: Any = None,
    ) -> np.ndarray:
        """Each node's region `[N]` in the same `cut`, numbered in the order of the nodes."""
        check_cut(threshold, n_regions)
        if n_regions is None:
            made = int(np.searchsorted(self.heights, self.threshold if threshold is None else threshold, "right"))
        else:
            n_regions = min(int(n_regions), self.num_leaves)
            made = min(self.num_leaves - n_regions, len(self.merges))
        if must_link is None and cannot_link is None:
            return _groupings(self.merges, np.array([made]), self.num_leaves)[0]
        must, cannot = as_links(must_link, "must_link", self.leaves), as_links(cannot_link, "cannot_link", self.leaves)
        return steered(self._edges, must, cannot, made, n_regions)

    def graph(
        self,
        threshold: float | None = None,
        n_regions: int | None = None,
        *,
        image: Any = None,
        must_link: Any = None,
        cannot_link: Any = None,
        **options: Any,
    ) -> RegionGraph:
        """The same `cut` as a graph of its regions. `node_labels` gives each leaf's node in it.

        Args:
            image: Gives colour features.
            **options: As for `labels_to_graph`, such as `node_features`.
        """
        from spixgraph.graph.build import labels_to_graph

        labels = self.cut(threshold, n_regions, must_link=must_link, cannot_link=cannot_link)
        ignore = OUTSIDE if self.leaves.label.min() == OUTSIDE else None
        return labels_to_graph(labels, image, ignore=ignore, **({"volume": labels.ndim == 3} | options))

    def tree(self) -> DiGraph:
        """The merges as a networkx tree, with an edge from each region to its two parts.

        Nodes 0..N-1 are the leaves, at `height` 0, and node N + i is the result of merge i. Parts that never
        join make it a forest.
        """
        from networkx import DiGraph

        tree, latest = DiGraph(), list(range(self.num_leaves))
        tree.add_nodes_from(latest, height=0.0)
        for node, ((kept, gone), height) in enumerate(zip(self.merges.tolist(), self.heights, strict=True), len(tree)):
            tree.add_node(node, height=float(height))
            tree.add_edges_from([(node, latest[kept]), (node, latest[gone])])
            latest[kept] = node
        return tree

    def contours(self) -> np.ndarray:
        """Contour strength `[H, W]`: the height at which a pixel has joined its right and lower neighbours.

        It is 0 inside a leaf and at a mask, and infinite between leaves that never join.
        """
        return contour_map(self.merges, self.heights, self.num_leaves, self.leaves.paint(), doubled=False)

    def ucm2(self) -> np.ndarray:
        """The ultrametric contour map `[2H + 1, 2W + 1]` of the BSDS500 benchmark. Masked pixels are infinite.

        At any finite threshold from 0 up, `metrics.ucm2_partition` finds the regions of `cut` in it. The
        format cannot hold a region whose pieces share no side, so each such piece comes back as a region.
        """
        return contour_map(self.merges, self.heights, self.num_leaves, self.leaves.paint(), doubled=True)

    def groupings(self, thresholds: Any) -> np.ndarray:
        """`node_labels` for T thresholds at once, as `[T, N]`."""
        levels = to_numpy(thresholds).astype(np.float64)
        if levels.ndim != 1 or np.isnan(levels).any():
            raise ValueError(f"thresholds has shape {levels.shape}, or NaN. Pass a list of numbers.")
        return _groupings(self.merges, np.searchsorted(self.heights, levels, "right"), self.num_leaves)

    @cached_property
    def _edges(self) -> LeafEdges:
        return leaf_edges(self.merges, self.heights, self.num_leaves, self.leaves)


def check_cut(threshold: float | None, n_regions: int | None) -> None:
    if threshold is not None and n_regions is not None:
        raise ValueError("both a threshold and a number of regions were given. Pass one of them.")
    if threshold is not None and math.isnan(threshold):
        raise ValueError("threshold is NaN. Pass a number, usually between 0 and 1.")
    if n_regions is not None:
        as_count(n_regions, "n_regions")


def _as_merges(given: Any, count: int) -> np.ndarray:
    advice = "Name each region by one of its leaves: the second joins the first, which keeps its name."
    merges = as_indices(given, "merges", count, advice)
    if merges.size and merges.shape[1:] != (2,):
        raise ValueError(f"merges has shape {merges.shape}. Pass [M, 2].")
    merges = merges.reshape(-1, 2).copy()
    (kept, gone), steps, ended = merges.T, np.arange(len(merges)), np.full(count, len(merges))
    np.minimum.at(ended, gone, steps)
    if len(wrong := np.flatnonzero((ended[kept] <= steps) | (ended[gone] < steps))):
        raise ValueError(
            f"merge {wrong[0]} is {merges[wrong[0]].tolist()}, which joins a region to itself, or names one that "
            f"has already joined another. {advice}"
        )
    return merges


def _as_heights(given: Any, count: int) -> np.ndarray:
    heights = to_numpy(given)
    if heights.shape != (count,) or heights.dtype.kind not in "biuf":
        raise ValueError(f"heights is {heights.dtype} {list(heights.shape)}. Pass one number for each merge: {count}.")
    heights = heights.astype(np.float64)
    if len(wrong := np.flatnonzero(~(heights >= np.append(-np.inf, heights[:-1])))):
        raise ValueError(
            f"height {wrong[0]} is {heights[wrong[0]]:g}, but heights must be numbers that never decrease. "
            "Replace NaN, and pass np.maximum.accumulate(heights)."
        )
    return heights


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
