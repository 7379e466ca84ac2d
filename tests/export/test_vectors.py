import json
import sys

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from georeferenced import PLACES, save_scene
from helpers import run_python, save
from random_inputs import SEEDS, oddly_laid_out, random_labels, random_shape
from rasterio import features, warp
from skimage import measure

import spixgraph as sg


def random_map(seed):
    """With holes, pieces, corners that touch, and pixels outside."""
    random = np.random.default_rng(seed)
    labels = random_labels(random, random_shape(random)) if seed % 2 else random.random((23, 37)) < 0.7
    return oddly_laid_out(random, labels * random.choice([1, 7]) - (seed % 3 == 0))


def read(path):
    about, _, geometry, columns = pyogrio.raw.read(path)
    return shapely.from_wkb(geometry), dict(zip(about["fields"], columns, strict=True)), about["crs"]


def painted(shapes, values, shape, transform=rasterio.Affine.identity()):  # noqa: B008
    pairs = zip(shapes, values.tolist(), strict=True)
    return features.rasterize(pairs, shape, -1, transform=transform, dtype="int32") if len(shapes) else -np.ones(shape)


def assert_sound(shapes):
    assert shapely.is_valid(shapes).all()
    assert shapely.coverage_is_valid(shapes)
    for piece in shapely.get_parts(shapes):
        assert piece.exterior.is_ccw
        assert not any(hole.is_ccw for hole in piece.interiors)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("suffix", [".geojson", ".gpkg"])
def test_polygons_are_valid_and_give_the_map_back(seed, suffix, tmp_path):
    labels = random_map(seed)
    segments = sg.export.Segments(labels, semantic=seed % 4 == 0)
    sg.export.write_polygons(path := tmp_path / f"a{suffix}", segments)
    shapes, columns, _ = read(path)
    assert shapely.equals_exact(shapes, sg.export.polygons(segments)).all()
    assert_sound(shapes)
    np.testing.assert_array_equal(painted(shapes, columns.get("label", shapes), labels.shape), labels)
    assert len(shapely.get_parts(shapes)) == measure.label(labels, background=-1, connectivity=1).max()
    np.testing.assert_array_equal(shapely.area(shapes), columns.get("area", []))


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("suffix", [".geojson", ".gpkg"])
def test_georeferenced_polygons_lie_on_their_pixels(place, suffix, tmp_path):
    labels = random_map(0)
    source, (crs, transform) = save_scene(tmp_path, place, np.zeros((*labels.shape, 3), np.uint8)), PLACES[place]
    sg.export.write_polygons(path := tmp_path / f"a{suffix}", labels, like=source)
    shapes, columns, found = read(path)
    assert_sound(shapes)
    assert rasterio.CRS.from_user_input(found) == (crs if suffix == ".gpkg" else "EPSG:4326")
    shapes = shapely.transform(shapes, lambda x, y: warp.transform(found, crs, x, y), interleaved=False)
    np.testing.assert_array_equal(painted(shapes, columns["label"], labels.shape, transform), labels)
    if place == "feet":
        np.testing.assert_allclose(columns["area_m2"], shapely.area(shapes) * 0.3048006**2, 1e-4)
    if suffix == ".geojson":
        assert "crs" not in json.loads(path.read_text())


def test_a_long_side_stays_clear_of_a_hole_beside_it_in_degrees(tmp_path):
    labels = np.zeros((3, 8000), int)
    labels[1, 4000] = 1
    source = save_scene(tmp_path, "north up", np.zeros((3, 8000, 1), np.uint8))
    sg.export.write_polygons(tmp_path / "a.geojson", labels, like=source)
    assert_sound(read(tmp_path / "a.geojson")[0])


@pytest.mark.parametrize(
    ("crs", "message"), [(None, "where on Earth"), ("EPSG:32660", "antimeridian"), ("+proj=ortho +R=9", "WGS 84")]
)
def test_geojson_refuses_what_wgs_84_cannot_hold(crs, message, tmp_path):
    transform = rasterio.Affine(1e5, 0, 6e5, 0, -1e5, 1e6)
    source = save_scene(tmp_path, "north up", np.zeros((2, 4, 1), np.uint8), crs=crs, transform=transform)
    with pytest.raises(ValueError, match=f"{message}.*--format gpkg"):
        sg.export.write_polygons(tmp_path / "a.geojson", np.zeros((2, 4), int), like=source)
    assert list(tmp_path.iterdir()) == [source]
    assert sg.export.polygons(np.zeros((2, 4), int), like=source)[0].bounds == (6e5, 8e5, 1e6, 1e6)


@pytest.mark.parametrize("suffix", [".geojson", ".gpkg"])
def test_names_stay_text_and_features_stay_numbers(suffix, tmp_path):
    names = {3: '=1+1 "%s" \'); DROP TABLE regions; --\n', 4: "Größe 雲"}
    graph = sg.labels_to_graph([[5, 9, 9]], np.array([[0, 255, 255]], np.uint8))
    graph.x[0, 1] = np.nan
    segments = sg.export.Segments(graph, classes=[3, 4], names=names, scores=[0.25, 1])
    sg.export.write_polygons(path := tmp_path / f"a{suffix}", segments, palette=list(range(12)))
    columns = read(path)[1]
    for name, values in sg.export.region_table(segments).items():
        assert columns[name].dtype.kind == values.dtype.kind
        assert columns[name].tolist() == pytest.approx(values.tolist(), nan_ok=True)
    if suffix == ".geojson":
        kinds = [each["properties"]["classification"] for each in json.loads(path.read_bytes())["features"]]
        assert kinds == [{"name": names[3], "color": [9, 10, 11]}, {"name": names[4]}]


def test_bad_input_is_named(tmp_path, monkeypatch):
    source = save_scene(tmp_path, "north up", np.zeros((2, 4, 1), np.uint8))
    for path, labels, like, message in (
        ("a.shp", [[0]], None, "ends in .geojson"),
        ("a.gpkg", [[[0]]], None, "are 2-D"),
        ("a.gpkg", [[0]], source, "is 1x1 but the georeferenced image is 2x4"),
    ):
        with pytest.raises(ValueError, match=message):
            sg.export.write_polygons(tmp_path / path, labels, like=like)
    monkeypatch.setitem(sys.modules, "pyogrio.raw", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[geo\]"'):
        sg.export.write_polygons(tmp_path / "a.gpkg", [[0]])
    assert list(tmp_path.iterdir()) == [source]


def test_plain_exports_load_no_torch_and_no_extra(tmp_path):
    image, scene = (
        save(tmp_path / "a.png", np.zeros((1, 2), np.uint8)),
        save_scene(tmp_path, "north up", np.ones((1, 2, 1))),
    )
    code = f"""
import sys, spixgraph as sg
sg.export.write_polygons("a.geojson", sg.export.Segments([[0, 1]], {str(image)!r}), like={str(image)!r})
sg.export.write_geotiff("a.tif", [[0, 1]], {str(scene)!r})
print({{"torch", "rasterio", "shapely", "pyogrio", "pyproj"}} & set(sys.modules))
"""
    assert run_python(code, cwd=tmp_path).strip() == "set()"
