"""What the hosts of chapter 5 put on a ResNet's last stage. Each has `channels` outputs."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


def conv_norm_relu(in_channels: int, out_channels: int, size: int = 3, rate: int = 1, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(in_channels, out_channels, size, stride, rate * (size // 2), rate, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


class _Pooled(nn.Sequential):
    """Context from `bins` by `bins` averages. It has no norm, which one image's single value would break."""

    def __init__(self, in_channels: int, out_channels: int, bins: int) -> None:
        super().__init__(nn.AdaptiveAvgPool2d(bins), nn.Conv2d(in_channels, out_channels, 1), nn.ReLU())

    def forward(self, x: Tensor) -> Tensor:
        return functional.interpolate(super().forward(x), x.shape[2:], mode="bilinear")


class _Branches(nn.Module):
    def __init__(self, branches: Sequence[nn.Module], fuse: nn.Module) -> None:
        super().__init__()
        self.branches, self.fuse = nn.ModuleList(branches), fuse

    def forward(self, x: Tensor) -> Tensor:
        return self.fuse(torch.cat([branch(x) for branch in self.branches], 1))


def pyramid_pooling(in_channels: int, channels: int) -> nn.Module:
    """PSPNet's: the features beside their averages at four scales."""
    pooled = [_Pooled(in_channels, in_channels // 4, bins) for bins in (1, 2, 3, 6)]
    return _Branches([nn.Identity(), *pooled], conv_norm_relu(2 * in_channels, channels))


def atrous_pyramid(in_channels: int, channels: int, rates: Sequence[int]) -> nn.Module:
    """DeepLabv3's ASPP, and DORN's scene understanding: a global, a 1x1 and three dilated branches."""
    dilated = [conv_norm_relu(in_channels, channels, 3, rate) for rate in rates]
    branches = [_Pooled(in_channels, channels, 1), conv_norm_relu(in_channels, channels, 1), *dilated]
    return _Branches(branches, conv_norm_relu(len(branches) * channels, channels, 1))
