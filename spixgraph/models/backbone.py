"""Frozen timm networks that describe a photograph."""

import threading
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import lru_cache
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from spixgraph.core.resize import resized, to_working_size
from spixgraph.models.backbone_files import backbone_digest, backbone_file, loading
from spixgraph.models.hardware import has_amx, has_bfloat16, pick_device

_PLAIN_TRANSFORMERS = ["vision_transformer", "deit", "eva"]
_loading = threading.Lock()


def pretrained(name: str, folder: str | None = None, **options: Any) -> Any:
    """A timm model with its weights, from the Hugging Face hub or from `folder/model.safetensors`."""
    if file := backbone_file(name, folder):
        options["pretrained_cfg_overlay"] = {"file": str(file), "custom_load": False}
    with loading(name, folder, fetched=file is not None):
        return timm.create_model(name, pretrained=True, **options)


class _AttentionByHead(TorchFunctionMode):
    """Without AMX, torch's fused attention is no faster in bfloat16. Plain products are, by over twice."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), options: Any = None) -> Any:
        options = options or {}
        is_attention = function is functional.scaled_dot_product_attention and len(args) == 3
        if not is_attention or options.get("attn_mask") is not None or any(options.values()):
            return function(*args, **options)
        queries, keys, values = (each.flatten(0, -3).contiguous() for each in args)
        # Centred keys give the same softmax from smaller logits, which lose less in rounding.
        queries, keys = queries * queries.size(-1) ** -0.5, keys - keys.mean(1, keepdim=True)
        blocks = [
            functional.linear(rows, key).softmax(-1) @ value
            for query, key, value in zip(queries, keys, values, strict=True)
            for rows in query.split(1024)
        ]
        return torch.cat(blocks).view(*args[0].shape[:-1], -1)


def quick_attention(device: torch.device) -> AbstractContextManager:
    """A context in which a transformer's bfloat16 attention takes the quickest way on this hardware."""
    by_head = device.type == "cpu" and has_bfloat16(device) and not has_amx()
    return _AttentionByHead() if by_head else nullcontext()


def is_transformer(name: str) -> bool:
    return timm.is_model(name) and timm.models.is_model_in_modules(name, _PLAIN_TRANSFORMERS)


class Backbone:
    """Maps a photograph to coarse feature maps: a transformer's middle and last blocks, or a CNN's last stages."""

    def __init__(self, name: str, folder: str | None, device: str | None) -> None:
        self.is_transformer = is_transformer(name)
        options = {"dynamic_img_size": True} if self.is_transformer else {"features_only": True}
        self.device = pick_device(device)
        with torch.random.fork_rng(devices=[]):  # Building it draws random weights; the caller's seed must hold.
            self.network = pretrained(name, folder, **options).eval().requires_grad_(False).to(self.device)
        self.config = self.network.pretrained_cfg
        self.mean, self.spread = (255 * torch.tensor(self.config[key], device=self.device) for key in ("mean", "std"))

    @torch.no_grad()
    def __call__(self, photograph: np.ndarray, zoom: float = 1) -> list[Tensor]:
        """Float32 maps `[C, h, w]` from uint8 RGB of any size. A higher `zoom` gives finer maps."""
        if self.is_transformer:
            return self._maps(to_working_size(photograph, self.network.patch_embed.patch_size[0], zoom))
        if not self.config.get("fixed_input_size"):
            with suppress(AssertionError):  # How timm's layers refuse a size that they cannot tile.
                return self._maps(to_working_size(photograph, 32, zoom))
        return self._maps(resized(photograph, *self.config["input_size"][1:]))

    def _maps(self, pixels: np.ndarray) -> list[Tensor]:
        batch = ((torch.from_numpy(pixels).to(self.device) - self.mean) / self.spread)[None].permute(0, 3, 1, 2)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=has_bfloat16(self.device)):
            if self.is_transformer:
                depth = len(self.network.blocks)
                blocks = [depth // 2 - 1, depth - 1]
                with quick_attention(self.device):
                    maps = self.network.forward_intermediates(batch, blocks, norm=True, intermediates_only=True)
            else:
                maps = self.network(batch)[-3:]
                if getattr(self.network, "output_fmt", None) == "NHWC":
                    maps = [each.permute(0, 3, 1, 2) for each in maps]
        return [each[0].float() for each in maps]


@lru_cache(maxsize=2)
def _cached_backbone(name: str, folder: str | None, device: str, digest: str) -> Backbone:
    return Backbone(name, folder, device)


def load_backbone(name: str, folder: str | None = None, device: str | None = "cpu") -> Backbone:
    """The backbone, loaded once for all images and threads, and again if its file changes."""
    with _loading:
        return _cached_backbone(name, folder, device, backbone_digest(name, folder))
