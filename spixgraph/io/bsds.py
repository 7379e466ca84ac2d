"""The ground-truth files of BSDS500."""

from pathlib import Path

import numpy as np

from spixgraph.io.files import PathLike, naming


def read_annotators(path: PathLike) -> list[np.ndarray]:
    """Each annotator's label map in a `groundTruth/*.mat` file."""
    from scipy.io import loadmat

    with naming(path), Path(path).open("rb") as stream:
        content = loadmat(stream, variable_names=["groundTruth"])
        if "groundTruth" not in content:
            raise ValueError("it has no variable groundTruth, as the files of BSDS500 do.")
        return [np.ascontiguousarray(each["Segmentation"][0, 0]) for each in content["groundTruth"].flat]
