"""Scores of depth maps."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from spixgraph.core.arrays import check_same_size, to_numpy


def evaluate_depth(pairs: Iterable[tuple[Any, Any]]) -> dict[str, float]:
    """Score pairs of predicted and true depth, over all the pixels whose true depth is finite and above 0.

    Returns:
        `delta1` to `delta3`, the shares within a factor of 1.25, 1.25^2 and 1.25^3; `rel`, the mean
        relative error; `log10`, the mean error of the logarithms; and `rms`, in the maps' unit.
    """
    sums, count = np.zeros(6), 0
    for pair in pairs:
        found, true = (to_numpy(each).astype(np.float64) for each in pair)
        check_same_size(found.shape, "prediction", true.shape, "depth map")
        known = (true > 0) & (true < np.inf)
        found, true = found[known], true[known]
        if not (found > 0).all():
            raise ValueError("the prediction has depths that are NaN or not above 0.")
        factor = np.maximum(found / true, true / found)
        errors = np.abs(found - true) / true, np.log10(factor), (found - true) ** 2
        sums += [each.sum() for each in (*(factor < 1.25**power for power in (1, 2, 3)), *errors)]
        count += len(true)
    if count == 0:
        raise ValueError("no pixel has a true depth.")
    scores = dict(zip(("delta1", "delta2", "delta3", "rel", "log10", "rms"), (sums / count).tolist(), strict=True))
    return scores | {"rms": scores["rms"] ** 0.5}
