import itertools

import higra
import numpy as np
import pytest
import torch
from helpers import assert_connected, assert_same_graph, scene
from torch_geometric.data import Data

import spixgraph as sg


def symmetric_scores(graph, seed):
    table = np.random.default_rng(seed).random((graph.num_nodes, graph.num_nodes))
    return (table + table.T)[tuple(graph.edge_index.numpy())] / 2


def by_brute_force(graph, scores, embedding, weight, power):
    """Prices every pair of regions from scratch before each merge."""
    region, (source, target) = np.arange(graph.num_nodes), graph.edge_index.numpy()
    length, share = graph.edge_length.numpy(), graph.area.double().numpy() / graph.area.sum().item()
    while len(names := np.unique(region)) > 1:
        prices = []
        for a, b in itertools.combinations(names, 2):
            if (between := (region[source] == a) & (region[target] == b)).any():
                in_a, in_b = share * (region == a), share * (region == b)
                pair = np.average(embedding @ embedding.T, weights=np.outer(in_a, in_b))
                score = (1 - weight) * np.average(scores[between], weights=length[between]) + weight * pair
                size = 4 * in_a.sum() * in_b.sum() / (in_a.sum() + in_b.sum())
                prices.append(((1 - score) * size**power, a, b))
        height, a, b = min(prices)
        region[region == b] = a
        yield height, np.unique(region, return_inverse=True)[1]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("weight", "power"), [(0, 0), (0.3, 0), (0, 0.2), (0.25, 0.2)])
def test_every_level_matches_brute_force(seed, weight, power):
    graph = sg.image_to_graph(scene(seed)[0], 20)
    scores, embedding = symmetric_scores(graph, seed), np.random.default_rng(seed).random((20, 3)) / 2
    hierarchy = sg.agglomerate(graph, scores, embedding=embedding, embedding_weight=weight, size_power=power)
    heights, levels = zip(*by_brute_force(graph, scores, embedding, weight, power), strict=True)
    np.testing.assert_allclose(hierarchy.heights, np.maximum.accumulate(heights), rtol=1e-6)
    np.testing.assert_array_equal([hierarchy.node_labels(n_regions=k) for k in range(19, 0, -1)], levels)


def test_heights_match_higras_average_linkage(photograph):
    graph = sg.image_to_graph(photograph, 500)
    scores, once = symmetric_scores(graph, 0), (graph.edge_index[0] < graph.edge_index[1]).numpy()
    peer = higra.UndirectedGraph(500)
    peer.add_edges(*graph.edge_index.numpy()[:, once])
    heights = higra.binary_partition_tree_average_linkage(
        peer, 1 - scores[once], graph.edge_length.double().numpy()[once]
    )[1]
    np.testing.assert_allclose(sg.agglomerate(graph, scores).heights, heights[500:])


def test_two_boundaries_with_a_third_region_combine_by_length():
    graph = sg.labels_to_graph([[0, 0, 0, 1], [2, 2, 2, 2]])
    before, score = graph.clone(), {(0, 1): 0.9, (0, 2): 0.6, (1, 2): 0.2}
    hierarchy = sg.agglomerate(graph, [score[tuple(sorted(edge))] for edge in graph.edge_index.T.tolist()])
    np.testing.assert_allclose(hierarchy.heights, [0.1, 1 - (3 * 0.6 + 0.2) / 4])
    assert hierarchy.cut(threshold=0.3).tolist() == [[0, 0, 0, 0], [1, 1, 1, 1]]
    assert_same_graph(graph, before)


def test_cuts_are_connected_nested_and_of_the_asked_count(photograph):
    graph = sg.image_to_graph(photograph, 100)
    hierarchy = sg.agglomerate(graph, torch.rand(graph.num_edges, requires_grad=True))
    cuts = [hierarchy.cut(n_regions=count) for count in (1000, 40, 7, 1)]
    assert [each.max() + 1 for each in cuts] == [100, 40, 7, 1]
    for finer, coarser in itertools.pairwise(cuts):
        assert_connected(finer)
        assert sg.metrics.asa(finer, coarser) == 1
    np.testing.assert_array_equal(hierarchy.cut(threshold=hierarchy.heights[59]), cuts[1])


def test_islands_of_a_mask_never_merge():
    graph = sg.labels_to_graph([[1, 2, 0, 3]], ignore=0)
    assert sg.agglomerate(graph, [1, 1]).cut(n_regions=1).tolist() == [[0, 0, -1, 1]]
    assert sg.agglomerate(sg.labels_to_graph([[5]]), []).cut().tolist() == [[0]]


def test_a_hub_with_many_neighbours_merges_without_a_pixel_map():
    leaves = torch.arange(1, 100_000)
    star = Data(edge_index=torch.stack([leaves, torch.zeros_like(leaves)]), num_nodes=100_000)
    hierarchy = sg.agglomerate(star, leaves / 100_000)
    assert hierarchy.node_labels(n_regions=3)[:5].tolist() == [0, 1, 2, 0, 0]
    with pytest.raises(ValueError, match="no pixel map"):
        hierarchy.cut()


def test_bad_input_names_its_cause():
    graph = sg.labels_to_graph([[0, 1]])
    with pytest.raises(ValueError, match="one value for each edge: 2"):
        sg.agglomerate(graph, [1])
    with pytest.raises(ValueError, match="NaN"):
        sg.agglomerate(graph, [1, np.nan])
    with pytest.raises(ValueError, match="n_regions is 0"):
        sg.agglomerate(graph, [1, 1]).cut(n_regions=0)
    with pytest.raises(ValueError, match="Pass one of them"):
        sg.agglomerate(graph, [1, 1]).cut(0.5, 2)
