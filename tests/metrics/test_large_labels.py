"""Labels up to 2**64 - 1 act as their ranks do."""

import numpy as np
import pytest
from helpers import assert_same_graph

import spixgraph as sg

RANKS, TRUTH = np.random.default_rng(0).integers(0, 4, (2, 6, 7))
TOP = 2**64 - 1
VALUES = [[0, 1, 2, 3], [0, 2**63 - 1, 2**63, TOP], [TOP - 3, TOP - 2, TOP - 1, TOP]]


@pytest.mark.parametrize("values", VALUES)
@pytest.mark.parametrize("ignored", [None, 3])
def test_they_score_and_build_as_any_others(values, ignored):
    labels, truth = np.array(values, np.uint64)[np.stack([RANKS, TRUTH])]
    ignore = None if ignored is None else values[ignored]
    for score in (sg.metrics.covering, sg.metrics.rand_index, sg.metrics.asa, sg.metrics.undersegmentation_error):
        assert score(labels, truth, ignore=ignore) == score(RANKS, TRUTH, ignore=ignored)
    assert sg.metrics.compactness(labels) == sg.metrics.compactness(RANKS)
    graph, expected = sg.labels_to_graph(labels, ignore=ignore), sg.labels_to_graph(RANKS, ignore=ignored)
    assert_same_graph(graph, expected, ["x", "edge_index", "pixel_index"])
    assert graph.original_label.tolist() == values[:ignored]
    targets = sg.merge_targets(graph, truth, ignore=ignore)
    np.testing.assert_array_equal(targets, sg.merge_targets(expected, TRUTH, ignore=ignored))


def test_the_largest_label_is_not_minus_one():
    truth = np.array([[0, 1, TOP]], np.uint64)
    assert sg.metrics.asa([[0, 1, 1]], truth, ignore=-1) == pytest.approx(2 / 3)
    assert sg.metrics.confusion([[0, 1, 1]], truth, 2, ignore=TOP).tolist() == [[1, 0], [0, 1]]
    with pytest.raises(ValueError, match=f"label {TOP}"):
        sg.metrics.confusion([[0, 1, 1]], truth, 2)


def test_fractions_are_no_classes_and_a_list_is_no_label():
    with pytest.raises(ValueError, match="fractions"):
        sg.metrics.confusion([0.9, 0.1], [1, 0], 2)
    with pytest.raises(ValueError, match="Pass a label"):
        sg.metrics.asa([[0, 1]], [[0, 1]], ignore="void")
