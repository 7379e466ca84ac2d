import matplotlib
import numpy as np
import pytest
from helpers import pixel_pairs
from skimage import measure

import spixgraph as sg

LABELS = np.kron([[0, 1]], np.ones((6, 4), int))
IMAGE = np.dstack([LABELS * 200, LABELS * 0 + 50, LABELS * 0]).astype(np.uint8)


def test_boundaries_are_drawn_on_a_copy():
    expected = IMAGE.copy()
    expected[:, 3] = 1, 2, 3
    np.testing.assert_array_equal(sg.viz.draw_boundaries(IMAGE, LABELS, (1, 2, 3)), expected)
    assert IMAGE[0, 3].tolist() == [0, 50, 0]


def test_segments_get_different_tints():
    picture = sg.viz.draw_segments(np.zeros((6, 8)), LABELS)
    assert len({tuple(picture[0, x]) for x in (0, 1, 3, 6, 7)}) == 3


def test_a_graph_without_its_image_shows_mean_colours():
    np.testing.assert_array_equal(sg.viz.mean_colors(sg.labels_to_graph(LABELS, IMAGE)), IMAGE)


def test_values_become_colours_in_the_right_places():
    graph = sg.labels_to_graph(LABELS, IMAGE)
    picture = sg.viz.draw_graph(graph, np.zeros((6, 8)), node_values=[0, 1], cmap="coolwarm")
    for x, value in ((100, 0.0), (1100, 1.0)):
        expected = 0.75 * 255 * np.array(matplotlib.colormaps["coolwarm"](value)[:3])
        np.testing.assert_allclose(picture[100, x], expected, atol=2)
    assert sg.viz.draw_graph(graph)[450, 450].min() > 190  # The edge between the two centroids.
    with pytest.raises(ValueError, match="Its columns: length, contrast"):
        sg.viz.draw_graph(graph, edge_values="weight")


def test_stronger_contours_are_darker():
    from spixgraph.viz.pictures import draw_contours

    assert draw_contours([[0, 0.1, 0.5, np.inf]]).tolist() == [[[grey] * 3 for grey in (255, 204, 0, 0)]]
    assert draw_contours(np.zeros((2, 2))).min() == 255


@pytest.mark.parametrize("pieces", [False, True])
def test_neighbours_differ_plainly(pieces):
    random = np.random.default_rng(0)
    labels = (
        random.integers(0, 9, (12, 12)) if pieces else measure.label(random.integers(1, 4, (30, 30)), connectivity=1)
    )
    labels = random.permutation(labels.max() + 1)[labels] * 4181
    tints = sg.viz.draw_segments(np.zeros(np.multiply(labels.shape, 2)), labels.repeat(2, 0).repeat(2, 1))[::2, ::2]
    gaps = [np.abs(tints[a].astype(int) - tints[b]).max() for a, b in pixel_pairs(labels)]
    assert min(gaps) >= (45 if pieces else 90)


@pytest.mark.parametrize("kind", ["NaN", "masked array"])
def test_missing_pixels_are_white_and_set_no_scale(kind):
    missing = np.zeros(IMAGE.shape, bool)
    missing[0, :2] = True
    stored = np.where(missing, np.nan if kind == "NaN" else -9999, IMAGE)
    image = stored if kind == "NaN" else np.ma.array(stored, mask=missing)
    expected = sg.viz.draw_boundaries(IMAGE, LABELS)
    np.testing.assert_array_equal(sg.viz.draw_boundaries(image, LABELS), np.where(missing, 255, expected))
    depth = sg.viz.draw_depth(image[..., 0])
    np.testing.assert_array_equal(depth, np.where(missing, 255, sg.viz.draw_depth(IMAGE[..., 0])))
