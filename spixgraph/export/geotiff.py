"""Label maps and depth maps with their image's georeference."""

from collections.abc import Sequence

import numpy as np

from spixgraph.core.arrays import as_labels, to_numpy
from spixgraph.core.runs import OUTSIDE
from spixgraph.core.types import ArrayLike
from spixgraph.export.georeference import geotiff_tags
from spixgraph.export.paths import check_not_input
from spixgraph.io.files import PathLike, replacing
from spixgraph.io.labels import seal_of

_NO_DATA_TAG = 42113
_CLEAR_INDEX = 254  # `read_labels` takes 255 for a label, even where it is tagged as no-data.


def write_geotiff(
    path: PathLike, labels: ArrayLike, like: PathLike, *, palette: Sequence[int] | None = None, note: str | None = None
) -> None:
    """Write a label map as a tiled GeoTIFF that lies exactly on its image. `read_labels` gives it back.

    A TIFF's own CRS, and its transform, control points or rational polynomials, are copied with no extra. A world file,
    an `.aux.xml` file or a JPEG 2000 image needs the `geo` extra.

    Args:
        path: The file to write.
        labels: Integers `[H, W]`, whose -1 is no-data. Floats, such as depths, are stored as they are, with NaN for it.
        like: The georeferenced image's file.
        palette: Flat RGB. Labels up to 253 are shown in these colours, and no-data is then stored as 254.
        note: A comment to keep in the file.

    Example:
        >>> import tempfile
        >>> import numpy as np
        >>> import tifffile
        >>> import spixgraph as sg
        >>> tags = [(33550, "d", 3, (30, 30, 0)), (33922, "d", 6, (0, 0, 0, 462405, 1741815, 0))]
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     tifffile.imwrite(f"{folder}/scene.tif", np.zeros((1, 3), np.uint8), extratags=tags)
        ...     sg.export.write_geotiff(f"{folder}/labels.tif", [[0, 1, -1]], f"{folder}/scene.tif")
        ...     sg.read_labels(f"{folder}/labels.tif").tolist()
        [[0, 1, -1]]
    """
    import tifffile

    check_not_input(path, like)
    values, colors = to_numpy(labels), None
    if values.ndim != 2:
        raise ValueError(f"labels has shape {values.shape}. Pass [H, W], or write a volume with write_labels.")
    if not (tags := geotiff_tags(like, values.shape)):
        raise ValueError(f"{like} has no georeference. Write its labels with write_labels.")
    no_data: float = np.nan
    if values.dtype.kind != "f":
        low, high = int(as_labels(values).min()), int(values.max())
        if palette is not None and low >= OUTSIDE and high < _CLEAR_INDEX:
            values, no_data = np.minimum(values.astype(np.uint8), _CLEAR_INDEX), _CLEAR_INDEX
            colors = np.array([*palette, *[0] * 768][:768], np.uint16).reshape(256, 3).T * 257
        else:
            if high >= 2**63:
                raise ValueError(f"the label {high} leaves no -1 for no-data. Renumber the labels.")
            # Not 8 bits, which GDAL before 3.7 reads as unsigned.
            values, no_data = values.astype(np.min_scalar_type(min(low, -1 - high, -129)), copy=False), OUTSIDE
    with replacing(path) as partial:
        tifffile.imwrite(
            partial,
            values,
            photometric="minisblack" if colors is None else "palette",
            colormap=colors,
            compression="zlib",
            compressionargs={"level": 1},
            tile=(256, 256),
            metadata={"note": note, "seal": seal_of(values)},
            extratags=[*tags, (_NO_DATA_TAG, "s", 0, str(no_data), True)],
        )
