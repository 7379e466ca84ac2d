import shutil

import numpy as np
import pytest
import torch
from helpers import assert_connected, scene

import spixgraph as sg
from spixgraph.core.resize import resized, resized_labels
from spixgraph.models.folder import read_config, save_model
from spixgraph.models.patch_net import PatchNet
from spixgraph.models.refine_net import RefineNet
from spixgraph.superpixels.contours import find_contours
from spixgraph.training.tasks.dmmss import Examples

TINY = {
    **{"recipe": sg.Recipe(40), "sources": "slic,mean_shift", "contours": "gradient", "gate_passes": 1},
    **{"pretrained": False, "stages": 1, "size": 16, "batch_size": 32, "learning_rate": 1e-2, "progress": False},
}


@pytest.fixture(scope="module")
def folder(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dmmss")
    sg.training.train("dmmss", scenes, folder, epochs=2, **TINY)
    return folder


@pytest.fixture(scope="module")
def segmenter(folder):
    return sg.Segmenter.from_pretrained(folder)


def test_the_network_learns_which_pairs_merge(segmenter):
    image, truth = scene(50)
    graph = segmenter.graph(image)
    found, wanted = segmenter.edge_probabilities(graph), sg.merge_targets(graph, truth) > 0.5
    assert found[wanted].mean() > 0.8 and found[~wanted].mean() < 0.2
    assert sg.metrics.covering(segmenter(image), truth) > 0.9


def test_the_search_for_gates_scores_what_the_saved_model_does(folder, scenes):
    recorded, scored = read_config(folder)["validation"], sg.training.evaluate(folder, scenes, split="val")
    assert scored["covering"] == pytest.approx(recorded["covering"], abs=1e-3)
    assert scored["variation_of_information"] == pytest.approx(recorded["variation_of_information"], abs=1e-3)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 90), (16, 16), (48, 64)])
def test_small_and_grey_images(segmenter, shape):
    labels = segmenter(scene(1, *shape)[0][..., 0], n_regions=3)
    assert labels.shape == shape and labels.max() + 1 == min(3, labels.size)
    assert_connected(labels)


@pytest.mark.parametrize("shape", [(48, 64), (600, 800)])
def test_masked_pixels_affect_nothing_at_any_size(segmenter, shape):
    image, truth = scene(50)
    image, truth, mask = resized(image, *shape), resized_labels(truth, shape), np.ones(shape, bool)
    mask[: shape[0] // 3, : shape[1] // 2] = False
    labels = segmenter(image, mask=mask)
    np.testing.assert_array_equal(labels >= 0, mask)
    assert_connected(labels)
    assert sg.metrics.covering(labels, np.where(mask, truth, 9), ignore=9) > 0.85
    np.testing.assert_array_equal(segmenter(np.where(mask[..., None], image, 77), mask=mask), labels)


def test_a_users_superpixels_and_edge_map(segmenter):
    flat, cells = np.full((48, 64), 128, np.uint8), np.arange(48).reshape(6, 8).repeat(8, 0).repeat(8, 1)
    edge_map = np.zeros(flat.shape)
    edge_map[:, 24] = 1
    hierarchy = segmenter.hierarchy(flat, superpixels=cells, edge_map=edge_map)
    assert hierarchy.num_leaves == 48
    np.testing.assert_array_equal(hierarchy.cut(n_regions=2), cells % 8 >= 3)


def test_a_model_keeps_its_own_contour_network(scenes, tmp_path):
    network, image = {"backbone": "mobilenetv3_small_050", "widths": [8, 8, 8, 8]}, scene(0)[0]
    save_model(tmp_path / "contours", {"task": "contours", "network": network}, RefineNet(**network), half=True)
    expected = find_contours(image, tmp_path / "contours")
    options = TINY | {"contours": tmp_path / "contours", "sources": "slic", "size": 8, "batch_size": 700}
    sg.training.train("dmmss", scenes, tmp_path / "model", epochs=1, **options)
    shutil.rmtree(tmp_path / "contours")
    graph = sg.Segmenter.from_pretrained(tmp_path / "model").graph(image)
    np.testing.assert_allclose(graph.contours[0], expected, atol=1e-6)


def test_the_first_model_is_balanced_and_the_second_merge_heavy():
    merge, grown = torch.arange(100) % 10 > 0, torch.arange(100) >= 80
    weights = Examples(None, merge, grown).weights()
    assert weights[:, merge].sum(1).tolist() == pytest.approx([0.5, 0.75])
    assert weights[:, grown].sum(1).tolist() == pytest.approx([0, 0.5])


def test_the_papers_resnet_101_is_a_setting():
    with torch.device("meta"):
        network = PatchNet("resnet101", stages=4)
    assert sum(each.numel() for each in network.parameters()) == 44_549_160 - 999 * 2049


@pytest.mark.parametrize("option", [{"backbone": "vgg11"}, {"stages": 5}, {"size": 200}, {"sources": "slick"}])
def test_bad_options_are_refused_before_any_work(option, tmp_path):
    with pytest.raises(ValueError, match=str(*option.values())):
        sg.training.train("dmmss", tmp_path, tmp_path / "model", **(TINY | option))
