import networkx as nx
import numpy as np
import pytest
from helpers import assert_connected, assert_same_graph, blocky_labels, scene
from skimage import measure

import spixgraph as sg
from spixgraph.core.runs import encode
from spixgraph.metrics.superpixels import boundaries


def random_hierarchy(seed, masked=False, connectivity=1):
    """Connected leaves of any shape, and heights with ties and zeros."""
    random = np.random.default_rng(seed)
    labels = blocky_labels(seed) if seed % 2 else random.integers(0, 4, random.integers(2, 9, 2))
    inside = random.random(labels.shape) > 0.2 * masked
    inside[0, 0] = True
    graph = sg.labels_to_graph(measure.label((labels + 1) * inside, connectivity=1), None, connectivity, mask=inside)
    table = random.choice([0, 0.3, 1, 1, random.random()], (graph.num_nodes,) * 2)
    return sg.agglomerate(graph, np.maximum(table, table.T)[tuple(graph.edge_index.numpy())])


def chain(*heights):
    """A row of pixels with these heights between them."""
    graph = sg.labels_to_graph([range(len(heights) + 1)])
    return sg.agglomerate(graph, 1 - np.array(heights)[graph.edge_index.min(0).values])


def pieces(labels):
    return measure.label(labels, background=-1, connectivity=1)


def random_pairs(random, hierarchy, count):
    inside = np.argwhere(hierarchy.cut() >= 0)[:, ::-1]
    return inside[random.integers(0, len(inside), (count, 2))]


def together(labels, pairs):
    return np.equal(*labels[pairs[..., 1], pairs[..., 0]].T)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("connectivity", [1, 2])
def test_ucm2_holds_every_cut(masked, connectivity):
    for seed in range(30):
        hierarchy = random_hierarchy(seed, masked, connectivity)
        ucm2 = hierarchy.ucm2()
        for threshold in np.unique([0, 9, *hierarchy.heights, *np.nextafter(hierarchy.heights, -1)]).clip(min=0):
            cut, found = hierarchy.cut(threshold), sg.metrics.ucm2_partition(ucm2, threshold)
            np.testing.assert_array_equal(pieces(found - 1), pieces(cut))
            assert found.max() == (cut.max() + 1 if connectivity == 1 else pieces(cut).max())


def test_contours_above_a_threshold_are_the_outlines_of_its_cut():
    for seed in range(30):
        hierarchy = random_hierarchy(seed)
        for threshold in [0, *hierarchy.heights]:
            np.testing.assert_array_equal(hierarchy.contours() > threshold, boundaries(hierarchy.cut(threshold)))


def test_contours_of_a_mask_and_of_leaves_that_never_join():
    pixels = encode(np.array([[0, 1, 2, 3, -1]], np.int32))
    hierarchy = sg.Hierarchy(np.array([[1, 0], [2, 1]]), np.array([0.25, 0.5]), 4, pixels)
    assert hierarchy.contours().tolist() == [[0.25, 0.5, np.inf, 0, 0]]
    assert hierarchy.ucm2()[1].tolist() == [0, 0, 0.25, 0, 0.5, 0, np.inf, 0, np.inf, np.inf, np.inf]
    assert hierarchy.cut(0, must_link=[((2, 0), (3, 0))]).tolist() == [[0, 1, 2, 2, -1]]


@pytest.mark.parametrize("masked", [False, True])
def test_n_regions_gives_that_many_connected_regions(masked):
    for seed in range(30):
        hierarchy = random_hierarchy(seed, masked)
        islands = measure.label(hierarchy.cut() >= 0, connectivity=1).max()
        for count in range(1, hierarchy.num_leaves + 2):
            labels = hierarchy.cut(n_regions=count)
            assert labels.max() + 1 == np.clip(count, islands, hierarchy.num_leaves)
            assert_connected(labels)


@pytest.mark.parametrize("mask", [None, np.tri(48, 64, 20, bool)])
def test_a_cut_becomes_a_graph(mask):
    image = scene(0)[0]
    fine = sg.image_to_graph(image, 40, mask=mask)
    hierarchy = sg.agglomerate(fine, 1 - fine.edge_attr[:, 1])
    coarse, node = hierarchy.graph(n_regions=5, image=image), hierarchy.node_labels(n_regions=5)
    assert_same_graph(coarse, sg.labels_to_graph(hierarchy.cut(n_regions=5), image, mask=mask))
    np.testing.assert_array_equal(node[fine.pixel_index], coarse.pixel_index)
    np.testing.assert_allclose(np.bincount(node, fine.area * fine.x[:, 0]), coarse.area * coarse.x[:, 0], rtol=1e-5)
    assert hierarchy.graph(9, cannot_link=[((0, 0), (60, 47))]).num_nodes == 2


def test_the_tree_below_a_height_is_that_cut():
    for seed in range(10):
        hierarchy = random_hierarchy(seed, masked=True)
        tree, labels = hierarchy.tree(), hierarchy.node_labels(0.5)
        assert nx.is_branching(tree)
        below = tree.subgraph(node for node, height in tree.nodes(data="height") if height <= 0.5)
        found = [sorted(part & set(range(len(labels)))) for part in nx.weakly_connected_components(below)]
        assert sorted(found) == [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]


def test_a_volume_takes_points_with_three_coordinates():
    graph = sg.labels_to_graph(np.arange(12).reshape(2, 2, 3), volume=True)
    hierarchy = sg.agglomerate(graph, np.zeros(graph.num_edges))
    labels = hierarchy.graph(0.5, must_link=[((2, 1, 0), (2, 1, 1))]).label_map
    assert labels.flatten().tolist() == [*range(11), 5]
    with pytest.raises(ValueError, match="defined in 2-D"):
        hierarchy.ucm2()


def test_a_cannot_link_splits_at_the_strongest_contour_between_its_pixels():
    hierarchy, pair = chain(0.1, 0.3, 0.2, 0.9), [((0, 0), (3, 0))]
    assert hierarchy.cut(0.5, cannot_link=pair).tolist() == [[0, 0, 1, 1, 2]]
    assert hierarchy.cut(n_regions=2, cannot_link=pair).tolist() == [[0, 0, 1, 1, 1]]


def test_a_region_joins_the_side_of_a_split_that_it_touches_most():
    graph = sg.labels_to_graph([[0, 0, 0, 1, 1], [2, 3, 4, 4, 4]])
    scores = [1.0 if min(edge) > 1 else 0.8 if max(edge) == 1 else 0.6 for edge in graph.edge_index.T.tolist()]
    labels = sg.agglomerate(graph, scores).node_labels(1, cannot_link=[((0, 0), (4, 0))])
    assert labels.tolist() == [0, 1, 0, 0, 0]


def test_a_must_link_takes_the_cheapest_path_that_is_allowed():
    graph = sg.labels_to_graph([[0, 1, 1, 3], [0, 4, 5, 3], [0, 2, 2, 3]])
    edges = [set(edge) for edge in graph.edge_index.T.tolist()]
    hierarchy = sg.agglomerate(graph, [0.8 if edge in ({0, 2}, {2, 3}) else 0.0 for edge in edges])
    ends = [((0, 0), (3, 0))]
    assert hierarchy.node_labels(0, must_link=ends).tolist() == [0, 1, 0, 0, 2, 3]
    assert hierarchy.node_labels(0, must_link=ends, cannot_link=[((0, 0), (1, 2))]).tolist() == [0, 0, 1, 0, 2, 3]


@pytest.mark.parametrize(("masked", "connectivity"), [(False, 1), (True, 1), (True, 2)])
def test_pairs_that_a_cut_obeys_change_nothing(masked, connectivity):
    for seed in range(30):
        hierarchy, random = random_hierarchy(seed, masked, connectivity), np.random.default_rng(seed)
        pairs = random_pairs(random, hierarchy, 8)
        for level in ({"threshold": 0.3}, {"n_regions": 4}):
            plain = hierarchy.cut(**level)
            joined = together(plain, pairs)
            steered = hierarchy.cut(**level, must_link=pairs[joined], cannot_link=pairs[~joined])
            np.testing.assert_array_equal(steered, plain)


def test_random_pairs_are_obeyed_by_connected_regions():
    solved = 0
    for seed in range(100):
        random, graph = np.random.default_rng(seed), sg.labels_to_graph(np.arange(120).reshape(10, 12))
        hierarchy = sg.agglomerate(graph, random.random(graph.num_edges))
        must, cannot = random_pairs(random, hierarchy, 3), random_pairs(random, hierarchy, 4)
        for level in ({"threshold": random.random()}, {"n_regions": 6}):
            try:
                labels = hierarchy.cut(**level, must_link=must, cannot_link=cannot)
            except ValueError as error:
                assert "pair" in str(error)
                continue
            solved += 1
            assert together(labels, must).all() and not together(labels, cannot).any()
            assert_connected(labels)
            assert "threshold" in level or labels.max() == 5
    assert solved > 180


def test_a_path_makes_room_for_another():
    graph = sg.labels_to_graph(np.arange(12).reshape(4, 3))
    hierarchy = sg.agglomerate(graph, np.zeros(graph.num_edges))
    must = np.array([((0, 1), (2, 1)), ((1, 0), (1, 2))])
    labels = hierarchy.cut(0.5, must_link=must, cannot_link=[((0, 1), (1, 0))])
    assert together(labels, must).all() and labels[1, 0] != labels[0, 1]
    assert_connected(labels)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cannot_link": [((0, 0), (1, 0))]}, r"pair \(0, 0\), \(1, 0\) lies in one superpixel"),
        ({"must_link": [((0, 0), (2, 0)), ((2, 0), (3, 0))], "cannot_link": [((1, 0), (3, 0))]}, "joined by the must"),
        ({"must_link": [((0, 0), (3, 0))], "cannot_link": [((0, 0), (2, 0))]}, "found no path"),
        ({"must_link": [((0, 0), (5, 0))]}, "found no path"),
        ({"n_regions": 2, "cannot_link": [((0, 0), (2, 0))]}, "leave 3 regions"),
        ({"must_link": [((0, 0), (4, 0))]}, r"\(4, 0\), outside the mask"),
        ({"must_link": [((0, 0), (0, 3))]}, r"\(0, 3\), outside an image 6 wide and 1 high"),
        ({"must_link": [((0, 0), (np.nan, 0))]}, "outside an image"),
        ({"must_link": [(0, 0), (2, 0)]}, r"shape \(2, 2\). Pass pairs of \(x, y\)"),
        ({"must_link": [((0, 0), 2)]}, "not an array of numbers"),
    ],
)
def test_contradictions_and_bad_points_name_their_cause(options, message):
    hierarchy = sg.agglomerate(sg.labels_to_graph([[1, 1, 2, 3, 0, 4]], ignore=0), np.ones(4))
    with pytest.raises(ValueError, match=message):
        hierarchy.cut(**options)
