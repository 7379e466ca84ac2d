"""Entropy rate superpixels (Liu, Tuzel, Ramalingam and Chellappa, CVPR 2011)."""

import math
from collections.abc import Sequence

import numpy as np

from spixgraph.core.arrays import as_number
from spixgraph.core.jit import inline, kernel, root_of
from spixgraph.core.runs import Runs, numbered
from spixgraph.io.inputs import ImageLike, LabelsLike
from spixgraph.superpixels.method import Method


def ers(
    image: ImageLike,
    n_segments: int = 600,
    *,
    balance: float = 0.5,
    sigma: float = 10.0,
    mask: LabelsLike | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    volume: bool = False,
) -> np.ndarray:
    """Entropy rate superpixels: exactly `n_segments`, of free shape, by joining neighbouring pixels greedily.

    Each step makes the join that most raises the entropy rate of a random walk between pixels of like colour, plus
    a term that favours even sizes.

    Paper: Liu et al., 2011, https://doi.org/10.1109/CVPR.2011.5995323

    Args:
        image: An array `[H, W]` or `[H, W, C]`, a tensor `[C, H, W]`, a PIL image or a path.
        n_segments: How many superpixels.
        balance: The weight of that term. Higher gives more even sizes, and lower follows edges more closely.
        sigma: Two pixels' affinity is `exp(-0.5 * (step / sigma) ** 2)`, for their mean colour step on 0..255.
        mask: `[H, W]`, true for the pixels to cover. Each island of it gets at least one superpixel.
            Pixels that are NaN, no-data, masked or clear are outside too.
        bands: The bands to use, numbered from 0. By default all.
        channel_axis: The axis of an array's or a tensor's bands, if it is not the usual one.
        volume: Take the image as `[D, H, W]` or `[D, H, W, C]`, and make supervoxels.

    Returns:
        Labels `[H, W]` from 0 to N-1, and -1 outside the mask. Each superpixel is one connected piece.

    Example:
        >>> import numpy as np
        >>> import spixgraph as sg
        >>> image = np.tile(np.array([0, 0, 0, 200, 200, 200, 200, 200], np.uint8), (4, 1))
        >>> sg.superpixels.ers(image, n_segments=2)[0].tolist()
        [0, 0, 0, 1, 1, 1, 1, 1]
    """
    return ERS.label_map(image, n_segments, mask, bands, channel_axis, volume, balance=balance, sigma=sigma)


def _find(
    picture: np.ndarray, count: int, mask: np.ndarray | None, *, balance: float = 0.5, sigma: float = 10.0
) -> Runs:
    values, spread = picture.astype(np.int16), as_number(sigma, "sigma") * picture.shape[-1]
    steps = [
        np.einsum("...c->...", np.abs(np.diff(values, axis=axis)), dtype=np.float64) for axis in range(values.ndim - 1)
    ]
    return join([np.exp(-0.5 * (each / spread) ** 2) for each in steps], count, mask, balance)


def join(affinities: Sequence[np.ndarray], count: int, mask: np.ndarray | None, balance: float) -> Runs:
    """ERS on any affinities: for each axis, those of each pixel with the next along it."""
    shape = (affinities[0].shape[0] + 1, *affinities[0].shape[1:])
    pixel = np.arange(math.prod(shape), dtype=np.uint32).reshape(shape)
    ends = np.concatenate(
        [np.stack([np.delete(pixel, at, axis).ravel() for at in (-1, 0)], 1) for axis in range(len(shape))]
    )
    weights, inside = np.concatenate([each.ravel() for each in affinities], dtype=np.float64), pixel.size
    if mask is not None:
        kept = mask.ravel()[ends].all(1)
        ends, weights, inside = ends[kept], weights[kept], int(mask.sum())
    pull = as_number(balance, "balance", least=0) * count
    return numbered(
        _greedy(ends, weights.clip(min=1e-12), pixel.size, inside, inside - count, pull).reshape(shape), mask
    )[0]


@inline
def _x_log_x(value: float) -> float:
    return value * math.log(value) if value > 0 else 0.0


@kernel
def _sink(gains: np.ndarray, edges: np.ndarray, size: int, index: int, gain: float, edge: int) -> None:
    """Put an entry into a heap with four children a node, the highest gain on top."""
    while 4 * index + 1 < size:
        best = child = 4 * index + 1
        for other in range(child + 1, min(child + 4, size)):
            best = other if gains[np.uint64(other)] > gains[np.uint64(best)] else best
        if gains[best] <= gain:
            break
        gains[index], edges[index], index = gains[best], edges[best], best
    gains[index], edges[index] = gain, edge


@kernel
def _greedy(ends: np.ndarray, weights: np.ndarray, pixels: int, inside: int, joins: int, pull: float) -> np.ndarray:
    """Each pixel's tree after `joins` edges. Gains only fall, so only the top of the heap is priced again."""
    loop, parent, size = np.zeros(pixels), np.arange(pixels).astype(np.int32), np.ones(pixels, np.int32)
    for edge in range(len(ends)):  # An edge that is not yet chosen is a loop at both its ends.
        loop[ends[edge, 0]] += weights[edge]
        loop[ends[edge, 1]] += weights[edge]
    held, crowding = np.empty(pixels), np.empty(pixels + 1)
    for each in range(pixels):
        held[each], crowding[each + 1] = _x_log_x(loop[each]), _x_log_x(each + 1.0)

    def rate(edge: int) -> float:
        a, b, weight = ends[edge, 0], ends[edge, 1], weights[edge]
        return held[a] + held[b] - _x_log_x(loop[a] - weight) - _x_log_x(loop[b] - weight) - 2 * _x_log_x(weight)

    left = len(ends)
    gains, edges, highest = np.empty(left), np.arange(left).astype(np.uint32), 1e-300
    for edge in range(left):
        gains[edge] = rate(edge)
        highest = max(highest, gains[edge])
    # The paper's lambda: `pull` times the highest gain in entropy rate, over that in balance, about one bit.
    scale = pull * highest / (inside * math.log(2))
    for edge in range(left - 1, -1, -1):
        _sink(gains, edges, left, edge, gains[edge] - scale * crowding[min(2, pixels)], edges[edge])

    while joins > 0 and left > 0:
        edge = int(edges[0])
        a, b = root_of(parent, np.int32(ends[edge, 0])), root_of(parent, np.int32(ends[edge, 1]))
        if a != b:
            gain = rate(edge) - scale * (crowding[size[a] + size[b]] - crowding[size[a]] - crowding[size[b]])
            _sink(gains, edges, left, 0, gain, edge)
            if edges[0] != edge:
                continue
            a, b = (a, b) if size[a] >= size[b] else (b, a)
            parent[b], size[a], joins = a, size[a] + size[b], joins - 1
            for side in range(2):
                loop[ends[edge, side]] -= weights[edge]
                held[ends[edge, side]] = _x_log_x(loop[ends[edge, side]])
        left -= 1
        _sink(gains, edges, left, 0, gains[left], edges[left])
    for each in range(pixels):
        parent[each] = root_of(parent, parent[each])
    return parent


ERS = Method(_find, version=1)
