"""A ResNet that also says how its pixels cluster at each downsampling step."""

import copy
import threading
from typing import Any, NamedTuple

from torch import Tensor, nn

from spixgraph.models.deformable import make_deformable
from spixgraph.nn.candidates import grid_of
from spixgraph.nn.clustering import Clustering

SEED_BRANCHES = ("block", "residual", "identity")
_STAGES = ("layer1", "layer2", "layer3", "layer4")


class Encoded(NamedTuple):
    stages: list[Tensor]  # The outputs of conv2_x to conv5_x.
    assignments: list[Tensor]  # `[B, 9, h, w]` with cells of 2, the coarsest first, as `decode` takes them.


class ClusteredResNet(nn.Module):
    """Adds clustering to a timm or torchvision ResNet, and leaves its forward path as it is.

    At a downsampling step, `nn.Clustering` assigns each pixel before the step to the nine nearest pixels after it,
    the seeds. `nn.decode` can then upsample a prediction along those clusters.

    Paper: Suzuki, 2021, https://arxiv.org/abs/2103.03435

    Args:
        resnet: Its weights are shared, unless `deformable` makes a copy. Its classifier is left out.
        levels: Cluster at this many of its four stages, from the last one back: 0 to 4.
        seeds: What a stage's first block gives as seeds: its output ("block"), or its "residual" or
            "identity" branch.
        deformable: Make the strided convolutions of the last three stages deformable (DCNv2).

    Attributes:
        channels: The width of each stage's output.

    Example:
        >>> import timm
        >>> import torch
        >>> import spixgraph as sg
        >>> encoder = sg.models.ClusteredResNet(timm.create_model("resnet18"), levels=2).eval()
        >>> stages, assignments = encoder(torch.rand(1, 3, 64, 64))
        >>> stages[-1].shape, sg.nn.decode(stages[-1], assignments).shape
        (torch.Size([1, 512, 2, 2]), torch.Size([1, 512, 8, 8]))
    """

    def __init__(self, resnet: nn.Module, levels: int = 2, seeds: str = "block", deformable: bool = False) -> None:
        super().__init__()
        if not all(hasattr(resnet, name) for name in ("conv1", "bn1", "maxpool", *_STAGES)):
            raise ValueError(f"a {type(resnet).__name__} is not a ResNet. Pass one from timm or torchvision.")
        if levels not in range(5):
            raise ValueError(f"levels is {levels!r}. Pass 0 to 4.")
        if seeds not in SEED_BRANCHES:
            raise ValueError(f"seeds is {seeds!r}. Choose from {', '.join(SEED_BRANCHES)}.")
        host: Any = copy.deepcopy(resnet) if deformable else resnet
        self.seeds, self.maxpool = seeds, host.maxpool
        self.stem = nn.Sequential(host.conv1, host.bn1, getattr(host, "act1", None) or host.relu)
        self.stages = nn.ModuleList(getattr(host, name) for name in _STAGES)
        widths = [host.bn1.num_features, *(_last_norm(getattr(host, name)[0]).num_features for name in _STAGES)]
        self.channels = widths[1:]
        self.clusterings = nn.ModuleList(Clustering(widths[at], widths[at + 1]) for at in range(4 - levels, 4))
        self.clusterings.to(host.bn1.weight)
        if deformable:
            make_deformable(self.stages)
        self.training = resnet.training

    def forward(self, images: Tensor, hard: bool = False) -> Encoded:
        """Run the ResNet, and cluster on the way.

        Args:
            images: `[B, C, H, W]`, normalised as the ResNet expects.
            hard: Give each pixel wholly to its most similar seed.

        Returns:
            A named tuple: `stages`, the four stages' outputs, the finest first; and `assignments`, a map
            `[B, 9, h, w]` for each level, the coarsest first.
        """
        x, encoded = self.stem(images), Encoded([], [])
        stage: Any
        for number, stage in enumerate(self.stages):
            fine, level = x, number - (4 - len(self.clusterings))
            x = self.maxpool(x) if number == 0 else x
            x, seeds = _with_branch(stage[0], x, self.seeds if level >= 0 else "block")
            if level >= 0:
                if seeds.shape[2:] != grid_of(fine.shape[2:], 2):
                    raise ValueError(
                        "this ResNet does not halve every size by rounding up, as clustering needs. Pass images "
                        "whose sides are multiples of 32, or use a plain ResNet."
                    )
                encoded.assignments.insert(0, self.clusterings[level](fine, seeds, hard))
            for block in list(stage)[1:]:
                x = block(x)
            encoded.stages.append(x)
        return encoded


def _last_norm(block: Any) -> Any:
    return block.bn3 if hasattr(block, "bn3") else block.bn2


def _with_branch(block: Any, x: Tensor, branch: str) -> tuple[Tensor, Tensor]:
    """The block's output, and that or the output of one of its branches."""
    if branch == "block":
        out = block(x)
        return out, out
    # In timm, attention may follow the last norm.
    end = block.downsample if branch == "identity" else getattr(block, "se", None) or _last_norm(block)
    if end is None:
        return block(x), x
    by_thread: dict[int, Tensor] = {}  # A copy, because the block adds its branches in place.
    with end.register_forward_hook(lambda _, __, out: by_thread.update({threading.get_ident(): out.clone()})):
        return block(x), by_thread[threading.get_ident()]
