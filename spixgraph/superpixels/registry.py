"""Superpixel methods by name."""

from collections.abc import Callable
from typing import Any

from spixgraph.superpixels._ers import ERS
from spixgraph.superpixels._felzenszwalb import FELZENSZWALB
from spixgraph.superpixels._grid import GRID
from spixgraph.superpixels._learned import BASINS, LEARNED
from spixgraph.superpixels._mean_shift import MEAN_SHIFT
from spixgraph.superpixels._quickshift import QUICKSHIFT
from spixgraph.superpixels._rim import RIM
from spixgraph.superpixels._slic import SLIC
from spixgraph.superpixels._watershed import WATERSHED
from spixgraph.superpixels.method import Method, UserMethod

METHODS = {
    "slic": SLIC,
    "felzenszwalb": FELZENSZWALB,
    "quickshift": QUICKSHIFT,
    "watershed": WATERSHED,
    "grid": GRID,
    "ers": ERS,
    "mean_shift": MEAN_SHIFT,
    "rim": RIM,
    "basins": BASINS,
    **LEARNED,
}


def resolve_method(method: str | Callable[..., Any]) -> Method:
    if callable(method):
        return UserMethod(method, version=1)
    if method not in METHODS:
        raise ValueError(f"method is {method!r}. Choose from {', '.join(METHODS)}, or pass a function.")
    return METHODS[method]
