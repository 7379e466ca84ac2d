"""The encoders of `RefineNet`. Each gives feature maps at strides 2, 4, 8 and so on, and lists their `channels`."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.models.backbone import is_transformer, pretrained, quick_attention
from spixgraph.models.backbone_files import backbone_digest
from spixgraph.models.borrowed import Borrowed
from spixgraph.models.heads import conv_norm_relu

_RANK, _STEM, _STRIDE, _TAPS = 16, (24, 48, 64), 16, 4


def make_encoder(name: str, levels: int, download: bool, folder: str | None) -> Any:
    """A transformer always loads its pretrained weights, which no model of ours stores."""
    if is_transformer(name):
        return AdaptedTransformer(name, folder)
    if not (timm.is_model(name) and timm.models.is_model_in_modules(name, ["resnet", "mobilenetv3"])):
        raise ValueError(f"backbone is {name!r}. Pass a timm ResNet, MobileNetV3 or plain vision transformer.")
    return _Pyramid(pretrained(name, folder) if download else timm.create_model(name), levels)


class _Pyramid(nn.Module):
    """A CNN's first layers, grouped by their stride."""

    def __init__(self, network: Any, levels: int) -> None:
        super().__init__()
        self.pretrained_cfg = network.pretrained_cfg
        if hasattr(network, "blocks"):  # A MobileNet's last block only widens for the classifier.
            layers = [nn.Sequential(network.conv_stem, network.bn1), *network.blocks[:-1]]
        else:
            layers = [nn.Sequential(network.conv1, network.bn1, network.act1), network.maxpool]
            layers += [network.layer1, network.layer2, network.layer3, network.layer4]
        stages: dict[int, nn.Sequential] = {}
        x, channels = torch.zeros(1, 3, 65, 64), {}
        for layer in layers:
            x = layer.eval()(x)
            stages.setdefault(x.size(3), nn.Sequential()).append(layer.train())
            channels[x.size(3)] = x.size(1)
        if [*stages][:4] != [32, 16, 8, 4]:
            name = self.pretrained_cfg["architecture"]
            raise ValueError(f"backbone is {name!r}, which lacks one of the strides 2, 4, 8 and 16. Pass another.")
        self.drops_odd_rows = x.size(2) == x.size(3)  # As those that pool before each stride do.
        self.stages, self.channels = nn.ModuleList([*stages.values()][:levels]), [*channels.values()][:levels]

    def forward(self, x: Tensor) -> list[Tensor]:
        height, width = x.shape[2:]
        if self.drops_odd_rows:
            x = _padded(x, 2 ** len(self.stages))
        maps = [x := stage(x) for stage in self.stages]
        return [each[..., : -(-height >> level), : -(-width >> level)] for level, each in enumerate(maps, 1)]


def _padded(x: Tensor, multiple: int) -> Tensor:
    return functional.pad(x, (0, -x.size(3) % multiple, 0, -x.size(2) % multiple), "replicate")


class LowRank(nn.Module):
    """A frozen linear layer plus a learned change of low rank (Hu et al., "LoRA", 2021)."""

    def __init__(self, frozen: nn.Linear) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Parameter(torch.randn(_RANK, frozen.in_features) / frozen.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(frozen.out_features, _RANK))

    @property
    def weight(self) -> Tensor:
        """For blocks, such as EVA's, that read a layer's weight and never call it."""
        return self.frozen.weight + self.up @ self.down

    @property
    def bias(self) -> Tensor | None:
        return self.frozen.bias

    def forward(self, x: Tensor) -> Tensor:
        return self.frozen(x) + functional.linear(functional.linear(x, self.down), self.up)

    def folded(self) -> nn.Linear:
        self.frozen.weight.addmm_(self.up, self.down)
        return self.frozen


class AdaptedTransformer(nn.Module):
    """A plain vision transformer at stride 16, under a small convolutional stem that sees the fine detail.

    The pretrained weights are buffers outside the state, so a saved model holds only what it learned.
    """

    def __init__(self, name: str, folder: str | None) -> None:
        super().__init__()
        self.pretrained = pretrained(name, folder, dynamic_img_size=True, drop_path_rate=0.1)
        self.borrowed = Borrowed(name, backbone_digest(name, folder), folder)
        self.pretrained_cfg = self.pretrained.pretrained_cfg
        for module in self.pretrained.modules():
            for key, weight in list(module.named_parameters(recurse=False)):
                delattr(module, key)
                module.register_buffer(key, weight.detach(), persistent=False)
        later = self.pretrained.blocks[len(self.pretrained.blocks) // 2 :]  # No gradient need go further back.
        for module in list(later.modules()):
            for key, child in module.named_children():
                if isinstance(child, nn.Linear):
                    setattr(module, key, LowRank(child))
        self.stem = nn.ModuleList(
            nn.Sequential(conv_norm_relu(before, width, stride=2), conv_norm_relu(width, width))
            for before, width in zip((3, *_STEM), _STEM, strict=False)
        )
        self.channels = [*_STEM, _TAPS * self.pretrained.embed_dim]

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = [x]
        for stage in self.stem:
            maps.append(stage(maps[-1]))
        padded = _padded(x, _STRIDE)
        size = [side // _STRIDE * self.pretrained.patch_embed.patch_size[0] for side in padded.shape[2:]]
        patches = functional.interpolate(padded, size, mode="bilinear")
        depth = len(self.pretrained.blocks)
        blocks = [depth * tap // _TAPS - 1 for tap in range(1, _TAPS + 1)]
        with quick_attention(x.device):
            taps = self.pretrained.forward_intermediates(patches, blocks, norm=True, intermediates_only=True)
        return [*maps[1:], torch.cat(taps, 1).contiguous(memory_format=torch.channels_last)]
