"""A model's folder: `model.json` and `weights.safetensors`. `docs/formats.md` describes both."""

import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from spixgraph.io.files import PathLike, read_json, replacing, write_json
from spixgraph.models.hardware import pick_device

FORMAT_VERSION = 1
CONFIG, WEIGHTS = "model.json", "weights.safetensors"
SHIPPED = Path(__file__).with_name("weights")
_loading = threading.Lock()


def save_model(folder: PathLike, config: dict[str, Any], network: nn.Module, half: bool = False) -> None:
    """`half` stores the matrices and filters in 16 bits. Vectors keep their range, which variances need."""
    tensors = network.state_dict()
    narrow = {key: each.half() for key, each in tensors.items() if half and each.ndim > 1 and each.is_floating_point()}
    write_tensors(Path(folder) / WEIGHTS, tensors | narrow)
    write_json(Path(folder) / CONFIG, {"format": "spixgraph-model", "version": FORMAT_VERSION, **config})


def find_model(name_or_folder: PathLike) -> Path:
    """A shipped model's folder by its name, or the given folder. "./accurate" is always a folder."""
    shipped = sorted(path.parent.name for path in SHIPPED.glob(f"*/{CONFIG}"))
    if name_or_folder in shipped:
        return SHIPPED / name_or_folder
    if not (Path(name_or_folder) / CONFIG).is_file():
        raise FileNotFoundError(
            f"{name_or_folder} is neither a shipped model ({', '.join(shipped)}) nor a folder with a {CONFIG}."
        )
    return Path(name_or_folder)


class _Config(dict[str, Any]):
    def __missing__(self, key: str) -> Any:
        raise ValueError(f"the model's {CONFIG} is damaged: it has no {key!r}.")


def read_config(folder: Path) -> dict[str, Any]:
    config = read_json(folder / CONFIG)
    if not isinstance(config, dict) or config.get("format") != "spixgraph-model":
        raise ValueError(f"{folder / CONFIG} does not describe a spixgraph model.")
    if config.get("version") != FORMAT_VERSION:
        raise ValueError(
            f"{folder} has model format {config.get('version')}, and this release reads {FORMAT_VERSION}. "
            "Upgrade spixgraph."
        )
    return _Config(config)


def load_weights(folder: Path, network: nn.Module) -> None:
    try:
        network.load_state_dict(read_tensors(folder / WEIGHTS))
    except RuntimeError as error:
        raise ValueError(f"{folder / WEIGHTS} does not fit the network that {CONFIG} describes.") from error


def shared_network(
    model: PathLike, device: str | None, tasks: tuple[str, ...], make: Callable[..., nn.Module]
) -> nn.Module:
    """`make(folder, config, device)` of a model for one of `tasks`, made once for all images and threads."""
    folder = find_model(model).absolute()
    with _loading:
        return _made(folder, (folder / WEIGHTS).stat().st_mtime_ns, pick_device(device), tasks, make)


@lru_cache(maxsize=8)
def _made(
    folder: Path, written: int, device: torch.device, tasks: tuple[str, ...], make: Callable[..., nn.Module]
) -> nn.Module:
    config = read_config(folder)
    if config["task"] not in tasks:
        raise ValueError(f"{folder} was trained for {config['task']!r}, and not for {' or '.join(map(repr, tasks))}.")
    with torch.random.fork_rng(devices=[]):
        return make(folder, config, device)


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    with replacing(path) as partial:  # `save_file` would make it readable by its owner alone.
        partial.write_bytes(save({key: value.detach().cpu().contiguous() for key, value in tensors.items()}))


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged: {error}") from error
