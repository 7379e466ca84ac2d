"""Ready graphs as users hold them: datasets, their subsets and sums, and lists."""

import copy
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Subset
from torch_geometric.data import Data

from spixgraph.core.arrays import to_numpy
from spixgraph.core.fingerprint import array_digest, describe, digest
from spixgraph.core.lazy import cached_property
from spixgraph.datasets.encoder import Encoder
from spixgraph.datasets.graph_folder import GraphFolder
from spixgraph.datasets.naming import split_of
from spixgraph.datasets.origin import Origin, target_row
from spixgraph.datasets.store import is_store
from spixgraph.graph.recipe_changes import recipe_changes
from spixgraph.graph.recipe_records import RECORDED_FIELDS
from spixgraph.graph.targets import IGNORED
from spixgraph.models.seeding import seeded
from spixgraph.training.data.graph_list import GraphList, Item, dense_arrays, whole_target
from spixgraph.training.data.splits import Listed

Graphs = GraphFolder | GraphList

_TARGETS = {"y", "y_share", "graph_y", "edge_label", "edge_mask"}
_SETTLED = "bands", "eight_bit", "histogram_range"
_PROBES = 12


class GraphData:
    """Built datasets or any sequences of graphs, alone or in a dict by split.

    Attributes:
        settings: The record of the recipe that made the graphs, if that is known.
        is_exact: That recipe gives these very graphs. Those in a list may have been edited since.
        is_stored: All are read from built datasets, with no transform.
    """

    def __init__(self, parts: Sequence[tuple[Any, Any]]) -> None:
        self.owners, self.items = [owner for _, owner in parts], list[Item]()
        keys = [key for key, _ in parts]
        for number, (key, owner) in enumerate(parts):
            given, prefix = (None, "") if key is None else (split_of(str(key)) or str(key), f"{key}/")
            prefix += f"{number}/" * (keys.count(key) > 1)
            for index, (name, split, stamp) in enumerate(_listed(owner)):
                if (given, split) == ("train", "test"):
                    raise ValueError(
                        f"{name} is of the test split, and was given under {key!r}. Leave such graphs out."
                    )
                self.items.append(Item(owner, index, prefix + name, given or split, stamp))
        if not self.items:
            raise ValueError("the data holds no graphs.")
        self.is_exact = all(isinstance(each, GraphFolder) for each in self.owners)
        self.is_stored = self.is_exact and not any(each.transform for each in self.owners)
        if (len(parts) > 1 or not self.is_exact) and any(item.split == "train" for item in self.items):
            self.items = [item._replace(split=item.split or "train") for item in self.items]
        records = [record for owner in self.owners if len(owner) for record in _settings(owner)]
        self.settings = records[0] if all(records) else None
        for other in records[1:] if self.settings else ():
            if changes := recipe_changes(records[0], other):
                raise ValueError(f"the datasets differ ({'; '.join(changes.values())}). Build them with one recipe.")

    @classmethod
    def open(cls, data: Any, stack: ExitStack) -> "GraphData | None":
        """None if `data` holds images."""
        parts: list[tuple[Any, Any]] = []
        for key, part in data.items() if isinstance(data, Mapping) else [(None, data)]:
            if is_store(part):
                part = stack.enter_context(GraphFolder(part, pixels=False))
            elif not isinstance(part, GraphFolder) and not _holds_graphs(part):
                return None
            parts += ((key, owner) for owner in _unwrapped(part))
        return cls(parts) if parts else None

    def made_by(self, encoder: Encoder) -> None:
        """Take the user's word for the recipe, unless the graphs' dataset knows better."""
        stated = encoder.to_dict()
        # What a recipe leaves unset, the images have settled.
        fields = {key: stated[key] for key in RECORDED_FIELDS if key in stated and (stated[key] or key not in _SETTLED)}
        if self.settings and (changes := recipe_changes(self.settings, fields)):
            raise ValueError(
                f"the graphs are already built, by another recipe ({'; '.join(changes.values())}). Leave it out."
            )
        self.settings, self.is_exact = self.settings or stated, True

    def samples(self) -> list[Listed]:
        if self.is_stored:
            return [(item.name, item.split, item.stamp) for item in self.items]
        return GraphList(self.items).samples()

    def graphs(self, indices: Sequence[int]) -> Graphs:
        items = [self.items[index] for index in indices]
        if self.is_stored and all(item.owner is items[0].owner for item in items):
            return items[0].owner[[item.row for item in items]]
        return GraphList(items, self.settings, *self._unedited)

    @cached_property
    def _unedited(self) -> tuple[bool, bool]:
        """Whether the nodes' targets, and the graphs', still mean what their dataset says. One edit answers for all."""
        nodes = whole = True
        for graph in () if self.is_stored else GraphList(self.items):
            nodes, whole = nodes and _agrees_with_shares(graph), whole and _has_stored_target(graph)
        return nodes, whole


def _holds_graphs(part: Any) -> bool:
    try:
        return not isinstance(part, str | os.PathLike) and isinstance(part[0], Data)
    except Exception:  # It is the user's code. Opened as images, it is reported item by item.
        return False


def _unwrapped(part: Any) -> Iterator[Any]:
    if type(part) is ConcatDataset:
        for each in part.datasets:
            yield from _unwrapped(each)
    elif type(part) is Subset and [isinstance(each, GraphFolder) for each in _unwrapped(part.dataset)] == [True]:
        yield next(_unwrapped(part.dataset))[[int(index) for index in part.indices]]
    else:
        yield part.without_pixels() if isinstance(part, GraphFolder) and part.transform is None else part


def _listed(owner: Any) -> list[Listed]:
    if isinstance(owner, GraphFolder):
        return owner.samples()
    names, splits = [], []
    for index in range(len(owner)):
        origin = Origin.of(graph := owner[index])
        names.append(str(getattr(graph, "name", "")))
        # A graph that has been through a batch has only its name to go by.
        splits.append(origin.split if origin else next(filter(None, map(split_of, names[-1].split("/")[:-1])), None))
    if len(set(names)) < len(names) or not all(names):
        names = [f"{index:09d}" for index in range(len(names))]
    return [(name, split, "") for name, split in zip(names, splits, strict=True)]


def _settings(owner: Any) -> list[Any]:
    """The recorded recipe of each dataset that the graphs are from, and None for other graphs."""
    if not isinstance(owner, GraphFolder):
        found = (
            origin and origin.dataset["settings"]
            for origin in map(Origin.of, map(owner.__getitem__, range(len(owner))))
        )
        return list({digest(each): each for each in found}.values())
    if owner.transform is None or not _changes_inputs(owner):
        return [owner.settings]
    step = describe(owner.transform)
    if earlier := owner.settings.get("pre_transform"):
        step["fingerprint"] = digest([earlier, step])
    return [owner.settings | {"pre_transform": step}]


def _changes_inputs(dataset: GraphFolder) -> bool:
    """Whether a model needs its transform too. One that varies the values at random is an augmentation."""

    def inputs(graph: Data) -> dict[str, np.ndarray]:
        if not isinstance(graph, Data):
            raise ValueError(f"the dataset's transform returns a {type(graph).__name__}. It must return the graph.")
        return {key: each for key, each in dense_arrays(graph).items() if key not in _TARGETS}

    stored = dataset.get(dataset.indices()[0])
    with seeded(torch.device("cpu"), 0):
        before, *reads = map(inputs, [stored, *(dataset.transform(copy.deepcopy(stored)) for _ in range(_PROBES))])
    if reads[0].keys() - before.keys() or any(
        reads[0][key].shape[1:] != before[key].shape[1:] for key in {"x", "edge_attr"} & reads[0].keys()
    ):
        return True
    marks = {digest({key: array_digest(each) for key, each in read.items()}) for read in reads}
    return len(marks) == 1 and not all(np.array_equal(before[key], each) for key, each in reads[0].items())


def _agrees_with_shares(graph: Data) -> bool:
    """Nodes that the user has hidden agree too."""
    if "y_share" not in graph or "y" not in graph:
        return True
    y, shares = to_numpy(graph.y).reshape(-1), to_numpy(graph.y_share)
    nodes = np.flatnonzero(y != IGNORED)
    if len(y) != len(shares) or not np.isin(y[nodes], range(shares.shape[1])).all():
        return False
    return bool((shares[nodes, y[nodes].astype(np.int64)] == shares[nodes].max(1).clip(min=1e-9)).all())


def _has_stored_target(graph: Data) -> bool:
    if not (origin := Origin.of(graph)) or not (values := origin.dataset["graph_class_values"]):
        return False
    given = json.loads(origin.graph_class)
    if origin.dataset["graph_target"] == "class":
        stored = [values.index(given) if given in values else IGNORED]
    else:
        stored = target_row(given, values)
    return np.array_equal(whole_target(graph), np.array(stored, np.float32), equal_nan=True)
