"""Differentiable SLIC and its losses (Jampani et al., "Superpixel Sampling Networks", ECCV 2018)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.core.arrays import as_count
from spixgraph.core.lanes import WIDTH
from spixgraph.nn import candidates
from spixgraph.nn.candidates import Cell


class SoftSLIC(nn.Module):
    r"""Soft k-means over the nine seeds around each pixel's cell. The centres start as the cells' means.

    .. math::
        Q_{pi} = \operatorname{softmax}_i \left( -\lVert f_p - c_i \rVert^2 \right), \qquad
        c_i = \sum_p Q_{pi} f_p / \sum_p Q_{pi}

    Shapes:
        features `[B, C, H, W]`, which should include the position -> `[B, 9, H, W]`, as the bridge takes it
    """

    def __init__(self, iterations: int = 5) -> None:
        super().__init__()
        self.iterations = as_count(iterations, "iterations")

    def forward(self, features: Tensor, cell_size: Cell) -> Tensor:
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
    """The cross-entropy of one-hot labels `[B, K, H, W]` after a trip to the superpixels and back.

    A pixel whose target is all zeros does not count.
    """
    sums = candidates.pixels_to_seeds(assignment, target, cell_size)
    again = candidates.seeds_to_pixels(assignment, sums / (sums.sum(1, keepdim=True) + 1e-8), cell_size)
    counted = target.sum(1)
    return -(((again * target).sum(1) + 1e-8).log() * counted).sum() / counted.sum().clamp(min=1)


def compactness_loss(assignment: Tensor, positions: Tensor, cell_size: Cell) -> Tensor:
    """The mean squared distance from each pixel `[B, 2, H, W]` to the soft centroid of its best superpixel."""
    sums = candidates.pixels_to_seeds(assignment, functional.pad(positions, (0, 0, 0, 0, 0, 1), value=1), cell_size)
    centroids = (sums[:, :-1] / (sums[:, -1:] + 1e-8)).flatten(2)
    seed = candidates.seeds_of(candidates.best_candidates(assignment.detach(), cell_size), cell_size)
    chosen = centroids.gather(2, seed.flatten(1)[:, None].expand(-1, positions.size(1), -1))
    return (chosen - positions.flatten(2)).square().sum(1).mean()
