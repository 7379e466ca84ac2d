"""How kernels are compiled.

Kernels are serial and release the GIL: Numba's own thread pool kills forked `DataLoader` workers.
A kernel calls only kernels of its own file, and the few fixed helpers here and in `lanes`, because
Numba's cache misses edits to other files.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, and keep the machine code on disk."""
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # With no writable cache folder, each process compiles for itself.
        compiled.enable_caching()
    return compiled


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a helper that is pasted into the kernels that call it."""
    return numba.njit(function, inline="always", error_model="numpy")


@inline
def root_of(parent: Any, item: int) -> int:
    """The find of union-find, which halves the path as it goes."""
    while parent[item] != item:
        parent[item] = parent[parent[item]]
        item = parent[item]
    return item
