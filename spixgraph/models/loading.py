"""From a model's folder to its network."""

import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import torch
from torch import nn

from spixgraph.io.files import PathLike
from spixgraph.models.folder import CONFIG, WEIGHTS, find_model, load_weights
from spixgraph.models.hardware import pick_device
from spixgraph.models.record import ModelRecord

MakeNetwork = Callable[[ModelRecord, str | None], nn.Module]  # From a record and a backbone's folder.

_loading = threading.Lock()


def load_network(
    folder: Path, record: ModelRecord, make: MakeNetwork, device: str | None, backbone_folder: PathLike | None = None
) -> nn.Module:
    try:
        with torch.random.fork_rng(devices=[]):  # Building it draws random weights; the caller's seed must hold.
            network = make(record, None if backbone_folder is None else str(backbone_folder))
    except (AttributeError, KeyError, TypeError) as error:
        if record.own_network:
            raise
        raise ValueError(f"{folder / CONFIG} is damaged: {error!r}") from error
    load_weights(folder, network)
    return network.eval().to(pick_device(device))


def shared_network(
    model: PathLike, tasks: tuple[str, ...], make: MakeNetwork, device: str | None, backbone_folder: str | None = None
) -> nn.Module:
    """The network of a model for one of `tasks`, `folded` for speed and loaded once for all images and threads."""
    folder = find_model(model).absolute()
    with _loading:
        return _shared(
            folder, (folder / WEIGHTS).stat().st_mtime_ns, tasks, make, str(pick_device(device)), backbone_folder
        )


@lru_cache(maxsize=8)
def _shared(
    folder: Path, written: int, tasks: tuple[str, ...], make: MakeNetwork, device: str, backbone_folder: str | None
) -> nn.Module:
    record = ModelRecord.read(folder)
    if record.task not in tasks:
        raise ValueError(f"{folder} was trained for {record.task!r}, and not for {' or '.join(map(repr, tasks))}.")
    network = load_network(folder, record, make, device, backbone_folder)
    return getattr(network, "folded", lambda: network)()
