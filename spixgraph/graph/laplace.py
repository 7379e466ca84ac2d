"""Inpainting by Laplace's equation (DMMSS, eq. 1 to 3)."""

import numpy as np

from spixgraph.core.arrays import to_numpy
from spixgraph.core.jit import kernel
from spixgraph.core.lanes import WIDTH, add_product, load, splat, store, total
from spixgraph.core.types import ArrayLike
from spixgraph.io.inputs import unmasked

MOST_SIDE = 256  # Time grows with the fourth power of the side.
_LEAK = WIDTH - 1


def inpaint(patch: ArrayLike, known: ArrayLike) -> np.ndarray:
    """Fill the unknown pixels so that each is the mean of its four neighbours, or of those within the frame.

    That solves Laplace's equation, and gives the smoothest filling that meets the known pixels.

    Args:
        patch: `[H, W, C]`, up to 256 pixels a side and 15 bands.
        known: `[H, W]`, true for the pixels that stay. NaN and the masked pixels of a masked array are filled too.

    Returns:
        Float32 `[H, W, C]`.

    Example:
        >>> import spixgraph as sg
        >>> filled = sg.graph.inpaint([[[10], [0], [0], [40]]], known=[[True, False, False, True]])
        >>> filled[..., 0].round().tolist()
        [[10.0, 20.0, 30.0, 40.0]]
    """
    values, kept = to_numpy(patch).astype(np.float32, order="C"), np.ascontiguousarray(to_numpy(known), bool)
    if values.ndim != 3 or values.shape[:2] != kept.shape:
        raise ValueError(f"patch has shape {values.shape} and known {kept.shape}. Pass [H, W, C] and [H, W].")
    if max(kept.shape) > MOST_SIDE or values.shape[2] > _LEAK:
        raise ValueError(f"patch has shape {values.shape}. Pass at most {MOST_SIDE} pixels a side and {_LEAK} bands.")
    if not values.size or not kept.any():
        raise ValueError("no pixel is known. Mark at least one.")
    present = unmasked(np.ma.array(values, mask=np.ma.getmask(patch)), kept)[1]
    kept = kept if present is None else present
    fill(values.reshape(-1, values.shape[2]), kept.reshape(-1), np.array([kept.shape]))
    return values


@kernel
def fill(values: np.ndarray, known: np.ndarray, shapes: np.ndarray) -> None:
    """Inpaint patches of `shapes` `[P, 2]` in place. Their pixels follow one another in `values` `[T, C]`."""
    start = 0
    for patch in range(len(shapes)):
        stop = start + shapes[patch, 0] * shapes[patch, 1]
        pixel, index, around = _breadth_first(known[start:stop], shapes[patch, 0], shapes[patch, 1])
        _solve(values[start:stop], pixel, index, around)
        start = stop


@kernel
def _breadth_first(known: np.ndarray, height: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The unknown pixels in an order that keeps neighbours close, each pixel's place in it, and their neighbours."""
    pixel, index = np.empty(len(known), np.int32), np.full(len(known), -1, np.int32)
    around, found, done = np.empty((len(known), 4), np.int32), 0, 0
    for seed in range(len(known)):
        if known[seed] or index[seed] >= 0:
            continue
        pixel[found], index[seed] = seed, found
        found += 1
        while done < found:
            here = np.int64(pixel[done])
            x = np.uint32(here) % np.uint32(width)
            around[done, 0] = here - 1 if x > 0 else -1
            around[done, 1] = here - width if here >= width else -1
            around[done, 2] = here + 1 if x < width - 1 else -1
            around[done, 3] = here + width if here < (height - 1) * width else -1
            for side in range(4):
                there = around[done, side]
                if there >= 0 and not known[there] and index[there] < 0:
                    pixel[found], index[there] = there, found
                    found += 1
            done += 1
    return pixel[:found], index, around


@kernel
def _solve(values: np.ndarray, pixel: np.ndarray, index: np.ndarray, around: np.ndarray) -> None:
    """Gaussian elimination within the matrix's band.

    `links[k, j]` ties unknown k to unknown k + 1 + j. `sums[k]` has the known values that it is tied to, and
    their weight in the last lane. A pivot is the sum of those weights, so nothing cancels and float32 is enough.
    """
    count, bands = len(pixel), values.shape[1]
    reach, furthest, widest = np.empty(count, np.int64), 0, 0
    for k in range(count):
        for side in range(4):
            if around[k, side] >= 0:
                furthest = max(furthest, index[around[k, side]])
        reach[k] = max(furthest - k, 0)
        widest = max(widest, reach[k])
    stride = (widest // WIDTH + 2) * WIDTH
    links, sums = np.zeros((count, stride), np.float32), np.zeros((count, WIDTH), np.float32)
    for k in range(count):
        for side in range(4):
            there = around[k, side]
            if there >= 0 and index[there] > k:
                links[k, index[there] - k - 1] = 1
            elif there >= 0 and index[there] < 0:
                sums[k, _LEAK] += 1
                for band in range(bands):
                    sums[k, band] += values[there, band]

    inverse, zero, one = np.empty(count, np.float32), splat(np.float32(0)), splat(np.float32(1))
    for k in range(count):
        tied = zero
        for lane in range(0, reach[k], WIDTH):
            tied = add_product(tied, one, load(links, k * stride + lane))
        inverse[k] = np.float32(1) / max(sums[k, _LEAK] + total(tied), np.float32(1e-30))
        own = load(sums, k * WIDTH)
        width, scale = reach[k], inverse[k]
        for j in range(width):
            share, row = splat(links[np.uint64(k), np.uint64(j)] * scale), k + 1 + j
            store(sums, row * WIDTH, add_product(load(sums, row * WIDTH), share, own))
            store(links, row * stride, add_product(load(links, row * stride), share, load(links, k * stride + j + 1)))
        for lane in range(WIDTH, width - 1, WIDTH):  # Short loops inside the one above would cost more.
            for j in range(width - 1 - lane):
                share, at = splat(links[np.uint64(k), np.uint64(j)] * scale), (k + 1 + j) * stride + lane
                store(links, at, add_product(load(links, at), share, load(links, k * stride + j + 1 + lane)))
    for k in range(count - 1, -1, -1):
        found = load(sums, k * WIDTH)
        for j in range(reach[k] - 1, -1, -1):
            found = add_product(found, splat(links[np.uint64(k), np.uint64(j)]), load(sums, (k + 1 + j) * WIDTH))
        store(sums, k * WIDTH, add_product(zero, found, splat(inverse[k])))
        for band in range(bands):
            values[pixel[k], band] = sums[k, band]
