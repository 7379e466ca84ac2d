import numpy as np
import pytest
import torch
from helpers import assert_connected, scene
from skimage import data

import spixgraph as sg
from spixgraph.core.resize import resized, resized_labels
from spixgraph.models.folder import SHIPPED
from spixgraph.models.merge_net import linear_embedding, same_segment_probability

MODELS = ["fast", "dmmss", pytest.param("accurate", marks=pytest.mark.hub)]


@pytest.fixture(scope="module")
def fast():
    return sg.Segmenter.from_pretrained("fast")


@pytest.mark.parametrize(("names", "megabytes"), [(["fast"], 8), (["accurate"], 4), (["dmmss", "contours", "ssn"], 12)])
def test_the_shipped_models_are_small(names, megabytes):
    assert sum(path.stat().st_size for name in names for path in (SHIPPED / name).iterdir()) < megabytes * 1e6


@pytest.mark.parametrize("name", MODELS)
def test_a_person_stands_out_however_the_picture_is_stored(name):
    segmenter, image = sg.Segmenter.from_pretrained(name), data.astronaut()
    labels = segmenter(image)
    assert_connected(labels)
    face, suit, wall = labels[120, 225], labels[330, 150], labels[40, 320]
    assert len({face, suit, wall}) == 3
    assert labels[140, 215] == face
    assert sg.metrics.covering(segmenter(image / 255), labels) > 0.95


@pytest.mark.parametrize("name", MODELS)
def test_quality_on_some_of_bsds500_val(name, real_data):
    segmenter, dataset = sg.Segmenter.from_pretrained(name), sg.datasets.BSDS500(real_data / "BSDS500", "val")
    samples = [dataset[index] for index in range(0, 100, 16)]
    covering = np.mean([sg.metrics.covering(segmenter(image), truths) for image, truths in samples])
    assert covering > {"fast": 0.66, "dmmss": 0.6, "accurate": 0.7}[name]


def test_edge_probabilities_are_calibrated(fast, real_data):
    dataset, rows = sg.datasets.BSDS500(real_data / "BSDS500", "val"), []
    for image, truths in (dataset[index] for index in range(0, 100, 5)):
        graph = fast.graph(image)
        rows.append([fast.edge_probabilities(graph), sg.merge_targets(graph, truths), graph.edge_length])
    probabilities, targets, lengths = map(torch.cat, zip(*rows, strict=True))
    assert sg.metrics.calibration(probabilities, targets, weights=lengths).error < 0.02


def test_segment_needs_no_download(cli, monkeypatch, tmp_path):
    monkeypatch.setattr("spixgraph.models.encoders.pretrained", None)
    image, truth = scene(4, 120, 160)
    sg.viz.save_picture(tmp_path / "a.png", image)
    assert cli("segment", tmp_path / "a.png", "-o", tmp_path / "out", "--regions", 4).status == 0
    assert sg.metrics.covering(sg.read_labels(tmp_path / "out" / "a.png"), truth) > 0.9


def test_a_large_photograph_has_its_small_copys_regions_and_sharper_outlines(fast):
    image, truth = scene(7, 1500, 2000)
    large, small = (fast(each, n_regions=4) for each in (image, resized(image, 340, 454)))
    assert_connected(large)
    blown_up = resized_labels(small, truth.shape)
    assert sg.metrics.covering(large, blown_up) > 0.97
    assert sg.metrics.asa(large, truth) > sg.metrics.asa(blown_up, truth)


@pytest.mark.parametrize("shape", [(1, 1), (1, 90), (3, 2, 3), (32, 32, 3), (200, 300), (60, 4000, 3), (2, 9000)])
def test_any_shape_gives_exactly_the_regions_asked_for(fast, shape):
    hierarchy = fast.hierarchy(np.random.default_rng(0).integers(0, 256, shape, np.uint8))
    for count in (1, 7, 10**6):
        labels = hierarchy.cut(n_regions=count)
        assert_connected(labels)
        assert (labels.shape, labels.max() + 1) == (shape[:2], min(count, hierarchy.num_leaves))


@pytest.mark.parametrize("size", [(48, 64), (321, 481), (700, 900)])
def test_masked_pixels_affect_nothing(fast, size):
    image, truth = scene(5, *size)
    labels = fast(image, mask=truth > 0)
    assert_connected(labels)
    np.testing.assert_array_equal(labels < 0, truth == 0)
    np.testing.assert_array_equal(fast(np.where(truth[..., None] > 0, image, 255), mask=truth > 0), labels)


def test_a_mask_full_of_small_holes_leaves_the_picture_as_it_is(fast):
    image, truth = scene(5, 700, 900)
    mask = np.random.default_rng(0).random(truth.shape) > 0.1
    mask[:50, :50] = True
    assert sg.metrics.covering(fast(image, mask=mask), np.where(mask, fast(image), -1), ignore=-1) > 0.9


def test_your_own_superpixels_are_never_split(fast):
    image, truth = scene(6, 120, 160)
    own = sg.superpixels.slic(image, 80)
    labels = fast.hierarchy(image, superpixels=own).cut(n_regions=4)
    assert sg.metrics.asa(own, labels) == 1
    assert sg.metrics.covering(labels, truth) > 0.9


def test_other_graphs_and_bands_are_refused(fast):
    with pytest.raises(ValueError, match=r"segmenter\.graph\(image\)"):
        fast.agglomerate(sg.image_to_graph(scene(0)[0]))
    with pytest.raises(ValueError, match=r"5 bands.*--bands"):
        fast(np.zeros((20, 20, 5)))


def test_the_linear_embedding_matches_the_table_of_all_pairs():
    generator = torch.Generator().manual_seed(0)
    centres = torch.randn(2, 12, 8, generator=generator)
    embedding = centres.repeat(1, 20, 1) + 0.05 * torch.randn(2, 240, 8, generator=generator)
    rows = linear_embedding(embedding)
    np.testing.assert_allclose(rows @ rows.T, same_segment_probability(embedding, embedding).mean(0), atol=0.1)
    assert rows.shape[1] < 40
