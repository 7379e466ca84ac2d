"""Features whose cost goes with the nodes. Layers run forward and backward on 32 channels."""

from collections.abc import Callable
from functools import partial
from typing import Any

import higra
import torch
from torch_geometric import nn, utils
from torch_geometric.data import Batch, Data

import spixgraph as sg
from cases.case import Case, Photo, with_nodes

CHANNELS = 32


def sizes() -> dict[str, Photo]:
    return {f"{count:,} nodes": with_nodes(count) for count in (100, 1000, 10_000, 100_000)}


def stepping(layer: torch.nn.Module, nodes: int, *others: Any) -> Callable[[], None]:
    x = torch.randn(nodes, CHANNELS, requires_grad=True)
    return lambda: layer(x, *others).sum().backward()


def convolution(make: Callable[[int], torch.nn.Module], key: str, photo: Photo) -> tuple:
    graph = sg.image_to_graph(photo.image, photo.count, slots=True)
    edges, gmm = graph.edge_index, nn.GMMConv(CHANNELS, CHANNELS, dim=2, kernel_size=9)
    pseudo = (graph.pos[edges[0]] - graph.pos[edges[1]]) / 32 + 0.5
    ours = stepping(make(int(graph.grid_shape.prod())), graph.num_nodes, edges, graph[key])
    return ours, stepping(gmm, graph.num_nodes, edges, pseudo)


def edge_classifier(photo: Photo) -> tuple:
    """The stock network is as wide and deep, and it too runs an MLP on every edge in each round."""
    graph, width = photo.graph, 96
    layers = [nn.EdgeConv(nn.MLP([2 * each, width, width], norm=None), "mean") for each in (CHANNELS, width, width)]
    score = nn.MLP([2 * width + 2, width, 1], norm=None)
    head = (lambda x, edges, own: score(torch.cat([*x[edges], own], 1)), "x, edges, own -> x")
    stock = nn.Sequential("x, edges, own", [*((each, "x, edges -> x") for each in layers), head])
    ours = sg.nn.EdgeClassifier(CHANNELS, 2, width)
    return tuple(stepping(each, graph.num_nodes, graph.edge_index, graph.edge_attr) for each in (ours, stock))


def average_linkage(photo: Photo) -> Callable[[], Any]:
    graph = photo.graph
    once = graph.edge_index[0] < graph.edge_index[1]
    ends, (length, cost) = graph.edge_index[:, once].numpy(), graph.edge_attr[once].double().T.numpy()

    def run() -> Any:
        plain = higra.UndirectedGraph(graph.num_nodes)
        plain.add_edges(*ends)
        return higra.binary_partition_tree_average_linkage(plain, cost, length)

    return run


def bare(photo: Photo) -> Data:
    return Data(**{key: photo.graph[key] for key in ("x", "edge_index", "edge_attr", "edge_length", "pos", "area")})


def merging(function: Callable[..., Any], photo: Photo) -> tuple:
    return partial(function, bare(photo), (1 - 4 * photo.graph.edge_attr[:, 1]).clamp(0, 1)), average_linkage(photo)


def cutting(photo: Photo) -> tuple:
    tree, heights = average_linkage(photo)()
    return partial(photo.hierarchy.node_labels, n_regions=20), partial(
        higra.labelisation_horizontal_cut_from_threshold, tree, heights, heights[-20]
    )


def networkx(photo: Photo) -> tuple:
    keys = {"node_attrs": ["x", "pos", "area"], "edge_attrs": ["edge_attr", "edge_length"]}
    return partial(sg.to_networkx, photo.graph), partial(utils.to_networkx, bare(photo), **keys, to_undirected=True)


def batching(photo: Photo) -> tuple:
    plain = Data(**{key: value for key, value in photo.graph if key != "columns"})
    return partial(Batch.from_data_list, [photo.graph] * 4), partial(Batch.from_data_list, [plain] * 4)


SIZES = CHANNELS, CHANNELS
CASES = [
    Case(
        "`SuperpixelConv`",
        "PyG `GMMConv`",
        partial(convolution, lambda slots: sg.nn.SuperpixelConv(*SIZES, slots, num_bases=9), "slot"),
    ),
    Case(
        "`DilatedSuperpixelConv`",
        "PyG `GMMConv`",
        partial(convolution, lambda slots: sg.nn.DilatedSuperpixelConv(*SIZES, slots, num_bases=9), "slot"),
    ),
    Case("`OffsetConv`", "PyG `GMMConv`", partial(convolution, lambda _: sg.nn.OffsetConv(*SIZES), "pos")),
    Case("`EdgeClassifier`", "three PyG `EdgeConv`", edge_classifier),
    Case("`agglomerate`", "Higra average linkage", partial(merging, sg.agglomerate)),
    Case("`mutex_watershed`", "Higra average linkage", partial(merging, sg.merge.mutex_watershed)),
    Case("`multicut`", "Higra average linkage", partial(merging, partial(sg.merge.multicut, refine=False))),
    Case("`Hierarchy.node_labels`", "Higra", cutting),
    Case("`to_networkx`", "PyG", networkx),
    Case("batching `RegionGraph`", "PyG `Data`", batching),
]
