"""Depth as ordinal regression over log-spaced bins (Fu et al., "Deep Ordinal Regression Network", 2018).

With K bins between `near` and `far`, logit k says whether the depth lies beyond the middle of bin k.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional


def ordinal_loss(logits: Tensor, depth: Tensor, near: float, far: float) -> Tensor:
    """The K binary cross-entropies of `[B, K, H, W]`, summed, and averaged over the pixels with a depth above 0."""
    bins, known = logits.size(1), depth > 0
    place = (depth[known] / near).log() * (bins / math.log(far / near))
    beyond = place[:, None] > torch.arange(bins, device=logits.device) + 0.5
    chosen = logits.movedim(1, -1)[known]
    return functional.binary_cross_entropy_with_logits(chosen, beyond.to(chosen.dtype), reduction="sum") / max(
        len(chosen), 1
    )


def ordinal_depth(logits: Tensor, near: float, far: float) -> Tensor:
    """The depth `[B, H, W]` that the count of positive logits stands for."""
    return near * (far / near) ** ((logits > 0).sum(1) / logits.size(1))
