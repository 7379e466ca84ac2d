"""A model's folder: `model.json` and `weights.safetensors`. `docs/formats.md` describes both."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from spixgraph.core.fingerprint import digest
from spixgraph.io.files import PathLike, file_digest, read_json, replacing, write_json
from spixgraph.models.borrowed import backbone_digests, check_backbones

FORMAT_VERSION = 2
CONFIG, WEIGHTS = "model.json", "weights.safetensors"
SHIPPED = Path(__file__).with_name("weights")
EDITABLE = ("threshold", "merging", "gates", "class_names", "palette")
_NEXT_CONFIG = ".next-model.json"


def save_model(folder: PathLike, config: dict[str, Any], network: nn.Module, half: bool = False) -> None:
    """`half` stores the matrices and filters in 16 bits. Vectors keep their range, which variances need."""
    tensors = network.state_dict()
    narrow = {key: each.half() for key, each in tensors.items() if half and each.ndim > 1 and each.is_floating_point()}
    folder = Path(folder)
    if _config_file(folder).name == _NEXT_CONFIG:
        (folder / _NEXT_CONFIG).replace(folder / CONFIG)
    # Two files cannot change at once. So the new record waits beside the old, and the weights tell which one holds.
    with replacing(folder / WEIGHTS) as partial:
        partial.write_bytes(_packed(tensors | narrow))
        write_json(folder / _NEXT_CONFIG, sealed(config, file_digest(partial), backbone_digests(network)))
    (folder / _NEXT_CONFIG).replace(folder / CONFIG)


def sealed(config: dict[str, Any], weights: str, backbones: dict[str, str]) -> dict[str, Any]:
    """What `model.json` holds: `config` with its format and checksums."""
    header = {"format": "spixgraph-model", "version": FORMAT_VERSION}
    record = json.loads(json.dumps(header | config | header))
    return record | {"checksums": {"config": _config_digest(record), "weights": weights, "backbones": backbones}}


def _config_digest(record: dict[str, Any]) -> str:
    return digest({key: value for key, value in record.items() if key not in (*EDITABLE, "checksums")})


def _config_file(folder: Path) -> Path:
    """`model.json`, unless a save was killed after it replaced the weights."""
    with suppress(FileNotFoundError):
        if read_json(folder / _NEXT_CONFIG)["checksums"]["weights"] == file_digest(folder / WEIGHTS):
            return folder / _NEXT_CONFIG
    return folder / CONFIG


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


def read_config(folder: Path) -> dict[str, Any]:
    """The checked content of `model.json`, without its checksums."""
    return _read_record(folder)[0]


def _read_record(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    path = _config_file(folder)
    record = read_json(path)
    if not isinstance(record, dict) or record.get("format") != "spixgraph-model":
        raise ValueError(f"{path} does not describe a spixgraph model.")
    if record.get("version") not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"{folder} has model format {record.get('version')}, and this release reads 1 to {FORMAT_VERSION}. "
            "Upgrade spixgraph."
        )
    match checksums := record.pop("checksums", None):
        case None if record["version"] == 1:
            return record, {"weights": None, "backbones": {}}
        case {"config": found, "weights": _, "backbones": dict()} if found in (None, _config_digest(record)):
            return record, checksums
    raise ValueError(
        f"{path} is damaged or was edited: it does not fit its checksum. Restore it. You may edit "
        f'{", ".join(EDITABLE)}; to edit more, set "config" under "checksums" to null.'
    )


def check_model(folder: Path) -> dict[str, str]:
    """Refuse files that have changed since they were saved. Gives the digests of the backbones that they need."""
    checksums = _read_record(folder)[1]
    if checksums["weights"] is not None and checksums["weights"] != file_digest(folder / WEIGHTS):
        way_out = (
            "Install spixgraph again" if folder.parent == SHIPPED else "Restore both from one copy, or train again"
        )
        raise ValueError(
            f"{folder / WEIGHTS} is damaged or from another model: it does not fit the checksum in {CONFIG}. {way_out}."
        )
    return checksums["backbones"]


def load_weights(folder: Path, network: nn.Module) -> None:
    """Refuses damaged files, and a network that was built on other pretrained weights."""
    check_backbones(network, check_model(folder))
    try:
        network.load_state_dict(read_tensors(folder / WEIGHTS))
    except RuntimeError as error:
        raise ValueError(f"{folder / WEIGHTS} does not fit the network that {CONFIG} describes.") from error


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    with replacing(path) as partial:  # `save_file` would make it readable by its owner alone.
        partial.write_bytes(_packed(tensors))


def _packed(tensors: dict[str, Tensor]) -> bytes:
    """Of copies, since safetensors refuses the shared memory of tied weights."""
    return save(
        {key: value.detach().cpu().clone(memory_format=torch.contiguous_format) for key, value in tensors.items()}
    )


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged: {error}") from error
