"""Assignments to graphs, and node values back to pixels. Only label maps visit the CPU."""

from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch

from spixgraph.bridge.assignment import SoftAssignment
from spixgraph.core.arrays import check_same_size, size_text, to_numpy
from spixgraph.core.runs import numbered
from spixgraph.graph.columns import Columns
from spixgraph.graph.pooling import unpool
from spixgraph.graph.recipe import Recipe
from spixgraph.graph.region_graph import RegionGraph
from spixgraph.nn.candidates import Cell
from spixgraph.nn.pooling import pool_pixels, unpool_pixels
from spixgraph.superpixels.kernels.connect import split_pieces


def assignments_to_graph(
    assignment: Tensor,
    features: Tensor,
    cell_size: Cell | None = None,
    *,
    soft: bool = True,
    connected: bool = True,
    connectivity: int = 1,
) -> Batch:
    """Turn a network's assignment of pixels to clusters into graphs, with gradients to both it and the features.

    Each pixel goes to its most probable cluster. The clusters that win pixels are the nodes, in the clusters' order.

    Args:
        assignment: Probabilities `[B, N, H, W]`; or `[B, 9, H, W]` over the 3x3 cells around each pixel's
            own, row by row, if `cell_size` is given; or integer labels `[B, H, W]`.
        features: `[B, C, H, W]`, pooled into `batch.x`. The graphs are on their device.
        cell_size: The side of a cell in pixels, or its (height, width).
        soft: Pool by the probabilities, so that gradients reach them too. Otherwise average each node's pixels.
        connected: Make each piece of a cluster a node. A piece pools the pixels that it wins, and the
            cluster's largest piece also pools its share of the pixels that other clusters win.
        connectivity: 1 joins nodes that share a side, 2 also a corner.

    Returns:
        A PyG batch of B `RegionGraph`s, with C columns in `x`. Its `cluster` is each node's cluster. With
        `cell_size`, that is also its `slot` in `grid_shape`.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> left = torch.tensor([[1.0, 1.0, 0.0, 0.0]])
        >>> assignment, features = torch.stack([left, 1 - left])[None], torch.tensor([[[[1.0, 3.0, 5.0, 7.0]]]])
        >>> batch = sg.bridge.assignments_to_graph(assignment, features)
        >>> batch.x.tolist(), batch.edge_index.tolist()
        ([[2.0], [6.0]], [[0, 1], [1, 0]])
    """
    assignment, features = torch.as_tensor(assignment), torch.as_tensor(features)
    is_hard = assignment.ndim == 3 and not assignment.is_floating_point() and cell_size is None
    weights = None if is_hard else SoftAssignment(assignment.to(features.device), cell_size)
    clusters = assignment if weights is None else weights.clusters
    if features.ndim != 4 or len(features) != len(clusters) or not features.numel():
        raise ValueError(f"features is {list(features.shape)}. Pass [B, C, H, W] with B = {len(clusters)}, not empty.")
    if all(ours < theirs for ours, theirs in zip(features.shape[2:], clusters.shape[1:], strict=True)):
        raise ValueError(
            f"the feature map is {size_text(features.shape[2:])}, coarser than the assignment. Resize it: "
            f"torch.nn.functional.interpolate(features, {tuple(clusters.shape[1:])}, mode='bilinear')."
        )
    check_same_size(features.shape[2:], "feature map", clusters.shape[1:], "assignment")

    recipe = Recipe(connectivity=connectivity, node_features=(), edge_features=("length",))
    graphs = [_graph(labels, recipe, connected) for labels in to_numpy(clusters)]
    columns = Columns(tuple(f"feature_{each}" for each in range(features.size(1))), ("length",))
    for graph in graphs:
        graph.columns = columns
        if weights is not None and cell_size is not None:
            graph.slot, graph.grid_shape = graph.cluster, torch.tensor([weights.grid])
    batch = Batch.from_data_list(graphs).to(features.device)
    if weights is not None and soft:
        batch.x = _pool_softly(weights, features, batch)
    else:
        batch.x = pool_pixels(features, batch.label_map, batch.num_nodes)
    return batch


def graph_to_pixels(
    values: Tensor, batch: Batch | RegionGraph, assignment: Tensor | None = None, cell_size: Cell | None = None
) -> Tensor:
    """Paint node values back onto the pixels: the way back from `assignments_to_graph`.

    Args:
        values: `[N, C]` or `[N]`, such as a GNN's logits.
        batch: The graphs from `assignments_to_graph`, or one of them.
        assignment: The probabilities that made `batch`. Each pixel then blends the clusters that have nodes, and
            gradients reach the probabilities too. Without them, each pixel takes the value of its node.
        cell_size: The one that made `batch`, if any.

    Returns:
        `[B, C, H, W]`, or `[B, H, W]` for values `[N]`. One graph gives no B axis.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> left = torch.tensor([[1.0, 0.75, 0.25, 0.0]])
        >>> assignment = torch.stack([left, 1 - left])[None]
        >>> batch = sg.bridge.assignments_to_graph(assignment, torch.rand(1, 3, 1, 4))
        >>> sg.bridge.graph_to_pixels(torch.tensor([0.0, 8.0]), batch)
        tensor([[[0., 0., 8., 8.]]])
        >>> sg.bridge.graph_to_pixels(torch.tensor([0.0, 8.0]), batch, assignment)
        tensor([[[0., 2., 6., 8.]]])
    """
    assignment = None if assignment is None else torch.as_tensor(assignment)
    if assignment is None or (assignment.ndim == 3 and not assignment.is_floating_point()):
        return cast(Tensor, unpool(values, batch))
    if values.ndim not in (1, 2) or len(values) != batch.num_nodes:
        raise ValueError(f"values has shape {list(values.shape)}. Pass one row for each node: {batch.num_nodes}.")
    if "ptr" not in batch:
        return graph_to_pixels(values, Batch.from_data_list([batch]), assignment, cell_size)[0]
    if values.ndim == 1:
        return graph_to_pixels(values[:, None], batch, assignment, cell_size)[:, 0]
    weights = SoftAssignment(assignment.to(values.device), cell_size)
    labels = batch.label_map
    if not _made_from(weights, batch, labels):
        raise ValueError(
            "the graphs were not made from this assignment and cell_size, or their nodes have changed since. "
            "Pass the same ones again, or no assignment."
        )
    nodes, clusters = _largest_pieces(batch, weights.count)
    with torch.autocast(values.device.type, enabled=False):
        values = values.to(torch.result_type(values, weights.winning))

        def from_the_rest(rows: Tensor) -> Tensor:
            table = rows.new_zeros(len(batch) * weights.count, rows.size(1))
            return weights.rest_to_pixels(table.index_copy(0, clusters, rows.index_select(0, nodes)))

        # Both terms get one memory layout: mixing two is several times slower.
        own = unpool_pixels(values, labels, channels_last=cell_size is not None)
        share = (weights.winning + from_the_rest(torch.ones_like(values[:, :1]))).reciprocal()
        return from_the_rest(values).addcmul(own, weights.winning) * share


def _made_from(weights: SoftAssignment, batch: Any, labels: Tensor) -> bool:
    if any(key not in batch or batch[key].shape != (batch.num_nodes,) for key in ("cluster", "area", "batch")):
        return False
    if not torch.equal(batch.batch, torch.repeat_interleave(batch.ptr.diff())):
        return False
    has_pixels = labels.new_zeros(batch.num_nodes + 1, dtype=torch.bool)
    has_pixels[labels] = True
    return bool(has_pixels[:-1].all() & ~has_pixels[-1]) and torch.equal(batch.cluster[labels], weights.clusters)


def _graph(labels: np.ndarray, recipe: Recipe, connected: bool) -> RegionGraph:
    runs, cluster = numbered(labels)
    if connected:
        runs, source = split_pieces(runs)
        cluster = cluster[source]
    graph = recipe.graph(recipe.regions_of(runs, None, None))
    graph.cluster = torch.from_numpy(cluster)
    return graph


def _pool_softly(weights: SoftAssignment, features: Tensor, batch: Any) -> Tensor:
    nodes, clusters = _largest_pieces(batch, weights.count)
    with torch.autocast(features.device.type, enabled=False):
        maps, labels = features.to(torch.result_type(features, weights.winning)), batch.label_map

        def summed(values: Tensor) -> Tensor:
            own = pool_pixels(values * weights.winning, labels, batch.num_nodes) * batch.area[:, None]
            return own.index_add(0, nodes, weights.rest_to_clusters(values).index_select(0, clusters))

        return summed(maps) / summed(torch.ones_like(maps[:, :1]))


def _largest_pieces(batch: Any, count: int) -> tuple[Tensor, Tensor]:
    """The largest node of each cluster that has any, and that cluster among those of the whole batch."""
    by_size = batch.area.argsort(descending=True, stable=True)
    clusters, order = (batch.batch * count + batch.cluster)[by_size].sort(stable=True)
    is_first = clusters.diff(prepend=clusters.new_full((1,), -1)) > 0
    return by_size[order][is_first], clusters[is_first]
