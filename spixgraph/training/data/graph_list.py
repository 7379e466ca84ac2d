"""Ready graphs with their targets, behind the face of a `GraphFolder`."""

import copy
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data

from spixgraph.core.arrays import is_tensor, to_numpy
from spixgraph.core.fingerprint import array_digest, describe, digest
from spixgraph.core.lazy import cached_property
from spixgraph.core.overlap import Overlap
from spixgraph.core.values import ValueRange
from spixgraph.datasets.origin import Origin
from spixgraph.datasets.records import Record
from spixgraph.datasets.summary import Moments
from spixgraph.graph.columns import Columns
from spixgraph.graph.moments import column_moments
from spixgraph.graph.targets import IGNORED
from spixgraph.training.data.splits import Listed


class Item(NamedTuple):
    owner: Any  # A sequence of graphs, or a `GraphFolder` whose `transform` may change them.
    row: int
    name: str
    split: str | None
    stamp: str  # A `GraphFolder`'s.


class GraphList:
    """Classes are the numbers in `y`, or for a dataset's graphs what those stand for.

    Args:
        settings: The record of the recipe that made the graphs, if that is known.
        stored_nodes, stored_graphs: The targets of the nodes, or of the graphs, are those that were stored.
    """

    def __init__(
        self,
        items: Sequence[Item],
        settings: dict[str, Any] | None = None,
        stored_nodes: bool = False,
        stored_graphs: bool = False,
    ) -> None:
        self.items, self.settings, self.stored_nodes, self.stored_graphs = items, settings, stored_nodes, stored_graphs
        first = self[0]
        self._dataset = origin.dataset if (origin := Origin.of(first)) else {}
        meaning = self._dataset if stored_nodes else {}
        self.label_names: dict[int, str] = meaning.get("label_names", {})
        self.palette: list[int] | None = meaning.get("palette")
        self.ignored: tuple[int, ...] = meaning.get("ignored", ())
        named = first.columns if "columns" in first else Columns((), ())
        widths = (first[key].size(1) if key in first else 0 for key in ("x", "edge_attr"))
        pairs = zip((named.node, named.edge), widths, strict=True)
        self.columns = Columns(*(names if len(names) == width else ("",) * width for names, width in pairs))
        self.has_truths = "y" in first or "edge_label" in first

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Data]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Data:
        """A copy without its pixel map, whose keys have the types and shapes that the tasks expect."""
        item = self.items[index]
        graph, name = copy.copy(item.owner[item.row]), item.name
        if not isinstance(graph, Data) or graph.x is None or graph.edge_index is None:
            raise ValueError(f"graph {name} is no PyG Data with x and edge_index. Pass graphs alone, or images alone.")
        if "train_mask" in graph or "test_mask" in graph:
            raise ValueError(
                f"graph {name} has a train_mask or a test_mask, and splits go by whole graphs. Pass a dict by split of "
                f"copies without them, whose y is {IGNORED} outside each mask."
            )
        del graph["pixel_index"], graph["pixel_mask"]
        for key in ("x", "edge_attr"):
            if key in graph:
                values = graph[key] if graph[key].ndim > 1 else graph[key][:, None]
                graph[key] = values.float() if values.is_floating_point() else values
        if "y" in graph:
            graph.y = torch.atleast_1d(torch.as_tensor(graph.y))
        if "edge_label" in graph and graph.edge_label.numel() != graph.num_edges:  # A transform changed the edges.
            del graph["edge_label"], graph["edge_mask"]
        if "edge_label" in graph:
            label = graph.edge_label.float().flatten()
            graph.edge_mask = ~label.isnan() & (graph.edge_mask.bool() if "edge_mask" in graph else True)
            graph.edge_label = label.nan_to_num()
        graph.name = name
        return graph

    def samples(self) -> list[Listed]:
        # A `GraphFolder`'s transform may be random, so there the graph itself cannot tell of a change.
        owners = {id(item.owner): item.owner for item in self.items if item.stamp}
        transforms = {key: digest(describe(owner.transform)) for key, owner in owners.items()}

        def stamp(index: int, item: Item) -> str:
            if item.stamp:
                return f"{item.stamp} {transforms[id(item.owner)]}"
            return digest({key: array_digest(each) for key, each in dense_arrays(self[index]).items()})

        return [(item.name, item.split, stamp(index, item)) for index, item in enumerate(self.items)]

    def value_range(self) -> ValueRange | None:
        if not self.settings or self.settings["eight_bit"]:
            return None
        found: list[Any] = [origin and origin.values for origin in map(Origin.of, self)]
        if all(found):
            return ValueRange.over(found)
        # Of other graphs' images, their colours tell only whether those lay on 0..1.
        colors = [index for index, name in enumerate(self.columns.node) if name.startswith("mean_")]
        if not colors:
            return None
        shown = ValueRange.over(ValueRange.of(to_numpy(graph.x[:, colors])[None]) for graph in self)
        return shown if shown.is_unit else None

    def with_own_statistics(self) -> "GraphList":
        moments = Moments(self.columns)
        for graph in self:
            tables = [to_numpy(graph[key].float()) if key in graph else np.empty((0, 0), np.float32) for key in _TABLES]
            if [each.shape[1] for each in tables] != [len(self.columns.node), len(self.columns.edge)]:
                raise ValueError(f"graph {graph.name} has other numbers of columns than {self.items[0].name}.")
            if not all(np.isfinite(each).all() for each in tables):
                raise ValueError(f"graph {graph.name} has NaN or an infinite value in x or edge_attr.")
            sums = np.concatenate([column_moments(np.ascontiguousarray(each)) for each in tables], 1)
            moments.add(Record(len(tables[0]), len(tables[1]), 0, sums.astype("<f8").tobytes(), b"", {}, {}))
        (self.x_mean, self.edge_attr_mean), (self.x_std, self.edge_attr_std) = moments.tensors()
        return self

    def overlaps(self, index: int, classes: bool = False) -> list[Overlap]:
        """With the nodes' classes, or the segments that `edge_label` joins. A node counts with any `area`."""
        graph = self[index]
        origin = Origin.of(graph) if classes and self.stored_nodes else None
        labels = origin.dataset["node_classes"] if origin else []
        area = to_numpy(graph.area).astype(np.float64) if "area" in graph else np.ones(graph.num_nodes)
        segment = _whole_numbers(graph, "y", graph.num_nodes, "node") if classes else _joined(graph)
        if classes and self.stored_nodes and "y_share" in graph:
            shares = to_numpy(graph.y_share) * (area * (segment >= 0))[:, None]
            segment, region = np.nonzero(shares.T)
            return [_overlap(region, segment, shares[region, segment], labels)]
        region = np.flatnonzero(segment >= 0)
        region = region[np.argsort(segment[region], kind="stable")]
        return [_overlap(region, segment[region], area[region], labels)]

    @cached_property
    def node_classes(self) -> list[int]:
        return sorted({label for index in range(len(self)) for label in self.overlaps(index, True)[0].values.tolist()})

    def node_labels_present(self) -> set[int]:
        return set(self.node_classes)

    @cached_property
    def _table(self) -> np.ndarray:
        rows = [whole_target(graph) for graph in self]
        for row, item in zip(rows, self.items, strict=True):
            if not row.size or len(row) != len(rows[0]):
                raise ValueError(f"graph {item.name} needs y with its class, or a row [1, K] of labels or numbers.")
        return np.array(rows)

    @property
    def graph_target(self) -> str:
        """One integer is a class, several of 0 and 1 are labels, and the rest are numbers."""
        if self.stored_graphs:
            return self._dataset["graph_target"]
        table = self._table
        is_binary = np.isin(table[~np.isnan(table)], (0, 1, IGNORED)).all()
        if table.shape[1] == 1:
            return "class" if is_binary or table.dtype.kind != "f" else "numbers"
        return "labels" if is_binary else "numbers"

    @property
    def graph_class_values(self) -> list[Any]:
        if self.stored_graphs:
            return self._dataset["graph_class_values"]
        return [] if self.graph_target == "class" else [str(column) for column in range(self._table.shape[1])]

    @property
    def graph_classes(self) -> list[str]:
        return self._dataset["graph_classes"] if self.stored_graphs else self.graph_class_values

    def graph_targets(self, kind: str) -> list[Any]:
        """As a source gives them, for a model with this `graph_target`."""
        if self.stored_graphs:
            return [json.loads(origin.graph_class) for origin in map(Origin.of, self) if origin]
        table = self._table.astype(np.float64)
        if kind != "numbers":
            table[table == IGNORED] = np.nan
        if kind == "class" and table.shape[1] == 1 and not (np.nan_to_num(table) % 1).any():
            return [None if np.isnan(each) else int(each) for each in table[:, 0]]
        return [{str(column): each for column, each in enumerate(row)} for row in table.tolist()]


_TABLES = "x", "edge_attr"


def dense_arrays(graph: Data) -> dict[str, np.ndarray]:
    return {key: to_numpy(each) for key, each in graph.items() if is_tensor(each) and each.layout == torch.strided}


def whole_target(graph: Data) -> np.ndarray:
    """The whole graph's target, flat. It is empty if `y` is the nodes'."""
    if "graph_y" not in graph and ("y" not in graph or len(graph.y) == graph.num_nodes > 1):
        return np.empty(0)
    return to_numpy(graph.graph_y if "graph_y" in graph else graph.y).reshape(-1)


def _whole_numbers(graph: Data, key: str, count: int, row: str) -> np.ndarray:
    values = to_numpy(graph[key]) if key in graph else np.empty(0)
    if values.size != count or (values % 1).any():
        raise ValueError(
            f"graph {graph.name} needs {key} with a class number for each {row}: {count}. It has shape "
            f"{list(values.shape)} of {values.dtype}. {IGNORED} means none."
        )
    return values.reshape(-1).astype(np.int64)


def _joined(graph: Data) -> np.ndarray:
    """Each node's segment, or -1 if none of its edges has a label."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if "edge_label" not in graph:
        raise ValueError(
            f"graph {graph.name} needs edge_label for each edge, with 1 for merge, as from sg.merge_targets."
        )
    count, known = graph.num_nodes, to_numpy(graph.edge_index[:, graph.edge_mask])
    joins = known[:, to_numpy(graph.edge_label[graph.edge_mask]) > 0.5]
    segment = connected_components(coo_array((np.ones(joins.shape[1]), tuple(joins)), (count, count)), False)[1]
    return np.where(np.bincount(known.ravel(), minlength=count) > 0, segment, -1)


def _overlap(region: np.ndarray, label: np.ndarray, pixels: np.ndarray, labels: list[int]) -> Overlap:
    values, segment = np.unique(label.astype(np.int64), return_inverse=True)
    if values.size and values[-1] < len(labels):
        values = np.array(labels)[values]
    return Overlap(region, segment, pixels.round().clip(min=1).astype(np.int64), values)
