"""What is decided once for a whole dataset: its classes and its column statistics."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from spixgraph.datasets.store import Store

_ALWAYS_KEPT_BELOW = 64


def summarise(store: Store, class_names: list[str] | None) -> dict[str, Any]:
    layout = store.get("layout")
    splits: Counter[str | None] = Counter()
    classes, labels = set(), set[int]()
    nodes = edges = annotators = 0
    for row in store.sql.execute("SELECT split, class, labels, nodes, edges, annotators FROM sample"):
        splits[row[0]] += 1
        classes.add(row[1])
        labels.update(np.frombuffer(row[2], "<i8").tolist())
        nodes, edges, annotators = nodes + row[3], edges + row[4], max(annotators, row[5])

    # Statistics of val and test must not reach a model.
    where = "split = 'train'" if "train" in splits else "split IS NULL" if None in splits else "1"
    rows = store.sql.execute(f"SELECT nodes, edges, moments FROM sample WHERE {where} ORDER BY name")
    mean, spread = statistics(rows, len(layout["node_columns"]), len(layout["edge_columns"]))
    return {
        "graphs": splits.total(),
        "nodes": nodes,
        "edges": edges,
        "splits": {split: splits[split] for split in sorted(filter(None, splits))},
        **_graph_classes([json.loads(each) for each in classes - {"null"}], class_names),
        "node_classes": class_values(labels) if annotators == 1 else [],
        "mean": mean.tolist(),
        "std": spread.tolist(),
    }


def class_values(labels: Iterable[int]) -> list[int]:
    """The label of each class. Labels that are class numbers stay so; others, like 0 and 255, are counted up."""
    values = sorted(labels)
    if values and values[0] >= 0 and values[-1] < max(_ALWAYS_KEPT_BELOW, 2 * len(values)):
        return list(range(values[-1] + 1))
    return values


def _graph_classes(found: list[Any], names: list[str] | None) -> dict[str, list[Any]]:
    if any(isinstance(each, str) for each in found):
        values = sorted(found, key=str)
    elif names and found and min(found) >= 0 and max(found) < len(names):
        return {"graph_class_values": list(range(len(names))), "graph_classes": names}
    else:
        values = class_values(found)
    return {"graph_class_values": values, "graph_classes": [str(each) for each in values]}


def statistics(rows: Iterator[Any], node_columns: int, edge_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and spread from rows of (nodes, edges, moments), by Chan's parallel variance."""
    columns = node_columns + edge_columns
    count, mean, squares = np.zeros((3, columns))
    while block := list(islice(rows, 512)):
        weights = np.repeat([row[:2] for row in block], [node_columns, edge_columns], 1)
        moments = np.frombuffer(b"".join(row[2] for row in block), "<f8").reshape(len(block), 2, columns)
        weights, means = np.vstack([count, weights]), np.vstack([mean, moments[:, 0]])
        count = weights.sum(0)
        mean = (weights * means).sum(0) / count.clip(min=1)
        squares = squares + moments[:, 1].sum(0) + (weights * (means - mean) ** 2).sum(0)
    return mean, np.sqrt(squares / count.clip(min=1))
