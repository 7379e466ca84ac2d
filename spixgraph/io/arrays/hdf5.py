"""HDF5, by h5py. A file can point at other files, and those are never read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from spixgraph.core.extras import need
from spixgraph.io.arrays.stored import DEFAULT_KEY, NOTE, Stored, chosen, could_be_image, named_axes


@contextmanager
def opened(file: Path, key: str) -> Iterator[Stored]:
    h5py = need("h5py", "bio")
    with h5py.File(file, "r") as root:
        key, dataset = chosen(_named(h5py, root, key) or _datasets(h5py, root), key, file)
        if dataset.external or dataset.is_virtual:
            raise ValueError(f"{key!r} keeps its values in other files, which are not followed. Name one of those.")
        axes = named_axes(axis.label for axis in dataset.dims)
        stored = Stored(dataset.shape, dataset.dtype, lambda: dataset[()], key, axes)
        yield stored.with_attributes(dataset.attrs)


def _named(h5py: Any, node: Any, key: str) -> dict[str, Any]:
    """The dataset at `key`, if there is one. It spares a visit to all the others."""
    for name in key.split("/"):
        if not (name and isinstance(node, h5py.Group) and isinstance(node.get(name, getlink=True), h5py.HardLink)):
            return {}
        node = node[name]
    return {key: node} if isinstance(node, h5py.Dataset) and node.shape else {}


def _datasets(h5py: Any, root: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    root.visititems(found.__setitem__)  # It follows only hard links.
    return {name: e for name, e in found.items() if isinstance(e, h5py.Dataset) and could_be_image(e.shape, e.dtype)}


def write(path: Path, values: np.ndarray, note: str | None, source: Stored) -> None:
    values, order, attributes = source.laid_out(values)
    with need("h5py", "bio").File(path, "w") as root:
        dataset = root.create_dataset(source.key or DEFAULT_KEY, data=values, compression="gzip", compression_opts=1)
        dataset.attrs.update(attributes | ({} if note is None else {NOTE: note}))
        for axis, name in zip(dataset.dims, order, strict=True):
            axis.label = name
