"""Clustering at a network's downsampling steps (Suzuki's thesis, chapter 5)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.nn.candidates import Cell, best_candidates, outside_grid, seed_products, seeds_to_pixels


def assign(
    fine: Tensor, seeds: Tensor, temperature: float = 0.07, *, hard: bool = False, cell_size: Cell = 2
) -> Tensor:
    r"""Assign each pixel to the nine seeds around its cell, by cosine similarity.

    .. math::
        A_{ij} = \operatorname{softmax}_j \left( \cos(x_i, s_j) / \tau \right)

    for pixel features x and seed features s.

    Paper: Suzuki, 2021, https://arxiv.org/abs/2103.03435

    Args:
        fine: The pixels' features `[B, C, H, W]`.
        seeds: A seed for each cell, `[B, C, ceil(H / cell_size), ceil(W / cell_size)]`.
        temperature: Tau. Lower gives more of the weight to the most similar seed.
        hard: Give it all the weight. The pixel's own cell wins a tie, and no gradient passes.
        cell_size: The side of a cell in pixels, or its (height, width).

    Returns:
        Probabilities `[B, 9, H, W]` over the 3x3 cells around each pixel's own, row by row, and 0 beyond the border.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> fine = torch.rand(1, 8, 6, 6)
        >>> sg.nn.assign(fine, seeds=torch.nn.functional.avg_pool2d(fine, 2)).shape
        torch.Size([1, 9, 6, 6])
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
    """Upsample a coarse map along the clusters that a network found, in place of bilinear upsampling.

    At each step, a pixel takes the sum of its nine seeds' values, weighted by its assignment.

    Paper: Suzuki, 2021, https://arxiv.org/abs/2103.03435

    Args:
        values: `[B, C, h, w]`, such as logits at the coarsest level.
        assignments: Results of `assign`, the coarsest first. Each is `[B, 9, H, W]` and doubles the size.

    Returns:
        `[B, C, H, W]`, at the size of the last assignment.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> assignments = [torch.rand(1, 9, side, side).softmax(1) for side in (4, 8)]
        >>> sg.nn.decode(torch.rand(1, 5, 2, 2), assignments).shape
        torch.Size([1, 5, 8, 8])
    """
    for assignment in assignments:
        values = seeds_to_pixels(assignment, values)
    return values


class Clustering(nn.Module):
    """Learns how the pixels before a downsampling step cluster around the seeds after it.

    Each map gets its own linear projection, and `assign` compares the two.

    Paper: Suzuki, 2021, https://arxiv.org/abs/2103.03435

    Args:
        fine_channels: The channels of the map before the step.
        seed_channels: The channels of the map after it.
        channels: The width that both are projected to.
        temperature: Divides the cosine similarities. Lower gives sharper assignments.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> sg.nn.Clustering(8, 16)(torch.rand(1, 8, 6, 6), torch.rand(1, 16, 3, 3)).shape
        torch.Size([1, 9, 6, 6])
    """

    def __init__(self, fine_channels: int, seed_channels: int, channels: int = 64, temperature: float = 0.07) -> None:
        super().__init__()
        self.temperature = temperature
        self.project_fine = nn.Linear(fine_channels, channels, bias=False)
        self.project_seeds = nn.Linear(seed_channels, channels, bias=False)

    def forward(self, fine: Tensor, seeds: Tensor, hard: bool = False) -> Tensor:
        """Assign each pixel to the nine seeds around it.

        Args:
            fine: `[B, fine_channels, H, W]`.
            seeds: `[B, seed_channels, ceil(H / 2), ceil(W / 2)]`.
            hard: Give each pixel wholly to its most similar seed.

        Returns:
            Probabilities `[B, 9, H, W]`, as `decode` takes them.
        """
        fine, seeds = self.project_fine(fine.movedim(1, -1)), self.project_seeds(seeds.movedim(1, -1))
        return assign(fine.movedim(-1, 1), seeds.movedim(-1, 1), self.temperature, hard=hard)
