"""A graph's pixel map, checked against its images and its nodes."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spixgraph.core.arrays import to_numpy
from spixgraph.nn.indices import is_integer

_REBUILD = "Build the graph again, as with labels_to_graph."


@torch.compiler.disable
def checked_labels(graph: Any) -> Tensor:
    """Each pixel's node as int64, or -1, with the images of a batch one after another."""
    if "pixel_index" not in graph:
        raise ValueError("this graph has no pixel map. Open its dataset with pixels=True.")
    counts, index = _pixel_counts(graph), graph.pixel_index
    if not is_integer(index) or index.ndim != 1:
        raise ValueError(f"pixel_index must be a flat tensor of integers. {_REBUILD}")
    index, inside = index.long(), graph.pixel_mask if "pixel_mask" in graph else None
    if inside is not None:
        if not isinstance(inside, Tensor) or inside.dtype != torch.bool or inside.shape != (sum(counts),):
            raise ValueError(f"pixel_mask must be a flat tensor of {sum(counts)} booleans, one a pixel. {_REBUILD}")
        counts = torch.stack([each.count_nonzero() for each in inside.split(counts)]).tolist()
    if len(index) != sum(counts):
        raise ValueError(
            f"pixel_index has {len(index)} entries, but image_size and any pixel_mask give {sum(counts)}. {_REBUILD}"
        )
    _check_nodes(graph, index, np.array(counts))
    return index if inside is None else index.new_full(inside.shape, -1).masked_scatter_(inside, index)


def _pixel_counts(graph: Any) -> list[int]:
    size: Any = graph.image_size if "image_size" in graph else None
    if is_integer(size) and size.shape[1:] in ((2,), (3,)):
        sizes = size.tolist()
        if min(map(min, sizes), default=0) > 0:
            return list(map(math.prod, sizes))
    raise ValueError(f"image_size is {size}, but must be a tensor with a row (H, W) for each image. {_REBUILD}")


def _check_nodes(graph: Any, index: Tensor, counts: np.ndarray) -> None:
    """Each image must name the nodes of its own graph: in a batch, a stale map would reach into the next."""
    count = graph.num_nodes or 0
    bounds = graph.ptr.numpy(force=True) if "ptr" in graph else np.array([0, count])
    if len(bounds) != len(counts) + 1 or bounds[0] != 0 or bounds[-1] != count or (bounds[1:] < bounds[:-1]).any():
        raise ValueError("this batch's ptr does not fit its nodes and images. Transform graphs before batching them.")
    if not len(index):
        return
    filled = counts > 0
    low, high = _extremes(index, counts[filled])
    stale = (low < bounds[:-1][filled]) | (high >= bounds[1:][filled])
    area = graph.area if "area" in graph else None
    if not stale.any() and isinstance(area, Tensor) and area.shape == (count,):
        stale = to_numpy(area)[high] == 0  # New nodes have taken the numbers of removed ones.
    if stale.any():
        raise ValueError(
            f"pixel_index names nodes {low[stale][0]} to {high[stale][0]}, which are not all regions of its graph. "
            "A transform such as RemoveIsolatedNodes drops nodes and leaves the pixel map as it was. "
            "Use graph.subgraph(nodes), which keeps it right."
        )


def _extremes(index: Tensor, counts: np.ndarray) -> np.ndarray:
    """`[2, B]`: the lowest and the highest entry of each part."""
    if index.is_cpu:  # NumPy does all the parts in one call.
        starts = counts.cumsum() - counts
        return np.array([each.reduceat(index.numpy(), starts) for each in (np.minimum, np.maximum)])
    return to_numpy(torch.stack([torch.stack(each.aminmax()) for each in index.split(counts.tolist())], 1))
