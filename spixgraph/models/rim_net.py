"""The CNN that is fitted to one image in chapter 3 of Suzuki's thesis."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


class RIMNet(nn.Module):
    """Table 3.1, as the author's code has it. Its weights come from `generator`, and not from torch's own."""

    def __init__(self, bands: int, clusters: int, widths: Sequence[int], generator: torch.Generator) -> None:
        super().__init__()

        def weight(outputs: int, inputs: int, size: int) -> nn.Parameter:
            values = torch.empty(outputs, inputs, size, size)
            return nn.Parameter(nn.init.kaiming_normal_(values, mode="fan_out", generator=generator))

        self.kernels = nn.ParameterList(weight(after, before, 3) for before, after in pairwise([bands + 2, *widths]))
        self.norms = nn.ModuleList(nn.GroupNorm(width, width) for width in widths)  # Instance norms.
        last = weight(clusters + bands, widths[-1], 1).detach()
        self.to_logits, self.to_image = nn.Parameter(last[:clusters]), nn.Parameter(last[clusters:])
        self.image_bias = nn.Parameter(torch.zeros(bands))
        self.scale, self.shift = nn.Parameter(torch.ones(clusters)), nn.Parameter(torch.zeros(clusters))

    def hidden(self, inputs: Tensor) -> Tensor:
        """From the standardised image and position, at least 2 pixels each way."""
        for kernel, norm in zip(self.kernels, self.norms, strict=True):
            inputs = norm(functional.conv2d(functional.pad(inputs, (1, 1, 1, 1), "reflect"), kernel)).relu()
        return inputs

    def logits(self, hidden: Tensor, clusters: slice = slice(None)) -> Tensor:
        raw = functional.conv2d(hidden, self.to_logits[clusters]).float()
        return functional.group_norm(raw, raw.size(1), self.scale[clusters], self.shift[clusters])

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Probabilities `[1, N, H, W]`, and the reconstructed image."""
        hidden = self.hidden(inputs)
        return self.logits(hidden).softmax(1), functional.conv2d(hidden, self.to_image, self.image_bias).float()
