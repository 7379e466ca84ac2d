import shutil

import numpy as np
import pytest
import torch
from helpers import scene, scene_folder

import spixgraph as sg
from spixgraph.models import ForegroundNet
from spixgraph.pipelines.foreground import foreground_inputs
from spixgraph.training import evaluate, train

QUICK = {"epochs": 8, "size": 32, "progress": False}


@pytest.fixture
def data(tmp_path):
    return scene_folder(tmp_path / "data", 14, binary=True)


@pytest.mark.parametrize("layer", ["dsc", "dilated_cnn"])
def test_it_learns_and_is_scored_at_each_images_own_size(data, tmp_path, layer):
    train("foreground", data, tmp_path / "model", recipe=sg.Recipe(16), layer=layer, **QUICK)
    predictor = sg.Predictor.from_pretrained(tmp_path / "model")
    scores = evaluate(tmp_path / "model", scene_folder(tmp_path / "new", 2, start=60, binary=True, height=70))
    wrong = [(predictor(image) != 255 * (truth == 0)).mean() for image, truth in (scene(60, 70), scene(61, 70))]
    assert scores["mae"] == pytest.approx(np.mean(wrong))
    assert scores["mae"] < 0.05
    assert predictor.probabilities(np.zeros((3, 5), np.uint16)).sum(-1) == pytest.approx(np.ones((3, 5)))


def test_a_built_dataset_leads_to_its_images_even_after_a_move(data, tmp_path, cli):
    sg.datasets.build(data / "images", data / "built", masks=data / "masks", grid_shape=(3, 4), progress=False)
    moved = shutil.move(data, tmp_path / "moved")
    history = train("foreground", moved / "built", tmp_path / "model", **QUICK | {"epochs": 1})
    assert sg.Predictor.from_pretrained(tmp_path / "model").recipe.grid_shape == (3, 4)
    assert evaluate(tmp_path / "model", moved / "built")["mae"] == pytest.approx(history[0]["mae"])
    shutil.rmtree(moved / "images")
    assert "Pass the images" in cli("evaluate", tmp_path / "model", moved / "built").err


@pytest.mark.parametrize("layer", ["cnn", "sc", "dsc", "offset", "gat"])
def test_images_in_a_batch_do_not_affect_each_other(layer):
    torch.manual_seed(0)
    network, images = ForegroundNet(3, layer, 3, (4, 6)), [scene(0)[0], scene(1, 30, 20)[0]]

    def logits(chosen):
        return network(*foreground_inputs(chosen, sg.Recipe(grid_shape=(4, 6)), 24, torch.device("cpu")))

    torch.testing.assert_close(logits(images), torch.cat([logits([image]) for image in images]), atol=1e-4, rtol=0)


def test_the_layers_are_those_of_table_4_1():
    network = ForegroundNet()
    found = [(each.middle.conv.in_channels, each.middle.conv.hops, each.widen.out_features) for each in network.blocks]
    assert found == [(8, 1, 32)] * 3 + [(16, 2, 64)] * 3 + [(32, 4, 128)] * 3
    assert {each.middle.conv.num_slots for each in network.blocks} == {256}
