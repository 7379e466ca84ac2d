"""Clustering at a network's downsampling steps (Suzuki's thesis, chapter 5)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.nn.candidates import Cell, best_candidates, outside_grid, seed_products, seeds_to_pixels


def assign(
    fine: Tensor, seeds: Tensor, temperature: float = 0.07, *, hard: bool = False, cell_size: Cell = 2
) -> Tensor:
    r"""Assign each pixel to the nine seeds around its cell by cosine similarity (eq. 5.4, or if `hard` 5.1).

    .. math::
        A_{ij} = \operatorname{softmax}_j \left( \cos(x_i, s_j) / \tau \right)

    Shapes:
        fine `[B, C, H, W]`, seeds `[B, C, ceil(H / 2), ceil(W / 2)]` -> `[B, 9, H, W]`, 0 outside the grid
    """
    if not temperature > 0:
        raise ValueError(f"temperature is {temperature}. Pass a positive number, or hard=True.")
    fine, seeds = (each.to(torch.promote_types(each.dtype, torch.float32)) for each in (fine, seeds))
    # Dividing nine products by a pixel's length is cheaper than dividing its C channels.
    scores = seed_products(fine, seeds / (temperature * _length(seeds)), cell_size) / _length(fine)
    if hard:
        return functional.one_hot(best_candidates(scores, cell_size), 9).permute(0, 3, 1, 2).to(scores.dtype)
    return scores.masked_fill(outside_grid(scores.shape[2:], cell_size, scores.device), -torch.inf).softmax(1)


def _length(maps: Tensor) -> Tensor:
    return torch.linalg.vector_norm(maps.movedim(1, -1), dim=-1).clamp(min=1e-6)[:, None]


def decode(values: Tensor, assignments: Sequence[Tensor]) -> Tensor:
    """Upsample `[B, C, h, w]` through assignments, the coarsest first (eq. 5.3). Each doubles the size."""
    for assignment in assignments:
        values = seeds_to_pixels(assignment, values)
    return values


class Clustering(nn.Module):
    """`assign` after a learned projection of each map.

    Shapes:
        fine `[B, fine_channels, H, W]`, seeds `[B, seed_channels, ceil(H / 2), ceil(W / 2)]` -> `[B, 9, H, W]`
    """

    def __init__(self, fine_channels: int, seed_channels: int, channels: int = 64, temperature: float = 0.07) -> None:
        super().__init__()
        self.temperature = temperature
        self.project_fine = nn.Linear(fine_channels, channels, bias=False)
        self.project_seeds = nn.Linear(seed_channels, channels, bias=False)

    def forward(self, fine: Tensor, seeds: Tensor, hard: bool = False) -> Tensor:
        fine, seeds = self.project_fine(fine.movedim(1, -1)), self.project_seeds(seeds.movedim(1, -1))
        return assign(fine.movedim(-1, 1), seeds.movedim(-1, 1), self.temperature, hard=hard)
