"""The foreground network of Suzuki's thesis, Table 4.1, and its convolutional baselines."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.models.layers import DILATIONS, GraphLayer, Structure
from spixgraph.nn.neighborhoods import Neighborhoods
from spixgraph.nn.pooling import pool_pixels, unpool_pixels
from spixgraph.nn.standardize import Standardize

GRID_LAYERS = ("cnn", "dilated_cnn")
_WIDTHS, _BLOCKS_A_STAGE = (32, 64, 128), 3


class _GridLayer(nn.Conv2d):
    """A 3x3 convolution on the cells of a grid, which come as rows like the nodes of a batch."""

    def __init__(self, channels: int, dilation: int, grid: Sequence[int]) -> None:
        super().__init__(channels, channels, 3, padding=dilation, dilation=dilation)
        self.grid = grid
        nn.init.normal_(self.weight, std=(9 * channels) ** -0.5)  # As the superpixel layers start.

    def forward(self, x: Tensor, structure: Structure | None = None) -> Tensor:
        maps = x.view(-1, *self.grid, x.size(1)).permute(0, 3, 1, 2)
        return super().forward(maps).permute(0, 2, 3, 1).flatten(0, 2)


class _Bottleneck(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, middle: nn.Module) -> None:
        super().__init__()
        self.narrow, self.middle = nn.Linear(in_channels, out_channels // 4), middle
        self.widen = nn.Linear(out_channels // 4, out_channels)
        self.shortcut = nn.Identity() if in_channels == out_channels else nn.Linear(in_channels, out_channels)

    def forward(self, x: Tensor, structure: Structure | None) -> Tensor:
        return self.shortcut(x) + self.widen(self.middle(self.narrow(x).tanh(), structure).tanh()).tanh()


class ForegroundNet(nn.Module):
    """Tells foreground from background, with its middle layers on superpixels in place of pixels.

    Three convolutions on pixels are max-pooled into the superpixels, and nine residual bottlenecks run on their
    graph. Two 1x1 convolutions then combine the result with the pixels' features.

    Paper: Suzuki, "Convolutional Neural Networks with Superpixels", 2021, Table 4.1

    Args:
        bands: The images' channels.
        layer: The bottlenecks' middle. "sc", "dsc" and "offset" are `nn.SuperpixelConv`, its dilated form and
            `nn.OffsetConv`; "gcn", "sage" and "gat" are PyG's. The baselines "cnn" and "dilated_cnn" use no
            superpixels: they pool to the cells of `grid_shape` and upsample bilinearly.
        num_bases: How many matrices a superpixel layer blends. None gives "sc" and "dsc" one for each slot.
        grid_shape: The seed grid that the graphs were built with.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> images = torch.zeros(1, 3, 16, 16)
        >>> graph = sg.image_to_graph(images[0], grid_shape=(4, 4))
        >>> network = sg.models.ForegroundNet(grid_shape=(4, 4))
        >>> network(images, graph.label_map[None], graph.edge_index, graph.pos, graph.slot).shape
        torch.Size([1, 16, 16])
    """

    def __init__(
        self, bands: int = 3, layer: str = "dsc", num_bases: int | None = 9, grid_shape: Sequence[int] = (16, 16)
    ) -> None:
        super().__init__()
        self.grid, self.on_grid = (grid_shape[0], grid_shape[1]), layer in GRID_LAYERS
        self.standardize = Standardize(bands)
        self.stem = nn.Sequential()
        for before, after in ((bands, 64), (64, 64), (64, 32)):
            convolution = nn.Conv2d(before, after, 3, padding=1)
            nn.init.kaiming_normal_(convolution.weight)
            self.stem.extend([convolution, nn.ReLU(inplace=True)])
        self.blocks, channels = nn.ModuleList(), 32
        for width, dilation in zip(_WIDTHS, DILATIONS, strict=True):
            for _ in range(_BLOCKS_A_STAGE):
                middle = (
                    _GridLayer(width // 4, dilation if layer == "dilated_cnn" else 1, self.grid)
                    if self.on_grid
                    else GraphLayer(layer, width // 4, dilation, num_bases, math.prod(self.grid))
                )
                self.blocks.append(_Bottleneck(channels, width, middle))
                channels = width
        self.narrow = nn.Linear(channels, 32)
        self.head = nn.Sequential(nn.Linear(64, 64), nn.ReLU(inplace=True), nn.Linear(64, 1))

    def forward(self, images: Tensor, labels: Tensor, edge_index: Tensor, pos: Tensor, slot: Tensor | None) -> Tensor:
        """Predict for every pixel, from images and the batch of their graphs.

        Args:
            images: `[B, bands, H, W]`.
            labels: The batch's `label_map` `[B, H, W]`.
            edge_index: Its edges `[2, E]`.
            pos: Its centroids `[N, 2]`.
            slot: Its slots `[N]`. Only "sc" and "dsc" need them.

        Returns:
            Float32 logits `[B, H, W]`, positive for the foreground.
        """
        pixels = self.stem(self.standardize(images.permute(0, 2, 3, 1)).permute(0, 3, 1, 2))
        if self.on_grid:
            nodes, structure = functional.adaptive_max_pool2d(pixels, self.grid).permute(0, 2, 3, 1).flatten(0, 2), None
        else:
            nodes = pool_pixels(pixels, labels, len(pos), "max")
            structure = Structure(Neighborhoods(edge_index, len(pos)), pos, slot)
        nodes = nodes.float()
        for block in self.blocks:
            nodes = block(nodes, structure)
        nodes = self.narrow(nodes).relu().float()
        if self.on_grid:
            cells = nodes.view(len(images), *self.grid, -1).permute(0, 3, 1, 2)
            painted = functional.interpolate(cells, images.shape[2:], mode="bilinear")
        else:
            painted = unpool_pixels(nodes, labels, channels_last=True)
        both = torch.cat([each.permute(0, 2, 3, 1).to(pixels.dtype) for each in (painted, pixels)], 3)
        return self.head(both).squeeze(3).float()
