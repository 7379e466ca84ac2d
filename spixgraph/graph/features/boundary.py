"""Statistics of an edge map along each boundary."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spixgraph.core.arrays import as_bands, check_same_size, clean_image
from spixgraph.core.color import to_lab
from spixgraph.core.jit import kernel
from spixgraph.core.resize import to_working_size
from spixgraph.core.runs import OUTSIDE, neighbour_offsets
from spixgraph.core.spacing import sobel_magnitude
from spixgraph.graph.adjacency import find_edges
from spixgraph.graph.features.appearance import grey
from spixgraph.graph.regions import Computed, Regions

_STATISTICS = ("mean", "std", "min", "max")
_GRADIENT_SCALES = (0.7, 1.5, 3.0)


@dataclass(frozen=True, eq=False)
class Boundary:
    """An edge feature from your own edge map: its mean, spread, minimum and maximum along each boundary.

    List it in `edge_features`. Each pair of neighbouring pixels across the boundary counts with the mean of its
    two values, and each band of the map gives four columns of `edge_attr`.

    Attributes:
        edge_map: An array `[H, W]` or `[H, W, K]`, or a function from the image to one.
        name: What the columns' names start with.

    Example:
        >>> import numpy as np
        >>> import spixgraph as sg
        >>> feature = sg.Boundary(np.array([[0.0, 0.5], [0.5, 1.0]]), name="mine")
        >>> graph = sg.labels_to_graph([[0, 1], [0, 1]], edge_features=[feature])
        >>> dict(zip(graph.columns.edge, graph.edge_attr[0].tolist()))
        {'mine_mean': 0.5, 'mine_std': 0.25, 'mine_min': 0.25, 'mine_max': 0.75}
    """

    edge_map: np.ndarray | Callable[[np.ndarray], Any]
    name: str = "boundary"

    def __call__(self, regions: Regions) -> Computed:
        given = self.edge_map(regions.filled.copy()) if callable(self.edge_map) else self.edge_map
        maps = np.ma.filled(as_bands(given, volume=len(regions.shape) == 3), 0)
        check_same_size(maps.shape[:-1], "edge map", regions.shape, "image")
        count = maps.shape[-1]
        names = [self.name] if count == 1 else [f"{self.name}{each}" for each in range(count)]
        return along_boundaries(regions, clean_image(maps, regions.mask), names)


def sobel(regions: Regions) -> Computed:
    return along_boundaries(regions, sobel_magnitude(grey(regions), regions.steps)[..., None], ["sobel"])


def gradient(regions: Regions) -> Computed:
    """Lightness and chroma gradients at three scales, which are relative to the image's size."""
    from scipy.ndimage import gaussian_filter

    planes = np.moveaxis(to_lab(to_working_size(regions.photograph("gradient"))), -1, 0)
    maps, names = [], []
    for level, sigma in enumerate(_GRADIENT_SCALES):
        smooth = np.pad(gaussian_filter(planes, (0, sigma, sigma), truncate=3), ((0, 0), (1, 1), (1, 1)), "edge")
        down, across = smooth[:, 2:, 1:-1] - smooth[:, :-2, 1:-1], smooth[:, 1:-1, 2:] - smooth[:, 1:-1, :-2]
        squares = (down**2 + across**2) * sigma**2
        maps += [np.sqrt(squares[0]), np.sqrt(squares[1] + squares[2])]
        names += [f"lightness{level}", f"chroma{level}"]
    return along_boundaries(regions, np.stack(maps, -1), names)


def rag_boundary(regions: Regions) -> Computed:
    """The weight and count of scikit-image's `rag_boundary` on Sobel edges; 0 for the pairs that it misses."""
    from scipy.ndimage import maximum_filter, minimum_filter
    from skimage import filters

    labels, count, strength = regions.labels.astype(np.int32), regions.count, filters.sobel(grey(regions))
    inside, edges = labels != OUTSIDE, len(regions.edge_length)
    total, pixels = np.zeros(edges + 1), np.zeros(edges + 1)
    for other in (minimum_filter(np.where(inside, labels, count), 3), maximum_filter(labels, 3)):
        at = inside & (other != labels)
        a, b = labels[at].astype(np.int64), other[at].astype(np.int64)
        for edge in (find_edges(regions.edge_index, a, b, count), find_edges(regions.edge_index, b, a, count)):
            total += np.bincount(edge, strength[at], edges + 1)
            pixels += np.bincount(edge, minlength=edges + 1)
    return np.stack([total / pixels.clip(min=1), pixels], 1)[:-1], ("rag_weight", "rag_count")


def along_boundaries(regions: Regions, maps: np.ndarray, names: Sequence[str]) -> Computed:
    """`maps` may be coarser than the label map; each pixel then reads the nearest value."""
    one_plane = (1,) * (3 - len(regions.shape))
    source, target = regions.edge_index
    values = _statistics(
        regions.labels.reshape(one_plane + regions.shape),
        np.ascontiguousarray(maps, np.float32).reshape(one_plane + maps.shape),
        neighbour_offsets(len(regions.shape), regions.connectivity),
        np.searchsorted(source, np.arange(regions.count + 1)),
        target,
    )
    upper = find_edges(regions.edge_index, np.minimum(source, target), np.maximum(source, target), regions.count)
    columns = [f"{name}_{statistic}" for name in names for statistic in _STATISTICS]
    return values[upper].reshape(len(upper), len(columns)), columns


@kernel
def _statistics(
    labels: np.ndarray, maps: np.ndarray, offsets: np.ndarray, first_edge: np.ndarray, target: np.ndarray
) -> np.ndarray:
    """`[E, K, 4]`, filled for the edges from a lower node to a higher one."""
    depth, height, width = labels.shape
    values, pairs = np.zeros((len(target), maps.shape[3], 4)), np.zeros(len(target))
    map_column = np.empty(width, np.int64)
    for x in range(width):
        map_column[x] = (2 * x + 1) * maps.shape[2] // (2 * width)
    for offset in range(len(offsets)):
        dz, dy, dx = offsets[offset, 0], offsets[offset, 1], offsets[offset, 2]
        for z in range(-dz, depth):
            for y in range(max(0, -dy), min(height, height - dy)):
                here, there = labels[z, y], labels[z + dz, y + dy]
                map_here = maps[z, (2 * y + 1) * maps.shape[1] // (2 * height)]
                map_there = maps[z + dz, (2 * (y + dy) + 1) * maps.shape[1] // (2 * height)]
                for x in range(max(0, -dx), min(width, width - dx)):
                    low, high = min(here[x], there[x + dx]), max(here[x], there[x + dx])
                    if low in (high, OUTSIDE):
                        continue
                    edge, beyond = first_edge[low], first_edge[low + 1]
                    while beyond - edge > 1:
                        middle = (edge + beyond) // 2
                        edge, beyond = (middle, beyond) if target[middle] <= high else (edge, middle)
                    if edge == beyond or target[edge] != high:
                        continue
                    pairs[edge] += 1
                    for k in range(maps.shape[3]):
                        value = 0.5 * (map_here[map_column[x], k] + map_there[map_column[x + dx], k])
                        values[edge, k, 0] += value
                        values[edge, k, 1] += value * value
                        values[edge, k, 2] = value if pairs[edge] == 1 else min(values[edge, k, 2], value)
                        values[edge, k, 3] = value if pairs[edge] == 1 else max(values[edge, k, 3], value)
    for edge in range(len(target)):
        for k in range(maps.shape[3] if pairs[edge] else 0):
            values[edge, k, 0] /= pairs[edge]
            values[edge, k, 1] = np.sqrt(max(values[edge, k, 1] / pairs[edge] - values[edge, k, 0] ** 2, 0.0))
    return values
