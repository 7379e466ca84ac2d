"""Pooling of pixels into regions and painting back, on plain tensors.

`labels` is `[B, H, W]`, with the batch's regions numbered from 0 to `count - 1` and -1 for none.
On the CPU, kernels work down whole rows at once and touch a region only where a column enters or leaves
it. Elsewhere, and under `torch.compile`, this is a scatter.
"""

from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from spixgraph.core.jit import kernel
from spixgraph.nn.indices import in_range, is_integer

HAS_TORCH_SCATTER = find_spec("torch_scatter") is not None


class _Columns(NamedTuple):
    """The vertical runs of a batch of label maps, listed by the row that they end in."""

    first: np.ndarray  # [B * H + 1]
    column: np.ndarray
    region: np.ndarray  # `count` stands for none.
    area: np.ndarray  # [count + 1]


def pool_pixels(features: Tensor, labels: Tensor, count: int, reduce: str = "mean") -> Tensor:
    """`[B, C, H, W]` to `[count, C]`, in at least float32. A region without pixels gets 0."""
    if not is_integer(labels) or features.ndim != 4 or labels.shape != (features.size(0), *features.shape[2:]):
        raise ValueError(
            f"the label maps are {labels.dtype} {list(labels.shape)}, for feature maps {list(features.shape)}. "
            "Pass integers [B, H, W] for [B, C, H, W]."
        )
    features = features.to(torch.promote_types(features.dtype, torch.float32))
    if not use_kernels(features):
        return pool_by_scatter(features, _in_range(labels, count), count, reduce)
    features, columns = features.contiguous(), _columns(labels, count)
    if reduce == "mean":
        return _Sum.apply(features, columns) / torch.from_numpy(columns.area[:-1, None].clip(min=1))
    index = torch.from_numpy(_argmax(features.detach().numpy(), *columns[:3], count))
    return features.view(-1).index_select(0, index.clamp(min=0).view(-1)).view_as(index).masked_fill(index < 0, 0)


def unpool_pixels(values: Tensor, labels: Tensor, channels_last: bool = False) -> Tensor:
    """`[count, C]` to `[B, C, H, W]`, with 0 where there is no region. `channels_last` asks for that memory layout."""
    if use_kernels(values) and not channels_last and values.dtype in (torch.float32, torch.float64):
        return _Paint.apply(values, _columns(labels, len(values)), labels.shape)
    padded = torch.cat([values.new_zeros(1, values.size(1)), values])
    return padded.index_select(0, labels.flatten() + 1).view(*labels.shape, values.size(1)).permute(0, 3, 1, 2)


def pool_by_scatter(features: Tensor, labels: Tensor, count: int, reduce: str) -> Tensor:
    source, index = features.transpose(0, 1).flatten(1), labels.flatten() + 1
    if reduce == "max" and HAS_TORCH_SCATTER and not torch.compiler.is_compiling():
        from torch_scatter import scatter_max

        return scatter_max(source, index, 1, dim_size=count + 1)[0].T[1:]
    area = source.new_zeros(count + 1).index_add(0, index, source.new_ones(len(index)))
    if reduce == "mean":
        return (source.new_zeros(len(source), count + 1).index_add(1, index, source) / area.clamp(min=1)).T[1:]
    # Starting from 0 would lose gradient where a maximum is 0: torch shares it with the start value.
    lowest = source.new_full((len(source), count + 1), -torch.inf)
    return lowest.scatter_reduce(1, index.expand_as(source), source, "amax").masked_fill(area == 0, 0).T[1:]


def use_kernels(tensor: Tensor) -> bool:
    return tensor.device.type == "cpu" and not torch.compiler.is_compiling()


def _columns(labels: Tensor, count: int) -> _Columns:
    columns = _Columns(*_column_ends(labels.long().contiguous().numpy(), count))
    if columns.area.sum() != labels.numel():  # The kernel counts no pixel whose label is out of range.
        _in_range(labels, count)
    return columns


def _in_range(labels: Tensor, count: int) -> Tensor:
    return in_range(labels, "label", count, "Pass each pixel's node, or -1 for none.", -1)


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, columns: _Columns) -> Tensor:
        context.columns, context.shape = columns, (len(features), *features.shape[2:])
        sums = _sum(features.detach().contiguous().numpy(), *columns[:3], len(columns.area) - 1)
        return torch.from_numpy(sums).T[:-1].to(features.dtype, copy=True, memory_format=torch.contiguous_format)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Paint.apply(gradient, context.columns, context.shape), None


class _Paint(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, columns: _Columns, shape: tuple[int, ...]) -> Tensor:
        context.columns = columns
        table = torch.cat([values.detach(), values.new_zeros(1, values.size(1))]).T.contiguous()
        painted = values.new_empty(shape[0], values.size(1), *shape[1:])
        _paint(table.numpy(), *columns[:3], painted.numpy())
        return painted

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Sum.apply(gradient, context.columns), None, None


@kernel
def _column_ends(labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    images, height, width = labels.shape
    first, area = np.zeros(images * height + 1, np.uint64), np.zeros(count + 1, np.int64)
    column, region = np.empty(labels.size + 1, np.uint32), np.empty(labels.size + 1, np.uint32)
    began, found = np.empty(width, np.int64), np.uint64(0)
    for image in range(images):
        for x in range(width):
            began[x] = 0
        for y in range(height):
            start, below = found, min(y + 1, height - 1)
            for x in range(width):
                column[found] = x
                found += np.uint64((labels[image, y, x] != labels[image, below, x]) | (below == y))
            for end in range(start, found):
                label = labels[image, y, column[end]]
                region[end] = label if 0 <= label < count else count
                area[region[end]] += (y + 1 - began[column[end]]) * (-1 <= label < count)
                began[column[end]] = y + 1
            first[image * height + y + 1] = found
    return first, column[:found].copy(), region[:found].copy(), area


@kernel
def _sum(features: np.ndarray, first: np.ndarray, column: np.ndarray, region: np.ndarray, count: int) -> np.ndarray:
    images, channels, height, width = features.shape
    sums, running = np.zeros((channels, count + 1)), np.zeros(width, features.dtype)
    for image in range(images):
        for channel in range(channels):
            for y in range(height):
                for x in range(width):
                    running[x] += features[image, channel, y, x]
                for end in range(first[image * height + y], first[image * height + y + 1]):
                    sums[channel, region[end]] += running[column[end]]
                    running[column[end]] = 0
    return sums


@kernel
def _paint(table: np.ndarray, first: np.ndarray, column: np.ndarray, region: np.ndarray, out: np.ndarray) -> None:
    images, channels, height, width = out.shape
    current = np.empty(width, out.dtype)
    for image in range(images):
        for channel in range(channels):
            for y in range(height - 1, -1, -1):
                for end in range(first[image * height + y], first[image * height + y + 1]):
                    current[column[end]] = table[channel, region[end]]
                for x in range(width):
                    out[image, channel, y, x] = current[x]


@kernel
def _argmax(features: np.ndarray, first: np.ndarray, column: np.ndarray, region: np.ndarray, count: int) -> np.ndarray:
    """`[count, C]` flat positions in `features`, and -1 for a region without pixels. NaN wins."""
    images, channels, height, width = features.shape
    index, best = np.full((channels, count + 1), -1), np.full((channels, count + 1), -np.inf, features.dtype)
    top, top_row = np.full(width, -np.inf, features.dtype), np.zeros(width, np.int32)
    for image in range(images):
        for channel in range(channels):
            plane = (image * channels + channel) * height
            for y in range(height):
                for x in range(width):
                    value = features[image, channel, y, x]
                    wins = (value >= top[x]) | (value != value)
                    top_row[x] = y if wins else top_row[x]
                    top[x] = value if wins else top[x]
                for end in range(first[image * height + y], first[image * height + y + 1]):
                    at, owner = column[end], region[end]
                    value, held, here = top[at], best[channel, owner], (plane + top_row[at]) * width + at
                    wins = (value >= held) | (value != value)
                    index[channel, owner] += wins * (here - index[channel, owner])
                    best[channel, owner] = value if wins else held
                    top[at] = -np.inf
    return index[:, :count].T.copy()
