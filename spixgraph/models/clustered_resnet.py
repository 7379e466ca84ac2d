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

    Args:
        resnet: Its weights are shared, unless `deformable` makes a copy. Its classifier is left out.
        levels: Cluster at this many steps, from conv5_x down to conv2_x: 0 to 4.
        seeds: What a stage's first block gives as seeds: its output ("block"), or its "residual" or
            "identity" branch.
        deformable: Replace the strided convolutions of conv3_x to conv5_x with DCNv2.

    Attributes:
        channels: The width of each stage's output.
    """

    def __init__(self, resnet: Any, levels: int = 2, seeds: str = "block", deformable: bool = False) -> None:
        super().__init__()
        if not all(hasattr(resnet, name) for name in ("conv1", "bn1", "maxpool", *_STAGES)):
            raise ValueError(f"a {type(resnet).__name__} is not a ResNet. Pass one from timm or torchvision.")
        if levels not in range(5):
            raise ValueError(f"levels is {levels!r}. Pass 0 to 4.")
        if seeds not in SEED_BRANCHES:
            raise ValueError(f"seeds is {seeds!r}. Choose from {', '.join(SEED_BRANCHES)}.")
        resnet = copy.deepcopy(resnet) if deformable else resnet
        self.seeds, self.maxpool = seeds, resnet.maxpool
        self.stem = nn.Sequential(resnet.conv1, resnet.bn1, getattr(resnet, "act1", None) or resnet.relu)
        self.stages = nn.ModuleList(getattr(resnet, name) for name in _STAGES)
        widths = [resnet.bn1.num_features, *(_last_norm(getattr(resnet, name)[0]).num_features for name in _STAGES)]
        self.channels = widths[1:]
        self.clusterings = nn.ModuleList(Clustering(widths[at], widths[at + 1]) for at in range(4 - levels, 4))
        self.clusterings.to(resnet.bn1.weight)
        if deformable:
            make_deformable(self.stages)
        self.training = resnet.training

    def forward(self, images: Tensor, hard: bool = False) -> Encoded:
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
