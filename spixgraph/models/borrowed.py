"""The pretrained weights that a network uses without storing them."""

from collections.abc import Mapping
from typing import NamedTuple

from torch import nn

from spixgraph.models.backbone_files import other_weights


class Borrowed(NamedTuple):
    """The attribute `borrowed` of a module whose pretrained weights are outside its state."""

    name: str
    digest: str
    folder: str | None


def backbone_digests(network: nn.Module) -> dict[str, str]:
    return {each.name: each.digest for each in _borrowed(network)}


def check_backbones(network: nn.Module, recorded: Mapping[str, str]) -> None:
    """Refuse a network whose backbones are not those that `backbone_digests` recorded."""
    for each in _borrowed(network):
        if recorded.get(each.name) not in (None, each.digest):
            raise other_weights(each.name, each.folder, recorded[each.name])


def _borrowed(network: nn.Module) -> list[Borrowed]:
    return [found for module in network.modules() if isinstance(found := vars(module).get("borrowed"), Borrowed)]
