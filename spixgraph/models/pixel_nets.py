"""Networks that describe each pixel for a superpixel method. They see no position, so any size suits them."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.models.fcn import upsample
from spixgraph.models.heads import conv_norm_relu
from spixgraph.nn.clustering import Clustering, decode

COLOR_SCALE, POSITION_SCALE = 0.26, 2.5  # SSN's weights of Lab, and of the position in cells.


class SSN(nn.Module):
    """The network of Superpixel Sampling Networks, from scaled Lab `[B, 3, H, W]` to 15 features beside it.

    With `clustering` it is the thesis's HCSSN, which decodes where SSN upsamples bilinearly.
    """

    def __init__(self, clustering: bool = False, width: int = 64) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(conv_norm_relu(before, width), conv_norm_relu(width, width)) for before in (3, width, width)
        )
        self.clusterings = nn.ModuleList(Clustering(width, width) for _ in range(2 * clustering))
        self.fuse = nn.Conv2d(3 * width + 3, 15, 3, padding=1)

    def forward(self, lab: Tensor) -> Tensor:
        x, assignments = self.stages[0](lab), list[Tensor]()
        branches = [lab.to(x.dtype), x]
        for level in (1, 2):
            fine, x = x, self.stages[level](functional.max_pool2d(x, 3, 2, 1))
            if self.clusterings:
                assignments.insert(0, self.clusterings[level - 1](fine, x))
            whole = decode(x, assignments) if self.clusterings else upsample(x, 2**level, lab.shape[2:])
            branches.append(whole.to(x.dtype))
        # Scaled up, the learned features can outweigh the colours early in training.
        return torch.cat([8 * self.fuse(torch.cat(branches, 1)).float(), lab], 1)


class _Trunk(nn.Module):
    """Works at a half and a quarter of the size, yet gives each pixel of a 2x2 block its own outputs."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.half_size = nn.Sequential(nn.Conv2d(3, width, 4, 2, 1, padding_mode="replicate"), nn.ReLU(inplace=True))
        wide = 2 * width
        self.quarter_size = nn.Sequential(
            nn.Conv2d(width, wide, 2, 2),
            *(conv_norm_relu(wide, wide, 3, rate) for rate in (1, 2, 4)),
            nn.Conv2d(wide, 4 * width, 1),
            nn.PixelShuffle(2),
        )
        self.out = nn.Sequential(conv_norm_relu(width, width), nn.Conv2d(width, 4 * outputs, 3, padding=1))

    def forward(self, rgb: Tensor) -> Tensor:
        height, width = rgb.shape[2:]
        half = self.half_size(functional.pad(rgb, (0, -width % 4, 0, -height % 4), "replicate"))
        return functional.pixel_shuffle(self.out(half + self.quarter_size(half)), 2)[..., :height, :width].float()


class LiteSSN(nn.Module):
    """From RGB around 0 to six features, which start as the colours and learn a correction."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.trunk = _Trunk(width, 6)
        opponent = torch.tensor([[0.3, 0.6, 0.1], [2.0, -2.0, 0.0], [0.75, 0.75, -1.5]])
        self.colors = nn.Parameter(functional.pad(opponent.T, (0, 3)))

    def forward(self, rgb: Tensor) -> Tensor:
        learned = self.trunk(rgb)
        with torch.autocast(rgb.device.type, enabled=False):
            return 10 * (rgb.movedim(1, -1) @ self.colors + learned.movedim(1, -1)).movedim(-1, 1)


PIXEL_NETS: dict[str, Callable[..., nn.Module]] = {
    "ssn": SSN,
    "hcssn": lambda **options: SSN(True, **options),
    "ssn_lite": LiteSSN,
    "seal": LiteSSN,
}


def odds_apart(features: Tensor, axis: int, step: int = 1) -> Tensor:
    """The odds that each pixel and the one `step` further along `axis` lie in different segments."""
    pairs = features.size(axis) - step
    return (features.narrow(axis, step, pairs) - features.narrow(axis, 0, pairs)).square().sum(1) / 100 + 1e-3


def with_positions(features: Tensor, cell: float) -> Tensor:
    """The features and then (y, x), weighted as SSN does for cells of this side."""
    axes = (torch.arange(side, device=features.device) - side / 2 for side in features.shape[2:])
    positions = torch.stack(torch.meshgrid(*axes, indexing="ij")) * (POSITION_SCALE / cell)
    return torch.cat([features, positions.expand(len(features), -1, -1, -1)], 1)
