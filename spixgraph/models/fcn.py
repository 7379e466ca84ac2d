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
    """A ResNet with one of the thesis's heads. Calling it gives logits `[B, num_outputs, H, W]`.

    Args:
        num_outputs: Classes, or for DORN ordinal bins.
        architecture: A name in `ARCHITECTURES`.
        backbone: A timm ResNet's name.
        levels, seeds, deformable: As for `ClusteredResNet`. Only the "hc" architectures cluster.
        bands: The images' channels. Their values go from 0 to 1, unless `standardize` is set anew.
        download: Start from the backbone's pretrained weights, from the hub or from `backbone_folder`.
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
        """With `details`, a `Prediction`. With `hard`, each pixel takes the value of one seed (eq. 5.1)."""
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
