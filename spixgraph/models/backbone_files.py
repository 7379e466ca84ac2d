"""Where a backbone's pretrained weights are, and which weights they are. Importing this loads no torch."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from spixgraph.io.files import PathLike

_FILE = "model.safetensors"


class Pin(NamedTuple):
    revision: str
    digest: str


# The backbones of the shipped models, the named recipes and the tasks' defaults.
PINS = {
    "mobilenetv3_large_100.ra_in1k": Pin(
        "96f46a1c52932f27492dff66c72378eb99b443a7", "bcbc1016c7598195eefca92f8e9619b7129f60e963bf763ce72e829a5cf3de6a"
    ),
    "resnet18.a1_in1k": Pin(
        "491b427b45c94c7fb0e78b5474cc919aff584bbf", "360bb78861eb99867252cac854a49f3d31afceb2d286e7d12eadc79a670fd3ee"
    ),
    "vit_small_patch14_dinov2.lvd142m": Pin(
        "4610ca143709d58a633b6397a74412c2c3842454", "20e5660d36928f3b6a47105bca4c04550facbc109d9e700e610ad5f93b2816a4"
    ),
}


def backbone_digest(name: str, folder: PathLike | None = None) -> str:
    """The SHA-256 of the tensors that `name` is loaded with, from `folder` or else from the hub.

    A file is read once for as long as it is unchanged. A pinned backbone without a folder needs no download.
    """
    if folder is None and name in PINS:
        return PINS[name].digest
    file = backbone_file(name, folder)
    with loading(name, folder):
        return _digest_through_timm(name) if file is None else _digest_of(file)


def backbone_file(name: str, folder: PathLike | None = None) -> Path | None:
    """The file of weights, downloaded if need be. None for the few that only timm knows how to fetch."""
    import timm

    if not timm.is_model(name):
        raise ValueError(f"{name!r} is not a timm model. Pass a name such as 'resnet18.a1_in1k'.")
    if folder is not None:
        file = Path(folder) / _FILE
        if not file.is_file():
            raise OSError(f"{file} does not exist. It should hold the weights of {name}.")
        return file
    with loading(name, None):
        source = timm.get_pretrained_cfg(name)
        if source is None or not source.hf_hub_id or source.hf_hub_filename:
            return None
        pin = PINS.get(source.hf_hub_id.removeprefix("timm/"))
        fetched = _download(source.hf_hub_id, pin and pin.revision)
        if fetched and pin:
            _check_download(fetched, pin)
    return fetched


@contextmanager
def loading(name: str, folder: PathLike | None, fetched: bool = False) -> Iterator[None]:
    """Makes any failure a plain `OSError`, which stops a whole job where one bad image would not."""
    try:
        yield
    except Exception as error:  # The hub's client, the network and the file's reader each have their own.
        reason = str(error).strip().partition("\n")[0]
        if folder is not None:
            raise OSError(f"cannot load {Path(folder) / _FILE} as {name}: {reason}") from error
        if fetched and not isinstance(error, OSError):
            raise OSError(f"cannot use {name} as a backbone: {reason} Pass another timm model.") from error
        raise OSError(
            f"could not download the backbone {name} from the Hugging Face hub. Check the connection, or "
            f"save {_FILE} from {_address(name)} in a folder and name that "
            f"folder with backbone_folder= (--backbone-folder). The cause: {reason}"
        ) from error


def other_weights(name: str, folder: PathLike | None, wanted: str) -> ValueError:
    """The refusal for something that was made with the digest `wanted`, which these weights lack."""
    found = f"the Hugging Face hub's {name}" if folder is None else Path(folder) / _FILE
    pinned = name in PINS and PINS[name].digest == wanted
    return ValueError(
        f"{found} has other weights than the backbone that the model was trained with (digest {wanted[:16]}). "
        + (
            f"Leave out backbone_folder (--backbone-folder), or save {_FILE} from {_address(name)} in it."
            if pinned
            else f"Name the folder with that {_FILE} in backbone_folder= (--backbone-folder)."
        )
    )


def _address(name: str) -> str:
    return f"https://huggingface.co/timm/{name}" + (f"/tree/{PINS[name].revision}" if name in PINS else "")


@cache  # Also so that an upload cannot come between taking the digest and loading.
def _download(repository: str, revision: str | None) -> Path | None:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repository, _FILE, revision=revision))
    except errors.RemoteEntryNotFoundError:
        if revision:
            raise
        return None


def _check_download(file: Path, pin: Pin) -> None:
    from safetensors import SafetensorError

    with suppress(SafetensorError):
        if _digest_of(file) == pin.digest:
            return
    _download.cache_clear()
    raise OSError(f"{file.resolve()} is damaged: it does not have the pinned digest. Delete it and try again.")


def _digest_of(file: Path) -> str:
    status = file.stat()
    return _read_digest(file.absolute(), (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=32)
def _read_digest(file: Path, stamp: tuple[int, ...]) -> str:
    from safetensors.torch import load_file

    from spixgraph.models.checksums import tensors_digest

    return tensors_digest(load_file(file))


@cache
def _digest_through_timm(name: str) -> str:
    import timm
    import torch

    from spixgraph.models.checksums import tensors_digest

    with torch.random.fork_rng(devices=[]):
        return tensors_digest(timm.create_model(name, pretrained=True).state_dict())
