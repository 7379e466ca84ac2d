import torch
from torch import Tensor, nn


class Standardize(nn.Module):
    """Subtracts a stored mean from each column, and divides by a stored spread."""

    mean: Tensor
    spread: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("spread", torch.ones(channels))

    def set(self, mean: Tensor, spread: Tensor) -> None:
        """A column that was constant in training is left unscaled, so that a later change stays small."""
        self.mean.copy_(mean)
        self.spread.copy_(torch.where(spread > 1e-6 * mean.abs(), spread, 1.0))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.spread
