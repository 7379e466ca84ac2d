import numpy as np
import pytest

from spixgraph import metrics


def test_iou_by_eye():
    counts = metrics.confusion([0, 0, 1, 1, 1, 0], [0, 1, 1, 1, 9, 0], 3, ignore=9)
    assert counts.tolist() == [[2, 0, 0], [1, 2, 0], [0, 0, 0]]
    np.testing.assert_allclose(metrics.class_iou(counts), [2 / 3, 2 / 3, np.nan])
    assert metrics.mean_iou(counts) == pytest.approx(2 / 3)
    with pytest.raises(ValueError, match=r"label 9, outside 0\.\.2"):
        metrics.confusion([0], [9], 3)


@pytest.mark.parametrize("seed", range(4))
def test_foreground_scores_match_the_formulas(seed):
    random = np.random.default_rng(seed)
    pairs = [(random.random((9, 7 + each)), 255 * (random.random((9, 7 + each)) < 0.4)) for each in range(3)]
    scores = metrics.evaluate_foreground(pairs)
    for level in (64, 200, 128):
        precision = np.mean([(mask[p >= level / 256] > 0).mean() for p, mask in pairs])
        recall = np.mean([(p[mask > 0] >= level / 256).mean() for p, mask in pairs])
        assert (scores.precision_curve[level], scores.recall_curve[level]) == pytest.approx((precision, recall))
    assert scores.f_beta == pytest.approx(1.3 * precision * recall / (0.3 * precision + recall))
    assert scores.mae == pytest.approx(np.mean([np.abs((p >= 0.5) - mask / 255).mean() for p, mask in pairs]))


def test_ignored_pixels_and_empty_masks():
    mask = np.array([[0, 0, 0, 0, 7, 7, 7, 1, 1, 1]] * 3)
    found = np.array([[0, 0, 0, 0, 0, 0, 1, 1, 1, 1.0]] * 3)
    scores = metrics.evaluate_foreground([(found, mask), (0 * found, 0 * mask)], ignore=7)
    assert (scores.f_beta, scores.mae, scores.boundary_recall) == pytest.approx((1, 0, 1))
    assert metrics.evaluate_foreground([(0 * found, mask)], ignore=7).f_beta == 0
