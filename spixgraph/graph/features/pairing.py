"""The criteria by which DMMSS pairs regions (section II-C)."""

import math
from typing import Any

import numpy as np

from spixgraph.core.arrays import as_bands, check_same_size, clean_image, unit_floats
from spixgraph.core.jit import kernel, root_of
from spixgraph.core.resize import WORKING_PIXELS, resized_labels, to_working_size
from spixgraph.graph.features import appearance
from spixgraph.graph.features.boundary import along_boundaries
from spixgraph.graph.regions import Computed, Regions
from spixgraph.superpixels.contours import find_contours

LONG = (20, 40)  # The length of a long contour in each stage, in pixels at the working size.
_LEVEL, _WIDTH = 0.1, 3


def contour_rate(regions: Regions, source: str) -> Computed:
    """Eq. 4: the share of the boundary that lies on long contours."""
    strength = long_contours(ridges(contour_map(regions, source or "contours")), LONG[0])
    return boundary_means(regions, strength[..., None] > _LEVEL), ("contour_rate",)


def texture_difference(regions: Regions) -> Computed:
    """Eq. 6."""
    return appearance.distances(appearance.texture(regions)[0], regions.edge_index), ("texture_difference",)


def color_difference(regions: Regions) -> Computed:
    return appearance.distances(appearance.lab(regions)[0][:, :3], regions.edge_index), ("color_difference",)


def contact_rate(regions: Regions) -> Computed:
    """Eq. 7: the boundary's share of the shorter perimeter."""
    shorter = regions.perimeters[regions.edge_index].min(0)
    return (regions.boundaries / shorter)[:, None], ("contact_rate",)


def smaller_area(regions: Regions) -> Computed:
    return regions.area[regions.edge_index].min(0)[:, None] / math.prod(regions.shape), ("smaller_area",)


def shrunk(photograph: np.ndarray) -> np.ndarray:
    """At the working size, if it is larger."""
    return to_working_size(photograph) if math.prod(photograph.shape[:2]) > WORKING_PIXELS else photograph


def contour_map(regions: Regions, source: Any, device: str | None = None) -> np.ndarray:
    """Strengths on 0..1 at no more than the working size, from a model of `find_contours`."""
    return find_contours(shrunk(regions.photograph("contour_rate")), source, device=device or regions.networks.device)


def given_contour_map(regions: Regions, edge_map: Any) -> np.ndarray:
    """The same from a user's map. Where it shrinks, each cell keeps its strongest value, so thin lines stay."""
    array = np.ma.filled(as_bands(edge_map), 0)
    check_same_size(array.shape[:-1], "edge map", regions.shape, "image")
    values = unit_floats(clean_image(array, regions.mask))
    if values.shape[-1] != 1 or not 0 <= values.min() <= values.max() <= 1:
        raise ValueError(
            f"the edge map has {values.shape[-1]} bands, from {values.min():g} to {values.max():g}. "
            "Pass one band from 0 to 1, or uint8."
        )
    return cell_maxima(values[..., 0], shrunk(regions.photograph("contour_rate")).shape[:2])


def cell_maxima(values: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """The maximum over the pixels that `resized_labels` would fill from each cell of a smaller map."""
    for axis, cells in enumerate(size):
        cell = resized_labels(np.arange(cells)[:, None], (values.shape[axis], 1))[:, 0]
        values = np.maximum.reduceat(values, np.searchsorted(cell, np.arange(cells)), axis)
    return values


def boundary_means(regions: Regions, maps: np.ndarray) -> np.ndarray:
    """`[E, K]` from maps `[h, w, K]`."""
    return along_boundaries(regions, maps, [""] * maps.shape[-1])[0][:, ::4]


def ridges(strength: np.ndarray) -> np.ndarray:
    """The map thinned: 0 but where it peaks across its contour."""
    from scipy.ndimage import gaussian_filter

    return _ridges(np.ascontiguousarray(strength), np.pad(gaussian_filter(strength, 1.0), 1, "edge"))


def long_contours(thin: np.ndarray, length: int) -> np.ndarray:
    """For each pixel, the highest threshold at which it or a neighbour lies on a contour of `length` pixels."""
    from scipy.ndimage import maximum_filter

    padded = np.pad(maximum_filter(thin, _WIDTH), 1)  # This also closes the gaps that thinning leaves at junctions.
    on = np.flatnonzero(padded)
    least = _WIDTH * length * math.sqrt(min(thin.size / WORKING_PIXELS, 1))
    opened = _area_opening(padded.ravel(), on[np.argsort(-padded.ravel()[on], kind="stable")], padded.shape[1], least)
    return opened.reshape(padded.shape)[1:-1, 1:-1]


@kernel
def _ridges(strength: np.ndarray, smooth: np.ndarray) -> np.ndarray:
    thin = np.zeros(strength.shape, np.float32)
    for y in range(1, strength.shape[0] + 1):
        for x in range(1, strength.shape[1] + 1):
            here, sharpest, peaks = smooth[y, x], 0.0, False
            for dy, dx in ((0, 1), (1, 0), (1, 1), (1, -1)):
                before, after = smooth[y - dy, x - dx], smooth[y + dy, x + dx]
                bend = (2 * here - before - after) / (dy * dy + dx * dx)
                if bend > sharpest:
                    sharpest, peaks = bend, before <= here >= after
            if peaks:
                thin[y - 1, x - 1] = strength[y - 1, x - 1]
    return thin


@kernel
def _area_opening(values: np.ndarray, order: np.ndarray, width: int, least: float) -> np.ndarray:
    """Meijster and Wilkinson's union-find, on the pixels of `order`, which go from strong to weak."""
    parent, size = np.full(len(values), -1), np.zeros(len(values))
    for pixel in order:
        parent[pixel], size[pixel] = pixel, 1
        for step in (-width - 1, -width, -width + 1, -1, 1, width - 1, width, width + 1):
            if parent[pixel + step] < 0:
                continue
            root = root_of(parent, pixel + step)
            if root != pixel:
                size[pixel] += size[root]
                if size[root] < least:
                    parent[root] = pixel
    opened = np.zeros(len(values), np.float32)
    for pixel in order:
        root = root_of(parent, pixel)
        if size[root] >= least:
            opened[pixel] = values[root]
    return opened
