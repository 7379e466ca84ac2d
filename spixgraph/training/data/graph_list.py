"""Ready graphs with their targets, behind the face of a `GraphFolder`."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data

from spixgraph.core.arrays import is_tensor, to_numpy
from spixgraph.core.fingerprint import array_digest, describe, digest
from spixgraph.core.lazy import cached_property
from spixgraph.core.overlap import Overlap
from spixgraph.datasets.graph_folder import GraphFolder
from spixgraph.datasets.records import Record
from spixgraph.datasets.summary import Moments
from spixgraph.graph.columns import Columns
from spixgraph.graph.moments import column_moments
from spixgraph.graph.targets import IGNORED
from spixgraph.training.data.splits import Listed


class Item(NamedTuple):
    owner: Any  # A sequence of graphs, or a `GraphFolder` whose `transform` may change them.
    place: int
    name: str
    split: str | None
    stamp: str  # A `GraphFolder`'s.


class GraphList:
    """Classes are the numbers in `y`, or for a `GraphFolder`'s graphs what those stand for.

    Args:
        settings: The record of the recipe that made the graphs, if the user has said.
    """

    def __init__(self, items: Sequence[Item], settings: dict[str, Any] | None = None) -> None:
        self.items, self.settings, owner = items, settings, items[0].owner
        self.folder = isinstance(owner, GraphFolder)
        self.label_names: dict[int, str] = owner.label_names if self.folder else {}
        self.palette: list[int] | None = owner.palette if self.folder else None
        self.ignored: tuple[int, ...] = owner.ignored if self.folder else ()
        self.graph_class_values: list[Any] = owner.graph_class_values if self.folder else []
        self.graph_classes: list[str] = owner.graph_classes if self.folder else []
        first = self[0]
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
        owner, place, name, *_ = self.items[index]
        graph = copy.copy(owner[place])
        if not isinstance(graph, Data) or graph.x is None or graph.edge_index is None:
            raise ValueError(f"graph {name} is no PyG Data with x and edge_index. Pass graphs alone, or images alone.")
        del graph["pixel_index"], graph["pixel_mask"]
        for key in ("x", "edge_attr"):
            if key in graph:
                values = graph[key] if graph[key].ndim > 1 else graph[key][:, None]
                graph[key] = values.float() if values.is_floating_point() else values
        if "y" in graph:
            graph.y = torch.atleast_1d(torch.as_tensor(graph.y))
        if "edge_label" in graph:
            label = graph.edge_label.float().flatten()
            if len(label) != graph.num_edges:
                raise ValueError(f"graph {name} has {len(label)} edge labels for {graph.num_edges} edges.")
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
            return digest({key: array_digest(to_numpy(each)) for key, each in self[index].items() if is_tensor(each)})

        return [(item.name, item.split, stamp(index, item)) for index, item in enumerate(self.items)]

    def value_range(self) -> None:
        return None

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
        graph, owner = self[index], self.items[index].owner
        area = to_numpy(graph.area).astype(np.float64) if "area" in graph else np.ones(graph.num_nodes)
        if not classes:
            segment = _joined(graph)
        elif "y_share" in graph and graph.y_share.shape[:1] == area.shape:
            segment, region = np.nonzero(to_numpy(graph.y_share).T)
            return [_overlap(region, segment, to_numpy(graph.y_share)[region, segment] * area[region], owner)]
        else:
            segment = _whole_numbers(graph, "y", graph.num_nodes, "node")
        region = np.flatnonzero(segment >= 0)
        region = region[np.argsort(segment[region], kind="stable")]
        return [_overlap(region, segment[region], area[region], owner if classes else None)]

    @cached_property
    def node_classes(self) -> list[int]:
        return sorted({label for index in range(len(self)) for label in self.overlaps(index, True)[0].values.tolist()})

    def node_labels_present(self) -> set[int]:
        return set(self.node_classes)

    def graph_targets(self) -> list[Any]:
        """As a source gives them. One whole number is a class, several of 0 and 1 are labels, and the rest numbers."""
        rows = []
        for graph, (owner, place, *_) in zip(self, self.items, strict=True):
            if isinstance(owner, GraphFolder):
                rows.append(owner[[place]].graph_targets()[0])
                continue
            values = to_numpy(graph.graph_y if "graph_y" in graph else graph.y if "y" in graph else ()).reshape(-1)
            if not values.size or (
                "graph_y" not in graph and graph.y.shape[0] == graph.num_nodes > 2 and "area" in graph
            ):
                raise ValueError(f"graph {graph.name} needs y with its class, or a row [1, K] of labels or numbers.")
            rows.append(values)
        if self.folder:
            return rows
        if len({len(each) for each in rows}) > 1:
            raise ValueError("the graphs' y have different lengths. Give each its class, or a row [1, K].")
        table = np.array(rows, np.float64)
        if table.shape[1] == 1 and (table % 1 == 0).all():
            return [int(each) if each >= 0 else None for each in table[:, 0]]
        if np.isin(table, (0, 1)).all():
            return [[str(place) for place in np.flatnonzero(row)] for row in table]
        return [{str(place): each for place, each in enumerate(row)} for row in table.tolist()]


_TABLES = "x", "edge_attr"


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
        raise ValueError(f"graph {graph.name} has no edge_label. Set it, with 1 for merge, as sg.merge_targets does.")
    count, known = graph.num_nodes, to_numpy(graph.edge_index[:, graph.edge_mask])
    joins = known[:, to_numpy(graph.edge_label[graph.edge_mask]) > 0.5]
    segment = connected_components(coo_array((np.ones(joins.shape[1]), tuple(joins)), (count, count)), False)[1]
    return np.where(np.bincount(known.ravel(), minlength=count) > 0, segment, -1)


def _overlap(region: np.ndarray, label: np.ndarray, pixels: np.ndarray, owner: Any) -> Overlap:
    values, segment = np.unique(label.astype(np.int64), return_inverse=True)
    if isinstance(owner, GraphFolder) and owner.node_classes:
        values = np.array(owner.node_classes)[values]
    return Overlap(region, segment, pixels.round().clip(min=1).astype(np.int64), values)
