import json

import numpy as np
import pytest
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from random_inputs import SEEDS, random_labels, random_shape

import spixgraph as sg

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")


def precision(truth, found):
    scorer = COCOeval(truth, found, "segm")
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    return scorer.stats[0]


def truth_file(path, *names):
    images = [{"id": 70 + place, "file_name": name, "height": 2, "width": 3} for place, name in enumerate(names)]
    path.write_text(json.dumps({"images": images, "categories": [{"id": 18, "name": "dog"}, {"id": 1, "name": "cat"}]}))
    return path


@pytest.mark.parametrize("seed", SEEDS)
def test_pycocotools_gives_the_maps_back(seed, tmp_path):
    random = np.random.default_rng(seed)
    maps = {name: random_labels(random, random_shape(random)) - (seed % 3 == 0) for name in ("b.jpg", "x/7.jpg")}
    pairs = ((name, sg.export.Segments(labels, semantic=seed % 2)) for name, labels in maps.items())
    sg.export.write_coco(tmp_path / "a.json", pairs)
    coco = COCO(tmp_path / "a.json")
    assert {number: each["file_name"] for number, each in coco.imgs.items()} == {1: "b.jpg", 2: "x/7.jpg"}
    for number, labels in enumerate(maps.values(), 1):
        back = np.full(labels.shape, -1)
        for each in coco.imgToAnns[number]:
            inside = coco.annToMask(each)
            back += inside * np.int64(each["label"] + 1)
            assert each["segmentation"]["counts"] == mask.encode(inside)["counts"].decode()
            assert (each["area"], each["bbox"]) == (inside.sum(), mask.toBbox(each["segmentation"]).tolist())
            assert coco.cats[each["category_id"]]["name"] == (str(each["label"]) if seed % 2 else "region")
        np.testing.assert_array_equal(back, labels)


def test_cocoeval_takes_the_file_and_its_annotations(tmp_path):
    classes = np.arange(48).reshape(6, 8) // 12
    found = sg.export.Segments(classes, semantic=True, scores=classes / 4, names="abcd", ignore=[0])
    sg.export.write_coco(path := tmp_path / "a.json", {"0009.png": found, "0004.png": found})
    truth = COCO(path)
    assert list(truth.imgs) == [9, 4]
    assert [each["score"] for each in truth.imgToAnns[9]] == [0.25, 0.5, 0.75]
    assert precision(truth, COCO(path)) == pytest.approx(1)
    assert precision(truth, truth.loadRes(json.loads(path.read_text())["annotations"])) == pytest.approx(1)


def test_ids_come_from_the_ground_truth(tmp_path):
    like = truth_file(tmp_path / "truth.json", "val\\a.jpg", "train/a.jpg", "b.jpg", "c.jpg")
    classes = [[0, 1, 2]] * 2
    images = {
        "data/val/a.jpg": sg.export.Segments(classes, semantic=True, names=["background", "dog", "cat"]),
        "b.png": sg.export.Segments(classes, semantic=True),
        "c.jpg": np.zeros((2, 3), int),
    }
    sg.export.write_coco(tmp_path / "a.json", images, like=like)
    found = [(each["image_id"], each["label"], each["category_id"]) for each in COCO(tmp_path / "a.json").anns.values()]
    assert found == [(70, 1, 18), (70, 2, 1), (72, 1, 1), (73, 0, 18)]
    for images, message in (
        ({"a.jpg": classes}, "lists 2 images"),
        ({"d.jpg": classes}, "lists no images"),
        ({"b.jpg": [[0]]}, "1x1 when upright, but 2x3"),
        ({"b.jpg": classes, "b.png": classes}, "two images are b.jpg"),
        ({"b.jpg": sg.export.Segments(classes, semantic=True, names=["cow"])}, "same names"),
    ):
        with pytest.raises(ValueError, match=message):
            sg.export.write_coco(tmp_path / "b.json", images, like=like)
    with pytest.raises(ValueError, match="would replace the input"):
        sg.export.write_coco(like, {}, like=like)
    like.write_text("[]")
    with pytest.raises(ValueError, match="does not list images"):
        sg.export.write_coco(tmp_path / "b.json", {}, like=like)
    assert not (tmp_path / "b.json").exists()


def test_real_objects_score_against_their_own_file(real_data, tmp_path):
    (path,) = (real_data / "COCO").rglob("instances*.json")
    truth, images = COCO(path), {}
    for number in (numbers := list(truth.imgToAnns)[:4]):
        each = truth.imgToAnns[number][0]
        names = {1: truth.cats[each["category_id"]]["name"]}
        found = sg.export.Segments(truth.annToMask(each), classes=[1], names=names, ignore=[0])
        images[truth.imgs[number]["file_name"]] = found
    sg.export.write_coco(tmp_path / "a.json", images, like=path)
    truth.dataset["annotations"] = [truth.imgToAnns[number][0] for number in numbers]
    truth.createIndex()
    assert precision(truth, COCO(tmp_path / "a.json")) == pytest.approx(1)
