"""Files that lie among the images and are no part of the dataset, or only name its classes."""

import json

import numpy as np
import pytest
from helpers import save, scene

import spixgraph as sg
from spixgraph.datasets import GraphFolder
from spixgraph.datasets.layouts import open_layout
from spixgraph.datasets.naming import composed
from spixgraph.io.files import RESULT_NOTE

IMAGE, TRUTH = scene(0)
LISTED = [{"id": 1, "file_name": "a.png"}]
CLASSES = [("cats/a.png", None, "cats"), ("dogs/b.png", None, "dogs")]


@pytest.fixture
def pets(tmp_path):
    for name, _, _ in CLASSES:
        save(tmp_path / "pets" / name, IMAGE)
    return tmp_path / "pets"


def samples(source):
    return [(each.name, each.split, each.graph_class) for each in source]


def result(folder, name):
    sg.write_labels(folder / f"{name}.png", TRUTH, note=f"{RESULT_NOTE} 0")
    save(folder / f"{name}.overlay.jpg", IMAGE)


def build(source, output):
    sg.datasets.build(source, output, n_segments=20, progress=False)
    return GraphFolder(output)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("manifest.csv", "file,sha256\na.png,ab"),
        ("meta.json", '{"images": 2, "categories": ["cats"]}'),
        ("meta.json", json.dumps({"images": LISTED})),
        ("text.json", json.dumps({"images": LISTED, "annotations": [{"image_id": 1, "caption": "A cat."}]})),
        ("cats/a.json", '{"imagePath": "a.png", "exposure": 3}'),
        ("sizes.json", '{"shapes": [[48, 64]]}'),
    ],
)
def test_metadata_changes_nothing(pets, name, text):
    (pets / name).write_text(text)
    assert samples(open_layout(pets)) == CLASSES


def test_earlier_results_are_named_and_not_built(pets):
    result(pets / "out", "a")
    save(pets / "cats/a.overlay.jpg", IMAGE)
    image = LISTED[0] | {"note": f"{RESULT_NOTE} 0"}
    (pets / "out/coco.json").write_text(json.dumps({"images": [image], "annotations": [{"category_id": 1}]}))
    source = open_layout(pets)
    assert samples(source) == CLASSES and list(source.unused) == ["cats/*.overlay.jpg", "out/*.overlay.jpg"]


def test_earlier_polygons_are_no_labels(tmp_path):
    save(tmp_path / "a.tif", IMAGE)
    save(tmp_path / "out/a.overlay.jpg", IMAGE)
    sg.export.write_polygons(tmp_path / "out/a.geojson", TRUTH)
    source = open_layout(tmp_path)
    assert list(source.names()) == ["a.tif"] and not source.has_truths


def test_results_are_label_maps_where_they_are_asked_for(tmp_path):
    save(tmp_path / "images/a.png", IMAGE)
    for folder in ("masks", "out"):
        result(tmp_path / folder, "a")
    assert [each.truth for each in open_layout(tmp_path)] == [f"{tmp_path}/masks/a.png"]
    assert [each.truth for each in open_layout(tmp_path / "images", tmp_path / "out")] == [f"{tmp_path}/out/a.png"]


def test_a_manifest_of_splits_keeps_the_folders_classes(pets):
    (pets / "manifest.csv").write_text("My images\nimage,split\na.png,train\nb.png,test")
    assert samples(open_layout(pets)) == [("cats/a.png", "train", "cats"), ("dogs/b.png", "test", "dogs")]


@pytest.mark.parametrize(("cells", "classes"), [(("2", "10.0"), [2, 10]), (("2", "007"), ["2", "007"])])
def test_a_manifests_whole_numbers_are_class_numbers(pets, cells, classes):
    (pets / "manifest.csv").write_text("image,label\na.png,{}\nb.png,{}".format(*cells))
    assert [each.graph_class for each in open_layout(pets)] == classes


@pytest.mark.parametrize(
    ("name", "text", "names"),
    [
        ("_classes.csv", "Pixel Value, Class\n0, background\n1, cat", ["background", "cat"]),
        ("dataset.json", '{"labels": {"0": "background", "1": "liver"}}', ["background", "liver"]),
        ("dataset.json", '{"labels": {"background": 0, "ignore": 1}}', ["background"]),
        ("dataset.json", '{"labels": ["a"]}', []),
    ],
)
def test_a_tools_file_names_the_classes(tmp_path, name, text, names):
    save(tmp_path / "data/a.jpg", IMAGE)
    save(tmp_path / "data/a_mask.png", np.uint8(TRUTH > 0))
    (tmp_path / "data" / name).write_text(text)
    assert build(tmp_path / "data", tmp_path / "graphs").node_class_names == names


def test_a_name_listed_in_an_ascii_locale_is_the_one_in_a_manifest():
    assert composed("é.png".encode().decode("ascii", "surrogateescape")) == "é.png"
