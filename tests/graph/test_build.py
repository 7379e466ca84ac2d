import higra
import numpy as np
import pytest
import torch
from helpers import assert_same_graph, blocky_labels, boundary_lengths, column, edges_of, save
from PIL import Image

import spixgraph as sg
from spixgraph import labels_to_graph


def test_regions_that_touch_only_at_a_corner_are_neighbours_only_with_connectivity_two():
    labels = np.array([[1, 2], [3, 4]])
    assert edges_of(labels_to_graph(labels)) == {(0, 1), (0, 2), (1, 3), (2, 3)}
    assert len(edges_of(labels_to_graph(labels, connectivity=2))) == 6


def test_the_edge_that_rag_boundary_misses_is_there():
    assert edges_of(labels_to_graph([[1, 1], [2, 3], [4, 4]])) == {(0, 1), (0, 2), (1, 2), (1, 3), (2, 3)}


def test_any_labels_give_one_node_each_in_sorted_order():
    labels = np.array([[2**40, -7, -7], [0, 0, 5]])
    graph = labels_to_graph(labels)
    assert graph.original_label.tolist() == [-7, 0, 5, 2**40]
    np.testing.assert_array_equal(graph.original_label[graph.label_map], labels)


def test_a_label_is_ignored_only_on_request():
    labels = np.array([[0, 1, 0, 2]])
    assert labels_to_graph(labels).num_nodes == 3
    graph = labels_to_graph(labels, ignore=0)
    assert graph.label_map.tolist() == [[-1, 0, -1, 1]]
    assert graph.num_edges == 0


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize(("axes", "connectivity"), [(2, 1), (2, 2), (3, 1), (3, 2), (3, 3)])
def test_edges_and_lengths_match_a_loop_over_pixels(seed, axes, connectivity):
    given = blocky_labels(seed, axes)
    ignore = 1 if seed % 3 == 0 and (given != 1).any() else None
    graph = labels_to_graph(given, None, connectivity, ignore=ignore, volume=axes == 3)
    expected = sorted(boundary_lengths(graph.label_map.numpy(), connectivity).items())
    assert list(zip(map(tuple, graph.edge_index.T.tolist()), graph.edge_length.tolist(), strict=True)) == expected


def test_edges_match_higra_on_a_photograph(photograph):
    graph = sg.image_to_graph(photograph, 300, connectivity=2)
    labels = graph.label_map.numpy()
    rag = higra.make_region_adjacency_graph_from_labelisation(higra.get_8_adjacency_graph(labels.shape), labels)
    node = np.zeros(rag.num_vertices(), int)
    node[rag.vertex_map.ravel()] = labels.ravel()
    assert edges_of(graph) == {tuple(sorted(pair)) for pair in node[np.stack(rag.edge_list(), 1)].tolist()}


@pytest.mark.parametrize("seed", range(12))
def test_default_features_match_their_formulas(seed):
    given, random = blocky_labels(seed), np.random.default_rng(seed)
    dtype, scale = [(np.uint8, 255), (np.uint16, 65535), (np.float32, 1), (np.int64, 1)][seed % 4]
    image = random.integers(0, 256, (*given.shape, [3, 1, 5][seed % 3])).astype(dtype)
    mask = (random.random(given.shape) < 0.8) | (given == given.flat[0]) if seed % 2 else None
    graph = labels_to_graph(given, image, mask=mask)
    labels, (height, width), means = graph.label_map.numpy(), given.shape, []
    for node in range(graph.num_nodes):
        values, (y, x) = image[labels == node].astype(float) / scale, np.nonzero(labels == node)
        means.append(values.mean(0))
        place = [(x.mean() + 0.5) / width, (y.mean() + 0.5) / height, len(x) / given.size]
        np.testing.assert_allclose(graph.x[node], [*values.mean(0), *values.std(0), *place], rtol=1e-5, atol=1e-7)
        np.testing.assert_allclose(graph.pos[node], [x.mean(), y.mean()], rtol=1e-6)
        assert graph.area[node] == len(x)
    contrast = [np.linalg.norm(means[a] - means[b]) for a, b in graph.edge_index.T]
    np.testing.assert_allclose(column(graph, "contrast"), contrast, atol=1e-4)
    np.testing.assert_array_equal(column(graph, "length"), graph.edge_length)


def test_a_small_spread_on_large_values_survives():
    image = 1e9 + np.array([[0.0, 2.0, 0.0, 2.0]])
    assert column(labels_to_graph(np.zeros((1, 4), int), image), "std_0").tolist() == [1]


def test_the_graph_of_an_image_is_that_of_its_superpixels(photograph):
    graph = sg.image_to_graph(photograph, 120)
    assert_same_graph(graph, labels_to_graph(sg.superpixels.slic(photograph, 120), photograph), graph.keys())
    assert graph.validate()
    assert graph.is_undirected()
    assert graph.is_coalesced()


def test_every_kind_of_input_gives_the_same_graph(photograph, tmp_path):
    frozen, path = photograph.copy(), save(tmp_path / "a.png", photograph)
    frozen.flags.writeable = False
    flipped_view = photograph[::-1].copy()[::-1]
    tensor = torch.from_numpy(photograph).permute(2, 0, 1)
    expected, transform = sg.image_to_graph(photograph, 80), sg.transforms.ToRegionGraph(80)
    for source in (tensor, Image.fromarray(photograph), path, str(path), frozen, flipped_view):
        assert_same_graph(sg.image_to_graph(source, 80), expected)
        assert_same_graph(transform(source), expected)
    torch.testing.assert_close(transform(tensor / 255).x, expected.x)


@pytest.mark.parametrize("edges", ["knn:3", "knn:500", "radius:35.5"])
def test_edges_by_distance_match_brute_force(photograph, edges):
    graph, touching = sg.image_to_graph(photograph, 60, edges=edges), sg.image_to_graph(photograph, 60)
    distance = torch.cdist(graph.pos.double(), graph.pos.double()).fill_diagonal_(torch.inf)
    reach = float(edges.partition(":")[2])
    near = distance <= reach if "radius" in edges else distance.argsort(1).argsort(1) < min(reach, 59)
    assert torch.equal(graph.edge_index, (near | near.T).nonzero().T)
    lengths = torch.zeros(60, 60).index_put(tuple(touching.edge_index), touching.edge_length)
    assert torch.equal(graph.edge_length, lengths[tuple(graph.edge_index)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: labels_to_graph(np.zeros((2, 3), int), np.zeros((3, 3))), "label map is 2x3 but the image is 3x3"),
        (lambda: labels_to_graph([[0.5, 1]]), "fractions"),
        (lambda: labels_to_graph([[np.nan, 1]]), "NaN"),
        (lambda: labels_to_graph(np.zeros((2, 2, 3), int)), "volume=True"),
        (lambda: labels_to_graph([[1]], connectivity=4), "connectivity is 4"),
        (lambda: labels_to_graph([[1]], node_features=["color"]), "need an image"),
        (lambda: sg.Recipe(method="slick"), "Choose from slic"),
        (lambda: sg.Recipe(method_options={"sigma": 1}), "no option 'sigma'"),
        (lambda: sg.Recipe(edges="knn"), "knn:8"),
        (lambda: sg.Recipe(node_features=["colour"]), "not among the node features"),
        (lambda: sg.Recipe(bands=3)(np.zeros((4, 4, 5))), "5 bands"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
