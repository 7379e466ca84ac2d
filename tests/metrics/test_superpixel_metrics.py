import numpy as np
import pytest

from spixgraph import metrics


def split_at(column, height=4, width=10):
    return (np.indices((height, width))[1] >= column).astype(int)


def test_asa_and_leakage_of_a_shifted_boundary():
    assert metrics.asa(split_at(6), split_at(4)) == pytest.approx(0.8)
    assert metrics.asa(split_at(6), [split_at(4), split_at(6)]) == pytest.approx(0.9)
    assert metrics.undersegmentation_error(split_at(6), split_at(4)) == pytest.approx(0.4)


def test_boundary_recall_allows_one_pixel():
    assert [metrics.boundary_recall(split_at(column), split_at(4)) for column in (2, 3, 5, 6)] == [0, 1, 1, 0]
    assert metrics.boundary_recall(split_at(4), [split_at(4), split_at(8)]) == 0.5
    assert metrics.boundary_recall(split_at(4), split_at(0)) == 1


def test_stutz_marks_both_sides_and_takes_the_worst_annotator():
    near, exact = split_at(102, 321, 481), split_at(100, 321, 481)
    assert metrics.boundary_recall(exact, [exact, near], protocol="stutz") == 0.5


def test_compactness_of_squares_and_strips():
    assert metrics.compactness(np.kron([[0, 1], [2, 3]], np.ones((5, 5)))) == pytest.approx(np.pi / 4)
    assert metrics.compactness([[0, 1, 1, 1]]) == pytest.approx((np.pi / 4 + 3 * 12 * np.pi / 64) / 4)
