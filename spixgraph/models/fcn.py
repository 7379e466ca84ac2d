"""The fully convolutional networks of chapter 5, each with and without hierarchical clustering."""

from typing import Any, NamedTuple

import timm
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.models.backbone import pretrained
from spixgraph.models.clustered_resnet import ClusteredResNet, Encoded
from spixgraph.models.heads import atrous_pyramid, conv_norm_relu, pyramid_pooling
from spixgraph.nn.clustering import decode
from spixgraph.nn.standardize import Standardize

# Each name's host, and how it regains resolution.
ARCHITECTURES = {
    "fcn32s": ("fcn", "bilinear"),
    "atrousfcn": ("fcn", "atrous"),
    "hcfcn32s": ("fcn", "clusters"),
    "fpn": ("fpn", "bilinear"),
    "hcfpn": ("fpn", "clusters"),
    "pspnet": ("pspnet", "atrous"),
    "hcpspnet": ("pspnet", "clusters"),
    "deeplabv3": ("deeplabv3", "atrous"),
    "hcdeeplabv3": ("deeplabv3", "clusters"),
    "dorn": ("dorn", "atrous"),
    "hcdorn": ("dorn", "clusters"),
}
_RATES_AT_STRIDE_8 = {"deeplabv3": (12, 24, 36), "dorn": (6, 12, 18)}


class Prediction(NamedTuple):
    logits: Tensor  # Float32, at `FCN.stride`.
    auxiliary: Tensor | None  # In training, logits from conv4_x, at `FCN.auxiliary_stride`.
    assignments: list[Tensor]


class FCN(nn.Module):
    """A ResNet with a head for dense prediction, which can upsample along its own clusters of pixels.

    Paper: Suzuki, 2021, https://arxiv.org/abs/2103.03435

    Args:
        num_outputs: Classes, or for DORN ordinal bins.
        architecture: The head, and how it regains resolution. "fcn32s" and "fpn" upsample bilinearly. "atrousfcn",
            "pspnet", "deeplabv3" and "dorn" dilate the ResNet to stride 8. "hcfcn32s", "hcfpn", "hcpspnet",
            "hcdeeplabv3" and "hcdorn" cluster, and upsample with `nn.decode`.
        backbone: A timm ResNet's name.
        levels: How many downsampling steps an "hc" architecture clusters at, from the last one back: 0 to 4.
        seeds: What a stage's first block gives as seeds: its output ("block"), or its "residual" or
            "identity" branch.
        deformable: Make the strided convolutions of the last three stages deformable (DCNv2).
        bands: The images' channels. Their values go from 0 to 1, unless `standardize` is set anew.
        download: Start from the backbone's pretrained weights. Otherwise they are random.
        backbone_folder: A folder with those weights as `model.safetensors`, in place of the Hugging Face hub.

    Attributes:
        stride: How many times coarser than the image the logits are, before the last bilinear upsampling.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> network = sg.models.FCN(5, "hcfcn32s", download=False).eval()
        >>> network(torch.rand(1, 3, 32, 48)).shape
        torch.Size([1, 5, 32, 48])
    """

    def __init__(
        self,
        num_outputs: int,
        architecture: str = "hcfcn32s",
        backbone: str = "resnet18.a1_in1k",
        levels: int = 2,
        seeds: str = "block",
        deformable: bool = False,
        bands: int = 3,
        *,
        download: bool = True,
        backbone_folder: str | None = None,
    ) -> None:
        super().__init__()
        if architecture not in ARCHITECTURES:
            raise ValueError(f"architecture is {architecture!r}. Choose from {', '.join(ARCHITECTURES)}.")
        if not timm.models.is_model_in_modules(backbone, ["resnet"]):
            raise ValueError(f"backbone is {backbone!r}. Pass a timm ResNet, such as 'resnet50.a1_in1k'.")
        self.host, method = ARCHITECTURES[architecture]
        levels, coarsest = levels if method == "clusters" else 0, 8 if method == "atrous" else 32
        options: dict[str, Any] = {"output_stride": coarsest, "in_chans": bands, "num_classes": 0}
        resnet = (
            pretrained(backbone, backbone_folder, **options) if download else timm.create_model(backbone, **options)
        )
        self.encoder = ClusteredResNet(resnet, levels, seeds, deformable)
        self.stride = min(coarsest >> levels, 8 if self.host == "fpn" else 32)
        self.auxiliary_stride = min(coarsest, 16)
        self.standardize = Standardize(bands)
        if bands == 3:
            self.standardize.set(*(self.standardize.mean.new(resnet.pretrained_cfg[key]) for key in ("mean", "std")))

        *_, middle, widest = self.encoder.channels
        self.channels = min(widest // 4, 256) if self.host in ("fpn", "deeplabv3") else widest // 4
        self.head: nn.Module
        if self.host == "pspnet":
            self.head = pyramid_pooling(widest, self.channels)
        elif self.host in _RATES_AT_STRIDE_8:
            rates = [-(-rate * 8 // coarsest) for rate in _RATES_AT_STRIDE_8[self.host]]
            self.head = atrous_pyramid(widest, self.channels, rates)
            if self.host == "dorn":
                self.regress = conv_norm_relu(self.channels, self.channels, 1)
        elif self.host == "fpn":
            self.laterals = nn.ModuleList(conv_norm_relu(each, self.channels, 1) for each in self.encoder.channels[1:])
            self.head = conv_norm_relu(self.channels, self.channels)
        else:
            self.head = conv_norm_relu(widest, self.channels)
        self.classify = _classifier(self.channels, num_outputs)
        self.auxiliary = nn.Sequential(conv_norm_relu(middle, middle // 4), _classifier(middle // 4, num_outputs))

    def forward(self, images: Tensor, *, details: bool = False, hard: bool = False) -> Any:
        """Predict for every pixel.

        Args:
            images: `[B, bands, H, W]`, of any size.
            details: Return what training and the bridge need, in place of full-size logits.
            hard: Give each pixel the value of its most similar seed, in place of a blend of nine.

        Returns:
            Float32 logits `[B, num_outputs, H, W]`. With `details`, a named tuple: `logits` at `stride`; `auxiliary`
            logits from the third stage, in training mode only; and `assignments` `[B, 9, h, w]`, the coarsest first.
        """
        encoded = self.encoder(self.standardize(images.movedim(1, -1).contiguous()).movedim(-1, 1), hard)
        logits = self._logits(encoded).float()
        if not details:
            return upsample(logits, self.stride, images.shape[2:])
        return Prediction(
            logits, self.auxiliary(encoded.stages[2]).float() if self.training else None, encoded.assignments
        )

    def _logits(self, encoded: Encoded) -> Tensor:
        stages, assignments = encoded
        if self.host == "dorn":  # It decodes its features, and the others their predictions.
            return self.classify(self.regress(decode(self.head(stages[3]), assignments)))
        if self.host != "fpn":
            return decode(self.classify(self.head(stages[3])), assignments)
        top = self.laterals[2](stages[3])
        for level in range(2):
            lateral, chosen = self.laterals[1 - level](stages[2 - level]), assignments[level : level + 1]
            top = lateral + (decode(top, chosen) if chosen else upsample(top, 2, lateral.shape[2:]))
        return decode(self.classify(self.head(top)), assignments[2:])


def _classifier(channels: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Dropout2d(0.1), nn.Conv2d(channels, outputs, 1))


def upsample(maps: Tensor, stride: int, size: Any) -> Tensor:
    """Bilinear by exactly `stride`, then cut: stretching to fit would shift the far side by up to a cell."""
    return functional.interpolate(maps, scale_factor=stride, mode="bilinear")[..., : size[0], : size[1]]
