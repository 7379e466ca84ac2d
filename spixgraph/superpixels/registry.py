"""Superpixel methods by name."""

from collections.abc import Callable
from typing import Any

from spixgraph.superpixels.method import Method, UserMethod
from spixgraph.superpixels.methods.basins import BASINS
from spixgraph.superpixels.methods.ers import ERS
from spixgraph.superpixels.methods.felzenszwalb import FELZENSZWALB
from spixgraph.superpixels.methods.grid import GRID
from spixgraph.superpixels.methods.learned import LEARNED
from spixgraph.superpixels.methods.mean_shift import MEAN_SHIFT
from spixgraph.superpixels.methods.quickshift import QUICKSHIFT
from spixgraph.superpixels.methods.rim import RIM
from spixgraph.superpixels.methods.slic import SLIC
from spixgraph.superpixels.methods.watershed import WATERSHED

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
