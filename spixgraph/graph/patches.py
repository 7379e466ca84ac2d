"""Square patches that show two neighbouring regions and nothing else (DMMSS, section II-A)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from spixgraph.core.arrays import as_count, check_same_size
from spixgraph.core.indices import as_node_runs
from spixgraph.core.jit import kernel
from spixgraph.core.runs import OUTSIDE
from spixgraph.graph.adjacency import find_edges
from spixgraph.graph.laplace import MOST_SIDE, fill
from spixgraph.graph.reading import graph_edges, graph_runs
from spixgraph.graph.regions import Regions
from spixgraph.io.inputs import ImageLike, load_image, unmasked

if TYPE_CHECKING:
    from torch import Tensor

    from spixgraph.graph.region_graph import RegionGraph

_LEAST_HALF_SIDE, _CHUNK = 4, 256


def edge_patches(graph: RegionGraph, image: ImageLike, size: int = 32) -> Tensor:
    """For each edge, the square at the middle of its boundary, with all other regions inpainted.

    A classifier of these patches sees the edge's two regions and nothing else.

    Paper: Huang, Ding and Huang, "Learning Based Superpixel Merging Model for Image Segmentation"

    Args:
        graph: One graph, with its pixel map.
        image: Its grey or RGB image.
        size: The side that each patch is resized to, up to 128.

    Returns:
        Uint8 `[E, 3, size, size]`. An edge's two directions have the same patch.

    Example:
        >>> import numpy as np
        >>> import spixgraph as sg
        >>> labels = np.tile([0, 0, 1, 1], (4, 1))
        >>> image = np.dstack([200 * labels] * 3).astype(np.uint8)
        >>> sg.graph.edge_patches(sg.labels_to_graph(labels), image, size=16).shape
        torch.Size([2, 3, 16, 16])
    """
    import torch

    pairs, pair = np.unique(np.sort(graph_edges(graph), 0), axis=1, return_inverse=True)
    return torch.from_numpy(PatchCutter(regions_behind(graph, image), size)(pairs)[pair]).movedim(-1, 1)


def regions_behind(graph: RegionGraph, image: ImageLike) -> Regions:
    """A graph's regions over its image, with an edge wherever two share a side."""
    runs, array = as_node_runs(graph_runs(graph), graph.num_nodes), load_image(image)
    check_same_size(array.shape[:-1], "picture", runs.shape, "graph")
    return Regions(runs, *unmasked(array, runs.paint() != OUTSIDE if "pixel_mask" in graph else None))


def check_size(size: int) -> int:
    if (size := as_count(size, "size")) > MOST_SIDE // 2:
        raise ValueError(f"size is {size}. Pass at most {MOST_SIDE // 2}.")
    return size


class PatchCutter:
    """Cuts the patches of one image, for pairs of its regions or of groups of them.

    A square of more than twice `size` is sampled down to that before it is inpainted, which bounds its cost.
    """

    def __init__(self, regions: Regions, size: int = 32) -> None:
        self.size, self.picture, self.labels = check_size(size), regions.photograph("patches"), regions.labels
        self.area, self.centroid = regions.area, regions.pos[:, ::-1].astype(np.float64)
        self.edges = np.ascontiguousarray(regions.edge_index[:, regions.edge_index[0] < regions.edge_index[1]])
        points, edge = [], []
        for dy, dx in ((0, 1), (1, 0)):
            here, there = self.labels[: -dy or None, : -dx or None], self.labels[dy:, dx:]
            y, x = np.nonzero(here != there)
            ends = np.sort([here[y, x], there[y, x]], 0).astype(np.int64)
            points.append(np.stack([y + dy / 2, x + dx / 2], 1))
            edge.append(find_edges(self.edges, ends[0], ends[1], regions.count))  # The mask's rim sorts last.
        order = np.argsort(np.concatenate(edge), kind="stable")
        self.points = np.concatenate(points)[order]
        self.first_point = np.searchsorted(np.concatenate(edge)[order], np.arange(self.edges.shape[1] + 1))

    def __call__(self, pairs: np.ndarray, owner: np.ndarray | None = None) -> np.ndarray:
        """Uint8 `[P, size, size, 3]` for distinct pairs `[2, P]`. `owner` `[N]` names each region's group."""
        squares = self.squares(pairs, owner)
        patches = np.empty((len(squares), self.size, self.size, 3), np.uint8)
        for start in range(0, len(squares), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            values, member, sides = self.unfilled(pairs[:, chunk], squares[chunk], owner)
            fill(values, member > 0, np.stack([sides, sides], 1))
            _resize(values, sides, patches[chunk])
        return patches

    def squares(self, pairs: np.ndarray, owner: np.ndarray | None = None) -> np.ndarray:
        """`[P, 3]`: each patch's top, left and side. It may reach beyond the image."""
        boundary = self.edges, self.first_point, self.points
        return _squares(np.ascontiguousarray(pairs), self._owner(owner), self.area, self.centroid, *boundary)

    def unfilled(
        self, pairs: np.ndarray, squares: np.ndarray, owner: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pixels `[T, 3]` of all the squares in a row; 1 or 2 for each one's region, or 0; the sides `[P]`."""
        sides = np.minimum(squares[:, 2], 2 * self.size)
        pairs = np.ascontiguousarray(pairs)
        return *_sample(self.picture, self.labels, self._owner(owner), pairs, squares, sides), sides

    def _owner(self, owner: np.ndarray | None) -> np.ndarray:
        return np.arange(len(self.area)) if owner is None else owner


@kernel
def _squares(
    pairs: np.ndarray,
    owner: np.ndarray,
    area: np.ndarray,
    centroid: np.ndarray,
    edges: np.ndarray,
    first_point: np.ndarray,
    points: np.ndarray,
) -> np.ndarray:
    count = len(owner)
    centre, pixels = np.zeros((count, 2)), np.zeros(count)
    for region in range(count):
        pixels[owner[region]] += area[region]
        for axis in range(2):
            centre[owner[region], axis] += area[region] * centroid[region, axis]
    wanted = {-1: -1}
    for pair in range(pairs.shape[1]):
        wanted[min(pairs[0, pair], pairs[1, pair]) * count + max(pairs[0, pair], pairs[1, pair])] = pair
    head, following = np.full(pairs.shape[1], -1), np.empty(edges.shape[1], np.int64)
    for edge in range(edges.shape[1]):
        a, b = owner[edges[0, edge]], owner[edges[1, edge]]
        key = min(a, b) * count + max(a, b)
        if key in wanted:
            following[edge], head[wanted[key]] = head[wanted[key]], edge

    squares = np.empty((pairs.shape[1], 3), np.int64)
    for pair in range(len(squares)):
        a, b = pairs[0, pair], pairs[1, pair]
        ay, ax = centre[a, 0] / pixels[a], centre[a, 1] / pixels[a]
        by, bx = centre[b, 0] / pixels[b], centre[b, 1] / pixels[b]
        sum_y, sum_x, length, edge = 0.0, 0.0, 0, head[pair]
        while edge >= 0:
            for point in range(first_point[edge], first_point[edge + 1]):
                sum_y, sum_x, length = sum_y + points[point, 0], sum_x + points[point, 1], length + 1
            edge = following[edge]
        nearest, edge = (np.inf, (ay + by) / 2, (ax + bx) / 2), head[pair]  # For regions that do not touch.
        while edge >= 0:
            for point in range(first_point[edge], first_point[edge + 1]):
                y, x = points[point, 0], points[point, 1]
                here = (y - sum_y / length) ** 2 + (x - sum_x / length) ** 2, y, x
                if here < nearest:
                    nearest = here
            edge = following[edge]
        _, y, x = nearest
        half = max(round(min(np.hypot(ay - y, ax - x), np.hypot(by - y, bx - x))), _LEAST_HALF_SIDE)
        squares[pair, 0], squares[pair, 1], squares[pair, 2] = np.ceil(y) - half, np.ceil(x) - half, 2 * half
    return squares


@kernel
def _sample(
    picture: np.ndarray,
    labels: np.ndarray,
    owner: np.ndarray,
    pairs: np.ndarray,
    squares: np.ndarray,
    sides: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    total = 0
    for side in sides:
        total += side * side
    values, member, start = np.zeros((total, 3), np.float32), np.zeros(total, np.uint8), 0
    for pair in range(len(sides)):
        side, extent, a, b = sides[pair], squares[pair, 2], pairs[0, pair], pairs[1, pair]
        shift = int(extent > side)  # A cell of a square that shrinks is the mean of 2x2 samples.
        steps, hits = np.empty(side << shift, np.int64), np.zeros(side * side, np.float32)
        for step in range(len(steps)):
            steps[step] = (2 * step + 1) * extent // (2 * len(steps))
        for row in range(len(steps)):
            y = squares[pair, 0] + steps[row]
            for column in range(len(steps) if 0 <= y < labels.shape[0] else 0):
                x = squares[pair, 1] + steps[column]
                if not 0 <= x < labels.shape[1] or labels[y, x] == OUTSIDE:
                    continue
                group, cell = owner[labels[y, x]], (row >> shift) * side + (column >> shift)
                if group in (a, b):
                    hits[cell] += 1
                    member[start + cell] = 1 + (group == b)
                    for band in range(3):
                        values[start + cell, band] += picture[y, x, band]
        for cell in range(shift * side * side):
            for band in range(3):
                values[start + cell, band] /= max(hits[cell], np.float32(1))
        start += side * side
    return values, member


@kernel
def _resize(values: np.ndarray, sides: np.ndarray, patches: np.ndarray) -> None:
    """Bilinear, which needs no filter first for sides up to twice the size."""
    size, start = patches.shape[1], 0
    low, weight = np.empty(size, np.int64), np.empty(size, np.float32)
    for patch in range(len(sides)):
        side = sides[patch]
        for step in range(size):
            position = min(max((step + 0.5) * side / size - 0.5, 0.0), side - 1.0)
            low[step] = min(int(position), side - 2)
            weight[step] = position - low[step]
        for y in range(size):
            for x in range(size):
                above = start + low[y] * side + low[x]
                for band in range(3):
                    top, bottom = values[above, band], values[above + side, band]
                    top += weight[x] * (values[above + 1, band] - top)
                    bottom += weight[x] * (values[above + side + 1, band] - bottom)
                    patches[patch, y, x, band] = np.int32(top + weight[y] * (bottom - top) + np.float32(0.5))
        start += side * side
