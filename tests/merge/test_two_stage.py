from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import assert_connected, column, scene
from scipy import ndimage
from skimage import color

import spixgraph as sg
from spixgraph.graph.features.pairing import long_contours, ridges
from spixgraph.graph.patches import regions_behind
from spixgraph.merge.criteria import Criteria
from spixgraph.merge.two_stage import SECOND, Gates, hierarchy_of, merge_in_two_stages, run_stage
from spixgraph.superpixels.contours import find_contours

FEATURES = ["contour_rate:gradient", "texture_difference", "contact_rate", "smaller_area", "color_difference"]
OPEN = Gates(first_area=1, texture=1, color=1, area=0)


def criteria_of(labels, image):
    return Criteria.of(regions_behind(sg.labels_to_graph(labels), image), find_contours(image, "gradient"))


def test_the_features_on_a_map_that_can_be_checked_by_eye():
    labels = np.array([[0, 0, 1, 1], [0, 0, 1, 1], [2, 2, 2, 2]]).repeat(8, 0).repeat(8, 1)
    image = np.uint8([[200, 0, 0], [200, 0, 0], [0, 0, 200]])[labels]
    graph = sg.labels_to_graph(labels, image, node_features=["texture"], edge_features=FEATURES)
    assert graph.edge_index[:, :2].T.tolist() == [[0, 1], [0, 2]]
    red, blue = color.rgb2lab(image[[0, -1], 0]) / 100
    assert column(graph, "contour_rate")[:2] == pytest.approx([0, 1], abs=0.13)
    assert column(graph, "contact_rate")[:2] == pytest.approx([1 / 4, 1 / 4])
    assert column(graph, "smaller_area")[:2] == pytest.approx([1 / 3, 1 / 3])
    assert column(graph, "color_difference")[:2] == pytest.approx([0, np.linalg.norm(red - blue)], abs=0.02)
    a, b = graph.x[graph.edge_index]
    np.testing.assert_allclose(column(graph, "texture_difference"), (a - b).norm(dim=1), atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_long_contours_are_the_large_components_at_every_threshold(seed):
    thin = ridges(ndimage.gaussian_filter(np.random.default_rng(seed).random((321, 481), np.float32), 2))
    assert 0.05 < (thin > 0).mean() < 0.4
    strength = long_contours(thin, 40)
    for level in (0, 0.5, 0.52):
        pieces = ndimage.label(ndimage.binary_dilation(thin > level, np.ones((3, 3))), np.ones((3, 3)))[0]
        long = (np.bincount(pieces.ravel()) >= 3 * 40)[pieces] & (pieces > 0)
        np.testing.assert_array_equal(strength > level, long)


@pytest.mark.parametrize("seed", range(3))
def test_criteria_after_merging_are_the_edge_features_of_the_merged_map(seed):
    image = scene(seed)[0]
    labels = sg.superpixels.slic(image, 60)
    merged = run_stage(SECOND, criteria_of(labels, image), Gates(), None).criteria
    assert 1 < len(np.unique(merged.owner)) < 30
    graph = sg.labels_to_graph(merged.owner[labels], image, edge_features=FEATURES)
    once = (graph.edge_index[0] < graph.edge_index[1]).numpy()
    np.testing.assert_array_equal(graph.original_label[graph.edge_index][:, once], merged.pairs)
    np.testing.assert_allclose(merged.contour_rate(0, 0.1), column(graph, "contour_rate")[once], atol=1e-4)
    for name in FEATURES[1:]:
        np.testing.assert_allclose(getattr(merged, name), column(graph, name)[once], atol=1e-4, err_msg=name)


@pytest.mark.parametrize("seed", range(5))
def test_a_merge_needs_a_score_of_its_regions_as_they_are(seed):
    image, random, asked = scene(seed)[0], np.random.default_rng(seed), {}

    def members(owner, pair):
        return frozenset(frozenset(np.flatnonzero(owner == each)) for each in pair)

    def scorer(model, pairs, owner):
        assert not asked.keys() & {members(owner, pair) for pair in pairs.T}
        return np.array([asked.setdefault(members(owner, pair), random.random()) for pair in pairs.T])

    start = criteria_of(sg.superpixels.slic(image, 60), image)
    gates = replace(OPEN, score=0.6, adaptation=0)
    left, merges, costs = run_stage(SECOND, start, gates, scorer)
    owner = start.owner.copy()
    for kept, gone in merges:
        assert asked[members(owner, (kept, gone))] >= 0.6
        owner[owner == gone] = kept
    np.testing.assert_array_equal(owner, left.owner)
    assert len(merges) > 10 and (np.diff(costs) >= 0).all()
    for pair in left.pairs.T[np.isfinite(gates.least_scores(SECOND, left))]:
        assert asked[members(owner, pair)] < 0.6


@pytest.mark.parametrize(("first", "second", "counts"), [(1, 1, [1, 1]), (0, 1, [16, 1]), (0, 0, [16, 16])])
def test_each_stage_has_its_own_model_and_its_own_heights(first, second, counts):
    labels = np.arange(16).reshape(4, 4).repeat(8, 0).repeat(8, 1)

    def classify(model, patches):
        return torch.full([len(patches)], (first, second)[model])

    flat = np.zeros((32, 32))
    hierarchy = merge_in_two_stages(sg.labels_to_graph(labels), flat, classify, gates=OPEN, edge_map=flat)
    assert [hierarchy.cut(each).max() + 1 for each in (0, 0.25, None, 1)] == [16, *counts, 1]


def test_a_long_contour_stops_a_merge_and_a_short_one_does_not():
    labels = np.zeros((321, 481), int)
    labels[:, 240:], labels[100:106, 100:106] = 1, 2
    edge_map = np.zeros(labels.shape)
    edge_map[:, 240] = edge_map[100:106, [100, 105]] = edge_map[[100, 105], 100:106] = 0.9
    cut = merge_in_two_stages(sg.labels_to_graph(labels), labels * 0.0, gates=OPEN, edge_map=edge_map).cut()
    np.testing.assert_array_equal(cut, labels % 2)


def test_every_count_of_regions_is_a_cut():
    image = scene(0)[0]
    labels = sg.superpixels.slic(image, 40)
    hierarchy = hierarchy_of(criteria_of(labels, image), Gates(), None)
    assert (np.diff(hierarchy.heights) >= 0).all()
    for count in range(1, labels.max() + 2):
        assert_connected(cut := hierarchy.node_labels(n_regions=count)[labels])
        assert cut.max() + 1 == count


def test_bad_input_is_named():
    image = scene(0)[0]
    graph = sg.image_to_graph(image, 20)
    with pytest.raises(ValueError, match="from 0 to 1"):
        merge_in_two_stages(graph, image, edge_map=np.full(image.shape[:2], 3.0))
    with pytest.raises(ValueError, match="probabilities"):
        merge_in_two_stages(graph, image, lambda _, patches: torch.full([len(patches)], 2), contours="gradient")
    with pytest.raises(ValueError, match="level is 2"):
        Gates(level=2)
