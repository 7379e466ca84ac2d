import sys
from importlib.util import find_spec

import numpy as np
import pytest
from helpers import assert_connected

import spixgraph as sg

needs_extra = pytest.mark.skipif(not find_spec("bioimage_cpp"), reason="needs the multicut extra")
METHODS = [sg.merge.multicut, sg.merge.mutex_watershed]


def problem(seed):
    """Seven regions with boundaries of several lengths, and each edge's log-odds at a threshold."""
    random = np.random.default_rng(seed)
    graph = sg.labels_to_graph(np.array([[0, 0, 1, 2], [3, 4, 4, 2], [3, 5, 6, 6]]).repeat([1, 3, 2], 0))
    table, threshold = random.random((7, 7)), random.uniform(0.3, 0.7)
    p = np.triu(table)[tuple(graph.edge_index.sort(0).values.numpy())]
    return graph, p, threshold, np.log(p / (1 - p) * threshold / (1 - threshold))


def all_partitions(count):
    partitions = [[0]]
    for _ in range(count - 1):
        partitions = [[*each, label] for each in partitions for label in range(max(each) + 2)]
    return np.array(partitions)


@needs_extra
def test_multicut_mostly_finds_the_best_of_all_partitions():
    gaps, partitions = {True: [], False: []}, all_partitions(7)
    for seed in range(60):
        graph, p, threshold, odds = problem(seed)
        (a, b), weight = graph.edge_index.numpy(), odds * graph.edge_length.numpy()
        best = ((partitions[:, a] != partitions[:, b]) @ weight).min()
        for refine, found in gaps.items():
            labels = sg.merge.multicut(graph, p, threshold, refine=refine)
            assert_connected(labels[graph.label_map])
            found.append(((labels[a] != labels[b]) @ weight - best) / np.abs(weight).sum())
    refined, greedy = np.array(gaps[True]), np.array(gaps[False])
    assert (refined < 1e-9).mean() > 0.9 and refined.max() < 0.05
    assert (refined <= greedy + 1e-9).all() and refined.sum() < greedy.sum()


@needs_extra
def test_mutex_watershed_matches_its_definition():
    for seed in range(60):
        graph, p, threshold, odds = problem(seed)
        region, apart = np.arange(7), []
        for edge in np.argsort(-np.abs(odds)):
            pair = graph.edge_index[:, edge].numpy()
            if odds[edge] < 0:
                apart.append(pair)
            elif not any(set(region[each]) == set(region[pair]) for each in apart):
                region[region == region[pair].max()] = region[pair].min()
        expected = np.unique(region, return_inverse=True)[1]
        np.testing.assert_array_equal(sg.merge.mutex_watershed(graph, p, threshold), expected)


@needs_extra
@pytest.mark.parametrize("method", METHODS)
def test_certain_edges_lone_nodes_and_bad_input(method):
    graph = sg.labels_to_graph([[1, 2, 3, 0, 4]], ignore=0)
    assert sg.unpool(method(graph, [1, 1, 0, 0]), graph, -1).tolist() == [[0, 0, 1, -1, 2]]
    assert method(graph, [1, 1, 1, 1]).tolist() == [0, 0, 0, 1]
    assert method(graph, [0, 0, 0, 0]).tolist() == [0, 1, 2, 3]
    assert method(sg.labels_to_graph([[5]]), []).tolist() == [0]
    with pytest.raises(ValueError, match="the value -2, outside"):
        method(graph, [1, 1, -2, 0])
    with pytest.raises(ValueError, match="threshold is 1"):
        method(graph, [1, 1, 0, 0], 1)


@pytest.mark.parametrize("method", METHODS)
def test_a_missing_extra_is_named(method, monkeypatch):
    monkeypatch.setitem(sys.modules, "bioimage_cpp.graph", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[multicut\]"'):
        method(sg.labels_to_graph([[0, 1]]), [1, 1])
