import copy
import pickle

import numpy as np
import pytest
import torch
from helpers import assert_same_graph, scene
from torch_geometric import nn, transforms
from torch_geometric.data import Batch, InMemoryDataset
from torch_geometric.loader import DataLoader

import spixgraph as sg


@pytest.fixture(scope="module")
def graphs():
    sizes = [(48, 64, 30), (20, 31, 12), (9, 9, 1)]
    return [sg.image_to_graph(scene(0, height, width)[0], count) for height, width, count in sizes]


def test_mixed_sizes_batch_and_come_apart_again(graphs):
    batch = next(iter(DataLoader(graphs, batch_size=3)))
    assert isinstance(batch, sg.RegionGraph)
    assert torch.equal(torch.bincount(batch.pixel_index).float(), batch.area)
    for index, graph in enumerate(graphs):
        assert_same_graph(batch[index], graph)
    with pytest.raises(ValueError, match="different sizes"):
        _ = batch.label_map


def test_stock_layers_give_the_same_on_a_batch_as_on_its_graphs(graphs):
    batch = Batch.from_data_list(graphs)
    for layer, edge_key in ((nn.GCNConv(9, 4), "edge_length"), (nn.GATConv(9, 4, edge_dim=2), "edge_attr")):
        singly = torch.cat([layer(each.x, each.edge_index, each[edge_key]) for each in graphs])
        torch.testing.assert_close(layer(batch.x, batch.edge_index, batch[edge_key]), singly)


def test_masked_pixels_never_join_the_previous_graph():
    graph = sg.labels_to_graph([[0, 1, 2]], ignore=0)
    assert Batch.from_data_list([graph, graph]).label_map.tolist() == [[[-1, 0, 1]], [[-1, 2, 3]]]


@pytest.fixture(scope="module")
def mixed():
    """A whole graph, a masked one, a subgraph, and one whose mask excludes nothing."""
    labels = np.array([[0, 1, 2], [3, 3, 2]])
    whole = sg.labels_to_graph(labels)
    return (
        whole,
        sg.labels_to_graph(labels, ignore=0),
        whole.subgraph(torch.tensor([1, 3])),
        sg.labels_to_graph(labels, mask=labels >= 0),
    )


@pytest.mark.parametrize("order", [(0, 1), (1, 0), (0, 2), (2, 0), (0, 0, 3, 1, 0, 2), (0, 3), (0, 0), (3,)])
def test_graphs_with_and_without_a_mask_share_a_batch(mixed, order):
    graphs = [mixed[index] for index in order]
    batch = pickle.loads(pickle.dumps(next(iter(DataLoader(graphs, len(graphs)))))).clone().to("cpu")
    maps = torch.stack([graph.label_map for graph in graphs])
    assert torch.equal(batch.label_map, torch.where(maps < 0, -1, maps + batch.ptr[:-1, None, None]))
    assert ("pixel_mask" in batch) == hasattr(batch, "pixel_mask") == any(order)
    if any(order):
        assert batch.pixel_mask.tolist() == batch["pixel_mask"].tolist() == (maps >= 0).flatten().tolist()
    features = torch.arange(len(graphs) * 6.0).view(-1, 1, 2, 3)
    pooled = [sg.pool(each, graph) for each, graph in zip(features, graphs, strict=True)]
    assert torch.equal(sg.pool(features, batch), torch.cat(pooled))
    assert torch.equal(sg.unpool(torch.cat(pooled), batch), torch.stack(list(map(sg.unpool, pooled, graphs))))
    assert torch.equal(batch.subgraph(torch.arange(batch.num_nodes)).label_map, batch.label_map)
    for index, graph in enumerate(graphs):
        assert_same_graph(batch[index], graph)


def test_an_in_memory_dataset_keeps_each_graphs_mask(mixed, tmp_path):
    for graphs in (mixed, mixed[:1] * 2):
        InMemoryDataset.save(graphs, str(tmp_path / "dataset.pt"))
        dataset = InMemoryDataset()
        dataset.load(str(tmp_path / "dataset.pt"))
        for loaded, graph in zip(dataset, graphs, strict=True):
            assert ("pixel_mask" in loaded) == ("pixel_mask" in graph)
            assert torch.equal(loaded.label_map, graph.label_map)


def test_a_graph_from_arrays_shares_them_and_equals_one_made_key_by_key():
    arrays = {"x": np.zeros((2, 1), np.float32), "edge_index": np.array([[0, 1], [1, 0]])}
    graph = sg.RegionGraph.from_arrays(arrays)
    arrays["x"] += 1
    expected = sg.RegionGraph(torch.ones(2, 1), edge_index=torch.tensor([[0, 1], [1, 0]]))
    assert_same_graph(Batch.from_data_list([graph, graph])[1], expected)
    assert graph.is_node_attr("x") and graph.to_dict().keys() == arrays.keys()


def test_the_pixel_map_is_no_edge_attribute_when_the_sizes_agree():
    graph = sg.labels_to_graph([[2, 0, 0, 1]])
    assert graph.num_edges == len(graph.pixel_index)
    for changed in (graph.sort(sort_by_row=False), transforms.ToUndirected("mean")(graph), copy.deepcopy(graph).sort()):
        assert changed.label_map.tolist() == [[2, 0, 0, 1]]


@pytest.mark.parametrize("subset", [torch.tensor([2, 0]), torch.tensor([True, False, True])])
def test_a_subgraph_masks_the_pixels_of_dropped_nodes(subset):
    graph = sg.labels_to_graph([[10, 11], [12, 12]])
    part = graph.subgraph(subset)
    np.testing.assert_array_equal(np.append(part.original_label, -1)[part.label_map], [[10, -1], [12, 12]])
    assert graph.label_map.tolist() == [[0, 1], [2, 2]]


def test_graphs_load_without_running_code(graphs, tmp_path):
    torch.save(graphs, tmp_path / "list.pt")
    InMemoryDataset.save(graphs, str(tmp_path / "dataset.pt"))
    torch.load(tmp_path / "dataset.pt", weights_only=True)
    dataset = InMemoryDataset()
    dataset.load(str(tmp_path / "dataset.pt"))
    for loaded in (torch.load(tmp_path / "list.pt", weights_only=True), dataset, pickle.loads(pickle.dumps(graphs))):
        for graph, expected in zip(loaded, graphs, strict=True):
            assert_same_graph(graph, expected, set(expected.keys()) - {"num_nodes"})


class Pictures(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return sg.transforms.ToRegionGraph(20)(scene(index)[0])


def test_forked_workers_build_graphs():
    expected = Batch.from_data_list([Pictures()[index] for index in range(4)])
    assert_same_graph(next(iter(DataLoader(Pictures(), batch_size=4, num_workers=1))), expected)
