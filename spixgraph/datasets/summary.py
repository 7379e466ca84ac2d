"""What is decided once for a whole dataset: its classes and its column statistics."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from spixgraph.datasets.encoder import Encoder
from spixgraph.datasets.labels import VOID, BinaryMasks, class_values, is_void
from spixgraph.datasets.palettes import Palettes, remapped_palette
from spixgraph.datasets.records import Record
from spixgraph.datasets.samples import Source
from spixgraph.datasets.schema import Schema
from spixgraph.datasets.store import Row, order_checksum
from spixgraph.graph.columns import Columns
from spixgraph.graph.targets import IGNORED

_BLOCK = 512


class Moments:
    """Each column's mean and spread over many graphs, by Chan's parallel variance."""

    def __init__(self, columns: Columns, records: Iterable[Record] = ()) -> None:
        self._widths = len(columns.node), len(columns.edge)
        self._count, self._mean, self._squares = np.zeros((3, sum(self._widths)))
        self._waiting: list[Record] = []
        for record in records:
            self.add(record)

    def add(self, record: Record) -> None:
        self._waiting.append(record)
        if len(self._waiting) == _BLOCK:
            self._absorb()

    def result(self) -> tuple[list[float], list[float]]:
        if self._waiting:
            self._absorb()
        return self._mean.tolist(), np.sqrt(self._squares / self._count.clip(min=1)).tolist()

    def tensors(self) -> list[Any]:
        """The means and then the spreads, each as a tensor for the nodes and one for the edges."""
        return as_tensors(*self.result(), self._widths[0])

    def _absorb(self) -> None:
        block, self._waiting = self._waiting, []
        weights = np.repeat([each[:2] for each in block], self._widths, 1)
        moments = np.frombuffer(b"".join(each.moments for each in block), "<f8").reshape(len(block), 2, len(self._mean))
        weights, means = np.vstack([self._count, weights]), np.vstack([self._mean, moments[:, 0]])
        self._count = weights.sum(0)
        self._mean = (weights * means).sum(0) / self._count.clip(min=1)
        self._squares = self._squares + moments[:, 1].sum(0) + (weights * (means - self._mean) ** 2).sum(0)


def as_tensors(mean: list[float], spread: list[float], node_columns: int) -> list[Any]:
    import torch

    return [torch.tensor(each, dtype=torch.float32).tensor_split([node_columns]) for each in (mean, spread)]


class Census:
    """One pass over a dataset's rows, in the order of their names.

    Attributes:
        failed: Why each sample is left out whose palette contradicts the others', if `compare_palettes`.
    """

    def __init__(self, rows: Iterable[tuple[int, Row]], schema: Schema, compare_palettes: bool) -> None:
        self.schema, self.failed, self.palettes = schema, dict[str, str](), Palettes()
        self.ids: dict[str | None, list[int]] = {}
        self.all_ids: list[int] = []
        self.targets, self.labels, self.binary = _GraphTargets(), set[int](), BinaryMasks()
        self.counts, self.annotators, self.everything = Counter[str](), 0, Moments(schema.columns)
        self.moments = {split: Moments(schema.columns) for split in ("train", None)}
        for row_id, row in rows:
            record = row.record
            if record.labels:
                labels = record.label_values()
                conflict = self.palettes.conflict(row.name, labels, record.details.get("legend"))
                if conflict and compare_palettes:
                    self.failed[row.name] = conflict
                    continue
                self.labels.update(labels)
                self.binary.add(row.name, labels)
            self.ids.setdefault(row.split, []).append(row_id)
            self.all_ids.append(row_id)
            self.targets.add(row.graph_class)
            self.counts["nodes"] += record.nodes
            self.counts["edges"] += record.edges
            self.annotators = max(self.annotators, record.annotators)
            self.moments.get(row.split, self.everything).add(record)

    def doubt(self, encoder: Encoder) -> str | None:
        """Why the labels cannot be read without the user's word."""
        is_open = encoder.ignore is None and self.annotators == 1 and VOID not in dict(encoder.label_names)
        return self.binary.doubt() if is_open else None

    def summary(self, source: Source, encoder: Encoder) -> dict[str, Any]:
        ignore, names, palette = encoder.ignore, dict(encoder.label_names), source.conventions.palette
        if ignore is None:
            ignore = (VOID,) if self.annotators == 1 and is_void(self.labels) and VOID not in names else ()
        labels = (self.labels | names.keys()) - {*ignore, IGNORED} if self.annotators == 1 else set()
        classes = sorted(labels) if names else class_values(labels, ignore)
        if palette and encoder.remap:
            palette = remapped_palette(palette, encoder.remap)
        # Statistics of val and test must not reach a model.
        mean, spread = next(
            (each for split, each in self.moments.items() if split in self.ids), self.everything
        ).result()
        return {
            "layout": source.conventions.layout,
            "graphs": len(self.all_ids),
            "nodes": self.counts["nodes"],
            "edges": self.counts["edges"],
            "splits": {split: len(self.ids[split]) for split in sorted(filter(None, self.ids))},
            **self.targets.summary(source.class_names),
            "node_classes": classes,
            "node_class_names": [names.get(label, str(label)) for label in classes] if names else [],
            "ignored": list(ignore),
            "palette": palette or self.palettes.joined(self.schema.palette),
            "mean": mean,
            "std": spread,
        }

    def order(self) -> dict[str, str]:
        """A checksum of each split's graphs, and under "" of all."""
        lists = {split: ids for split, ids in self.ids.items() if split} | {"": self.all_ids}
        return {split: order_checksum(ids) for split, ids in lists.items()}


class _GraphTargets:
    """The whole graphs' classes, their several labels, or the names of their numbers."""

    def __init__(self) -> None:
        self.classes, self.labels, self.numbers = set[str](), set[str](), dict[str, None]()

    def add(self, stored: str) -> None:
        if stored[0] == "[":
            self.labels.update(json.loads(stored))
        elif stored[0] == "{":
            self.numbers |= dict.fromkeys(json.loads(stored))
        elif stored != "null":
            self.classes.add(stored)

    def summary(self, class_names: list[str] | None) -> dict[str, Any]:
        if sum(map(bool, (self.classes, self.labels, self.numbers))) > 1:
            raise ValueError("some images have a class, and others several labels or numbers. Give them all one kind.")
        if names := sorted(self.labels) or list(self.numbers):
            return {
                "graph_target": "labels" if self.labels else "numbers",
                "graph_class_values": names,
                "graph_classes": names,
            }
        return {"graph_target": "class", **_graph_classes([json.loads(each) for each in self.classes], class_names)}


def _graph_classes(found: list[Any], names: list[str] | None) -> dict[str, list[Any]]:
    if any(isinstance(each, str) for each in found):
        values = sorted(found, key=str)
    elif names and found and min(found) >= 0 and max(found) < len(names):
        return {"graph_class_values": list(range(len(names))), "graph_classes": names}
    else:
        values = class_values(found)
    return {"graph_class_values": values, "graph_classes": [str(each) for each in values]}
