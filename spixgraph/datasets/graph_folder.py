"""A built graph dataset, read one graph at a time."""

import copy
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError
from torch_geometric.data import Batch, Dataset
from torch_geometric.loader import DataLoader
from torch_geometric.utils import cumsum

from spixgraph.core.overlap import Overlap, ignored_labels
from spixgraph.core.values import ValueRange
from spixgraph.datasets.connections import Connections, built_again
from spixgraph.datasets.labels import without
from spixgraph.datasets.origin import SHARED, target_row
from spixgraph.datasets.records import decode_graph, decode_overlaps, decode_pixels, paint_pixels
from spixgraph.datasets.schema import Schema
from spixgraph.datasets.store import Row, Store, damaged, damaged_graph, explained, order_checksum, unfinished
from spixgraph.datasets.summary import Moments, as_tensors
from spixgraph.graph.recipe import Recipe
from spixgraph.graph.region_graph import RegionGraph
from spixgraph.graph.targets import IGNORED
from spixgraph.io.files import PathLike

# Beyond this, the labels name objects and not classes, and a dense table of shares would dwarf the graph.
MOST_CLASSES_WITH_SHARES = 1024


class GraphFolder(Dataset):
    """What `build` wrote, as a PyG dataset in the order of the sources' names. Each graph is checked as it is read.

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
        graph_target: "class"; "labels" if each graph has several of `graph_classes`; or "numbers" if those name
            values to regress. With the last two, a graph's `y` is floats `[1, K]`, and NaN where unknown.
        node_classes: The label that each class of nodes has in the label maps.
        node_class_names: Their names, if the source or `build` gave any.
        ignored: The labels that mean "unlabelled".
        palette: The masks' palette as flat RGB, if they have one.
        settings: The recipe as it is recorded, with the other arguments of `build`.

    Example:
        >>> import tempfile
        >>> import spixgraph as sg
        >>> from skimage import data
        >>> image = data.coffee()[::4, ::4]
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     report = sg.datasets.build([(image, image[..., 0] // 128)], folder, n_segments=50, progress=False)
        ...     with sg.datasets.GraphFolder(folder) as dataset:
        ...         dataset[0].y.shape
        torch.Size([50])
    """

    def __init__(
        self,
        folder: PathLike,
        split: str | None = None,
        *,
        pixels: bool = True,
        transform: Callable[[RegionGraph], Any] | None = None,
    ) -> None:
        super().__init__(transform=transform)
        self.folder, self.pixels = Path(folder).absolute(), pixels
        self._connections = Connections(self.folder)
        try:
            with explained(self.folder), self._one_view() as store:
                self._open(store, split)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def _one_view(self) -> Iterator[Store]:
        """The file as it is now, though a build may start meanwhile. SQLite then locks it once for all reads."""
        with explained(self.folder):
            store = self._connections.get()
            store.sql.execute("BEGIN")
        try:
            yield store
        finally:
            store.sql.rollback()

    def _open(self, store: Store, split: str | None) -> None:
        summary, self._sources, self._order = store.get("summary"), store.get("sources"), store.get("order")
        self.source_columns = store.get("columns")
        if summary is None:
            failure = store.get("failure")
            raise (
                ValueError(f"{self.folder} holds no graphs: every image failed.{failure}")
                if failure
                else unfinished(self.folder)
            )
        try:
            self._describe(summary, Schema.from_dict(store.get("layout")), store.get("settings"))
        except (LookupError, TypeError, RuntimeError) as error:
            raise damaged(self.folder, repr(error)) from error
        if split is not None and split not in self.splits:
            raise ValueError(f"{self.folder} has no split {split!r}. It has: {', '.join(self.splits) or 'none'}.")
        ids = store.ids(split)
        if store.version > 1 and order_checksum(ids) != (self._order or {}).get(split or ""):
            for _ in store.rows():  # It names a damaged graph.
                pass
            raise damaged(self.folder, "its list of graphs has changed")
        self._ids = np.array(ids, np.int64)

    def _describe(self, summary: dict[str, Any], schema: Schema, settings: dict[str, Any]) -> None:
        self.splits: dict[str, int] = summary["splits"]
        self.settings = schema.resolved(settings)
        self.has_truths, self.columns = schema.has_truths, schema.columns
        self.palette: list[int] | None = summary.get("palette")
        self._set_statistics(summary["mean"], summary["std"])
        self.graph_classes: list[str] = summary["graph_classes"]
        self.graph_class_values: list[str | int] = summary["graph_class_values"]
        self.graph_target: str = summary.get("graph_target", "class")
        self.node_class_names: list[str] = summary.get("node_class_names", [])
        self.label_names = dict(zip(summary["node_classes"], self.node_class_names, strict=False))
        self.layout: str = summary.get("layout", "folders")
        self._class_of = {json.dumps(value): index for index, value in enumerate(self.graph_class_values)}
        self._set_labels(summary["node_classes"], summary.get("ignored", ignored_labels(settings["ignore"]) or ()))

    def _set_labels(self, classes: Sequence[int], ignored: Sequence[int]) -> None:
        self.node_classes, self.ignored = list(classes), tuple(ignored)
        self._node_class_of = {label: index for index, label in enumerate(classes)}
        # Labels that `build` was told to ignore are not stored at all.
        self._hidden = set(ignored) - set(ignored_labels(self.settings["ignore"]) or ())
        self._shared = {name: getattr(self, name) for name in SHARED}

    @property
    def recipe(self) -> Recipe:
        """The recipe that makes more graphs like these."""
        return Recipe.from_dict(self.settings)

    @property
    def num_classes(self) -> int:
        """The number of classes in `y`."""
        return len(self.node_classes or self.graph_classes)

    def close(self) -> None:
        """Let go of the file, which Windows needs before it can be deleted. A later read opens it again."""
        self._connections.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def sources(self, depth: bool = False) -> tuple[Path, Path | None]:
        """Where it was built from, for work that needs the pixels' values.

        Args:
            depth: Ask for depth maps, which a dataset never has.

        Returns:
            The source, and the masks' folder if one was named.
        """
        if depth:
            raise ValueError(f"{self.folder} holds graphs, and no depth maps. Pass the images.")
        folders = {key: (self.folder.resolve() / path).resolve() for key, path in (self._sources or {}).items()}
        if not folders or not all(path.exists() for path in folders.values()):
            raise ValueError(f"{self.folder} holds graphs, and its images are not where they were. Pass the images.")
        return folders["images"], folders.get("masks")

    def len(self) -> int:
        return len(self._ids)

    def get(self, idx: int) -> RegionGraph:
        values, lengths, row = self._read(idx)
        if self.pixels:
            values["pixel_index"] = paint_pixels(lengths, values["pixel_index"])
        graph = RegionGraph.from_arrays(values)
        # It is no key, so it costs a batch nothing. It follows the graph into lists, copies and transforms.
        graph._store._origin = self._shared, row.split, row.record.details.get("values"), row.graph_class
        return graph

    def __getitems__(self, indices: list[int]) -> list[Any]:
        # What torch's loaders ask for. A transform may be slow, and must not keep a build waiting.
        with nullcontext() if self.transform else self._one_view():
            return [self[index] for index in indices]

    def loader(self, batch_size: int = 1, shuffle: bool = False, **options: object) -> torch.utils.data.DataLoader:
        """The batches of PyG's `DataLoader`, which takes the same arguments, but sooner with pixel maps.

        That one copies each pixel map twice, and this paints a whole batch's once.

        Args:
            batch_size, shuffle: As for that `DataLoader`.
            **options: Its other arguments, such as `num_workers`.

        Returns:
            A loader of `Batch`es.
        """
        if self.transform is not None or not self.pixels or options.keys() & {"follow_batch", "exclude_keys"}:
            return DataLoader(self, batch_size, shuffle, **options)
        indices: Any = self.indices()
        others: dict[str, Any] = options
        return torch.utils.data.DataLoader(indices, batch_size, shuffle, collate_fn=self._batch, **others)

    def _batch(self, indices: list[int]) -> Any:
        with self._one_view():
            graphs, lengths, _ = zip(*map(self._read, indices), strict=True)
        batch = Batch.from_data_list([RegionGraph.from_arrays(values) for values in graphs])
        batch.pixel_index = torch.from_numpy(paint_pixels(np.concatenate(lengths), batch.pixel_index.numpy()))
        sizes = batch.image_size.prod(1)
        for index, values in enumerate(graphs):
            if "pixel_mask" in values:
                sizes[index] = int(lengths[index].sum())
        batch._slice_dict["pixel_index"] = cumsum(sizes)  # Where `batch[i]` cuts it.
        return batch

    def _read(self, idx: int) -> tuple[dict[str, Any], Any, Row]:
        """A graph's values with one `pixel_index` for each run of pixels, and the lengths of those runs."""
        lengths, added = None, bool(self.settings.get("pre_transform"))
        tables = ("graph",) + ("pixels",) * self.pixels + ("overlaps",) * bool(self.node_classes) + ("added",) * added
        with self._decoding(idx, tables) as row:
            count, blobs = row.record.nodes, row.record.blobs
            values = decode_graph(blobs["graph"], count, blobs.get("added"))
            values |= {"num_nodes": count, "columns": self.columns, "name": row.name}
            values |= row.record.details.get("added", ())
            if self.pixels:
                lengths, nodes, inside = decode_pixels(blobs["pixels"], values["image_size"][0].tolist(), count)
                if inside is not None:
                    values["pixel_mask"], lengths, nodes = inside.repeat(lengths), lengths[inside], nodes[inside]
                values["pixel_index"] = nodes
            if self.node_classes:
                stored = decode_overlaps(blobs["overlaps"], count)[0]
                self._add_node_targets(values, stored, count, "instances" in row.record.details)
        if self.graph_classes:
            values["graph_y" if self.node_classes else "y"] = self._graph_target(row)
        return values, lengths, row

    def _graph_target(self, row: Row) -> np.ndarray:
        if self.graph_target == "class":
            return np.array([self._class_of.get(row.graph_class, IGNORED)])
        return np.array([target_row(json.loads(row.graph_class), self.graph_classes)], np.float32)

    def overlaps(self, index: int, classes: bool = False) -> list[Overlap]:
        """How many pixels each node shares with each true segment.

        Args:
            index: A graph's index in this subset.
            classes: Where the source had both classes and objects, count by the classes.

        Returns:
            A sparse table for each annotator, with the arrays `region`, `segment`, `pixels` and `values`.
        """
        if not self.has_truths:
            return []
        both = not classes and self._connections.get().version > 1
        with self._decoding(self.indices()[index], ("overlaps", "instances")[: 1 + both]) as row:
            if "instances" in row.record.blobs:
                return decode_overlaps(row.record.blobs["instances"], row.record.nodes)
            tables = decode_overlaps(row.record.blobs["overlaps"], row.record.nodes)
        return [without(table, self._hidden) for table in tables]

    def samples(self) -> list[tuple[str, str | None, str]]:
        """List this subset without reading its graphs.

        Returns:
            Each graph's name, its split, and a stamp that changes with its source.
        """
        return [(row.name, row.split, row.stamp) for row in self._rows()]

    def graph_classes_present(self) -> list[int]:
        """The classes of graphs that occur in this subset.

        Returns:
            Their indices in `graph_classes`.
        """
        return sorted({self._class_of[row.graph_class] for row in self._rows() if row.graph_class in self._class_of})

    def graph_targets(self, kind: str | None = None) -> list[Any]:
        return [json.loads(row.graph_class) for row in self._rows()]

    def node_labels_present(self) -> set[int]:
        """The labels that occur in this subset's masks, and are not ignored.

        Returns:
            Some of `node_classes`.
        """
        return {label for row in self._rows() for label in row.record.label_values()} - self._hidden

    def value_range(self) -> ValueRange | None:
        # The values of this subset's images, unless they were 8-bit.
        found: list[Any] = (
            [] if self.settings["eight_bit"] else [row.record.details.get("values") for row in self._rows()]
        )
        return ValueRange.over(found) if found and all(found) else None

    def with_own_statistics(self) -> "GraphFolder":
        """This subset, as in `dataset[:100]`, with column statistics from its graphs alone.

        Returns:
            A copy with another `x_mean`, `x_std`, `edge_attr_mean` and `edge_attr_std`.
        """
        subset = copy.copy(self)
        subset._set_statistics(*Moments(self.columns, (row.record for row in self._rows())).result())
        return subset

    def without_pixels(self) -> "GraphFolder":
        # This subset, opened with `pixels=False`.
        subset = copy.copy(self)
        subset.pixels = False
        return subset

    def ignoring(self, labels: Sequence[int]) -> "GraphFolder":
        # This subset with these labels ignored, in place of a 255 that `build` chose to ignore.
        subset, ignored = copy.copy(self), {*labels, *(set(self.ignored) - self._hidden)}
        classes = sorted({*self.node_classes, *self._hidden} - set(labels)) if self.node_classes else []
        subset._set_labels(classes, sorted(ignored))
        return subset

    def _set_statistics(self, mean: list[float], spread: list[float]) -> None:
        (self.x_mean, self.edge_attr_mean), (self.x_std, self.edge_attr_std) = as_tensors(
            mean, spread, len(self.columns.node)
        )

    def _add_node_targets(self, values: dict[str, Any], stored: Overlap, count: int, has_instances: bool) -> None:
        table = without(stored, self._hidden)
        classes = np.array([*map(self._node_class_of.__getitem__, table.values.tolist()), IGNORED])
        y = values["y"] = classes[table.majority(count)]
        if table is not stored and not has_instances:
            source, target = y[values["edge_index"]]
            values["edge_mask"] = (source != IGNORED) & (target != IGNORED)
            values["edge_label"] = (values["edge_mask"] & (source == target)).astype(np.float32)
        if len(self.node_classes) <= MOST_CLASSES_WITH_SHARES:
            shares = values["y_share"] = np.zeros((count, len(self.node_classes)), np.float32)
            labelled = np.bincount(table.region, table.pixels, count)
            shares[table.region, classes[table.segment]] = table.pixels / labelled[table.region]

    def _rows(self) -> Iterator[Row]:
        return (self._row(idx, ()) for idx in self.indices())

    def _row(self, idx: int, tables: tuple[str, ...]) -> Row:
        with explained(self.folder):
            store = self._connections.get()
            if (row := store.read(int(self._ids[idx]), tables)) is not None:
                return row
            if store.version > 1 and store.get("summary") and store.get("order") == self._order:
                raise damaged(self.folder, f"graph {idx} is missing")
        raise built_again(self.folder)

    @contextmanager
    def _decoding(self, idx: int, tables: tuple[str, ...]) -> Iterator[Row]:
        row = self._row(idx, tables)
        try:
            yield row
        except (SafetensorError, ValueError, LookupError, TypeError) as error:
            raise damaged_graph(self.folder, row.name, error) from error
