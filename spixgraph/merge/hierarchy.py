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
from spixgraph.core.types import ArrayLike, PointPairs
from spixgraph.graph.recipe_fields import FurtherFields, lists_fields
from spixgraph.merge.constraints import LeafEdges, as_links, leaf_edges, steered
from spixgraph.merge.contours import contour_map
from spixgraph.merge.small_regions import absorbed, with_count

if TYPE_CHECKING:
    from networkx import DiGraph

    from spixgraph.graph.region_graph import RegionGraph
    from spixgraph.io.inputs import ImageLike


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """All the segmentations that merging gives, from single nodes up. It is computed once and cut cheaply.

    `agglomerate` and `Segmenter.hierarchy` make one. Its leaves are the nodes of their graph.

    Attributes:
        merges: `[M, 2]` nodes: the second's region joins the first's, which keeps its name.
        heights: `[M]`, never decreasing. A cut makes the merges whose height is at most its threshold.
        num_leaves: N, the number of nodes.
        pixels: The nodes' pixels, if the graph had a pixel map. By hand, pass a label map with -1 for no node.
        threshold: Where to cut when neither a threshold nor a count is given.

    Example:
        >>> import spixgraph as sg
        >>> hierarchy = sg.Hierarchy([[0, 1], [0, 2]], heights=[0.1, 0.8], num_leaves=3, pixels=[[0, 1, 2]])
        >>> [hierarchy.cut(threshold).tolist() for threshold in (0.0, 0.5, 1.0)]
        [[[0, 1, 2]], [[0, 0, 1]], [[0, 0, 0]]]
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
        """The nodes' `pixels`, as runs along rows whose `paint()` gives the label map. It raises if there are none."""
        if self.pixels is None:
            raise ValueError("this hierarchy's graph had no pixel map. Use node_labels(), without min_size or links.")
        # Read-only arrays would have each kernel compiled a second time.
        return Runs(self.pixels.shape, *(each.copy() for each in self.pixels[1:]))

    def cut(
        self,
        threshold: float | None = None,
        n_regions: int | None = None,
        *,
        min_size: int | None = None,
        must_link: PointPairs | None = None,
        cannot_link: PointPairs | None = None,
    ) -> np.ndarray:
        """The segmentation at one level. Give a threshold, a number of regions, or neither for the default threshold.

        Args:
            threshold: Make the merges up to this height. Higher gives fewer regions.
            n_regions: Exactly this many, if there are as many nodes and no more unconnected parts.
            min_size: The fewest pixels in a region. A smaller one joins the neighbour that the hierarchy would
                join it to first, unless it has none or `cannot_link` forbids it. `n_regions` counts the regions
                after that, and there are fewer if no level has so many of this size.
            must_link: Pairs of (x, y) pixels that end up in one region, with the regions on the cheapest
                path between them.
            cannot_link: Pairs of (x, y) pixels that end up in different regions. A merge that would join
                a pair is left out.

        Returns:
            The label map `[H, W]` or `[D, H, W]`, with regions from 0 and -1 outside a mask.

        Example:
            >>> import spixgraph as sg
            >>> hierarchy = sg.Hierarchy([[0, 1], [0, 2]], heights=[0.1, 0.8], num_leaves=3, pixels=[[0, 1, 2]])
            >>> hierarchy.cut(n_regions=2).tolist()
            [[0, 0, 1]]
            >>> hierarchy.cut(n_regions=2, cannot_link=[((0, 0), (1, 0))]).tolist()
            [[0, 1, 1]]
            >>> hierarchy.cut(threshold=0.5, min_size=2).tolist()
            [[0, 0, 0]]
        """
        labels = self.node_labels(threshold, n_regions, min_size=min_size, must_link=must_link, cannot_link=cannot_link)
        leaves = self.leaves
        return leaves.relabelled(np.append(labels, OUTSIDE).astype(np.int32)[leaves.label]).paint()

    def node_labels(
        self,
        threshold: float | None = None,
        n_regions: int | None = None,
        *,
        min_size: int | None = None,
        must_link: PointPairs | None = None,
        cannot_link: PointPairs | None = None,
    ) -> np.ndarray:
        """The same cut as `cut`, for nodes in place of pixels. Only `min_size` and the links need a pixel map.

        Args:
            threshold: Make the merges up to this height.
            n_regions: Merge until this many regions are left, in place of a threshold.
            min_size: The fewest pixels in a region.
            must_link: Pairs of (x, y) pixels that end up in one region.
            cannot_link: Pairs of (x, y) pixels that end up in different regions.

        Returns:
            Each node's region `[N]`, numbered from 0 in the order of the nodes.

        Example:
            >>> import spixgraph as sg
            >>> sg.Hierarchy([[0, 1], [0, 2]], heights=[0.1, 0.8], num_leaves=3).node_labels(0.5).tolist()
            [0, 0, 1]
        """
        check_cut(threshold, n_regions, min_size)
        n_regions = None if n_regions is None else min(int(n_regions), self.num_leaves)
        links = None
        if must_link is not None or cannot_link is not None:
            links = as_links(must_link, "must_link", self.leaves), as_links(cannot_link, "cannot_link", self.leaves)
        cannot = np.empty((0, 2), np.int64) if links is None else links[1].leaves

        def level(count: int | None) -> np.ndarray:
            if count is None:
                made = int(np.searchsorted(self.heights, self.threshold if threshold is None else threshold, "right"))
            else:
                made = min(self.num_leaves - count, len(self.merges))
            if links is None:
                labels = _groupings(self.merges, np.array([made]), self.num_leaves)[0]
            else:
                labels = steered(self._edges, *links, made, count)
            return labels if min_size is None else absorbed(labels, self._edges, self._area, int(min_size), cannot)

        if min_size is None or n_regions is None:
            return level(n_regions)
        return with_count(level, n_regions, self.num_leaves)

    @lists_fields(FurtherFields.__annotations__.keys() - {"method_options"})
    def graph(
        self,
        threshold: float | None = None,
        n_regions: int | None = None,
        *,
        image: ImageLike | None = None,
        min_size: int | None = None,
        must_link: PointPairs | None = None,
        cannot_link: PointPairs | None = None,
        **fields: Any,
    ) -> RegionGraph:
        """The same cut as `cut`, as a graph of its regions.

        Args:
            threshold: Make the merges up to this height.
            n_regions: Merge until this many regions are left, in place of a threshold.
            image: The image, for features such as colour.
            min_size: The fewest pixels in a region.
            must_link: Pairs of (x, y) pixels that end up in one region.
            cannot_link: Pairs of (x, y) pixels that end up in different regions.
            **fields: As for `labels_to_graph`, such as `node_features`.

        Returns:
            A `RegionGraph` with a node for each region. `node_labels` gives each leaf's node in it.

        Example:
            >>> import spixgraph as sg
            >>> hierarchy = sg.Hierarchy([[0, 1], [0, 2]], heights=[0.1, 0.8], num_leaves=3, pixels=[[0, 1, 2]])
            >>> hierarchy.graph(n_regions=2).area.tolist()
            [2.0, 1.0]
        """
        from spixgraph.graph.build import labels_to_graph

        labels = self.cut(threshold, n_regions, min_size=min_size, must_link=must_link, cannot_link=cannot_link)
        ignore = OUTSIDE if self.leaves.label.min() == OUTSIDE else None
        fields.setdefault("volume", labels.ndim == 3)
        return labels_to_graph(labels, image, ignore=ignore, **fields)

    def tree(self) -> DiGraph:
        """The merges as a networkx tree, with an edge from each region to its two parts.

        Returns:
            A `DiGraph` whose nodes have a "height". Nodes 0..N-1 are the leaves, at height 0, and node N + i is the
            result of merge i. Parts that never join make it a forest.

        Example:
            >>> import spixgraph as sg
            >>> list(sg.Hierarchy([[0, 1], [0, 2]], heights=[0.1, 0.8], num_leaves=3).tree().edges)
            [(3, 0), (3, 1), (4, 3), (4, 2)]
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
        """Each pixel's contour strength: the height at which it has joined its right and lower neighbours.

        Returns:
            Float64 `[H, W]`. It is 0 inside a leaf and at a mask, and infinite between leaves that never join.

        Example:
            >>> import spixgraph as sg
            >>> hierarchy = sg.Hierarchy([[0, 1], [0, 2]], heights=[0.1, 0.8], num_leaves=3, pixels=[[0, 1, 2]])
            >>> hierarchy.contours().tolist()
            [[0.1, 0.8, 0.0]]
        """
        return contour_map(self.merges, self.heights, self.num_leaves, self.leaves.paint(), doubled=False)

    def ucm2(self) -> np.ndarray:
        """The ultrametric contour map, in the format of the BSDS500 benchmark.

        At any finite threshold from 0 up, `metrics.ucm2_partition` finds the regions of `cut` in it. The
        format cannot hold a region whose pieces share no side, so each such piece comes back as a region.

        Paper: Arbelaez et al., 2011, https://doi.org/10.1109/TPAMI.2010.161

        Returns:
            Float64 `[2H + 1, 2W + 1]`. Pixels lie at odd rows and columns, and between two of them is the height at
            which they join. Masked pixels are infinite.

        Example:
            >>> import spixgraph as sg
            >>> hierarchy = sg.Hierarchy([[0, 1], [0, 2]], heights=[0.1, 0.8], num_leaves=3, pixels=[[0, 1, 2]])
            >>> hierarchy.ucm2()[1].tolist()
            [0.0, 0.0, 0.1, 0.0, 0.8, 0.0, 0.0]
        """
        return contour_map(self.merges, self.heights, self.num_leaves, self.leaves.paint(), doubled=True)

    def groupings(self, thresholds: ArrayLike) -> np.ndarray:
        """`node_labels` for many thresholds at once.

        Args:
            thresholds: T heights.

        Returns:
            `[T, N]`, each node's region at each of them.

        Example:
            >>> import spixgraph as sg
            >>> sg.Hierarchy([[0, 1], [0, 2]], heights=[0.1, 0.8], num_leaves=3).groupings([0.0, 0.5]).tolist()
            [[0, 1, 2], [0, 0, 1]]
        """
        levels = to_numpy(thresholds).astype(np.float64)
        if levels.ndim != 1 or np.isnan(levels).any():
            raise ValueError(f"thresholds has shape {levels.shape}, or NaN. Pass a list of numbers.")
        return _groupings(self.merges, np.searchsorted(self.heights, levels, "right"), self.num_leaves)

    @cached_property
    def _edges(self) -> LeafEdges:
        return leaf_edges(self.merges, self.heights, self.num_leaves, self.leaves)

    @cached_property
    def _area(self) -> np.ndarray:
        leaves = self.leaves
        return np.bincount(leaves.label + 1, leaves.lengths())[1:]


def check_cut(threshold: float | None, n_regions: int | None, min_size: int | None = None) -> None:
    if threshold is not None and n_regions is not None:
        raise ValueError("both a threshold and a number of regions were given. Pass one of them.")
    if threshold is not None and math.isnan(threshold):
        raise ValueError("threshold is NaN. Pass a number, usually between 0 and 1.")
    if n_regions is not None:
        as_count(n_regions, "n_regions")
    if min_size is not None:
        as_count(min_size, "min_size")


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
