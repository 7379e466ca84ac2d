import warnings

import numpy as np
import pytest


@pytest.fixture
def gdal(tmp_path):
    """Writes `[H, W, C]` as GDAL does, and gives the path."""
    rasterio = pytest.importorskip("rasterio")

    def write(image, name="gdal.tif", mask=None, internal=True, tags=None, colormap=None, overviews=(), **options):
        planes = np.atleast_3d(image).transpose(2, 0, 1)
        profile = dict(zip(("count", "height", "width"), planes.shape, strict=True), driver="GTiff", dtype=image.dtype)
        with (
            warnings.catch_warnings(action="ignore"),
            rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal),
            rasterio.open(tmp_path / name, "w", **profile | options) as file,
        ):
            if colormap:
                file.write_colormap(1, colormap)
            file.write(planes)
            file.update_tags(**tags or {})
            if mask is not None:
                file.write_mask(mask)
            if overviews:
                file.build_overviews(overviews)
        return tmp_path / name

    return write
