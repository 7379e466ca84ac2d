import pytest
import torch
from helpers import scene
from torch_geometric.data import Batch

import spixgraph as sg


@pytest.fixture
def model():
    torch.manual_seed(0)
    return sg.nn.EdgeClassifier(9, 2, hidden_channels=16)


def graph_of(seed, count=20):
    return sg.image_to_graph(scene(seed)[0], count)


def test_both_directions_get_one_logit_even_with_unequal_features(model):
    graph = graph_of(0)
    logits = model(graph.x, graph.edge_index, torch.randn(graph.num_edges, 2))
    table = torch.zeros(20, 20).index_put(tuple(graph.edge_index), logits)
    assert torch.equal(table, table.T)
    assert logits.std() > 0


def test_the_order_of_nodes_and_edges_does_not_matter(model):
    graph = graph_of(1)
    nodes, edges = torch.randperm(20), torch.randperm(graph.num_edges)
    shuffled = model(graph.x[nodes.argsort()], nodes[graph.edge_index[:, edges]], graph.edge_attr[edges])
    torch.testing.assert_close(shuffled, model(graph.x, graph.edge_index, graph.edge_attr)[edges])


def test_a_batch_scores_like_its_graphs_one_of_them_a_single_node(model):
    graphs = [graph_of(2), graph_of(3, 1), graph_of(4)]
    batch = Batch.from_data_list(graphs)
    singly = torch.cat([model(each.x, each.edge_index, each.edge_attr) for each in graphs])
    torch.testing.assert_close(model(batch.x, batch.edge_index, batch.edge_attr), singly)


def test_it_learns_to_merge(model):
    graph = graph_of(5, 40)
    target, optimizer = sg.merge_targets(graph, scene(5)[1]), torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(80):
        logits = model(graph.x, graph.edge_index, graph.edge_attr)
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(logits, target).backward()
        optimizer.step()
    assert torch.equal(logits > 0, target > 0.5)
    assert all(each.grad is not None for each in model.parameters())


def test_features_of_another_width_are_refused(model):
    with pytest.raises(ValueError, match=r"takes \[N, 9\]"):
        model(torch.zeros(2, 5), torch.tensor([[0], [1]]), torch.zeros(1, 2))
