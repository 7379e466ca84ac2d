import math

import pytest

from spixgraph.metrics import evaluate_depth


def test_depth_scores_by_eye():
    scores = evaluate_depth([([[2, 3, 7]], [[2, 2, 0]]), ([[1, 7]], [[10, math.nan]])])
    expected = [1 / 3, 2 / 3, 2 / 3, (0.5 + 0.9) / 3, (math.log10(1.5) + 1) / 3, math.sqrt(82 / 3)]
    assert scores == pytest.approx(
        dict(zip(("delta1", "delta2", "delta3", "rel", "log10", "rms"), expected, strict=True))
    )
