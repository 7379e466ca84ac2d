import types
from collections import defaultdict

import numpy as np
import pytest
import torch
from helpers import assert_same_graph, blocky_labels, column, edges_of, pixel_pairs, scene
from skimage import color, filters, measure
from skimage.graph import rag_boundary
from torch.nn import functional

import spixgraph as sg
from spixgraph.graph.features import FEATURES
from spixgraph.models.backbone import load_backbone

ARGUMENTS = {"distance": ":histogram", "contour": ":fast", "embedding_distance": ":fast"}
EVERYTHING = {
    "node_features": [name + ":fast" * (name == "embedding") for name in FEATURES["node"] if name != "backbone"],
    "edge_features": [name + ARGUMENTS.get(name, "") for name in FEATURES["edge"]],
}


@pytest.fixture(scope="module")
def graph(photograph):
    return sg.image_to_graph(photograph, 40, **EVERYTHING)


def test_colour_features_match_numpy(photograph, graph):
    lab = color.rgb2lab(photograph) / 100
    for node in range(graph.num_nodes):
        inside = graph.label_map.numpy() == node
        red = photograph[inside, 0]
        expected = {"max_r": red.max() / 255, "min_r": red.min() / 255}
        expected |= {"lab_mean_a": lab[inside, 1].mean(), "lab_std_l": lab[inside, 0].std()}
        expected |= {f"histogram_r_{k}": share for k, share in enumerate(np.histogram(red, 8, (0, 255))[0] / len(red))}
        for name, value in expected.items():
            assert column(graph, name)[node] == pytest.approx(value, abs=1e-5), name


def test_shape_features_match_scikit_image(graph):
    for node, region in enumerate(measure.regionprops(graph.label_map.numpy() + 1)):
        found = [column(graph, f"moment_{axes}")[node] for axes in ("xx", "xy", "yy")]
        np.testing.assert_allclose(found, region.moments_normalized[[0, 1, 2], [2, 1, 0]], atol=1e-5)
        sides = sum(np.abs(np.diff(np.pad(region.image, 1).astype(int), axis=axis)).sum() for axis in (0, 1))
        assert column(graph, "compactness")[node] == pytest.approx(4 * np.pi * region.area / sides**2)


def test_cosine_distance_matches_torch(graph):
    red = graph.x[:, [place for place, name in enumerate(graph.columns.node) if name.startswith("histogram_r")]]
    expected = 1 - functional.cosine_similarity(*red[graph.edge_index])
    np.testing.assert_allclose(column(graph, "histogram_r_distance"), expected, atol=1e-5)


def test_texture_tells_the_direction_of_stripes():
    y, x = np.indices((40, 80))
    image = np.where(x < 40, np.sin(2 * np.pi * x / 5.1), np.sin(2 * np.pi * y / 5.1))
    graph = sg.labels_to_graph(x // 40, image, node_features="texture")
    across, down = column(graph, "texture_1_0"), column(graph, "texture_1_2")
    assert across[0] > 10 * across[1]
    assert down[1] > 10 * down[0]


def test_gradient_separates_lightness_from_chroma():
    image = np.zeros((60, 90, 3), np.uint8)
    image[:, :30], image[:, 30:60], image[:, 60:] = (20, 20, 20), (127, 127, 127), (255, 0, 0)
    graph = sg.labels_to_graph(np.indices((60, 90))[1] // 30, image, edge_features="gradient")
    lightness, chroma = column(graph, "lightness2_mean"), column(graph, "chroma2_mean")
    assert lightness[0] > 5 * lightness[-1]
    assert chroma[-1] > 50 * chroma[0]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("axes", "connectivity"), [(2, 1), (2, 2), (3, 3)])
def test_boundary_statistics_of_any_edge_map(seed, axes, connectivity):
    given = blocky_labels(seed, axes)
    strength = np.random.default_rng(seed).normal(size=given.shape)
    graph = sg.labels_to_graph(given, None, connectivity, edge_features=sg.Boundary(strength), volume=axes == 3)
    labels, values = graph.label_map.numpy(), defaultdict(list)
    for a, b in pixel_pairs(labels, connectivity):
        values[labels[a], labels[b]].append((strength[a] + strength[b]) / 2)
    expected = [[f(values[a, b]) for f in (np.mean, np.std, np.min, np.max)] for a, b in graph.edge_index.T.tolist()]
    np.testing.assert_allclose(graph.edge_attr, np.reshape(expected, (-1, 4)), atol=1e-4)


def test_sobel_is_the_boundary_statistics_of_scikit_images(photograph, graph):
    feature = sg.Boundary(lambda image: filters.sobel(color.rgb2gray(image)))
    expected = sg.image_to_graph(photograph, 40, edge_features=[feature])
    np.testing.assert_allclose(column(graph, "sobel_mean"), column(expected, "boundary_mean"), atol=1e-5)


def test_lrgb_has_the_layout_of_pascalvoc_sp(photograph):
    graph = sg.Recipe.named("lrgb")(photograph)
    labels = graph.label_map.numpy()
    assert 450 <= graph.num_nodes <= 500
    values, place = photograph[labels == 7] / 255, np.argwhere(labels == 7).mean(0)
    expected = np.concatenate([values.mean(0), values.std(0), values.max(0), values.min(0), place])
    np.testing.assert_allclose(graph.x[7], expected, atol=1e-5)
    rag = rag_boundary(labels, filters.sobel(color.rgb2gray(photograph)))
    assert {tuple(sorted(edge)) for edge in rag.edges} <= edges_of(graph)
    theirs = [rag.get_edge_data(a, b, {"weight": 0, "count": 0}) for a, b in graph.edge_index.T.tolist()]
    np.testing.assert_allclose(graph.edge_attr, [[each["weight"], each["count"]] for each in theirs], atol=1e-5)


def test_masked_pixels_affect_no_feature():
    image, mask = scene(0)[0] / 255, np.hypot(*(np.indices((48, 64)) - 24)) > 10
    spoiled = np.where(mask[..., None], image, np.nan)
    assert_same_graph(*(sg.image_to_graph(each, 30, mask=mask, **EVERYTHING) for each in (image, spoiled)))
    flat = sg.image_to_graph(np.full((48, 64), 0.8), 30, mask=mask, edge_features="sobel")
    assert flat.edge_attr.abs().max() < 1e-6


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (5, 5, 3)])
def test_every_feature_works_on_tiny_images(shape):
    for count in (1, 4):
        graph = sg.image_to_graph(np.full(shape, 9, np.uint8), count, **EVERYTHING)
        assert graph.x.isfinite().all()
        assert graph.edge_attr.isfinite().all()
        assert graph.edge_attr.shape == (graph.num_edges, len(graph.columns.edge))


def test_a_users_functions_give_named_columns():
    def brightest(image, labels):
        return [image[labels == node].max() for node in range(labels.max() + 1)]

    def ends(image, labels, edge_index):
        return edge_index.T

    graph = sg.labels_to_graph([[0, 0, 1]], [[1.0, 5.0, 2.0]], node_features=brightest, edge_features=ends)
    assert (graph.x.tolist(), graph.edge_attr.tolist()) == ([[5], [2]], [[0, 1], [1, 0]])
    assert (graph.columns.node, graph.columns.edge) == (("brightest",), ("ends_0", "ends_1"))
    with pytest.raises(ValueError, match="one row for each node: 2"):
        sg.labels_to_graph([[0, 1]], [[0, 0]], node_features=lambda image, labels: [1, 2, 3])


@pytest.mark.parametrize("name", ["test_resnet.r160_in1k", "test_vit.r160_in1k"])
def test_backbone_features_are_the_means_of_its_upsampled_maps(photograph, backbone_folder, name):
    folder = backbone_folder(name)
    graph = sg.image_to_graph(photograph, 20, node_features=f"backbone:{name}", backbone_folder=folder)
    maps = load_backbone(name, folder)(photograph)
    large = torch.cat([functional.interpolate(each[None], photograph.shape[:2], mode="bilinear")[0] for each in maps])
    expected = torch.stack([large[:, graph.label_map == node].mean(1) for node in range(20)])
    torch.testing.assert_close(graph.x, expected, atol=1e-4, rtol=1e-4)


def test_a_recipe_records_its_versions_and_comes_back():
    recipe = sg.Recipe.named("lrgb", n_segments=77)
    assert sg.Recipe.from_dict(recipe.to_dict()) == recipe
    assert set(recipe.to_dict()["versions"]) == {"method", "color", "extremes", "centroid_pixels", "rag_boundary"}


def test_a_recipe_notices_changes_to_a_users_function():
    def scaled(factor):
        return lambda image, labels: factor * np.bincount(labels.ravel())

    def record(function):
        return sg.Recipe(node_features=function).to_dict()

    assert record(scaled(2)) == record(scaled(2))
    assert record(scaled(2)) != record(scaled(3))
    assert record(lambda image, labels: labels + 1) != record(lambda image, labels: labels + 2)
    with pytest.raises(ValueError, match="pass the same Recipe again"):
        sg.Recipe.from_dict(record(scaled(2)))


def test_a_recipe_notices_changes_behind_a_module_or_a_class(tmp_path):
    helpers = types.ModuleType("mine")
    helpers.__file__, helpers.SCALE = str(tmp_path / "mine.py"), 1

    class Feature:
        shift = 0

        def __call__(self, image, labels):
            return helpers.SCALE * sg.superpixels.slic(image) + self.shift

    records = [sg.Recipe(node_features=Feature()).to_dict()]
    for owner, name in ((helpers, "SCALE"), (Feature, "shift"), (helpers, "unused")):
        setattr(owner, name, 7)
        records.append(sg.Recipe(node_features=Feature()).to_dict())
    assert records[0] != records[1] != records[2] == records[3]
