"""Features of position, size and shape."""

import math

import numpy as np

from spixgraph.core.runs import OUTSIDE
from spixgraph.graph.regions import Computed, Regions


def centroid(regions: Regions) -> Computed:
    size = np.array(regions.shape[::-1], np.float32)
    return (regions.pos + 0.5) / size, ("centroid_x", "centroid_y", "centroid_z")[: len(size)]


def centroid_pixels(regions: Regions) -> Computed:
    return regions.pos[:, ::-1], ("plane", "row", "column")[-len(regions.shape) :]


def area(regions: Regions) -> Computed:
    return regions.area[:, None] / math.prod(regions.shape), ("area",)


def shape(regions: Regions) -> Computed:
    """Compactness, and the second moments of the pixels' positions in units of the region's own size."""
    runs, axes = regions.runs, len(regions.shape)
    inside = runs.label != OUTSIDE
    label, lengths = runs.label[inside], runs.lengths()[inside]
    row = np.repeat(np.arange(len(runs.first) - 1), np.diff(runs.first))[inside]
    middle = np.stack([runs.stop[inside] - (lengths + 1) / 2, *np.divmod(row, regions.shape[-2])[::-1]], 1)
    away = middle[:, :axes] - regions.pos[label]
    faces, size, steps = regions.perimeters, regions.sizes.astype(np.float64), (regions.steps or (1,) * axes)[::-1]
    columns = {"compactness": 4 * np.pi * size / faces**2 if axes == 2 else 36 * np.pi * size**2 / faces**3}
    for a in range(axes):
        for b in range(a, axes):
            within_run = (lengths**2 - 1) / 12 if a == b == 0 else 0
            moment = np.bincount(label, lengths * (away[:, a] * away[:, b] + within_run)) / regions.area
            # A long pixel counts as a row of the finest ones.
            moment = moment * (steps[a] * steps[b]) + (a == b) * (steps[a] ** 2 - 1) / 12
            columns[f"moment_{'xyz'[a]}{'xyz'[b]}"] = moment / size ** (2 / axes)
    return np.stack(list(columns.values()), 1), list(columns)


def length(regions: Regions) -> Computed:
    return regions.boundaries[:, None], ("length",)


def relative_length(regions: Regions) -> Computed:
    """Boundary length in sides of the average region, which does not change with the image's size."""
    side = regions.sizes.mean() ** (1 - 1 / len(regions.shape))
    return regions.boundaries[:, None] / side, ("relative_length",)


def offset(regions: Regions) -> Computed:
    """How far apart the centroids are along each axis, in sides of the average region."""
    source, target = regions.edge_index
    axes, pos = len(regions.shape), regions.spaced_pos
    apart = np.abs(pos[source] - pos[target]) / regions.sizes.mean() ** (1 / axes)
    return apart, ("offset_x", "offset_y", "offset_z")[:axes]
