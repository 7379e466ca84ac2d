import matplotlib
import numpy as np
import pytest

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
