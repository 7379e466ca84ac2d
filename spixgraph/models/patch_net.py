"""The two patch classifiers of DMMSS."""

from typing import Any

import timm
import torch
from torch import Tensor, nn

from spixgraph.models.backbone import pretrained
from spixgraph.models.hardware import has_bfloat16


class PatchNet(nn.Module):
    """A timm ResNet that says whether the two regions in a patch belong together.

    Paper: Huang, Ding and Huang, "Learning Based Superpixel Merging Model for Image Segmentation"

    Args:
        backbone: Any of timm's ResNets, such as "resnet101".
        stages: How many of its four stages to keep.
        dropout: The share of features dropped before the last layer, in training.
        download: Start from its pretrained weights. Otherwise they are random.
        folder: A folder with those weights as `model.safetensors`, in place of the Hugging Face hub.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> sg.models.PatchNet().eval()(torch.zeros(4, 3, 32, 32, dtype=torch.uint8)).shape
        torch.Size([4])
    """

    mean: Tensor
    spread: Tensor

    def __init__(
        self,
        backbone: str = "resnet18.a1_in1k",
        stages: int = 2,
        dropout: float = 0.5,
        download: bool = False,
        folder: str | None = None,
    ) -> None:
        super().__init__()
        check_resnet(backbone, stages)
        options = {"features_only": True, "out_indices": [stages]}
        self.resnet = pretrained(backbone, folder, **options) if download else timm.create_model(backbone, **options)
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(self.resnet.feature_info.channels()[0], 1))
        for name, key in (("mean", "mean"), ("spread", "std")):
            self.register_buffer(name, 255 * torch.tensor(self.resnet.pretrained_cfg[key]))
        self.to(memory_format=torch.channels_last)

    def forward(self, patches: Tensor) -> Tensor:
        """Score patches.

        Args:
            patches: RGB `[P, 3, S, S]` on 0..255, as from `graph.edge_patches`.

        Returns:
            Float32 logits `[P]`, positive for "merge".
        """
        features = self.resnet((patches - self.mean[:, None, None]) / self.spread[:, None, None])[0]
        with torch.autocast(patches.device.type, enabled=False):  # Rounded logits would tie.
            return self.head(features.float().mean((2, 3)))[:, 0]


def check_resnet(backbone: str, stages: int) -> None:
    if not (timm.is_model(backbone) and timm.models.is_model_in_modules(backbone, ["resnet"])):
        raise ValueError(f"backbone is {backbone!r}. Pass a timm ResNet, such as 'resnet18.a1_in1k' or 'resnet101'.")
    if stages not in range(1, 5):
        raise ValueError(f"stages is {stages!r}. Pass 1 to 4.")


class TwoModels(nn.Module):
    """The cautious model of the first stage and the bolder one of the second.

    `contours` is a contour network that is stored with them, where they use none of the shipped ones.
    """

    def __init__(self, contours: nn.Module | None = None, **options: Any) -> None:
        super().__init__()
        self.models, self.contours = nn.ModuleList(PatchNet(**options) for _ in range(2)), contours

    def forward(self, patches: Tensor) -> Tensor:
        """Logits `[2, P]`, from each model's own patches `[2, P, 3, S, S]`."""
        return torch.stack([model(each) for model, each in zip(self.models, patches, strict=True)])

    @torch.no_grad()
    def classify(self, model: int, patches: Tensor) -> Tensor:
        """One model's probabilities `[P]` of "merge", on the device of the patches."""
        device, found = next(self.parameters()).device, [torch.empty(0, device=patches.device)]
        for chunk in patches.split(64 if device.type == "cpu" else 2048) if len(patches) else ():
            # Convolutions are planned anew for each size of batch, so there are only a few sizes.
            rows = torch.arange(1 << (len(chunk) - 1).bit_length(), device=device) % len(chunk)
            with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
                logits = self.models[model](chunk.to(device).movedim(1, -1)[rows].movedim(-1, 1))
            found.append(logits[: len(chunk)].sigmoid().to(patches.device))
        return torch.cat(found)
