"""Checks of indices that come from users. Kernels check none."""

import math
from typing import Any

import numpy as np

from spixgraph.core.arrays import as_labels, check_size, to_numpy
from spixgraph.core.runs import OUTSIDE, Runs, encode


def as_indices(values: Any, name: str, count: int, advice: str, least: int = 0) -> np.ndarray:
    """`values` as contiguous int64 from `least` to `count - 1`. `advice` ends the error's message."""
    array = to_numpy(values)
    if array.size:
        if array.dtype.kind not in "iu":
            raise ValueError(f"{name} has dtype {array.dtype}. Pass integers.")
        low, high = int(array.min()), int(array.max())
        if low < least or high >= count:
            raise out_of_range(f"in {name},", low, high, least, count, advice)
    return np.ascontiguousarray(array, np.int64)


def out_of_range(subject: str, low: int, high: int, least: int, count: int, advice: str) -> ValueError:
    return ValueError(f"{subject} {low if low < least else high} is outside {least}..{count - 1}. {advice}")


def as_node_runs(pixels: Any, count: int) -> Runs:
    """A label map or its runs, as new runs in which each of `count` nodes has a pixel."""
    runs = _as_runs(pixels) if isinstance(pixels, Runs) else encode(as_labels(pixels, "pixels"))
    label = as_indices(runs.label, "the pixel map", count, "Pass each pixel's node, or -1 for none.", OUTSIDE)
    present = np.zeros(count + 1, bool)
    present[label] = True
    if not present[:-1].all():
        raise ValueError(
            f"node {present.argmin()} has no pixels. If a transform such as VirtualNode added it, pass the graph "
            "from before that, or drop the node with graph.subgraph(graph.area > 0)."
        )
    return runs.relabelled(label.astype(np.int32))


def _as_runs(runs: Runs) -> Runs:
    advice = "Pass a label map [H, W] as pixels."
    shape = as_indices(runs.shape, "the shape of pixels", 2**31, advice, 1)
    first, stop = (as_indices(each, "a run of pixels", 2**32, advice) for each in (runs.first, runs.stop))
    if shape.shape in ((2,), (3,)):
        size = tuple(shape.tolist())
        check_size(size, "pixels")
        if (
            first.shape == (math.prod(size[:-1]) + 1,)
            and stop.shape == np.shape(runs.label) == (first[-1],)
            and first[0] == 0
            and (first[1:] > first[:-1]).all()
            and (stop[first[1:] - 1] == size[-1]).all()
            and Runs(size, first, stop, runs.label).lengths().min() > 0
        ):
            return Runs(size, first.astype(np.uint32), stop.astype(np.uint32), runs.label)
    raise ValueError(f"the runs of pixels do not fill an image of shape {runs.shape}. {advice}")
