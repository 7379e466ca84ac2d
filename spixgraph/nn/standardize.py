import torch
from torch import Tensor, nn
from torch.nn import functional


class Standardize(nn.Module):
    """Subtracts a stored mean from each column, and divides by a stored spread.

    In training, `dropout` hides whole columns: neighbours would fill in for single values.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, channels: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.dropout = dropout
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("spread", torch.ones(channels))

    def set(self, mean: Tensor, spread: Tensor) -> None:
        """A column that was constant in training is left unscaled, so that a later change stays small."""
        self.mean.copy_(mean)
        self.spread.copy_(torch.where(spread > 1e-6 * mean.abs(), spread, 1.0))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean).mul_(functional.dropout(1 / self.spread, self.dropout, self.training))
