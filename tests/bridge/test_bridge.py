import numpy as np
import pytest
import torch
from helpers import assert_connected, blocky_labels, boundary_lengths, dense_assignment, edges_of, scene
from torch_geometric.nn import SAGEConv

import spixgraph as sg
from spixgraph.bridge import assignments_to_graph, cluster_maps, graph_to_pixels, levels_to_graphs
from spixgraph.nn.candidates import outside_grid


def random_case(seed, size=(10, 11), cell=4):
    torch.manual_seed(seed)
    scores = torch.randn(2, 9, *size, dtype=torch.float64).masked_fill(outside_grid(size, cell, "cpu"), -torch.inf)
    return scores.softmax(1).requires_grad_(), torch.randn(2, 3, *size, dtype=torch.float64, requires_grad=True)


@pytest.mark.parametrize("seed", range(3))
def test_soft_pooling_and_decoding_match_the_dense_formulas(seed):
    nine, features = random_case(seed)
    dense = dense_assignment(nine, 4)
    for layout in ((nine, features, 4), (dense, features, None)):
        batch = assignments_to_graph(*layout, connected=False)
        painted = graph_to_pixels(batch.x, batch, layout[0], layout[2])
        for image, graph in enumerate(batch.to_data_list()):
            weights = dense[image, graph.cluster].flatten(1)
            x = weights @ features[image].flatten(1).T / weights.sum(1, keepdim=True)
            torch.testing.assert_close(batch.x[batch.batch == image], x)
            torch.testing.assert_close(graph.x, x)
            torch.testing.assert_close(painted[image].flatten(1), x.T @ weights / weights.sum(0))
            assert torch.equal(graph.cluster[graph.label_map], dense[image].argmax(0))


@pytest.mark.parametrize("seed", range(6))
def test_hard_labels_give_connected_nodes_with_exact_adjacency(seed):
    labels = torch.from_numpy(blocky_labels(seed) * 1000 - 1)[None]
    features = torch.randn(1, 2, *labels.shape[1:])
    batch = assignments_to_graph(labels, features)
    nodes = batch.label_map[0].numpy()
    assert_connected(nodes)
    assert edges_of(batch) == {(a, b) for a, b in boundary_lengths(nodes) if a < b}
    assert torch.equal(batch.cluster[batch.label_map], labels)
    means = torch.stack([features[0, :, nodes == node].mean(1) for node in range(batch.num_nodes)])
    torch.testing.assert_close(batch.x, means)
    torch.testing.assert_close(graph_to_pixels(batch.x, batch)[0], batch.x[nodes].permute(2, 0, 1))


def test_an_empty_cluster_has_no_node_and_islands_have_one_each():
    assignment = torch.tensor([[[0.1, 0.1, 0.6, 0.1]],
                               [[0.2, 0.3, 0.2, 0.0]],
                               [[0.7, 0.6, 0.2, 0.9]]])[None]  # fmt: skip
    batch = assignments_to_graph(assignment, torch.tensor([1.0, 2, 4, 8]).view(1, 1, 1, 4))
    assert (batch.cluster.tolist(), batch.label_map.tolist()) == ([0, 2, 2], [[[1, 1, 0, 2]]])
    assert batch.x.flatten().tolist() == pytest.approx([3.5 / 0.9, 2.7 / 1.5, 8])
    decoded = graph_to_pixels(torch.tensor([10.0, 20, 30]), batch, assignment)
    assert decoded.flatten().tolist() == pytest.approx([15 / 0.8, 13 / 0.7, 10 / 0.8, 28])


@pytest.mark.parametrize("weights", [[1] * 9, [1, 0, 0, 0, 0, 0, 0, 0, 0]])
def test_cells_outside_the_grid_never_win_and_the_last_cells_are_smaller(weights):
    assignment = torch.tensor(weights).float().view(1, 9, 1, 1).expand(1, 9, 2, 5)
    batch = assignments_to_graph(assignment, torch.ones(1, 1, 2, 5), cell_size=2)
    assert batch.label_map.tolist() == [[[0, 0, 1, 1, 2]] * 2]
    assert (batch.slot.tolist(), batch.grid_shape.tolist()) == ([0, 1, 2], [[1, 3]])
    assert batch.x.flatten().tolist() == pytest.approx([1, 1, 1])


def test_gradients_reach_the_features_and_the_assignment_through_a_graph_layer():
    conv = SAGEConv(3, 2).double()

    def network(scores, features):
        assignment = scores.softmax(1)
        batch = assignments_to_graph(assignment, features, 3)
        return graph_to_pixels(conv(batch.x, batch.edge_index), batch, assignment, 3)

    assert torch.autograd.gradcheck(network, random_case(0, (5, 7), 3), fast_mode=True)


def test_levels_nest_and_link_to_their_parents():
    coarse, fine, images = random_case(0, (4, 3), 2)[0], random_case(1, (7, 6), 2)[0], torch.rand(2, 3, 27, 22)
    hard = [
        (lambda d: d == d.amax(1, keepdim=True))(dense_assignment(each, 2)).flatten(2).float()
        for each in (coarse, fine)
    ]
    assert torch.equal(cluster_maps([coarse, fine], (7, 6))[1].flatten(1), (hard[0] @ hard[1]).argmax(1))
    children, parents = levels_to_graphs([coarse, fine], images)
    assert torch.equal(children.parent_index[children.label_map], parents.label_map)
    assert torch.equal(children[1].parent_index[children[1].label_map], parents[1].label_map)
    picture = sg.viz.draw_levels(images[0], [children[0], parents[0]])
    np.testing.assert_array_equal(picture[27:], sg.viz.draw_boundaries(images[0], parents[0].label_map))


def test_clusters_go_into_edge_merging(merge_model):
    image, truth = scene(3)
    pixels = torch.from_numpy(image).permute(2, 0, 1)[None].float()
    assignment = sg.nn.assign(pixels, pixels[..., 4::8, 4::8], cell_size=8)
    batch = assignments_to_graph(assignment, pixels, 8, connected=False)
    hierarchy = sg.Segmenter.from_pretrained(merge_model).hierarchy(image, superpixels=batch.label_map[0])
    assert sg.metrics.asa(hierarchy.cut(threshold=-1), batch.label_map[0]) == 1
    assert sg.metrics.covering(hierarchy.cut(), truth) > 0.85


@pytest.mark.parametrize(
    ("assignment", "cell", "message"),
    [
        (-torch.ones(1, 3, 4, 4), None, "not logits"),
        (torch.full((1, 3, 4, 4), torch.nan), None, "NaN"),
        (torch.ones(1, 4, 4, 4), 2, "must have 9"),
        (torch.ones(1, 9, 4, 4), 0, "cell_size is 0"),
        (torch.ones(1, 4, 4), None, "integer labels"),
        (torch.ones(2, 3, 4, 4), None, "B = 2"),
        (torch.ones(1, 3, 4, 5), None, "feature map is 4x4 but the assignment is 4x5"),
    ],
)
def test_bad_input_names_its_cause(assignment, cell, message):
    with pytest.raises(ValueError, match=message):
        assignments_to_graph(assignment, torch.ones(1, 2, 4, 4), cell)


def test_coarse_features_are_told_how_to_fit():
    with pytest.raises(ValueError, match=r"interpolate\(features, \(8, 12\)"):
        assignments_to_graph(torch.zeros(1, 8, 12).long(), torch.ones(1, 2, 2, 3))


def test_graphs_that_changed_are_not_blended():
    nine = torch.linspace(0, 99, 9 * 16).sin().view(1, 9, 4, 4).softmax(1)
    batch = sg.bridge.assignments_to_graph(nine, torch.ones(1, 1, 4, 4), 2)
    moved = batch.clone().update({"batch": batch.batch + 7})
    for changed in (batch.subgraph(torch.arange(1, batch.num_nodes)), moved):
        with pytest.raises(ValueError, match="have changed since"):
            sg.bridge.graph_to_pixels(changed.x, changed, nine, 2)
