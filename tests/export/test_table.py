import numpy as np
import pandas as pd
import pytest
from random_inputs import SEEDS, random_labels, random_shape
from skimage import measure

import spixgraph as sg


@pytest.mark.parametrize("seed", SEEDS)
def test_it_agrees_with_regionprops(seed):
    random, volume = np.random.default_rng(seed), seed % 3 == 0
    labels = random_labels(random, random_shape(random, volume)) * 3 + 1
    image = random.random(labels.shape)
    labels[labels == 4] = -1
    if labels.max() < 0:
        labels[...] = 1
    table = pd.DataFrame(sg.export.region_table(sg.export.Segments(labels, image, scores=image)))
    expected = measure.regionprops(labels.clip(0), image)
    rows = [
        (each.label, each.area, *each.centroid[::-1], each.intensity_mean, each.intensity_mean) for each in expected
    ]
    names = ["label", "area", *"xyz"[: labels.ndim], "mean_0", "score"]
    np.testing.assert_allclose(table[names], rows, atol=1e-4)


def test_a_graph_gives_its_labels_and_columns():
    graph = sg.labels_to_graph([[4, 9, 9, 2]], np.array([[0, 51, 51, 0]], np.uint8))
    table = sg.export.region_table(graph.subgraph([2, 0]))
    assert [table[name].tolist() for name in ("label", "area", "feature_area")] == [[9, 2], [2, 1], [0.5, 0.25]]
    assert table["mean_0"] == pytest.approx([0.2, 0])
    graph.x = graph.x[:, :2]
    assert list(sg.export.region_table(graph)) == ["label", "area", "x", "y", "x_0", "x_1"]


def test_shapes_honour_the_spacing():
    square, graph = np.zeros((2, 6), int), sg.labels_to_graph(np.zeros((2, 6), int), spacing=(3, 1))
    for segments in (sg.export.Segments(square, spacing=(3, 1)), sg.export.Segments(graph, features=["shape"])):
        assert sg.export.region_table(segments)["compactness"] == pytest.approx([np.pi / 4])


def test_missing_pixels_belong_to_no_region():
    labels = np.ma.masked_equal(np.array([[0, 0, 1, 2, 3]], np.uint8), 2)
    table = sg.export.region_table(labels, np.array([[np.nan, 1, 2, 3, np.nan]]))
    assert [table[name].tolist() for name in ("label", "area", "mean_0")] == [[0, 1], [1, 1], [1, 2]]
    assert pd.DataFrame(sg.export.region_table([[-1]])).empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": [1]}, "a whole number for each region: 2"),
        ({"classes": [0, 1], "semantic": True}, "no classes"),
        ({"scores": [1, 2, 3]}, "or a map of 1x2"),
        ({"scores": [1, np.nan]}, "NaN"),
        ({"image": np.zeros((2, 2))}, "is 1x2 but the image is 2x2"),
        ({"features": ["colour"]}, "not among the node features"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        sg.export.region_table(sg.export.Segments([[0, 1]], **options))
