"""The graph of an image's regions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
from torch_geometric.data.storage import GlobalStorage
from torch_geometric.utils import cumsum, to_undirected

from spixgraph.core.indices import as_indices
from spixgraph.core.types import ArrayLike
from spixgraph.graph.columns import Columns
from spixgraph.graph.pixel_map import checked_labels

_WHOLE_IMAGE_KEYS = frozenset(
    {"pixel_index", "pixel_mask", "image_size", "grid_shape", "graph_y", "columns", "ptr", "spacing"}
)
_UNCOUNTED_KEYS = frozenset({"x", "edge_attr", "pos", "area", "edge_length", "image_size", "pixel_mask", "spacing"})
_EVEN = {(1, axes): torch.ones(1, axes, dtype=torch.float32, device="cpu") for axes in (2, 3)}
_IMPLIED_BY = {"pixel_mask": "pixel_index", "spacing": "image_size"}
_NO_MASK = torch.empty(0, dtype=torch.bool, device="cpu")


class RegionStorage(GlobalStorage):
    """What PyG's batching and transforms see of a graph.

    PyG batches the keys of the first graph, and wants each from all the others. So to PyG, a pixel map without
    a mask has an empty one, which is never stored. Likewise, a graph without a spacing has one of ones.
    """

    def keys(self, *args: str) -> Any:
        stored = self._mapping
        implied = [key for key, cause in _IMPLIED_BY.items() if cause in stored and key not in stored]
        return [*stored, *implied] if implied and not args else super().keys(*args)

    def __getitem__(self, key: str) -> Any:
        if key == "pixel_mask" and key not in self._mapping:
            index = self._mapping["pixel_index"]
            return _NO_MASK if index.is_cpu else _NO_MASK.to(index.device)
        if key == "spacing" and key not in self._mapping:
            size = self._mapping["image_size"]
            return _EVEN[size.shape] if size.is_cpu and size.shape in _EVEN else torch.ones_like(size).float()
        return self._mapping[key]

    def __setitem__(self, key: str, value: Any) -> None:
        if (key == "pixel_mask" and value is not None and not len(value)) or (
            key == "spacing" and isinstance(value, Tensor) and not value.is_meta and bool((value == 1).all())
        ):
            value = None
        elif key in self._mapping and key.startswith("edge_"):
            self._refuse_doubling(key, self._mapping[key], value)
        GlobalStorage.__setitem__(self, key, value)

    def _refuse_doubling(self, key: str, old: Any, new: Any) -> None:
        """`ToUndirected` replaces `edge_index`, and then each edge key with the sum of its two directions."""
        if key == "edge_index":
            self._new_edges = new is not old
        elif vars(self).get("_new_edges") and isinstance(old, Tensor) and isinstance(new, Tensor):
            if not _is_doubled(old, new, self._mapping.get("edge_index")):
                # Zeros say nothing either way, so the next key decides.
                self._new_edges = old.device == new.device and not old.any()
                return
            self._new_edges = False
            raise ValueError(
                f"ToUndirected would double {key}, because this graph's edges already go both ways. "
                "Leave it out, or pass ToUndirected(reduce='mean')."
            )

    def __contains__(self, key: object) -> bool:
        return key in self._mapping

    def __getattr__(self, key: str) -> Any:
        if key == "pixel_mask" and key not in self._mapping:
            raise AttributeError("this graph has no mask, and so no pixel_mask.")
        if key == "spacing" and key not in self._mapping and "image_size" in self._mapping:
            return self[key].clone()
        return GlobalStorage.__getattr__(self, key)

    # PyG takes any value with N or E entries for a node or edge attribute, and would reorder the pixel map.
    def is_node_attr(self, key: str) -> bool:
        return key not in _WHOLE_IMAGE_KEYS and super().is_node_attr(key)

    def is_edge_attr(self, key: str) -> bool:
        return key not in _WHOLE_IMAGE_KEYS and super().is_edge_attr(key)


def _is_doubled(old: Tensor, new: Tensor, edge_index: Any) -> bool:
    if (old.dtype, old.device, old.shape[1:]) != (new.dtype, new.device, new.shape[1:]) or not old.ndim or not new.ndim:
        return False
    if not len(old) <= len(new) < 2 * len(old) or getattr(edge_index, "shape", None) != (2, len(new)):
        return False
    before, after = (each.detach().sum(dtype=torch.float32) for each in (old, new))
    twice = before != 0 and torch.isclose(after, 2 * before, rtol=1e-4, atol=0)
    return bool(twice) and torch.equal(to_undirected(edge_index), edge_index)


class RegionGraph(Data):
    """A PyG `Data` whose nodes are regions of an image, and which knows each node's pixels.

    `image_to_graph` and `labels_to_graph` make one. PyG's `DataLoader` and layers take it, with images of mixed
    sizes. Below, D is 2, or 3 for a volume.

    Args:
        *args: `x`, `edge_index` and so on, in the order of PyG's `Data`.
        **values: Any keys, by name.

    Attributes:
        x: Float32 node features `[N, F]`.
        edge_attr: Float32 edge features `[E, G]`.
        columns: The features' names, as `columns.node` and `columns.edge`.
        edge_index: `[2, E]`, in both directions, sorted, and without self-loops.
        edge_length: `[E]`, the pairs of neighbouring pixels across each boundary.
        pos: `[N, D]`, the centroids in pixels, as (x, y) or (x, y, z).
        area: `[N]`, the numbers of pixels.
        image_size: `[1, D]`, as (height, width) or (depth, height, width).
        spacing: `[1, D]` in the order of `image_size`: the distance between pixels, over that along the finest axis.
            It is a key only where the axes differ, and otherwise ones. `pos`, `area` and `edge_length` ignore it.
        pixel_index: The pixel map: each pixel's node, flat so that it batches. `label_map` has the image's shape.
        pixel_mask: Only with a mask: flat booleans, true inside. `pixel_index` then lists only those pixels.
        slot, grid_shape: Only with `slots=True` or `grid_shape=`: each node's cell `[N]` in the seed grid, and that
            grid's size `[1, D]`, for `nn.SuperpixelConv`.
        original_label: Only from `labels_to_graph`: `[N]`, each node's label in the given map.

    Example:
        >>> import spixgraph as sg
        >>> graph = sg.labels_to_graph([[4, 4, 9], [4, 4, 9]])
        >>> graph.edge_index.tolist(), graph.area.tolist(), graph.label_map.tolist()
        ([[0, 1], [1, 0]], [4.0, 2.0], [[0, 0, 1], [0, 0, 1]])
    """

    def __init__(self, *args: Tensor | None, **values: object) -> None:
        super().__init__()
        # Transforms ask the storage which keys are per edge, and PyG has no public way to choose its class.
        self.__dict__["_store"] = RegionStorage(_parent=self)
        if args or values:
            self._store.update(Data(*args, **values).to_dict())

    @classmethod
    def from_arrays(cls, values: Mapping[str, Any]) -> RegionGraph:
        """Make a graph from NumPy arrays without copying them.

        Args:
            values: The keys by name. Arrays become tensors, and other values stay as they are.

        Returns:
            A graph whose tensors share memory with those arrays.

        Example:
            >>> import numpy as np
            >>> import spixgraph as sg
            >>> sg.RegionGraph.from_arrays({"x": np.ones((2, 3)), "edge_index": np.array([[0, 1], [1, 0]])})
            RegionGraph(x=[2, 3], edge_index=[2, 2])
        """
        graph = cls()
        graph._store._mapping = {  # Setting keys one by one makes reading a small graph a third slower.
            key: torch.from_numpy(value) if isinstance(value, np.ndarray) else value for key, value in values.items()
        }
        return graph

    @classmethod
    def from_dict(cls, mapping: dict[str, Any]) -> RegionGraph:
        return cls(**mapping)

    def keys(self) -> list[str]:
        return list(self._store)

    def __getitem__(self, key: str) -> Any:
        if key not in self._store:
            raise KeyError(key)
        return self.pixel_mask if key == "pixel_mask" else self._store[key]

    # Transforms write to the storage. What a user writes to the graph is never taken for ToUndirected's doing.
    def __setitem__(self, key: str, value: Any) -> None:
        self._store.__dict__.pop("_new_edges", None)
        super().__setitem__(key, value)

    def __setattr__(self, key: str, value: Any) -> None:
        if key.startswith("edge_"):
            self[key] = value
        else:
            super().__setattr__(key, value)

    def __inc__(self, key: str, value: Any, *args: Any, **options: Any) -> Any:
        if key in _UNCOUNTED_KEYS:  # Batching asks for each key of each graph.
            return 0
        if key == "parent_index":  # It counts the nodes of another graph, each of which has a child here.
            return int(value.max()) + 1
        return super().__inc__(key, value, *args, **options)

    @property
    def pixel_mask(self) -> Tensor:
        # Only `_slice_dict` says which graphs of a batch had a mask.
        stored, slices = self._store.pixel_mask, getattr(self, "_slice_dict", {}).get("pixel_mask")
        if slices is None or len(stored) != slices[-1] or "image_size" not in self._store:
            return stored
        # A batch stores only the masks that its graphs had, so that `batch[i]` is the graph that went in.
        masks, sizes = stored.split(slices.diff().tolist()), self.image_size.prod(1).tolist()
        if len(stored) == sum(sizes) or len(masks) != len(sizes):
            return stored
        return torch.cat([mask if len(mask) else mask.new_ones(size) for mask, size in zip(masks, sizes, strict=True)])

    @pixel_mask.setter
    def pixel_mask(self, mask: Tensor | None) -> None:
        self._store["pixel_mask"] = mask

    @property
    def spaced_pos(self) -> Tensor:
        """`pos` times the spacing, so that distances are true to space. Give this to `OffsetConv`."""
        pos = self.pos
        if "spacing" not in self._store or pos is None or pos.shape[1:] != self.spacing.shape[1:]:
            return pos
        steps = self.spacing.flip(1)
        return pos * (steps if len(steps) == 1 else steps[self.batch])

    @property
    def label_map(self) -> Tensor:
        """Each pixel's node, `[H, W]`, and -1 outside the mask. A batch of equal sizes gives `[B, H, W]`."""
        labels, sizes = self.flat_labels(), self.image_size.tolist()
        if any(size != sizes[0] for size in sizes):
            raise ValueError("this batch holds images of different sizes. Take one graph, as in batch[0].")
        return labels.view(*([len(sizes)] if "ptr" in self._store else []), *sizes[0])

    def flat_labels(self) -> Tensor:
        """`label_map` as one row, which a batch of mixed sizes has too.

        Returns:
            Int64 `[pixels]`: each pixel's node, or -1, with the images of a batch one after another.

        Example:
            >>> import spixgraph as sg
            >>> sg.labels_to_graph([[0, 0], [1, 2]]).flat_labels()
            tensor([0, 0, 1, 2])
        """
        return checked_labels(self)

    def subgraph(self, subset: ArrayLike) -> RegionGraph:
        """Keep some nodes and the edges between them. The pixels of the other nodes are masked out.

        Args:
            subset: The nodes' numbers, or `[N]` booleans.

        Returns:
            A new graph, whose nodes are numbered from 0 in the order of `subset`.

        Example:
            >>> import spixgraph as sg
            >>> graph = sg.labels_to_graph([[0, 1, 1, 2, 2]])
            >>> graph.subgraph(graph.area > 1).label_map
            tensor([[-1,  0,  0,  1,  1]])
        """
        subset = self._as_subset(subset)
        graph = super().subgraph(subset)
        if "ptr" in self._store:
            graph.ptr = cumsum(graph.batch.bincount(minlength=len(self.ptr) - 1))
        if "pixel_index" in self._store:
            labels = self.flat_labels()
            renumbered = labels.new_full((self.num_nodes + 1,), -1)
            renumbered[:-1][subset] = torch.arange(graph.num_nodes, device=renumbered.device)
            labels = renumbered[labels]
            inside = labels >= 0
            graph.pixel_index, graph.pixel_mask = labels[inside], inside
        return graph

    def _as_subset(self, subset: Any) -> Tensor:
        subset, advice = torch.as_tensor(subset), f"Pass different nodes, or {self.num_nodes} booleans."
        if subset.ndim != 1 or (subset.dtype == torch.bool and len(subset) != self.num_nodes):
            raise ValueError(f"subset has shape {list(subset.shape)}. {advice}")
        if subset.dtype == torch.bool:
            return subset
        if len(np.unique(as_indices(subset, "subset", self.num_nodes, advice))) < len(subset):
            raise ValueError(f"subset names a node twice. {advice}")
        return subset.long()


# Every pickled `Data` names PyG's two attribute classes, which it does not export.
torch.serialization.add_safe_globals([RegionGraph, RegionStorage, Columns, DataTensorAttr, DataEdgeAttr])
