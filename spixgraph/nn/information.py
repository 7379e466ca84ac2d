"""The three losses of superpixels by mutual information (Suzuki's thesis, chapter 3)."""

import torch
from torch import Tensor


def mutual_information_loss(probabilities: Tensor, balance: float = 2.0) -> Tensor:
    """Eq. 3.7 on `[B, N, H, W]`: the pixels' mean entropy, less `balance` (lambda) times that of their mean."""
    mean = probabilities.mean((2, 3))
    per_pixel = -(probabilities * (probabilities + 1e-16).log()).mean() * probabilities.size(1)
    return per_pixel + balance * (mean * (mean + 1e-16).log()).sum(1).mean()


def smoothness_loss(probabilities: Tensor, image: Tensor, sigma: float = 8.0) -> Tensor:
    """Eq. 3.8: how much neighbours' probabilities differ, weighted by exp(-squared image step / sigma)."""
    total = probabilities.new_zeros(())
    for axis in (2, 3):
        weight = torch.exp(-image.diff(dim=axis).square().sum(1) / sigma)
        total = total + (probabilities.diff(dim=axis).abs().sum(1) * weight).sum()
    return total / probabilities[:, 0].numel()


def image_reconstruction_loss(reconstruction: Tensor, image: Tensor) -> Tensor:
    """Eq. 3.9: the mean squared error."""
    return (reconstruction - image).square().mean()
