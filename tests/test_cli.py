import csv
import json
import shutil
import sys

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
import tifffile
from georeferenced import PLACES, placing, save_scene
from helpers import run_python, save, scene
from PIL import Image
from pycocotools.coco import COCO
from rasterio.features import rasterize

import spixgraph as sg


@pytest.fixture
def segment(cli, merge_model, tmp_path):
    return lambda *arguments, output=tmp_path / "out": cli("segment", *arguments, "-o", output, "--model", merge_model)


def written(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.*"))


def test_help_and_import_load_no_torch():
    code = "import sys, spixgraph.cli as c; c.app(['train', '--help'], standalone_mode=False); print(list(sys.modules))"
    printed = run_python(code)
    assert "--epochs" in printed
    assert "'torch'" not in printed
    assert "'numba'" not in printed


def test_a_second_process_compiles_nothing():
    sg.superpixels.slic(scene(0)[0])
    code = """
import numpy, numba.core.event, spixgraph
with numba.core.event.install_recorder("numba:compile") as compiled:
    spixgraph.superpixels.slic(numpy.zeros((9, 9, 3), "uint8"))
print(len(compiled.buffer))
"""
    assert run_python(code).strip() == "0"


def test_segment_writes_a_lossless_map_and_an_overlay(segment, merge_model, tmp_path):
    image = scene(40)[0]
    for name in ("a.png", "a.bmp", "x/b.v2.png", "y/b.v2.png"):
        save(tmp_path / "in" / name, image)
    assert segment(tmp_path / "in", "--regions", 7).status == 0
    stems = ("a.bmp", "a.png", "x/b.v2", "y/b.v2")
    assert written(tmp_path / "out") == [stem + end for stem in stems for end in (".overlay.jpg", ".png")]
    expected = sg.Segmenter.from_pretrained(merge_model)(image, n_regions=7)
    np.testing.assert_array_equal(sg.read_labels(tmp_path / "out/x/b.v2.png"), expected)


def test_segment_replaces_only_its_own_result_for_the_same_image(segment, tmp_path):
    first, second = (save(tmp_path / folder / "a.png", scene(seed)[0]) for seed, folder in enumerate("xy"))
    assert "would replace that of" in segment(first, second).err
    assert "would replace the input" in segment(first, "--overwrite", output=first.parent).err
    assert [segment(first).status, segment(first, "--threshold", 0.1).status] == [0, 0]
    assert "is not a result for" in segment(second).err
    assert segment(second, "--overwrite").status == 0
    np.testing.assert_array_equal(sg.read_image(first), scene(0)[0])


def test_results_inside_the_input_folder_are_not_taken_for_images(segment, tmp_path):
    save(tmp_path / "a.jpg", scene(0)[0])
    assert [segment(tmp_path).status, segment(tmp_path).status] == [0, 0]
    assert written(tmp_path / "out") == ["a.overlay.jpg", "a.png"]


def test_segment_names_bad_input_and_does_the_rest(segment, tmp_path):
    good, cut = (save(tmp_path / name, scene(0)[0]) for name in ("good.jpg", "cut.jpg"))
    cut.write_bytes(cut.read_bytes()[:900])
    for arguments, message in (
        ((tmp_path / "gone.jpg",), "gone.jpg does not exist"),
        ((good, "--regions", 0), "n_regions is 0"),
        ((good, "--regions", 2, "--threshold", 0.5), "Pass one of them"),
        ((cut, good), "truncated"),
    ):
        result = segment(*arguments)
        assert result.status == 1
        assert message in result.err
    assert written(tmp_path / "out") == ["good.overlay.jpg", "good.png"]


@pytest.mark.parametrize("kind", ["tif", "coco", "geojson", "gpkg"])
def test_each_format_replaces_only_its_own_result_and_outlives_a_bad_image(kind, segment, tmp_path):
    first, second = (save(tmp_path / folder / "a.png", scene(seed)[0]) for seed, folder in enumerate("xy"))
    (bad := tmp_path / "0.tif").write_bytes(b"II*\0 cut short")
    result = tmp_path / "out" / ("coco.json" if kind == "coco" else f"a.{kind}")
    assert "1 of 2" in segment(bad, first, "--format", kind).out
    assert written(tmp_path / "out") == sorted([result.name, "a.overlay.jpg"])
    assert [segment(first).status, segment(first, "--format", kind, "--regions", 2).status] == [0, 0]
    (tmp_path / "out/a.overlay.jpg").unlink()
    assert f"{result} exists, and is not a result" in segment(second, "--format", kind).err
    for content in (b"", b"[1]", b'{"images": [], "features": [\n]}'):
        result.write_bytes(content)
        assert "is not a result" in segment(first, "--format", kind).err
        assert result.read_bytes() == content
    assert segment(first, "--format", kind, "--overwrite").status == 0


def test_an_overlay_is_ours_by_its_note_or_by_the_label_map_beside_it(segment, tmp_path):
    image = save(tmp_path / "a.png", scene(0)[0])
    save(tmp_path / "out/a.overlay.jpg", scene(1)[0])
    assert "a.overlay.jpg exists" in segment(image, "--format", "geojson").err
    assert segment(image, "--overwrite").status == 0
    save(tmp_path / "out/a.overlay.jpg", scene(1)[0])
    assert segment(image, "--format", "geojson").status == 0


def test_a_georeferenced_image_gives_georeferenced_results(segment, tmp_path, monkeypatch):
    image = scene(0)[0].clip(1)
    image[:9, :20] = 0
    source = save_scene(tmp_path / "in", "turned", image, nodata=0)
    cut = "--threshold", 0, "--min-size", 150
    assert segment(source, *cut, "--format", "gpkg").status == 0
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "rasterio", None)
        assert segment(source, *cut).status == 0
        assert 'pip install ".[geo]"' in segment(source, "--format", "geojson").err
    assert written(tmp_path / "out") == ["scene.gpkg", "scene.overlay.jpg", "scene.tif"]
    assert placing(tmp_path / "out/scene.tif") == placing(source)
    with rasterio.open(tmp_path / "out/scene.tif") as file:
        labels = file.read(1, masked=True)
    np.testing.assert_array_equal(labels.mask, image[..., 0] == 0)
    about, _, shapes, columns = pyogrio.raw.read(tmp_path / "out/scene.gpkg")
    label, area = (columns[about["fields"].tolist().index(name)] for name in ("label", "area"))
    pairs = zip(shapely.from_wkb(shapes), label.tolist(), strict=True)
    np.testing.assert_array_equal(rasterize(pairs, labels.shape, -1, transform=PLACES["turned"][1]), labels.data)
    assert area.min() >= 150


@pytest.mark.parametrize("suffix", [".nii.gz", ".zarr", ".h5", ".npy"])
def test_an_array_keeps_its_container(suffix, segment, tmp_path):
    sg.write_labels(source := tmp_path / f"in/a.b{suffix}", scene(0)[0][..., 0])
    assert [segment(source.parent, "--regions", 3).status, segment(source, "--regions", 4).status] == [0, 0]
    assert {each.name for each in (tmp_path / "out").iterdir()} == {source.name, "a.b.overlay.jpg"}
    assert sg.read_labels(tmp_path / "out" / source.name).max() == 3
    assert "would replace the input" in segment(source, "--overwrite", output=source.parent).err
    sg.write_labels(tmp_path / "out" / source.name, [[0]])
    assert "is not a result" in segment(source).err


def test_a_volume_keeps_its_spacing_and_has_no_polygons(cli, tmp_path):
    volume, model = scene(0)[0][:16, :16].transpose(2, 0, 1).repeat(2, 0), tmp_path / "model"
    tifffile.imwrite(source := tmp_path / "a.tif", volume, imagej=True, metadata={"axes": "ZYX", "spacing": 3})
    recipe = sg.Recipe(12, volume=True)
    sg.training.train(
        "merge", [(source, volume // 128)] * 2, model, recipe=recipe, variants=1, epochs=1, progress=False
    )
    arguments = "segment", source, "-o", tmp_path / "out", "--model", model, "--regions", 3
    assert [cli(*arguments).status, cli(*arguments, "--format", "tif").status] == [0, 0]
    assert sg.io.read_spacing(tmp_path / "out/a.tif") == (3, 1, 1)
    expected = sg.Segmenter.from_pretrained(model)(source, n_regions=3)
    np.testing.assert_array_equal(sg.read_labels(tmp_path / "out/a.tif", volume=True), expected)
    assert "cannot hold this model's volumes" in cli(*arguments, "--format", "gpkg").err


def test_predict_exports_classes_with_their_names_scores_and_colours(cli, scenes, tmp_path):
    model, images, out = tmp_path / "model", scenes / "images/test", tmp_path / "out"
    sg.training.train("nodes", scenes, model, recipe=sg.Recipe(20), variants=1, epochs=1, progress=False)
    record = json.loads((model / "model.json").read_text())
    names = [f"kind {each}" for each in record["classes"]]
    (model / "model.json").write_text(json.dumps(record | {"class_names": names, "palette": [0, 0, 255] * 256}))
    for kind in ("png", "geojson", "coco"):
        assert cli("predict", model, images, "-o", out, "--format", kind).status == 0
    labels, coco = sg.read_labels(out / "016.png"), COCO(out / "coco.json")
    sure = sg.Predictor.from_pretrained(model).probabilities(images / "016.png").max(-1)
    regions = json.loads((out / "016.geojson").read_text())["features"]
    assert sum(each["area"] for each in coco.imgToAnns[16]) == labels.size
    for each, region in zip(coco.imgToAnns[16], regions, strict=True):
        inside = rasterize([region["geometry"]], labels.shape) > 0
        assert set(labels[inside]) == {each["category_id"]} == {region["properties"]["class"]}
        assert coco.cats[each["category_id"]]["name"] == region["properties"]["class_name"] == f"kind {each['label']}"
        assert each["score"] == pytest.approx(sure[inside].mean())
    tint = sg.read_image(out / "016.overlay.jpg") - sg.read_image(images / "016.png") * (165 / 255)
    np.testing.assert_allclose(np.median(tint, (0, 1)), (0, 0, 90), atol=10)

    truth = shutil.copy(out / "coco.json", tmp_path / "truth.json")
    truth.write_text(truth.read_text().replace('"id":16}', '"id":500}').replace("017.png", "other.png"))
    arguments = "predict", model, images, "-o", out, "--coco-ids"
    assert "Pass --format coco too" in cli(*arguments, truth).err
    assert "would replace the input" in cli(*arguments, out / "coco.json", "--format", "coco").err
    assert "lists no images of this name" in cli(*arguments, truth, "--format", "coco").err
    assert list(COCO(out / "coco.json").imgs) == [500, 18]


@pytest.mark.parametrize("labels", [[["a", "=b"], ["a"]], [{"a": 1.0, "=b": 5.0}, {"a": 2.0, "=b": 3.0}]])
def test_predict_gives_a_column_to_each_label_or_number(labels, cli, tmp_path):
    image, model = save(tmp_path / "a.png", scene(0)[0]), tmp_path / "model"
    rows = [{"image": image, "label": label} for label in labels * 2]
    sg.training.train("graphs", rows, model, recipe=sg.Recipe(9), variants=1, epochs=1, progress=False)
    assert "Leave out --format" in cli("predict", model, image, "-o", tmp_path / "out", "--format", "png").err
    assert cli("predict", model, image, "-o", tmp_path / "out").status == 0
    (row,) = csv.DictReader((tmp_path / "out/predictions.csv").read_text().splitlines())
    predictor = sg.Predictor.from_pretrained(model)
    expected = predictor(image)
    if isinstance(expected, list):
        expected = dict(zip(predictor.classes, predictor.probabilities(image), strict=True))
    assert [float(row["a"]), float(row["'=b"])] == pytest.approx([expected["a"], expected["=b"]], abs=1e-4)


def test_demo_draws_three_pictures_of_each_photograph(cli, merge_model, tmp_path):
    result = cli("demo", "-o", tmp_path, "--model", merge_model)
    assert "coffee: 60 superpixels" in result.out
    assert len(written(tmp_path)) == 12
    assert Image.open(tmp_path / "coffee-segments.png").size == (600, 400)


def test_show_draws_an_image_or_a_stored_graph(cli, scenes, tmp_path):
    image, picture = scenes / "images/train/000.png", tmp_path / "a.png"
    assert "Drew 12 nodes" in cli("show", image, "-o", picture, "--segments", 12, "--boundaries").out
    expected = sg.viz.draw_boundaries(image, sg.superpixels.slic(image, 12))
    np.testing.assert_array_equal(sg.read_image(picture), expected)
    assert "is the input" in cli("show", image, "-o", image, "--overwrite").err
    cli("build", scenes, "-o", tmp_path / "graphs", "--segments", 9)
    arguments = "show", tmp_path / "graphs", "-o", picture, "--index", 2, "--nodes", "y", "--edges", "contrast"
    assert "--overwrite" in cli(*arguments).err
    assert cli(*arguments, "--overwrite").status == 0
    assert Image.open(picture).size == (1420, 900)
