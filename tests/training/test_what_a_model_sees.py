"""A model sees the recipe and the range of values that it learned from, or refuses."""

import sqlite3
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import assert_same_graph, save, scene

import spixgraph as sg
from spixgraph.datasets import BuildError
from spixgraph.models import RefineNet
from spixgraph.training import evaluate, train

QUICK = {"recipe": sg.Recipe(30), "variants": 1, "epochs": 2, "hidden_channels": 8, "num_layers": 1, "progress": False}
STORED = Path(__file__).parents[1] / "stored"


def pairs(*gains):
    return [(scene(seed)[0] * gain, scene(seed)[1]) for seed, gain in enumerate(gains)]


@pytest.fixture(scope="module")
def twelve_bit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    train("nodes", pairs(*[np.uint16(16)] * 4), folder, **QUICK)
    return folder


@pytest.mark.parametrize("gain", [np.uint8(1), np.uint16(257), np.uint16(1), 16.0, 1 / 255])
def test_values_in_another_unit_are_refused(twelve_bit, gain):
    ((image, truth),) = pairs(gain)
    with pytest.raises(ValueError, match="learned from uint16 from 0 to 3"):
        sg.Predictor.from_pretrained(twelve_bit)(image)
    with pytest.raises(ValueError, match="learned from uint16"):
        evaluate(twelve_bit, [(image, truth)], progress=False)
    assert sg.Predictor.from_pretrained(twelve_bit, strict=False)(image).shape == truth.shape


def test_a_darker_image_is_no_other_unit(twelve_bit, tmp_path):
    assert sg.Predictor.from_pretrained(twelve_bit)(pairs(np.uint16(4))[0][0]).shape == (48, 64)
    train("nodes", pairs(*[1 / 255] * 3), tmp_path, **QUICK)
    predictor, image = sg.Predictor.from_pretrained(tmp_path), scene(9)[0] // 2
    assert (predictor(image) == predictor(image / 255)).mean() > 0.95


def test_mixed_depths_give_one_score_or_a_refusal(tmp_path):
    eight, twelve = np.uint8(1), np.uint16(16)
    with pytest.raises(BuildError, match="eight_bit=True"):
        train("nodes", pairs(eight, *[twelve] * 5), tmp_path / "a", **QUICK)
    with pytest.raises(ValueError, match="eight_bit=True"):
        train("foreground", pairs(eight, *[twelve] * 5), tmp_path / "b")
    data = {"train": pairs(eight, eight, eight, twelve), "val": pairs(twelve, twelve)}
    history = train("nodes", data, tmp_path / "c", **QUICK)
    assert evaluate(tmp_path / "c", data, progress=False)["mean_iou"] == max(row["mean_iou"] for row in history)


@pytest.mark.parametrize("change", [{"n_segments": 60}, {"edges": "knn:3"}, {"method_options": {"compactness": 30}}])
def test_another_recipe_is_refused(twelve_bit, tmp_path, change):
    recipe = sg.Recipe(30).changed(**change)
    sg.datasets.build(pairs(np.uint16(16)), tmp_path, recipe=recipe, progress=False)
    with pytest.raises(ValueError, match=f"differs.*{next(iter(change))}"):
        evaluate(twelve_bit, tmp_path)
    with pytest.raises(ValueError, match="differs"):
        sg.Predictor.from_pretrained(twelve_bit, recipe=recipe)
    assert evaluate(twelve_bit, tmp_path, strict=False)["images"] == 1


def test_other_backbone_weights_are_refused(backbone_folder, tmp_path):
    from safetensors.torch import load_file, save_file

    folder = Path(backbone_folder("test_resnet"))
    options = QUICK | {"node_features": "backbone:test_resnet@0.25", "backbone_folder": folder, "epochs": 1}
    train("nodes", pairs(1, 1), tmp_path, **options)
    weights = load_file(folder / "model.safetensors")
    save_file(weights | {"conv1.0.weight": -weights["conv1.0.weight"]}, folder / "other")
    (folder / "other").replace(folder / "model.safetensors")
    with pytest.raises(ValueError, match="weights"):
        sg.Predictor.from_pretrained(tmp_path, backbone_folder=folder)(scene(0)[0])


def test_a_run_whose_unlabelled_images_changed_is_another_run(tmp_path):
    save(tmp_path / "photos/a.png", scene(0, 24, 32)[0])
    data, model = [scene(seed, 24, 32) for seed in range(2)], STORED / "fast-model-1"
    options = {"start": model, "teacher": model, "unlabelled": tmp_path / "photos", "crop": 64, "epochs": 1}
    train("fast", data, tmp_path / "model", batch_size=32, progress=False, **options)
    save(tmp_path / "photos/a.png", scene(1, 24, 32)[0])
    with pytest.raises(ValueError, match=r"other settings \(unlabelled images\)"):
        train("fast", data, tmp_path / "model", batch_size=32, progress=False, **options)


def test_stores_are_closed_before_they_are_deleted(tmp_path, monkeypatch):
    import shutil

    connections, connect, remove, checked = [], sqlite3.connect, shutil.rmtree, []

    def check_then_remove(*arguments, **options):
        for connection in connections:
            with pytest.raises(sqlite3.ProgrammingError, match="closed"):
                connection.execute("SELECT 1")
        checked.append(len(connections))
        remove(*arguments, **options)

    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connections.append(connect(*a, **k)) or connections[-1])
    monkeypatch.setattr(shutil, "rmtree", check_then_remove)
    train("nodes", pairs(1, 1), tmp_path, **QUICK)
    evaluate(tmp_path, pairs(1, 1), progress=False)
    assert len(checked) == 2 and checked[1] > checked[0] > 0


def test_a_recipes_device_reaches_its_method(monkeypatch):
    asked = []
    monkeypatch.setattr("spixgraph.models.loading.pick_device", lambda name: asked.append(name) or torch.device("cpu"))
    for method in ("ssn_lite", "basins"):
        sg.Recipe(9, method, device="cuda:1")(scene(0)[0])
        assert asked[0] == "cuda:1"
        asked.clear()


def test_a_segmenters_recipe_gives_its_graph_in_one_forward_pass(monkeypatch):
    fast, image, passes, forward = sg.Segmenter.from_pretrained("fast"), scene(0)[0], [], RefineNet.forward
    expected = fast.graph(image)
    monkeypatch.setattr(RefineNet, "forward", lambda *given: passes.append(1) or forward(*given))
    for recipe in (fast.recipe, sg.Recipe.named("fast", device=str(fast.device))):
        assert_same_graph(recipe(image), expected)
    assert len(passes) == 2


def test_fast_obeys_a_recipe_and_scores_any_graph_with_its_features():
    fast, (image, truth) = sg.Segmenter.from_pretrained("fast", recipe=sg.Recipe(50)), scene(0)
    graph = fast.graph(image)
    np.testing.assert_array_equal(graph.label_map, sg.superpixels.slic(image, 50))
    assert graph.columns.node[8:10] == ("area", "fast_embedding_0")
    assert sg.metrics.covering(fast(image, n_regions=4), truth) > 0.9
    own = sg.Recipe.named("fast", method="slic", n_segments=50, device=str(fast.device))(image)
    torch.testing.assert_close(fast.edge_probabilities(own), fast.edge_probabilities(graph))


def test_a_graph_network_learns_on_fasts_features(tmp_path):
    options = {
        "recipe": sg.Recipe.named("fast", n_segments=60),
        "members": 1,
        "epochs": 20,
        "hidden_channels": 16,
        "dropout": 0,
    }
    train("merge", pairs(*[np.uint8(1)] * 5), tmp_path, **QUICK | options)
    covering = sg.metrics.covering(sg.Segmenter.from_pretrained(tmp_path)(scene(0)[0]), scene(0)[1])
    assert evaluate(tmp_path, [scene(0)], progress=False)["covering"] == pytest.approx(covering)
    assert covering > 0.9


@pytest.mark.parametrize("name", ["fast-model-1", "dmmss-model-1", "merge-model-2"])
def test_stored_segmenters_still_segment(name):
    segmenter = sg.Segmenter.from_pretrained(STORED / name)
    assert np.mean([sg.metrics.covering(segmenter(scene(seed)[0]), scene(seed)[1]) for seed in range(100, 105)]) > 0.93


def test_a_classifier_stored_in_format_2_still_predicts():
    predictor, (image, truth) = sg.Predictor.from_pretrained(STORED / "nodes-model-2"), scene(50)
    assert (predictor(image * np.uint16(16)) == truth).mean() > 0.9
    assert predictor.class_names == ["red", "green", "blue", "yellow"]
