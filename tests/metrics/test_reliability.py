import numpy as np
import pytest
from PIL import Image

from spixgraph import metrics
from spixgraph.viz.plots import plot_reliability


def test_bins_worked_by_hand():
    result = metrics.calibration([0, 0.2, 0.9, 1, 0.5], [0, 1, 0.5, 1, np.nan], weights=[3, 1, 2, 2, 9], bins=3)
    np.testing.assert_allclose(result.predicted, [0.05, np.nan, 0.95])
    np.testing.assert_allclose(result.observed, [0.25, np.nan, 0.75])
    np.testing.assert_allclose(result.share, [0.5, 0, 0.5])
    assert result.error == pytest.approx(0.2)


def test_true_probabilities_have_no_error_and_their_squares_a_sixth(tmp_path):
    p, draw = np.random.default_rng(0).random((2, 100_000))
    results = {"true": metrics.calibration(p, draw < p), "squared": metrics.calibration(p**2, draw < p)}
    assert [each.error for each in results.values()] == pytest.approx([0, 1 / 6], abs=0.006)
    plot_reliability(results, tmp_path / "plot.png")
    top = np.array(Image.open(tmp_path / "plot.png").convert("RGB"))[150:300]
    true, squared = (np.nonzero((top == color).all(-1))[1].mean() for color in ((31, 119, 180), (255, 127, 14)))
    assert squared < true - 50  # The same share is reached at a lower prediction.


@pytest.mark.parametrize(
    ("probabilities", "targets", "weights", "message"),
    [
        ([2.5], [1], None, "probabilities has the value 2.5"),
        ([0.5], [-100], None, "targets has the value -100"),
        ([0.5], [1], [-1], "weights has the value -1"),
        ([0.5], [1, 0], None, "one for each probability"),
        ([0.5], [np.nan], None, "nothing to score"),
    ],
)
def test_bad_input_names_its_cause(probabilities, targets, weights, message):
    with pytest.raises(ValueError, match=message):
        metrics.calibration(probabilities, targets, weights=weights)
