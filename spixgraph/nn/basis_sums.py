"""Each node's P weighted sums of what it hears, on the CPU, without a message for each edge in memory."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from spixgraph.core.jit import kernel
from spixgraph.core.lanes import WIDTH, add_product, load, splat, store, total
from spixgraph.nn.neighborhoods import Mask


def basis_sums(x: Tensor, weights: Tensor, mask: Mask) -> Tensor:
    """`[N, P, C]` from `x` `[N, C]` and each edge's `weights` `[E, P]`, both float32 or both float64."""
    if spare := -x.size(1) % WIDTH:
        return basis_sums(functional.pad(x, (0, spare)), weights, mask)[..., :-spare]
    return _BasisSums.apply(x.contiguous(), weights.contiguous(), mask)


class _BasisSums(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weights: Tensor, mask: Mask) -> Tensor:
        context.save_for_backward(x, weights)
        context.graph = mask.first.numpy(), mask.edge_index[0].numpy()
        sums = x.new_empty(len(x), weights.size(1), x.size(1))
        _forward(*context.graph, x.detach().numpy(), weights.detach().numpy(), sums.numpy())
        return sums

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        x, weights = context.saved_tensors
        tensors = x, weights, gradient.contiguous(), torch.zeros_like(x), torch.empty_like(weights)
        _backward(*context.graph, *(each.detach().numpy() for each in tensors))
        return tensors[3], tensors[4], None


@kernel
def _forward(first: np.ndarray, source: np.ndarray, x: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    count, bases, channels = sums.shape
    for node in range(count):
        for block in range(0, channels, WIDTH):
            for basis in range(bases):
                heard = splat(x.dtype.type(0))
                for edge in range(np.uint64(first[node]), np.uint64(first[node + 1])):
                    heard = add_product(heard, splat(weights[edge, basis]), load(x, source[edge] * channels + block))
                store(sums, (node * bases + basis) * channels + block, heard)


@kernel
def _backward(
    first: np.ndarray,
    source: np.ndarray,
    x: np.ndarray,
    weights: np.ndarray,
    gradient: np.ndarray,
    x_gradient: np.ndarray,
    weight_gradient: np.ndarray,
) -> None:
    count, bases, channels = gradient.shape
    for node in range(count):
        for edge in range(np.uint64(first[node]), np.uint64(first[node + 1])):
            row = source[edge] * channels
            for block in range(0, channels, WIDTH):
                sent = load(x_gradient, row + block)
                for basis in range(bases):
                    back = load(gradient, (node * bases + basis) * channels + block)
                    sent = add_product(sent, splat(weights[edge, basis]), back)
                store(x_gradient, row + block, sent)
            for basis in range(bases):
                products = splat(x.dtype.type(0))
                for block in range(0, channels, WIDTH):
                    back = load(gradient, (node * bases + basis) * channels + block)
                    products = add_product(products, load(x, row + block), back)
                weight_gradient[edge, basis] = total(products)
