"""A built graph dataset, read one graph at a time."""

import copy
import json
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch_geometric.data import Batch, Dataset
from torch_geometric.loader import DataLoader
from torch_geometric.utils import cumsum

from spixgraph.core.overlap import Overlap
from spixgraph.datasets.records import decode_graph, decode_overlaps, decode_pixels, paint_pixels
from spixgraph.datasets.store import Store, damaged, decode_name, explained, unfinished
from spixgraph.datasets.summary import statistics
from spixgraph.graph.columns import Columns
from spixgraph.graph.recipe import Recipe
from spixgraph.graph.region_graph import RegionGraph
from spixgraph.graph.targets import IGNORED
from spixgraph.io.files import PathLike

# Beyond this, the labels name objects and not classes, and a dense table of shares would dwarf the graph.
MOST_CLASSES_WITH_SHARES = 1024


class GraphFolder(Dataset):
    """What `spixgraph build` wrote, as a PyG dataset in the order of the sources' names.

    Args:
        folder: The dataset's folder. The source images are not needed.
        split: "train", "val" or "test". None is all of it.
        pixels: Load each graph's pixel map. Training on the graphs alone is faster without.
        transform: Applied to each graph as it is read.

    Attributes:
        columns: The names of the columns of `x` and `edge_attr`.
        x_mean, x_std, edge_attr_mean, edge_attr_std: Their statistics, over `train` if there is such a split.
        splits: The number of graphs in each split.
        graph_classes: The name of each class of graphs.
        graph_class_values: What the source called each of them: a folder's name, or a dataset's number.
        node_classes: The label that each class of nodes has in the label maps.
        settings: The recipe as it is recorded, with `ignore` and `half`.
    """

    def __init__(
        self,
        folder: PathLike,
        split: str | None = None,
        *,
        pixels: bool = True,
        transform: Callable[..., Any] | None = None,
    ) -> None:
        super().__init__(transform=transform)
        self.folder, self.pixels = Path(folder).absolute(), pixels
        self._connections = threading.local()
        self._identity: str | None = None
        with explained(self.folder):
            store = self._store()
            store.sql.execute("BEGIN")  # One view of the file, though a build may start meanwhile.
            try:
                summary, layout, settings = store.get("summary"), store.get("layout"), store.get("settings")
                self._sources = store.get("sources")
                rows = store.sql.execute("SELECT id FROM sample WHERE ?1 IS NULL OR split = ?1 ORDER BY name", [split])
                self._ids = np.fromiter((row[0] for row in rows), np.int64)
            finally:
                store.sql.rollback()
        if summary is None:
            raise unfinished(self.folder)
        try:
            self._describe(summary, layout, settings)
        except (LookupError, TypeError, RuntimeError) as error:
            raise damaged(self.folder, repr(error)) from error
        if split is not None and split not in self.splits:
            raise ValueError(f"{folder} has no split {split!r}. It has: {', '.join(self.splits) or 'none'}.")

    def _describe(self, summary: dict[str, Any], layout: dict[str, Any], settings: dict[str, Any]) -> None:
        self.splits: dict[str, int] = summary["splits"]
        self.settings: dict[str, Any] = settings | {"bands": layout["bands"], "eight_bit": layout["eight_bit"]}
        self.has_truths: bool = layout["has_truths"]
        self.columns = Columns(tuple(layout["node_columns"]), tuple(layout["edge_columns"]))
        self._set_statistics(summary["mean"], summary["std"])
        self.graph_classes: list[str] = summary["graph_classes"]
        self.node_classes: list[int] = summary["node_classes"]
        self._node_labels = np.array(self.node_classes, np.int64)
        self.graph_class_values: list[str | int] = summary["graph_class_values"]
        self._class_of = {json.dumps(value): index for index, value in enumerate(self.graph_class_values)}

    @property
    def recipe(self) -> Recipe:
        """The recipe that makes more graphs like these."""
        return Recipe.from_dict(self.settings)

    @property
    def num_classes(self) -> int:
        """The number of classes in `y`."""
        return len(self.node_classes or self.graph_classes)

    def sources(self, depth: bool = False) -> tuple[Path, Path | None]:
        """The folders of images and masks that it was built from, for work that needs the pixels' values."""
        if depth:
            raise ValueError(f"{self.folder} holds graphs, and no depth maps. Pass the images.")
        folders = {key: (self.folder.resolve() / path).resolve() for key, path in (self._sources or {}).items()}
        if not folders or not all(path.is_dir() for path in folders.values()):
            raise ValueError(f"{self.folder} holds graphs, and its images are not where they were. Pass the images.")
        return folders["images"], folders.get("masks")

    def len(self) -> int:
        return len(self._ids)

    def get(self, idx: int) -> RegionGraph:
        values, lengths = self._read(idx)
        if self.pixels:
            values["pixel_index"] = paint_pixels(lengths, values["pixel_index"])
        return RegionGraph.from_arrays(values)

    def loader(self, batch_size: int = 1, shuffle: bool = False, **options: Any) -> Any:
        """The batches of PyG's `DataLoader`, which takes the same arguments, but sooner with pixel maps.

        That one copies each pixel map twice, and this paints a whole batch's once.
        """
        if self.transform is not None or not self.pixels or options.keys() & {"follow_batch", "exclude_keys"}:
            return DataLoader(self, batch_size, shuffle, **options)
        indices: Any = self.indices()
        return torch.utils.data.DataLoader(indices, batch_size, shuffle, collate_fn=self._batch, **options)

    def _batch(self, indices: list[int]) -> Any:
        graphs, lengths = zip(*map(self._read, indices), strict=True)
        batch = Batch.from_data_list([RegionGraph.from_arrays(values) for values in graphs])
        batch.pixel_index = torch.from_numpy(paint_pixels(np.concatenate(lengths), batch.pixel_index.numpy()))
        batch._slice_dict["pixel_index"] = cumsum(batch.image_size.prod(1))  # Where `batch[i]` cuts it.
        return batch

    def _read(self, idx: int) -> tuple[dict[str, Any], Any]:
        """A graph's values with one `pixel_index` for each run of pixels, and the lengths of those runs."""
        lengths = None
        tables = ["graph", *["pixels"] * self.pixels, *["overlaps"] * bool(self.node_classes)]
        with self._row(idx, tables) as (name, graph_class, count, blobs):
            values = decode_graph(blobs["graph"], count)
            values |= {"num_nodes": count, "columns": self.columns, "name": name}
            if self.pixels:
                shape = values["image_size"][0].tolist()
                lengths, values["pixel_index"] = decode_pixels(blobs["pixels"], shape, count)
            if self.node_classes:
                values |= self._node_targets(decode_overlaps(blobs["overlaps"], count)[0], count)
        if self.graph_classes:
            values["graph_y" if self.node_classes else "y"] = np.array([self._class_of.get(graph_class, IGNORED)])
        return values, lengths

    def overlaps(self, index: int) -> list[Overlap]:
        """For each annotator, how many pixels each node shares with each true segment."""
        with self._row(self.indices()[index], ["overlaps"] if self.has_truths else []) as (_, _, count, blobs):
            return decode_overlaps(blobs["overlaps"], count) if blobs else []

    def samples(self) -> list[tuple[str, str | None, str]]:
        """Each graph's name, its split, and a stamp that changes with its source."""
        return [(decode_name(name), split, stamp) for name, split, stamp in self._select("name, split, stamp")]

    def graph_classes_present(self) -> list[int]:
        """The classes of graphs that occur in this subset."""
        return sorted({self._class_of[value] for (value,) in self._select("class") if value in self._class_of})

    def node_labels_present(self) -> set[int]:
        """The labels that occur in this subset's masks."""
        return {label for (blob,) in self._select("labels") for label in np.frombuffer(blob, "<i8").tolist()}

    def with_own_statistics(self) -> "GraphFolder":
        """This subset, as in `dataset[:100]`, with column statistics from its graphs alone."""
        subset = copy.copy(self)
        rows = self._select("nodes, edges, moments")
        subset._set_statistics(*statistics(rows, len(self.columns.node), len(self.columns.edge)))
        return subset

    def _set_statistics(self, mean: Any, spread: Any) -> None:
        widths = [len(self.columns.node), len(self.columns.edge)]
        self.x_mean, self.edge_attr_mean = torch.tensor(mean, dtype=torch.float32).split(widths)
        self.x_std, self.edge_attr_std = torch.tensor(spread, dtype=torch.float32).split(widths)

    def _select(self, columns: str) -> Iterator[Any]:
        return (self._fetch(idx, columns) for idx in self.indices())

    def _fetch(self, idx: int, columns: str) -> Any:
        with explained(self.folder):
            query = f"SELECT {columns} FROM sample WHERE id = ?1"
            rows = self._store().sql.execute(query, [int(self._ids[idx])]).fetchall()
        if not rows:
            raise self._changed()
        return rows[0]

    def _node_targets(self, table: Overlap, count: int) -> dict[str, np.ndarray]:
        classes = np.searchsorted(self._node_labels, table.values)
        targets = {"y": np.append(classes, IGNORED)[table.majority(count)]}
        if len(self.node_classes) <= MOST_CLASSES_WITH_SHARES:
            shares = np.zeros((count, len(self.node_classes)), np.float32)
            labelled = np.bincount(table.region, table.pixels, count)
            shares[table.region, classes[table.segment]] = table.pixels / labelled[table.region]
            targets["y_share"] = shares
        return targets

    @contextmanager
    def _row(self, idx: int, tables: list[str]) -> Iterator[tuple[str, str, int, dict[str, bytes]]]:
        blobs = "".join(f", (SELECT data FROM {table} WHERE id = ?1)" for table in tables)
        name, graph_class, count, *data = self._fetch(idx, f"name, class, nodes{blobs}")
        try:
            yield decode_name(name), graph_class, count, dict(zip(tables, data, strict=True))
        except (SafetensorError, ValueError, LookupError, TypeError) as error:
            raise ValueError(f"the graph of {decode_name(name)} in {self.folder} is damaged: {error}") from error

    def _store(self) -> Store:
        """This thread's connection. One that came through a fork must not be used."""
        by_process = vars(self._connections)
        if str(os.getpid()) not in by_process:
            store = Store(self.folder)
            identity = store.get("identity")
            if self._identity not in (None, identity):
                raise self._changed()
            self._identity, by_process[str(os.getpid())] = identity, store
        return by_process[str(os.getpid())]

    def _changed(self) -> ValueError:
        return ValueError(f"{self.folder} was built again after it was opened. Open it again.")

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_connections"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _connections=threading.local())
