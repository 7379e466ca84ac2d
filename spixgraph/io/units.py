"""The spacing that a file states, in one unit."""

import math
from collections.abc import Sequence
from typing import Any

_METRES = {
    **dict.fromkeys(("Å", "angstrom"), 1e-10),
    **dict.fromkeys(("nm", "nanometer"), 1e-9),
    **dict.fromkeys(("µm", "μm", "\\u00B5m", "um", "micron", "microns", "micrometer"), 1e-6),
    **dict.fromkeys(("mm", "millimeter"), 1e-3),
    **dict.fromkeys(("cm", "centimeter"), 1e-2),
    **dict.fromkeys(("m", "meter"), 1.0),
}


def is_length(unit: Any) -> bool:
    return unit in _METRES


def in_micrometres(step: float, unit: str) -> float:
    return step * _METRES[unit] * 1e6


def file_spacing(steps: Sequence[Any], units: Sequence[Any] | None = None) -> tuple[float, ...] | None:
    """The steps in the unit of the last. None if one is no positive number, which is how files say "unknown"."""
    if not all(isinstance(step, int | float) and 0 < step < math.inf for step in steps):
        return None
    if units and len(set(units)) > 1:
        if not all(map(is_length, units)):
            return None
        steps = [step * _METRES[unit] / _METRES[units[-1]] for step, unit in zip(steps, units, strict=True)]
    return tuple(float(f"{step:.6g}") for step in steps)  # Headers hold float32, or a ratio.
