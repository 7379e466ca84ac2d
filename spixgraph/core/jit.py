"""How kernels are compiled.

Kernels are serial and release the GIL: Numba's own thread pool kills forked `DataLoader` workers.
A kernel calls only kernels of its own file, and the helpers here and in `lanes`, because the cache
watches no other file.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock

KERNELS: list[Any] = []  # Those of the modules imported so far.

if hasattr(os, "register_at_fork"):  # A child forked while another thread compiles would wait for that thread for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@cache
def _helpers_digest() -> str:
    digest = hashlib.sha256()
    for name in ("jit.py", "lanes.py"):
        with suppress(OSError):  # A frozen program has no sources, and Numba watches its executable.
            digest.update(files(__package__).joinpath(name).read_bytes())
    return digest.hexdigest()


class _Cache(FunctionCache):
    """Numba's cache, in which a bad entry or a full disk costs a compilation and nothing more."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.names, self.helpers = function.__globals__, _helpers_digest()

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        """Numba watches the kernel's own file only, but helpers and imported constants are compiled in too."""
        constants = [(name, value) for name, value in self.names.items() if name.isupper() and type(value) is int]
        return (*super()._index_key(signature, codegen), self.helpers, *sorted(constants))

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            found = super().load_overload(signature, context)
        except (EOFError, pickle.UnpicklingError):
            with suppress(OSError):
                self.flush()
            return None
        # Two workers that save at once can leave one's code under the other's argument types.
        return found if found is not None and found.signature.args == tuple(signature) else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError:
            with suppress(OSError):  # The index is written first, and may now name an older release's code.
                self.flush()


class _Announcer(event.Listener):
    """Says why the first call is slow, once a process. A kernel from the cache raises no event."""

    said = False

    def on_start(self, compiling: Any) -> None:
        if self.said or (compiled := compiling.data["dispatcher"]) not in KERNELS:
            return
        self.said = True
        if sys.stderr is None or not _speaks_for_its_group():
            return
        from tqdm import tqdm

        if compiled.stats.cache_path is None:
            often = "To have that happen only once, set NUMBA_CACHE_DIR to a writable folder."
        else:
            often = "That happens only once for each."
        tqdm.write(f"spixgraph: compiling kernels, which takes some seconds. {often}", sys.stderr, nolock=True)

    def on_end(self, compiling: Any) -> None:
        pass


def _speaks_for_its_group() -> bool:
    """False in all but the first of a `DataLoader`'s workers, and of `torchrun`'s processes."""
    worker = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", lambda: None)()
    return (worker is None or worker.id == 0) and os.environ.get("RANK", "0") == "0"


event.register("numba:compile", _Announcer())


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, and keep the machine code on disk."""
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # With no writable cache folder, each process compiles for itself.
        compiled._cache = _Cache(function)  # The public `cache=True` keeps stale code, and fails on a damaged file.
    KERNELS.append(compiled)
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
