"""Scores of depth maps."""

from collections.abc import Iterable

import numpy as np

from spixgraph.core.arrays import check_same_size, to_numpy
from spixgraph.core.types import ArrayLike


def evaluate_depth(pairs: Iterable[tuple[ArrayLike, ArrayLike]]) -> dict[str, float]:
    """Score depth maps, over all the pixels whose true depth is finite and above 0.

    Args:
        pairs: For each image, the predicted and the true depth, both `[H, W]` and in one unit.

    Returns:
        A dict. "delta1" to "delta3" are the shares within a factor of 1.25, 1.25^2 and 1.25^3 of the truth. "rel" is
        the mean of |error| / truth, "log10" the mean absolute error of the logarithms, and "rms" the root mean
        squared error.

    Example:
        >>> import spixgraph as sg
        >>> predicted, truth = [[2.0, 3.0, 9.0]], [[2.0, 2.0, 0.0]]
        >>> scores = sg.metrics.evaluate_depth([(predicted, truth)])
        >>> scores["delta1"], scores["rel"]
        (0.5, 0.25)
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
