"""A model's levels of clustering as a hierarchy of graphs."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch_geometric.data import Batch

from spixgraph.bridge.assignment import SoftAssignment
from spixgraph.bridge.graphs import assignments_to_graph
from spixgraph.core.arrays import size_text
from spixgraph.nn.candidates import grid_of


def cluster_maps(assignments: Sequence[Tensor], size: Sequence[int]) -> list[Tensor]:
    """The superpixels that a network's levels of clustering imply, as a label map for each level.

    Each pixel follows its most probable seed from one level to the next, so the maps are nested.

    Paper: Suzuki, 2021, https://arxiv.org/abs/2103.03435

    Args:
        assignments: `[B, 9, h, w]` with cells of 2, the coarsest first, as `ClusteredResNet` gives them.
        size: (H, W): that of the finest assignment, or of a map that some halvings turn into it, such as the image.

    Returns:
        For each level, the finest first, each pixel's cluster `[B, H, W]`. A cluster's number is its seed's place in
        the level's grid, counted row by row.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> undecided = [torch.full((1, 9, 1, width), 1 / 9) for width in (2, 4)]  # A pixel's own cell wins a tie.
        >>> sg.bridge.cluster_maps(undecided, size=(1, 4))
        [tensor([[[0, 0, 1, 1]]]), tensor([[[0, 0, 0, 0]]])]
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


def levels_to_graphs(
    assignments: Sequence[Tensor], features: Tensor, *, connected: bool = True, connectivity: int = 1
) -> list[Batch]:
    """Turn a network's levels of clustering into nested graphs, one for each level and image.

    Args:
        assignments: `[B, 9, h, w]` with cells of 2, the coarsest first, as `ClusteredResNet` gives them.
        features: `[B, C, H, W]`, such as the images. Each node gets their mean, and the graphs their size.
        connected: Make each piece of a cluster a node of its own.
        connectivity: 1 joins nodes that share a side, 2 also a corner.

    Returns:
        For each level, the finest first, a PyG batch of B `RegionGraph`s. In all but the last, `parent_index` is
        each node's node in the next level.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> undecided = [torch.full((1, 9, side, side), 1 / 9) for side in (2, 4)]  # A pixel's own cell wins a tie.
        >>> fine, coarse = sg.bridge.levels_to_graphs(undecided, torch.rand(1, 3, 4, 4))
        >>> fine.num_nodes, coarse.num_nodes, fine.parent_index.tolist()
        (4, 1, [0, 0, 0, 0])
    """
    maps = cluster_maps(assignments, features.shape[2:])
    levels = [
        assignments_to_graph(labels, features, connected=connected, connectivity=connectivity).to_data_list()
        for labels in maps
    ]
    for children, parents in pairwise(levels):
        for child, parent in zip(children, parents, strict=True):
            child.parent_index = torch.empty_like(child.cluster).scatter_(0, child.pixel_index, parent.pixel_index)
    return [Batch.from_data_list(graphs) for graphs in levels]
