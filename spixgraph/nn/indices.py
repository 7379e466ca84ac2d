"""Checks of index tensors. On a GPU, one index out of range ends all further work on that device."""

from typing import Any

import torch
from torch import Tensor

from spixgraph.core.indices import out_of_range


def is_integer(values: Any) -> bool:
    if not isinstance(values, Tensor) or values.layout != torch.strided:
        return False
    return not (values.is_floating_point() or values.is_complex() or values.dtype == torch.bool)


def in_range(values: Tensor, name: str, count: int, advice: str, least: int = 0) -> Tensor:
    """Integers as int64, if they lie from `least` to `count - 1`. `advice` ends the error's message."""
    values = values.long()
    if torch.compiler.is_compiling():  # Adding the check's zero keeps it in the graph, and before any indexing.
        return values + _traceable_check(values, name, count, advice, least)
    _check(values, name, count, advice, least)
    return values


def _check(values: Tensor, name: str, count: int, advice: str, least: int) -> None:
    if values.numel():
        low, high = torch.stack(values.aminmax()).tolist()
        if low < least or high >= count:
            raise out_of_range(name, low, high, least, count, advice)


@torch.library.custom_op("spixgraph::check_range", mutates_args=(), tags=(torch.Tag.cudagraph_unsafe,))
def _traceable_check(values: Tensor, name: str, count: int, advice: str, least: int) -> Tensor:
    _check(values, name, count, advice, least)
    return values.new_zeros(())


@_traceable_check.register_fake
def _shape(values: Tensor, *_: Any) -> Tensor:
    return values.new_empty(())


def check_edge_shape(edge_index: Any) -> None:
    if not is_integer(edge_index) or edge_index.ndim != 2 or edge_index.size(0) != 2:
        is_tensor = isinstance(edge_index, Tensor)
        found = f"{edge_index.dtype} {list(edge_index.shape)}" if is_tensor else type(edge_index).__name__
        raise ValueError(
            f"edge_index is {found}. Pass a tensor of integers [2, E]. ToSparseTensor keeps it with "
            "remove_edge_index=False."
        )


def checked_edges(edge_index: Tensor, count: int) -> Tensor:
    check_edge_shape(edge_index)
    return in_range(edge_index, "edge_index node", count, "Pass the edges between the rows of x.")
