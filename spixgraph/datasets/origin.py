"""What a dataset's graph means once it has left the dataset."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from torch_geometric.data import Data

SHARED = (
    *("settings", "node_classes", "label_names", "palette", "ignored"),
    *("graph_target", "graph_classes", "graph_class_values"),
)


class Origin(NamedTuple):
    """What a graph remembers of the dataset that it was read from."""

    dataset: dict[str, Any]  # Those attributes of the `GraphFolder` that say what its graphs mean.
    split: str | None
    values: list[Any] | None
    graph_class: str  # As JSON.

    @classmethod
    def of(cls, graph: Data) -> "Origin | None":
        stored = getattr(graph, "_origin", None)  # A plain tuple, so that a saved graph needs no class of ours for it.
        return stored and cls(*stored)


def target_row(given: list[str] | dict[str, float] | None, names: Sequence[str]) -> list[float]:
    """A graph's labels or numbers, with NaN where unknown."""
    if isinstance(given, list):
        return [float(name in given) for name in names]
    return [(given or {}).get(name, np.nan) for name in names]
