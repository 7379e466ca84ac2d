"""Training targets from ground-truth label maps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from spixgraph.core.arrays import as_truths
from spixgraph.core.overlap import Ignore, Overlap, overlap
from spixgraph.graph.reading import graph_edges, graph_runs
from spixgraph.io.inputs import LabelsLike, load_labels

if TYPE_CHECKING:
    from torch import Tensor

    from spixgraph.graph.region_graph import RegionGraph

IGNORED = -100


def merge_targets(graph: RegionGraph, truths: LabelsLike | Sequence[LabelsLike], *, ignore: Ignore = None) -> Tensor:
    """Training targets for edges: the share of annotators who put an edge's two regions in one segment.

    For each annotator, a region belongs to the segment that covers most of it.

    Args:
        graph: One graph, with its pixel map.
        truths: The true label map `[H, W]`, or a list with one for each annotator. Each is an array, a PIL image
            or a path.
        ignore: A label, or several, whose pixels don't count. An annotator has no say on a region that holds
            nothing else, and an edge on which nobody has a say gets NaN.

    Returns:
        Float32 `[E]`, where 1 means "merge".

    Example:
        >>> import numpy as np
        >>> import spixgraph as sg
        >>> graph = sg.labels_to_graph([[0, 1, 2]])  # Its edges are 0-1, 1-0, 1-2 and 2-1.
        >>> sg.merge_targets(graph, [np.array([[5, 5, 6]]), np.array([[5, 5, 5]])]).tolist()
        [1.0, 1.0, 0.5, 0.5]
    """
    import torch

    runs = graph_runs(graph)
    truths = [load_labels(each) for each in truths] if isinstance(truths, list | tuple) else load_labels(truths)
    tables = [overlap(runs, graph.num_nodes, truth, ignore) for truth in as_truths(truths, runs.shape, "image")]
    shares = merge_shares(majorities(tables, graph.num_nodes), graph_edges(graph))
    return torch.from_numpy(shares).to(graph.edge_index.device)


def node_targets(graph: RegionGraph, truth: LabelsLike, *, ignore: Ignore = None) -> Tensor:
    """Training targets for nodes: the label that covers most of each region, and the lowest in a tie.

    Args:
        graph: One graph, with its pixel map.
        truth: The map of classes `[H, W]`, as an array, a PIL image or a path.
        ignore: A label, or several, whose pixels don't count.

    Returns:
        Int64 `[N]`. A region that holds only ignored pixels gets -100, which torch's `cross_entropy` skips.

    Example:
        >>> import spixgraph as sg
        >>> graph = sg.labels_to_graph([[0, 0, 0, 1, 2]])
        >>> sg.node_targets(graph, [[4, 4, 7, 7, 255]], ignore=255).tolist()
        [4, 7, -100]
    """
    import torch

    runs = graph_runs(graph)
    labels, *others = as_truths(load_labels(truth, len(runs.shape) == 3), runs.shape, "image")
    if others:
        raise ValueError("truth holds several label maps. Pass one map of classes.")
    table = overlap(runs, graph.num_nodes, labels, ignore)
    targets = np.append(table.values.astype(np.int64), IGNORED)[table.majority(graph.num_nodes)]
    return torch.from_numpy(targets).to(graph.edge_index.device)


def majorities(tables: Sequence[Overlap], count: int) -> np.ndarray:
    """`[N, A]`: each region's segment for each annotator, or -1."""
    return np.stack([table.majority(count) for table in tables], 1)


def merge_shares(segments: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The share of annotators who put each pair `[2, P]` of regions together, or NaN."""
    a, b = segments[pairs[0]], segments[pairs[1]]
    voting = (a >= 0) & (b >= 0)
    with np.errstate(invalid="ignore"):
        return (((a == b) & voting).sum(1) / voting.sum(1)).astype(np.float32)
