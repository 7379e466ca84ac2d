"""The network of `fast`, `accurate` and `contours`."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from spixgraph.models.encoders import LowRank, make_encoder
from spixgraph.models.hardware import has_bfloat16
from spixgraph.models.heads import conv_norm_relu

EMBEDDING_STRIDE, FEATURE_STRIDE, FEATURE_CHANNELS = 4, 16, 384
_FORMAT_1_NORMALISATION = {"mean": (123.7, 116.3, 103.5), "spread": (58.4, 57.1, 57.4)}  # ImageNet's, on 0..255.
_POSITION_UNIT = 160


class RefineOutput(NamedTuple):
    """What `RefineNet` predicts for a batch of photographs.

    Attributes:
        contours: Logits `[B, 2, H, W]` that an annotator draws a boundary at this pixel, and near it.
        embedding: `[B, K, H / 4, W / 4]`, where `same_segment_probability` says if two pixels lie in one segment.
        features: The encoder's map at stride 16, or of a wide one the last channels.
    """

    contours: Tensor
    embedding: Tensor
    features: Tensor


class _Level(nn.Module):
    def __init__(self, skip_channels: int, coarser_width: int, width: int, depth: int) -> None:
        super().__init__()
        self.skip, self.narrow = conv_norm_relu(skip_channels, width, 1), nn.Conv2d(coarser_width, width, 1)
        self.units = nn.ModuleList(conv_norm_relu(width, width) for _ in range(depth))

    def forward(self, skip: Tensor, coarser: Tensor) -> Tensor:
        x = self.skip(skip) + _doubled(self.narrow(coarser), skip)
        for unit in self.units:
            x = x + unit(x)
        return x


class RefineNet(nn.Module):
    """An encoder, attention over its coarsest map, and a path back down that fuses each finer one.

    It follows `RefineContourNet <https://arxiv.org/abs/1904.13353>`_, with attention in place of chained pooling.

    Args:
        backbone: A timm ResNet, MobileNetV3 or plain vision transformer.
        widths: The path's channels at strides 2, 4, 8, 16 and, for a CNN, perhaps 32.
        depth: The residual convolutions at each stride.
        context: The blocks of attention.
        zoom: How much larger than in training it sees a photograph afterwards.
        download, backbone_folder: Whether a CNN starts from pretrained weights, and where they are.
        embedding_channels: The size of the embedding.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> network = sg.models.RefineNet("mobilenetv3_small_050", [8, 8, 8, 8])
        >>> network(torch.zeros(2, 3, 64, 96)).contours.shape
        torch.Size([2, 2, 64, 96])
    """

    mean: Tensor
    spread: Tensor

    def __init__(
        self,
        backbone: str,
        widths: Sequence[int],
        depth: int = 1,
        context: int = 1,
        embedding_channels: int = 16,
        zoom: float = 1,
        *,
        download: bool = False,
        backbone_folder: str | None = None,
    ) -> None:
        super().__init__()
        self.embedding_channels = embedding_channels
        self.zoom, self.encoder = zoom, make_encoder(backbone, len(widths), download, backbone_folder)
        (*skips, coarsest), widths = self.encoder.channels, widths[: len(self.encoder.channels)]
        self.top, self.position = conv_norm_relu(coarsest, widths[-1], 1), nn.Linear(2, widths[-1])
        self.context = nn.Sequential(*(Block(widths[-1], 4, 2, init_values=0.1) for _ in range(context)))
        self.levels = nn.ModuleList(
            _Level(skip, coarser, width, depth) for skip, (width, coarser) in zip(skips, pairwise(widths), strict=True)
        )
        # The heads of the embedding, under the name that stored weights have.
        self.to_places = nn.ModuleList(nn.Conv2d(width, embedding_channels, 1) for width in widths[1:])
        self.to_contours = nn.Conv2d(widths[0], 8, 3, padding=1)
        with torch.no_grad():  # Embeddings that start far apart get no gradient, and few pixels are contours.
            for each in (*self.to_places.parameters(), self.to_contours.weight):
                each.mul_(0.1)
            self.get_parameter("to_contours.bias").fill_(-3)
        for name, key in (("mean", "mean"), ("spread", "std")):  # Stored, since timm's may change.
            self.register_buffer(name, 255 * torch.tensor(self.encoder.pretrained_cfg[key], dtype=torch.float32))
        self.register_load_state_dict_pre_hook(_add_normalisation)

    def forward(self, photographs: Tensor) -> RefineOutput:
        """Predict the maps.

        Args:
            photographs: RGB `[B, 3, H, W]` on 0..255, of any size.

        Returns:
            The logits `contours` `[B, 2, H, W]`, the `embedding` `[B, K, H / 4, W / 4]`, and the encoder's `features`.
        """
        pixels = (photographs.to(self.position.weight.dtype) - self.mean[:, None, None]) / self.spread[:, None, None]
        maps = self.encoder(pixels.contiguous(memory_format=torch.channels_last))
        x = self._in_context(self.top(maps[-1]), 2 ** len(maps))
        embedding = self.to_places[-1](x)
        for level in reversed(range(len(self.levels))):
            x = self.levels[level](maps[level], x)
            if level:
                embedding = self.to_places[level - 1](x) + _doubled(embedding, x)
        height, width = photographs.shape[2:]
        contours = functional.pixel_shuffle(self.to_contours(x), 2)[..., :height, :width]
        rows, columns = (max(round(side / EMBEDDING_STRIDE), 1) for side in (height, width))
        return RefineOutput(contours.float(), embedding[..., :rows, :columns].float(), maps[3][:, -FEATURE_CHANNELS:])

    def _in_context(self, x: Tensor, stride: int) -> Tensor:
        axes = [(torch.arange(side, device=x.device) - side / 2) * (stride / _POSITION_UNIT) for side in x.shape[2:]]
        tokens = x.flatten(2).mT + self.position(torch.cartesian_prod(*axes).to(x.dtype))
        return self.context(tokens).mT.unflatten(2, x.shape[2:])

    @torch.no_grad()
    def folded(self) -> "RefineNet":
        """A quicker copy that cannot learn: no norms or adapters, and in bfloat16 on hardware that has it.

        Returns:
            That copy.
        """
        network: Any = copy.deepcopy(self).eval().requires_grad_(False)
        for module in list(network.modules()):
            children = list(module.named_children())
            for key, child in children:
                if isinstance(child, LowRank):
                    setattr(module, key, child.folded())
            for (key, conv), (norm_key, norm) in pairwise(children):
                if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(module, key, fuse_conv_bn_eval(conv, norm))
                    setattr(module, norm_key, getattr(norm, "act", nn.Identity()))
        precision = torch.bfloat16 if has_bfloat16(self.position.weight.device) else torch.float32
        return network.to(precision, memory_format=torch.channels_last)


def _add_normalisation(network: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Weights that store none were trained with ImageNet's, whatever their backbone."""
    for name, values in _FORMAT_1_NORMALISATION.items():
        state.setdefault(prefix + name, torch.tensor(values))


def _doubled(x: Tensor, like: Tensor) -> Tensor:
    """Cropping, where a resize would stretch, keeps odd sizes in line with the strided convolutions."""
    return functional.interpolate(x, scale_factor=2, mode="bilinear")[..., : like.size(2), : like.size(3)]
