import numpy as np
import pytest
import torch
from helpers import blocky_labels

import spixgraph as sg


def test_the_target_is_the_share_of_annotators_who_merge():
    graph = sg.labels_to_graph([[0, 0, 0, 1, 2]])
    truths = [[[0, 0, 7, 0, 7]], [[3, 3, 3, 3, 3]]]
    assert sg.merge_targets(graph, truths).tolist() == [1, 1, 0.5, 0.5]
    assert sg.merge_targets(graph, np.array(truths[0])).tolist() == [1, 1, 0, 0]


def test_an_ignored_region_has_no_vote():
    graph = sg.labels_to_graph([[0, 1, 2]])
    expected = torch.tensor([1, 1, torch.nan, torch.nan])
    torch.testing.assert_close(sg.merge_targets(graph, [[[1, 1, 9]], [[9, 2, 9]]], ignore=9), expected, equal_nan=True)


@pytest.mark.parametrize("seed", range(10))
def test_targets_match_a_loop(seed):
    graph = sg.labels_to_graph(blocky_labels(seed))
    labels = graph.label_map.numpy()
    truths = np.random.default_rng(seed).integers(0, 3, (4, *labels.shape))
    winners = np.array(
        [[np.bincount(each[labels == node]).argmax() for each in truths] for node in range(graph.num_nodes)]
    )
    expected = [(winners[a] == winners[b]).mean() for a, b in graph.edge_index.T]
    np.testing.assert_allclose(sg.merge_targets(graph, truths), expected)


def test_a_truth_of_another_size_is_refused():
    with pytest.raises(ValueError, match="ground truth is 1x2 but the image is 1x3"):
        sg.merge_targets(sg.labels_to_graph([[0, 1, 2]]), [np.zeros((1, 2), int)])
