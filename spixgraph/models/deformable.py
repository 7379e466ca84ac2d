"""Modulated deformable convolution (DCNv2) in place of a pretrained strided one."""

from typing import Any

import torch
from torch import Tensor, nn
from torchvision.ops import deform_conv2d

_PACE = 0.02  # At the pace of the other weights, Adam throws the offsets pixels away within a few steps.


class DeformableConv(nn.Module):
    """Starts out computing exactly what `plain` does: its offsets are zero, and its mask is twice a sigmoid."""

    def __init__(self, plain: Any) -> None:
        super().__init__()
        self.weight, self.bias = plain.weight, plain.bias
        self.geometry = plain.stride, plain.padding, plain.dilation
        self.taps = plain.weight[0, 0].numel()
        self.steer = nn.Conv2d(plain.in_channels, 3 * self.taps, plain.kernel_size, *self.geometry).to(plain.weight)
        for parameter in self.steer.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        offset, mask = (_PACE * self.steer(x).to(self.weight.dtype)).split([2 * self.taps, self.taps], 1)
        with torch.autocast(x.device.type, enabled=False):
            x = x.to(self.weight.dtype)
            return deform_conv2d(x, offset, self.weight, self.bias, *self.geometry, 2 * mask.sigmoid())


def make_deformable(stage: nn.Module) -> None:
    for name, module in list(stage.named_modules()):
        if isinstance(module, nn.Conv2d) and module.stride == (2, 2):
            stage.set_submodule(name, DeformableConv(module))
