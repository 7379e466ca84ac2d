"""From pixels to a graph's nodes, and back."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spixgraph.core.arrays import size_text, to_numpy
from spixgraph.core.runs import encode
from spixgraph.core.types import ArrayLike
from spixgraph.graph.region_graph import RegionGraph
from spixgraph.nn.coarse_pooling import pool_coarse
from spixgraph.nn.pooling import pool_pixels, unpool_pixels


def pool(features: Tensor | Sequence[Tensor] | np.ndarray, graph: RegionGraph, reduce: str = "mean") -> Tensor:
    """Pool a feature map over each node's pixels. Gradients reach the map.

    A map coarser than the image is taken to cover all of it, and is never upsampled. The mean is then
    that of its bilinear resize, and the maximum that of its nearest-neighbour resize.

    Args:
        features: `[C, h, w]` for one graph. For a batch, `[B, C, h, w]` or a list of `[C, h, w]`.
            A NumPy array is `[h, w, C]`. A volume has one more axis.
        graph: A graph or a batch, with its pixel map.
        reduce: "mean" or "max".

    Returns:
        `[N, C]`, in at least float32.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> graph = sg.labels_to_graph([[0, 0, 1]])
        >>> sg.pool(torch.tensor([[[1.0, 3.0, 7.0]]]), graph).tolist()
        [[2.0], [7.0]]
    """
    if reduce not in ("mean", "max"):
        raise ValueError(f"reduce is {reduce!r}. Pass 'mean' or 'max'.")
    labels, sizes = graph.flat_labels(), graph.image_size.tolist()
    maps = _as_batch(features, len(sizes[0]))
    if len(maps) != len(sizes):
        raise ValueError(f"there are {len(maps)} feature maps for {len(sizes)} graphs. Pass one for each.")
    labels = labels.to(maps[0].device)
    if isinstance(maps, Tensor) and all(size == list(maps.shape[2:]) for size in sizes):
        return _pool_whole(maps, labels, graph.num_nodes, reduce)
    bounds = graph.ptr.tolist() if "ptr" in graph else [0, graph.num_nodes]
    pooled = []
    for each, flat, size, (start, stop) in zip(maps, _split(labels, sizes), sizes, pairwise(bounds), strict=True):
        own = (flat - start).clamp(min=-1)
        if list(each.shape[1:]) == size:
            pooled.append(_pool_whole(each[None], own, stop - start, reduce))
        elif all(1 <= side <= limit for side, limit in zip(each.shape[1:], size, strict=True)):
            pooled.append(_pool_coarser(each, own.view(size), stop - start, reduce))
        else:
            raise ValueError(
                f"the feature map is {size_text(each.shape[1:])} but the image is {size_text(size)}. "
                "Pass a tensor with channels first, no larger than the image."
            )
    return torch.cat(pooled)


def unpool(values: ArrayLike, graph: RegionGraph, fill: float = 0) -> Tensor | list[Tensor]:
    """Paint each node's values over its pixels. Gradients reach the values.

    Args:
        values: `[N, C]`, or `[N]` for maps without a channel axis.
        graph: A graph or a batch, with its pixel map.
        fill: The value outside a mask.

    Returns:
        `[C, H, W]` for one graph and `[B, C, H, W]` for a batch, or a list if its sizes differ.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> graph = sg.labels_to_graph([[0, 0, 1]])
        >>> sg.unpool(torch.tensor([2.0, 7.0]), graph)
        tensor([[2., 2., 7.]])
    """
    values = torch.as_tensor(values)
    if values.ndim not in (1, 2) or len(values) != graph.num_nodes:
        raise ValueError(f"values has shape {list(values.shape)}. Pass one row for each node: {graph.num_nodes}.")
    labels, sizes = graph.flat_labels().to(values.device), graph.image_size.tolist()

    def paint(flat: Tensor, size: list[int]) -> Tensor:
        rows = flat.view(-1, math.prod(size[:-1]), size[-1])
        painted = unpool_pixels(values[:, None] if values.ndim == 1 else values, rows)
        if fill:
            painted = painted.masked_fill(rows[:, None] < 0, fill)
        return painted.reshape(len(rows), *values.shape[1:], *size)

    if any(size != sizes[0] for size in sizes):
        return [paint(flat, size)[0] for flat, size in zip(_split(labels, sizes), sizes, strict=True)]
    painted = paint(labels, sizes[0])
    return painted if "ptr" in graph else painted[0]


def _as_batch(features: Any, axes: int) -> Any:
    if isinstance(features, np.ndarray):
        channels_first = features[None] if features.ndim == axes else np.moveaxis(features, -1, -1 - axes)
        features = torch.tensor(channels_first.copy())
    if isinstance(features, Tensor):
        features = features[None] if features.ndim == axes + 1 else features
    elif any(isinstance(each, np.ndarray) for each in features):
        features = [_as_batch(each, axes)[0] for each in features]
    if any(shape_of.ndim != axes + 1 for shape_of in (features[:1] if isinstance(features, Tensor) else features)):
        raise ValueError(f"a feature map must have channels and then {axes} axes, as in [C, h, w].")
    return features


def _split(labels: Tensor, sizes: list[list[int]]) -> Sequence[Tensor]:
    return labels.split([math.prod(size) for size in sizes])


@torch.compiler.disable  # The weights come from a kernel, which torch cannot trace.
def _pool_coarser(features: Tensor, labels: Tensor, count: int, reduce: str) -> Tensor:
    return pool_coarse(features, encode(to_numpy(labels.int())), count, reduce)


def _pool_whole(maps: Tensor, labels: Tensor, count: int, reduce: str) -> Tensor:
    rows = maps.flatten(2, -2)
    return pool_pixels(rows, labels.view(len(rows), *rows.shape[2:]), count, reduce)
