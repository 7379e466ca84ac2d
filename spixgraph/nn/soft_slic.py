"""Differentiable SLIC and its losses (Jampani et al., "Superpixel Sampling Networks", ECCV 2018)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.core.arrays import as_count
from spixgraph.core.lanes import WIDTH
from spixgraph.nn import candidates
from spixgraph.nn.candidates import Cell


class SoftSLIC(nn.Module):
    r"""Differentiable SLIC: soft k-means over the nine seeds around each pixel's cell.

    The centres c start as the cells' means of the features f. Each round then updates:

    .. math::
        Q_{pi} = \operatorname{softmax}_i \left( -\lVert f_p - c_i \rVert^2 \right), \qquad
        c_i = \sum_p Q_{pi} f_p / \sum_p Q_{pi}

    It has no weights. Gradients reach the features, so it trains the network that makes them.

    Paper: Jampani et al., 2018, https://arxiv.org/abs/1807.10174

    Args:
        iterations: The number of rounds.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> sg.nn.SoftSLIC(iterations=3)(torch.rand(1, 5, 8, 8), cell_size=4).shape
        torch.Size([1, 9, 8, 8])
    """

    def __init__(self, iterations: int = 5) -> None:
        super().__init__()
        self.iterations = as_count(iterations, "iterations")

    def forward(self, features: Tensor, cell_size: Cell) -> Tensor:
        """Cluster the pixels, with one superpixel for each cell.

        Args:
            features: `[B, C, H, W]`. Include the pixels' positions, to keep superpixels compact.
            cell_size: The side of a cell in pixels, or its (height, width).

        Returns:
            Q as `[B, 9, H, W]`, over the 3x3 cells around each pixel's own, as `bridge.assignments_to_graph` takes it.
        """
        features = features.to(torch.promote_types(features.dtype, torch.float32))
        (batch, channels, *size), spare = features.shape, -(features.size(1) + 1) % WIDTH
        # A channel of ones sums the weights, and adds each centre's squared length to the products.
        # Padded here, the map is not copied again in each round.
        last = features.movedim(1, -1)
        pixels = torch.cat([last, last.new_ones(batch, *size, 1 + spare)], 3).movedim(-1, 1)
        outside = candidates.outside_grid(size, cell_size, features.device)
        barrier = torch.zeros_like(outside, dtype=features.dtype).masked_fill(outside, -torch.inf)
        assignment = features.new_zeros(batch, 9, *size)
        assignment[:, candidates.OWN_CELL] = 1
        for _ in range(self.iterations):
            sums = candidates.pixels_to_seeds(assignment, pixels, cell_size)
            centres = sums[:, :channels] / (sums[:, channels, None] + 1e-8)
            seeds = torch.cat([2 * centres, -centres.square().sum(1, keepdim=True)], 1)
            seeds = functional.pad(seeds, (0, 0, 0, 0, 0, spare))
            assignment = (candidates.seed_products(pixels, seeds, cell_size) + barrier).softmax(1)
        return assignment


def reconstruction_loss(assignment: Tensor, target: Tensor, cell_size: Cell) -> Tensor:
    """Low when no superpixel mixes true segments.

    The labels are averaged into the superpixels and spread back to the pixels, both by `assignment`. The loss is
    the cross-entropy between what comes back and the labels.

    Paper: Jampani et al., 2018, https://arxiv.org/abs/1807.10174

    Args:
        assignment: Probabilities `[B, 9, H, W]`, as from `SoftSLIC`.
        target: One-hot labels `[B, K, H, W]`. A pixel whose target is all zeros does not count.
        cell_size: The side of a cell in pixels, or its (height, width).

    Returns:
        A scalar, the mean over the pixels that count.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> assignment = torch.zeros(1, 9, 1, 2)
        >>> assignment[:, 4] = 1  # Both pixels choose their own cell, though their labels differ.
        >>> sg.nn.reconstruction_loss(assignment, torch.eye(2).view(1, 2, 1, 2), cell_size=2)  # log 2.
        tensor(0.6931)
    """
    sums = candidates.pixels_to_seeds(assignment, target, cell_size)
    again = candidates.seeds_to_pixels(assignment, sums / (sums.sum(1, keepdim=True) + 1e-8), cell_size)
    counted = target.sum(1)
    return -(((again * target).sum(1) + 1e-8).log() * counted).sum() / counted.sum().clamp(min=1)


def compactness_loss(assignment: Tensor, positions: Tensor, cell_size: Cell) -> Tensor:
    """Low when superpixels are round: the mean squared distance from each pixel to its superpixel's centroid.

    A pixel's superpixel is its most probable one. Centroids are weighted by `assignment`, which gets the gradient.

    Paper: Jampani et al., 2018, https://arxiv.org/abs/1807.10174

    Args:
        assignment: Probabilities `[B, 9, H, W]`, as from `SoftSLIC`.
        positions: Each pixel's coordinates `[B, 2, H, W]`.
        cell_size: The side of a cell in pixels, or its (height, width).

    Returns:
        A scalar, in the squared unit of `positions`.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> assignment = torch.zeros(1, 9, 4, 4)
        >>> assignment[:, 4] = 1  # Every pixel chooses its own cell.
        >>> positions = torch.stack(torch.meshgrid(torch.arange(4.0), torch.arange(4.0), indexing="xy"))[None]
        >>> sg.nn.compactness_loss(assignment, positions, cell_size=2)
        tensor(0.5000)
    """
    sums = candidates.pixels_to_seeds(assignment, functional.pad(positions, (0, 0, 0, 0, 0, 1), value=1), cell_size)
    centroids = (sums[:, :-1] / (sums[:, -1:] + 1e-8)).flatten(2)
    seed = candidates.seeds_of(candidates.best_candidates(assignment.detach(), cell_size), cell_size)
    chosen = centroids.gather(2, seed.flatten(1)[:, None].expand(-1, positions.size(1), -1))
    return (chosen - positions.flatten(2)).square().sum(1).mean()
