import numpy as np
import pytest
import rasterio
import tifffile
from georeferenced import PLACES, placing, save_scene
from helpers import save
from rasterio.rpc import RPC

import spixgraph as sg

IMAGE = np.zeros((2, 3, 1), np.uint8)


def stored(path):
    with rasterio.open(path) as file:
        return file.read(1, masked=True)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("high", [253, 255, 2**15, 2**31])
def test_it_keeps_the_georeference_and_marks_no_data(place, high, tmp_path):
    source, labels = save_scene(tmp_path, place, IMAGE), np.array([[0, -1, high], [1, 1, -1]])
    sg.export.write_geotiff(path := tmp_path / "a.tif", labels, source, palette=[0, 0, 0, 9, 8, 7])
    assert placing(path) == placing(source)
    np.testing.assert_array_equal(stored(path).astype(int).filled(-1), labels)
    np.testing.assert_array_equal(stored(path).mask, labels < 0)
    np.testing.assert_array_equal(sg.read_labels(path), labels)
    if high == 253:
        with rasterio.open(path) as file:
            assert file.colormap(1)[1] == (9, 8, 7, 255)


def test_depths_stay_floats(tmp_path):
    source = save_scene(tmp_path, "north up", IMAGE, endianness="big", bigtiff="yes")
    sg.export.write_geotiff(tmp_path / "a.tif", np.array([[0.5, np.nan, 2]] * 2, np.float32), source)
    assert stored(tmp_path / "a.tif").tolist() == [[0.5, None, 2]] * 2
    assert placing(tmp_path / "a.tif") == placing(source)


def test_a_world_file_counts(tmp_path):
    source = save(tmp_path / "a.jpg", IMAGE[..., 0])
    (tmp_path / "a.jgw").write_text("2\n0\n0\n-2\n101\n199\n")
    sg.export.write_geotiff(tmp_path / "b.tif", IMAGE[..., 0], source)
    assert placing(tmp_path / "b.tif")[1] == rasterio.Affine(2, 0, 100, 0, -2, 200)


def test_rational_polynomials_count(tmp_path):
    one, east, south = np.eye(20)[:3] * [[1], [1], [-1]]
    scales = {"height": (0, 1), "lat": (50, 0.01), "long": (8, 0.01), "line": (0.5, 1), "samp": (1, 1.5)}
    fields = {f"{key}_{end}": pair[end == "scale"] for key, pair in scales.items() for end in ("off", "scale")}
    rpcs = RPC(**fields, line_num_coeff=south, line_den_coeff=one, samp_num_coeff=east, samp_den_coeff=one)
    source = save_scene(tmp_path, "north up", IMAGE, crs=None, transform=None, rpcs=rpcs)
    sg.export.write_geotiff(tmp_path / "a.tif", IMAGE[..., 0], source)
    assert placing(tmp_path / "a.tif") == placing(source)
    assert sg.export.polygons(IMAGE[..., 0], like=source)[0].bounds == pytest.approx((7.99, 49.99, 8.01, 50.01))


def test_it_refuses_what_would_be_lost_or_misplaced(tmp_path):
    source, plain = save_scene(tmp_path, "north up", IMAGE), save(tmp_path / "a.png", IMAGE[..., 0])
    tags = [(33922, "d", 6, (0, 0, 0, 5, 5, 0)), (33550, "d", 3, (1, 1, 0)), (274, "H", 1, 3)]
    tifffile.imwrite(turned := tmp_path / "turned.tif", IMAGE[..., 0], extratags=tags)
    for path, labels, like, message in (
        (source, IMAGE[..., 0], source, "would replace the input"),
        (tmp_path / "b.tif", [[0]], source, "is 1x1"),
        (tmp_path / "b.tif", IMAGE[..., 0], plain, "no georeference"),
        (tmp_path / "b.tif", IMAGE[..., 0], turned, "Orientation"),
    ):
        with pytest.raises(ValueError, match=message):
            sg.export.write_geotiff(path, labels, like)


def test_landsat(real_data, tmp_path):
    source = real_data / "Landsat/LE70220491999322EDC01_stack.gtif"
    labels = sg.superpixels.slic(source, 50)
    sg.export.write_geotiff(tmp_path / "a.tif", labels, source)
    assert placing(tmp_path / "a.tif") == placing(source)
    np.testing.assert_array_equal(stored(tmp_path / "a.tif").filled(-1), labels)
