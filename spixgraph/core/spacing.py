"""The distance between pixels along each axis. Only its proportions change a result."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from spixgraph.core.arrays import to_numpy

# A spacing over its finest step, along (z, y, x) or (y, x). None where all are equal, which takes the plain path.
Steps: TypeAlias = tuple[float, ...] | None

_EQUAL, _MOST_UNEQUAL = 1.0001, 1e6


def as_spacing(spacing: Any, volume: bool) -> tuple[float, ...]:
    values = to_numpy(spacing).ravel().tolist()
    if len(values) != 2 + volume or not all(isinstance(each, Real) and 0 < float(each) < math.inf for each in values):
        axes = "three, as (z, y, x)" if volume else "two, as (y, x), or three with volume=True (--volume)"
        raise ValueError(f"spacing is {spacing!r}. Pass a positive number for each axis: {axes}.")
    if max(values) > _MOST_UNEQUAL * min(values):
        raise ValueError(f"spacing is {spacing!r}, whose steps differ over a millionfold. Give them in one unit.")
    return tuple(map(float, values))


def steps_of(spacing: Sequence[float] | None) -> Steps:
    if spacing is None or max(spacing) <= _EQUAL * (finest := min(spacing)):
        return None
    return tuple(float(f"{each / finest:.6g}") for each in spacing)  # So that the unit changes no bit.


def sobel_magnitude(values: np.ndarray, steps: Steps) -> np.ndarray:
    """scikit-image's, as a slope in space."""
    from skimage import filters

    if steps is None:
        return filters.sobel(values)
    return np.sqrt(sum((filters.sobel(values, axis=axis) / step) ** 2 for axis, step in enumerate(steps)) / len(steps))
