"""A model's levels of clustering as a hierarchy of graphs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch

from spixgraph.bridge.assignment import SoftAssignment
from spixgraph.bridge.graphs import assignments_to_graph
from spixgraph.core.arrays import size_text
from spixgraph.nn.candidates import grid_of


def cluster_maps(assignments: Sequence[Tensor], size: Sequence[int]) -> list[Tensor]:
    """Each pixel's cluster `[B, H, W]` at each level, the finest first.

    Args:
        assignments: `[B, 9, h, w]` with cells of 2, the coarsest first, as `ClusteredResNet` gives them.
        size: (H, W): that of the finest assignment, or of a map that some halvings turn into it.
    """
    if len(assignments) == 0:
        raise ValueError("there are no assignments. Use a model with at least one level of clustering.")
    if len(size) != 2 or any(each.ndim != 4 or len(each) != len(assignments[0]) for each in assignments):
        shapes = [list(each.shape) for each in assignments]
        raise ValueError(f"the assignments are {shapes} and the size {tuple(size)}. Pass [B, 9, h, w] and (H, W).")
    finest, device = tuple(assignments[-1].shape[2:]), assignments[-1].device
    stride = next((1 << shift for shift in range(16) if grid_of(size, 1 << shift) == finest), None)
    if stride is None:
        raise ValueError(f"no halving of {size_text(size)} gives the finest assignment's {size_text(finest)}.")
    rows, columns = (torch.arange(length, device=device) // stride for length in size)
    maps, expected = [(rows[:, None] * finest[1] + columns).expand(len(assignments[0]), -1, -1)], finest
    for assignment in reversed(assignments):
        if assignment.shape[2:] != expected:
            raise ValueError("each assignment must be twice the size of the one before it, the coarsest first.")
        level = SoftAssignment(assignment.detach(), 2)
        maps.append(level.clusters.flatten(1).gather(1, maps[-1].flatten(1)).view_as(maps[-1]))
        expected = level.grid
    return maps[1:]


def levels_to_graphs(assignments: Sequence[Tensor], features: Tensor, **options: Any) -> list[Any]:
    """A batch of graphs for each level, the finest first. `parent_index` is each node's node in the next.

    Args:
        assignments: As for `cluster_maps`.
        features: `[B, C, H, W]`, such as the images. Each node gets their mean, and the graphs their size.
        **options: `connected` or `connectivity`, as for `assignments_to_graph`.
    """
    maps = cluster_maps(assignments, features.shape[2:])
    levels = [assignments_to_graph(labels, features, **options).to_data_list() for labels in maps]
    for children, parents in pairwise(levels):
        for child, parent in zip(children, parents, strict=True):
            child.parent_index = torch.empty_like(child.cluster).scatter_(0, child.pixel_index, parent.pixel_index)
    return [Batch.from_data_list(graphs) for graphs in levels]
