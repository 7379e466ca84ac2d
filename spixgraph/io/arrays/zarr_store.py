"""Zarr 2 and 3 in a folder, and OME-Zarr (https://ngff.openmicroscopy.org), by zarr-python."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spixgraph.core.extras import need
from spixgraph.io.arrays.stored import NOTE, Stored, chosen, could_be_image, named_axes, spacing_by_axis


class _Header(NamedTuple):
    """The version of Zarr, and for OME-Zarr each axis's entry and translation by its letter."""

    version: int
    axes: dict[str, dict[str, Any]]
    translation: dict[str, float]


@contextmanager
def opened(file: Path, key: str) -> Iterator[Stored]:
    zarr = need("zarr", "bio")
    key, node = chosen(dict(_images(zarr, _open(zarr, file / key), key)), key, file)
    if isinstance(node, zarr.Group):
        level = _multiscale(node)["datasets"][0]["path"]  # The standard puts the finest first.
        yield _level(node, node[level], level, key)
        return
    above, _, level = key.rpartition("/")
    group = _open(zarr, file / above) if key and has_metadata(file / above) else None
    if any(each["path"] == level for each in _multiscale(group).get("datasets", ())):
        yield _level(group, node, level, above)
    else:
        yield _plain(node, key)


def _open(zarr: Any, folder: Path) -> Any:
    if not has_metadata(folder):
        raise ValueError("it is no Zarr array or group: it has no zarr.json, .zarray or .zgroup.")
    return zarr.open(zarr.storage.LocalStore(folder, read_only=True), mode="r")


def has_metadata(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def _multiscale(group: Any) -> dict[str, Any]:
    attributes = {} if group is None else group.attrs
    return (attributes.get("ome", attributes).get("multiscales") or [{}])[0]


def _images(zarr: Any, node: Any, key: str) -> Iterator[tuple[str, Any]]:
    """A pyramid counts as one, with any label maps inside it."""
    if isinstance(node, zarr.Array):
        yield from [(key, node)] * could_be_image(node.shape, node.dtype)
    elif _multiscale(node):
        yield key, node
    else:
        for name, member in (*node.arrays(), *node.groups()):
            yield from _images(zarr, member, f"{key}/{name}".lstrip("/"))


def _plain(array: Any, key: str) -> Stored:
    metadata = array.metadata.to_dict()
    if "pickle" in repr([metadata.get(name) for name in ("filters", "compressor", "codecs")]).lower():
        raise ValueError("its chunks are pickles, and loading one can run code. Save it with another codec.")
    axes = named_axes(metadata.get("dimension_names") or array.attrs.get("_ARRAY_DIMENSIONS"))
    header = _Header(array.metadata.zarr_format, {}, {})
    return Stored(array.shape, array.dtype, lambda: array[...], key, axes, header=header).with_attributes(array.attrs)


def _level(group: Any, array: Any, level: str, key: str) -> Stored:
    stored, multiscale = _plain(array, key), _multiscale(group)
    # Before version 0.3 there were always five axes, and before 0.4 they were only names.
    entries = [e if isinstance(e, dict) else {"name": e} for e in multiscale.get("axes", "tczyx"[-array.ndim :])]
    axes = named_axes(e["type"] if e.get("type") in ("time", "channel") else e["name"] for e in entries)
    stored.note = group.attrs.get(NOTE)
    if axes is None or len(axes) != array.ndim:
        return stored
    dataset = next(each for each in multiscale["datasets"] if each["path"] == level)
    steps = [step for owner in (dataset, multiscale) for step in owner.get("coordinateTransformations", ())]
    scale, translation = np.ones(array.ndim), np.zeros(array.ndim)
    for step in steps:
        scale, translation = scale * step.get("scale", 1), translation * step.get("scale", 1)
        translation = translation + step.get("translation", 0)
    stored.axes = axes
    stored.spacing = spacing_by_axis(axes, scale.tolist(), [each.get("unit") for each in entries]) if steps else None
    described = {name: {**each, "scale": step} for name, each, step in zip(axes, entries, scale.tolist(), strict=True)}
    stored.header = _Header(stored.header.version, described, dict(zip(axes, translation.tolist(), strict=True)))
    return stored


def write(path: Path, values: np.ndarray, note: str | None, source: Stored) -> None:
    zarr = need("zarr", "bio")
    header = source.header if isinstance(source.header, _Header) else _Header(3, {}, {})
    values, order, attributes = source.laid_out(values)
    attributes = {name: np.asarray(value).tolist() for name, value in attributes.items()}
    noted, key = {} if note is None else {NOTE: note}, source.key
    options = {"store": zarr.storage.LocalStore(path), "zarr_format": header.version}
    if header.axes:
        zarr.open_group(path=key, mode="a", **options).attrs.update(_pyramid(header, order) | noted)
        key, attributes, noted = f"{key}/0".lstrip("/"), {}, {}
    if header.version == 3:
        options["dimension_names"] = tuple(order)
    else:
        attributes["_ARRAY_DIMENSIONS"] = list(order)
        options["chunk_key_encoding"] = {"name": "v2", "separator": "/"}
    zarr.create_array(name=key or None, data=values, attributes=attributes | noted, **options)


def _pyramid(header: _Header, order: str) -> dict[str, Any]:
    """OME-Zarr's attributes for one level of labels."""
    known = [header.axes.get(name, {}) for name in order]
    axes = [
        {"name": name, "type": "space", **({"unit": each["unit"]} if "unit" in each else {})}
        for name, each in zip(order, known, strict=True)
    ]
    steps = [
        {"type": "scale", "scale": [each.get("scale", 1.0) for each in known]},
        {"type": "translation", "translation": [header.translation.get(name, 0.0) for name in order]},
    ]
    multiscale = {"axes": axes, "datasets": [{"path": "0", "coordinateTransformations": steps}]}
    if header.version == 2:
        return {"multiscales": [{"version": "0.4", **multiscale}]}
    return {"ome": {"version": "0.5", "multiscales": [multiscale]}}
