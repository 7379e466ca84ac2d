"""Files that hold arrays and not pictures: NPY, NPZ, HDF5, Zarr and NIfTI. The suffix tells the format.

Each module has `opened(file, key)`, which reads only the header, and `write(path, values, note, source)`.
"""

from contextlib import AbstractContextManager
from pathlib import Path
from types import ModuleType

import numpy as np

from spixgraph.io.arrays import hdf5, nifti, npy, npz, zarr_store
from spixgraph.io.arrays.stored import Stored
from spixgraph.io.files import Container, replacing

_FORMATS: dict[str, ModuleType] = {
    **{".npy": npy, ".npz": npz, ".h5": hdf5, ".hdf5": hdf5},
    **{".zarr": zarr_store, ".nii": nifti, ".nii.gz": nifti},
}


def open_array(container: Container) -> AbstractContextManager[Stored]:
    Path(container.file, container.key if container.suffix == ".zarr" else "").stat()
    return _FORMATS[container.suffix].opened(container.file, container.key)


def write_array(container: Container, values: np.ndarray, note: str | None, source: Stored | None = None) -> None:
    """Write `[H, W]` or `[D, H, W]`, with the key and the geometry of `source`."""
    file, key, suffix = container
    if key:
        raise ValueError(f"cannot write {file / key}: that would replace all of {file}. Name a file of its own.")
    if file.is_dir() and any(file.iterdir()) and not zarr_store.has_metadata(file):
        raise ValueError(f"{file} is a folder that holds no Zarr array. Choose another name.")
    with replacing(file) as partial:
        _FORMATS[suffix].write(partial, values, note, source or Stored(values.shape, values.dtype, values.copy))
        if suffix == ".nii.gz":
            nifti.compress(partial)
