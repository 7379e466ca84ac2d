"""A reader's connections to a store."""

import os
import threading
from pathlib import Path
from typing import Any
from weakref import WeakSet

from spixgraph.datasets.store import Store


class Connections:
    """A store for each thread. One that came through a fork must not be used."""

    def __init__(self, folder: Path, identity: str | None = None) -> None:
        self.folder, self.identity = folder, identity
        self._own, self._all = threading.local(), WeakSet[Store]()

    def get(self) -> Store:
        by_process: dict[Any, Store] = vars(self._own)
        if (process := os.getpid()) not in by_process:
            store = Store(self.folder)
            self._all.add(store)
            identity = store.get("identity")
            if self.identity not in (None, identity):
                raise built_again(self.folder)
            self.identity, by_process[process] = identity, store
        return by_process[process]

    def close(self) -> None:
        for store in list(self._all):
            store.close()
        self._own = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Connections, (self.folder, self.identity)


def built_again(folder: Path) -> ValueError:
    return ValueError(f"{folder} was built again after it was opened. Open it again.")
