"""One interface to the soft layouts: over all N clusters, or over nine candidates."""

import math

import torch
from torch import Tensor

from spixgraph.nn import candidates
from spixgraph.nn.candidates import Cell


class SoftAssignment:
    """Probabilities, split into each pixel's winner and the rest.

    Attributes:
        clusters: `[B, H, W]`, each pixel's winner.
        winning: `[B, 1, H, W]`, its probability.
        count: The clusters of one image.
    """

    def __init__(self, probabilities: Tensor, cell_size: Cell | None) -> None:
        if probabilities.ndim != 4 or not probabilities.is_floating_point() or not probabilities.numel():
            raise ValueError(
                f"the assignment is {probabilities.dtype} {list(probabilities.shape)}. Pass probabilities "
                "[B, N, H, W], or [B, 9, H, W] with cell_size, or integer labels [B, H, W]."
            )
        if cell_size is not None and probabilities.size(1) != 9:
            raise ValueError(f"the assignment has {probabilities.size(1)} channels. With cell_size it must have 9.")
        low, high = probabilities.detach().aminmax()
        if not 0 <= low <= high < math.inf:
            raise ValueError("the assignment has NaN, infinite or negative values. Pass a softmax, not logits.")
        weights = probabilities.to(torch.promote_types(probabilities.dtype, torch.float32))
        self.cell_size = cell_size
        if cell_size is None:
            self.clusters = winner = weights.detach().max(1).indices
            self.count = weights.size(1)
        else:
            winner = candidates.best_candidates(weights.detach(), cell_size)
            self.clusters = candidates.seeds_of(winner, cell_size)
            self.grid = candidates.grid_of(weights.shape[2:], cell_size)
            self.count = math.prod(self.grid)
        # Above zero, so that a pixel whose weight all lies outside the grid still belongs to its node.
        self.winning = weights.gather(1, winner[:, None]).clamp(min=1e-12)
        self._rest = weights.scatter(1, winner[:, None], 0)

    def rest_to_clusters(self, maps: Tensor) -> Tensor:
        """`[B * count, C]`: each cluster's weighted sum of `[B, C, H, W]` over the pixels that it loses."""
        if self.cell_size is None:
            return (self._rest.flatten(2).to(maps.dtype) @ maps.flatten(2).mT).flatten(0, 1)
        return candidates.pixels_to_seeds(self._rest, maps, self.cell_size).movedim(1, -1).flatten(0, 2)

    def rest_to_pixels(self, values: Tensor) -> Tensor:
        """`[B, C, H, W]`: each pixel's weighted sum of `[B * count, C]` over the clusters that lose it."""
        by_image = values.unflatten(0, (-1, self.count)).mT
        if self.cell_size is None:
            return (by_image @ self._rest.flatten(2).to(values.dtype)).unflatten(2, self._rest.shape[2:])
        return candidates.seeds_to_pixels(self._rest, by_image.unflatten(2, self.grid), self.cell_size)
