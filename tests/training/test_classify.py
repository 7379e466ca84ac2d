import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import PALETTE, save, scene, scene_folder, stripes
from PIL import Image

import spixgraph as sg
from spixgraph.training import evaluate, train

QUICK = {"epochs": 8, "hidden_channels": 16, "num_layers": 2, "learning_rate": 0.01, "dropout": 0.0, "progress": False}


@pytest.fixture(scope="module")
def built(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    sg.datasets.build(scenes, folder, grid_shape=(6, 8), progress=False)
    return folder


@pytest.fixture(scope="module")
def circulant(built, tmp_path_factory):
    folder = tmp_path_factory.mktemp("circulant")
    train("nodes", built, folder, layer="dsc", **QUICK)
    return folder


@pytest.mark.parametrize("layer", ["offset", "sc", "gcn", "sage", "gat"])
def test_each_layer_learns_node_classes(built, tmp_path, layer):
    train("nodes", built, tmp_path, layer=layer, **QUICK)
    image, truth = scene(50, 70, 45)
    assert (sg.Predictor.from_pretrained(tmp_path)(image) == truth).mean() > 0.9


def test_evaluate_scores_the_predicted_pixels(circulant, built, scenes, cli):
    predictor = sg.Predictor.from_pretrained(circulant)
    found, truth = np.stack([(predictor(scene(seed)[0]), scene(seed)[1]) for seed in (16, 17, 18)], 1)
    ious = [((found == each) & (truth == each)).sum() / ((found == each) | (truth == each)).sum() for each in range(4)]
    for data in (built, scenes):
        printed = json.loads(cli("evaluate", circulant, data, "--json").out)
        assert (printed["mean_iou"], printed["accuracy"]) == pytest.approx((np.mean(ious), (found == truth).mean()))
    assert np.mean(ious) > 0.9
    np.testing.assert_array_equal(predictor.probabilities(scene(16)[0]).argmax(-1), found[0])


def test_data_that_does_not_fit_the_model_is_refused(circulant, scenes, tmp_path, cli):
    for number, (options, message) in enumerate(
        [("--grid 8x6", "--grid 6x8"), ("--segments 48", "--grid 6x8"), ("--node-features lab", "columns are (lab_")]
    ):
        cli("build", scenes, "-o", tmp_path / str(number), *options.split())
        assert message in cli("evaluate", circulant, tmp_path / str(number)).err
    assert "needs one seed grid" in cli("train", "nodes", tmp_path / "1", "-o", tmp_path / "a", "--layer", "sc").err
    save(scene_folder(tmp_path / "new", 1) / "masks/000.png", np.full((48, 64), 9, np.uint8))
    assert "000.png has label 9" in cli("evaluate", circulant, tmp_path / "new").err
    assert "spixgraph predict" in cli("segment", tmp_path / "new/images", "-o", tmp_path, "--model", circulant).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nodes --option num_classes=3", "label 3, which is outside the classes (0, 1, 2)"),
        ("nodes --layer cnn", "Choose from offset"),
        ("nodes --option hidden_channels=wide", "hidden_channels is 'wide'"),
        ("nodes --option dropout=2", "dropout is 2"),
        ("nodes --option mixed_precision=no", "mixed_precision is 'no'"),
        ("nodes --option seed=a", "seed is 'a'"),
        ("nodes --device mps:9", "no such device"),
        ("depth", "no depth maps"),
        ("semantic --backbone-folder nowhere", "model.safetensors does not exist"),
        ("graphs", "no classes"),
        ("foreground", "outside the two classes"),
    ],
)
def test_bad_requests_fail_before_any_training(built, tmp_path, cli, arguments, message):
    task, *options = arguments.split()
    result = cli("train", task, built, "-o", tmp_path, *options)
    assert result.status == 1
    assert message in result.err
    assert "training:" not in result.err


def test_colour_coded_masks_are_predicted_in_their_colours(tmp_path, cli):
    for seed in range(10):
        image, truth = scene(seed)
        save(tmp_path / f"data/images/{seed}.png", image)
        save(tmp_path / f"data/masks/{seed}.png", (PALETTE - PALETTE[0] * (PALETTE[0] == PALETTE)).astype("u1")[truth])
    train("nodes", tmp_path / "data", tmp_path / "model", recipe=sg.Recipe(48), layer="sc", variants=2, **QUICK)
    assert sg.Predictor.from_pretrained(tmp_path / "model").recipe.grid_shape == (6, 8)
    assert cli("predict", tmp_path / "model", tmp_path / "data/images", "-o", tmp_path / "out").status == 0
    assert (sg.read_image(tmp_path / "out/3.png") == sg.read_image(tmp_path / "data/masks/3.png")).mean() > 0.9


def test_volumes_train_and_predict(tmp_path, cli):
    random = np.random.default_rng(0)
    for name in range(6):
        truth = (np.mgrid[:12, :12, :12][name % 3] > 5).astype(np.uint8)
        for folder, array in (("images", truth * 150 + random.integers(0, 30, truth.shape, "u1")), ("masks", truth)):
            (tmp_path / folder).mkdir(exist_ok=True)
            tifffile.imwrite(tmp_path / folder / f"{name}.tif", array)
    train("nodes", tmp_path, tmp_path / "model", recipe=sg.Recipe(27, volume=True), variants=2, **QUICK)
    assert cli("predict", tmp_path / "model", tmp_path / "images/5.tif", "-o", tmp_path / "out").status == 0
    assert (sg.read_labels(tmp_path / "out/5.tif", volume=True) == truth).mean() > 0.95


def test_graph_classes_that_only_direction_tells_apart(tmp_path, cli):
    for seed in range(40):
        save(tmp_path / "data" / ("=across", "down")[seed % 2] / f"{seed}.png", stripes(seed, down=seed % 2))
    cli("build", tmp_path / "data", "-o", tmp_path / "built", "--segments", 16, "--node-features", "color")
    train("graphs", tmp_path / "built", tmp_path / "model", **QUICK | {"epochs": 25, "batch_size": 8})
    assert evaluate(tmp_path / "model", tmp_path / "built")["accuracy"] == 1
    assert sg.Predictor.from_pretrained(tmp_path / "model")(stripes(99, down=True)) == "down"

    shutil.copytree(tmp_path / "data/down", tmp_path / "some/down")  # Class 0 here, and class 1 in the model.
    assert evaluate(tmp_path / "model", tmp_path / "some", progress=False)["accuracy"] == 1
    shutil.move(tmp_path / "some/down", tmp_path / "some/up")
    assert "'up' is outside" in cli("evaluate", tmp_path / "model", tmp_path / "some").err

    (tmp_path / "data/cut.png").write_bytes(b"")
    arguments = "predict", tmp_path / "model", tmp_path / "data", "-o", tmp_path / "out"
    assert "cut.png" in cli(*arguments).err
    with (tmp_path / "out/predictions.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["class"] for row in rows] == ["'=across"] * 20 + ["down"] * 20
    assert "--overwrite" in cli(*arguments).err


def test_training_stops_when_patience_runs_out(built, tmp_path):
    history = train("nodes", built, tmp_path, **QUICK | {"epochs": 50, "learning_rate": 1e-20, "patience": 2})
    assert len(history) == 3


def test_models_stored_in_format_1_still_predict():
    stored, (image, truth) = Path(__file__).parents[1] / "stored", scene(50)
    assert (sg.Predictor.from_pretrained(stored / "nodes-model-1")(image) == truth).mean() > 0.9
    assert (sg.Predictor.from_pretrained(stored / "foreground-model-1")(image) == 255 * (truth == 0)).mean() > 0.9
    graphs = sg.Predictor.from_pretrained(stored / "graphs-model-1")
    assert [graphs(stripes(seed, down=seed % 2)) for seed in range(100, 106)] == [0, 1] * 3


def test_other_data_with_the_same_names_is_scored_whole(tmp_path):
    ours, others = ([(stripes(seed, seed % 2), seed % 2) for seed in range(*span)] for span in ((20,), (50, 80)))
    train("graphs", ours, tmp_path, recipe=sg.Recipe(16), **QUICK | {"epochs": 1})
    assert [evaluate(tmp_path, each, progress=False)["images"] for each in (ours, others)] == [3, 30]


def test_classes_that_only_test_has_do_not_reach_the_model(tmp_path):
    for number, place in enumerate(("train/b", "train/c", "val/b", "test/a")):
        save(tmp_path / f"data/images/{place}/0.png", scene(number)[0])
        save(tmp_path / f"data/masks/{place}/0.png", scene(number)[1] % 2 + np.uint8(200 * (number == 3)))
    sg.datasets.build(tmp_path / "data", tmp_path / "built", n_segments=9, progress=False)
    for task, classes in (("nodes", [0, 1]), ("graphs", ["b", "c"])):
        train(task, tmp_path / "built", tmp_path / task, **QUICK | {"epochs": 1})
        assert sg.Predictor.from_pretrained(tmp_path / task).classes == classes


def test_a_run_inside_its_data_is_the_same_run_after_a_copy(tmp_path):
    for seed in range(6):
        save(tmp_path / "data" / "ab"[seed % 2] / f"{seed}.png", stripes(seed, seed % 2))
    options = QUICK | {"recipe": sg.Recipe(16), "epochs": 1}
    history = train("graphs", tmp_path / "data", tmp_path / "data/run", **options)
    shutil.copytree(tmp_path / "data", tmp_path / "copy", copy_function=shutil.copy)
    assert train("graphs", tmp_path / "copy", tmp_path / "copy/run", **options) == history


def test_a_photograph_gives_the_same_mask_in_any_range(circulant):
    predictor, image = sg.Predictor.from_pretrained(circulant), scene(7)[0]
    for stored in (image.astype(np.float32), image.astype(int), image / 255, image / 127.5 - 1, image * np.uint16(16)):
        assert (predictor(stored) == predictor(image)).mean() > 0.97


def test_predicted_masks_keep_the_palette_of_the_training_masks(cli, tmp_path):
    data = scene_folder(tmp_path / "data", 4)
    for path in (data / "masks").iterdir():
        mask = Image.open(path)
        mask.putpalette(PALETTE.ravel().tolist())
        mask.save(path)
    assert cli("build", data, "-o", tmp_path / "graphs", "--segments", 40).status == 0
    assert cli("train", "nodes", tmp_path / "graphs", "-o", tmp_path / "model", "--epochs", 1).status == 0
    assert cli("predict", tmp_path / "model", data / "images" / "000.png", "-o", tmp_path / "out").status == 0
    labels = sg.Predictor.from_pretrained(tmp_path / "model")(data / "images" / "000.png")
    np.testing.assert_array_equal(sg.read_labels(tmp_path / "out" / "000.png"), labels)
    np.testing.assert_array_equal(sg.read_image(tmp_path / "out" / "000.png"), PALETTE[labels])
