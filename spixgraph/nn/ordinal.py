"""Depth as ordinal regression over log-spaced bins (Fu et al., "Deep Ordinal Regression Network", 2018).

With K bins between `near` and `far`, logit k says whether the depth lies beyond the middle of bin k.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional


def ordinal_loss(logits: Tensor, depth: Tensor, near: float, far: float) -> Tensor:
    """The loss for depth as K questions a pixel: does it lie beyond the middle of bin k?

    The K bins divide the range from `near` to `far` evenly in log depth. A pixel's loss is the sum of its K binary
    cross-entropies.

    Paper: Fu et al., 2018, https://arxiv.org/abs/1806.02446

    Args:
        logits: `[B, K, H, W]`, positive for "beyond".
        depth: The true depth `[B, H, W]`, with 0 where it is unknown.
        near: Where the first bin starts, above 0 and in the unit of `depth`.
        far: Where the last bin ends.

    Returns:
        A scalar, the mean over the pixels whose depth is known.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> sg.nn.ordinal_loss(torch.zeros(1, 4, 2, 2), torch.full((1, 2, 2), 3.0), near=1, far=16)  # 4 log 2.
        tensor(2.7726)
    """
    bins, known = logits.size(1), depth > 0
    position = (depth[known] / near).log() * (bins / math.log(far / near))
    beyond = position[:, None] > torch.arange(bins, device=logits.device) + 0.5
    chosen = logits.movedim(1, -1)[known]
    return functional.binary_cross_entropy_with_logits(chosen, beyond.to(chosen.dtype), reduction="sum") / max(
        len(chosen), 1
    )


def ordinal_depth(logits: Tensor, near: float, far: float) -> Tensor:
    """Turn logits that were trained with `ordinal_loss` into depth.

    With k of a pixel's K logits positive, its depth is `near * (far / near) ** (k / K)`.

    Paper: Fu et al., 2018, https://arxiv.org/abs/1806.02446

    Args:
        logits: `[B, K, H, W]`.
        near: Where the first bin starts, as in training.
        far: Where the last bin ends, as in training.

    Returns:
        The depth `[B, H, W]`, from `near` to `far`.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> logits = torch.tensor([3.0, 1.0, -1.0, -3.0]).view(1, 4, 1, 1)
        >>> sg.nn.ordinal_depth(logits, near=1, far=16)
        tensor([[[4.]]])
    """
    return near * (far / near) ** ((logits > 0).sum(1) / logits.size(1))
