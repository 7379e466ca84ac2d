import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import DEPTHS, assert_connected, save, scene

import spixgraph as sg
from spixgraph.training import evaluate, train


@pytest.fixture(scope="module")
def quick(backbone_folder):
    recipe = sg.Recipe(backbone_folder=backbone_folder("test_resnet"))
    options = {"backbone": "test_resnet", "crop": 64, "levels": 4, "batch_size": 4, "epochs": 60}
    return options | {"recipe": recipe, "learning_rate": 0.01, "progress": False}


@pytest.mark.parametrize("architecture", ["hcfcn32s", "hcfcn_graph"])
def test_an_fcn_learns_and_predicts_through_the_commands(scenes, tmp_path, quick, cli, architecture):
    train("semantic", scenes, tmp_path / "model", architecture=architecture, ignore=3, **quick)
    assert cli("predict", tmp_path / "model", scenes / "images/test", "-o", tmp_path / "out").status == 0
    found, truth = np.stack(
        [(sg.read_labels(tmp_path / f"out/0{seed}.png"), scene(seed)[1]) for seed in (16, 17, 18)], 1
    )
    scores = json.loads(cli("evaluate", tmp_path / "model", scenes, "--json").out)
    assert scores["accuracy"] == pytest.approx((found == truth)[truth != 3].mean())
    assert scores["accuracy"] > 0.75

    levels = sg.Predictor.from_pretrained(tmp_path / "model").clusters(scene(0, 45, 67)[0])
    assert [graph.label_map.shape for graph in levels] == [(45, 67)] * 4
    assert_connected(levels[1].label_map.numpy())


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_depth_is_learned_and_written_in_the_maps_own_form(tmp_path, quick, cli, suffix):
    (tmp_path / "depth").mkdir()
    for seed in range(12):
        image, truth = scene(seed)
        save(tmp_path / f"images/{seed}.png", image)
        if suffix == ".png":
            save(tmp_path / f"depth/{seed}.png", DEPTHS[truth])
        else:
            tifffile.imwrite(tmp_path / f"depth/{seed}.tif", np.where(truth == 3, np.nan, DEPTHS[truth] / 999))
    train(
        "depth", tmp_path, tmp_path / "model", variants=1, bins=16, **quick | {"epochs": 60 if suffix == ".png" else 1}
    )
    predictor = sg.Predictor.from_pretrained(tmp_path / "model")
    assert predictor.record.range[1] == pytest.approx(4000 if suffix == ".png" else 4000 / 999)
    if suffix == ".png":
        assert evaluate(tmp_path / "model", tmp_path)["delta1"] > 0.6
    for _ in range(2):
        assert cli("predict", tmp_path / "model", tmp_path / "images/0.png", "-o", tmp_path / "out").status == 0
    written = sg.read_image(tmp_path / f"out/0{suffix}")[..., 0]
    np.testing.assert_allclose(written, predictor(scene(0)[0]), rtol=1e-3)


def test_the_thesis_optimiser_lowers_the_loss(scenes, tmp_path, quick):
    history = train(
        "semantic", scenes, tmp_path, optimizer="sgd", deformable=True, **quick | {"epochs": 8, "levels": 1}
    )
    assert history[-1]["loss"] < history[0]["loss"]


def test_bad_requests_name_their_cause(scenes, tmp_path, quick):
    for task, options, message in (
        ("semantic", {"num_classes": 2}, "outside the classes"),
        ("semantic", {"architecture": "dorn"}, "Choose from fcn32s"),
        ("semantic", {"deformable": "yes"}, "deformable is 'yes'"),
        ("depth", {}, "no depth maps"),
    ):
        with pytest.raises(ValueError, match=message):
            train(task, scenes, tmp_path, **quick | options)


def test_models_stored_in_format_1_still_predict():
    stored, (image, truth) = Path(__file__).parents[1] / "stored", scene(50)
    assert (sg.Predictor.from_pretrained(stored / "semantic-model-1")(image) == truth).mean() > 0.8
    image, truth = scene(47)
    depth = sg.Predictor.from_pretrained(stored / "depth-model-1")(image)
    assert np.median(np.abs(np.log(depth / DEPTHS[truth]))[truth < 3]) < 0.2
