import networkx as nx
import numpy as np
import pytest
from helpers import assert_same_graph, edges_of, scene
from skimage import graph as rags

import spixgraph as sg


@pytest.mark.parametrize("count", [1, 25])
@pytest.mark.parametrize("masked", [False, True])
def test_networkx_round_trip(count, masked):
    image, truth = scene(0)
    graph = sg.image_to_graph(image, count, mask=truth > 0 if masked else None)
    graph.edge_label = sg.merge_targets(graph, truth)
    assert_same_graph(sg.from_networkx(sg.to_networkx(graph)), graph)


def test_a_flat_graph_goes_through_graphml(tmp_path):
    graph = sg.labels_to_graph([[0, 0, 0, 1]])
    graph.edge_attr = graph.edge_attr.new_tensor([[5, 6], [5, 6]])
    nx.write_graphml(sg.to_networkx(graph, flat=True), tmp_path / "graph.graphml")
    again = nx.read_graphml(tmp_path / "graph.graphml", int)
    assert [again.nodes[0][key] for key in ("x_area", "area", "pos_0")] == [0.75, 3, 1]
    assert again.edges[0, 1] == {"edge_length": 1, "edge_attr_0": 5, "edge_attr_1": 6}
    with pytest.raises(TypeError, match="this is a Hierarchy"):
        sg.to_networkx(sg.agglomerate(graph, [1, 1]))


def test_removing_a_node_in_networkx_masks_its_pixels():
    network = sg.to_networkx(sg.labels_to_graph([[0, 1, 2]]))
    network.remove_node(0)
    assert sg.from_networkx(network).label_map.tolist() == [[-1, 0, 1]]


def test_our_rag_equals_scikit_images():
    image = scene(1)[0]
    graph = sg.image_to_graph(image, 25, connectivity=2)
    for mode in ("distance", "similarity"):
        ours, theirs = sg.to_rag(graph, mode), rags.rag_mean_color(image, graph.label_map.numpy(), mode=mode)
        assert {frozenset(edge) for edge in ours.edges} == {frozenset(edge) for edge in theirs.edges}
        for a, b, weight in theirs.edges(data="weight"):
            assert ours[a][b]["weight"] == pytest.approx(weight, abs=1e-3)
        assert dict(ours.nodes(data="pixel count")) == dict(theirs.nodes(data="pixel count"))
    assert_same_graph(graph, sg.from_networkx(sg.to_rag(graph)), graph.keys())


def test_a_rag_is_aligned_with_its_label_map_whatever_its_order():
    labels = np.array([[9, 9, 4], [7, 7, 4]])
    image = np.dstack([labels] * 3).astype(float)
    graph = sg.from_networkx(rags.rag_mean_color(image, labels), labels)
    np.testing.assert_array_equal(graph.mean_color[graph.label_map], image)
    assert graph.edge_weight[0] == pytest.approx(3 * 3**0.5)


def test_scikit_images_cuts_work_on_our_graphs():
    image, truth = scene(2)
    graph = sg.image_to_graph(image, 60)
    labels = graph.label_map.numpy()
    assert sg.metrics.asa(rags.cut_normalized(labels, sg.to_rag(graph, "similarity"), rng=0), truth) > 0.98

    def weigh(rag, source, target, other):
        return {"weight": np.linalg.norm(rag.nodes[target]["mean color"] - rag.nodes[other]["mean color"])}

    rag = sg.to_rag(graph)
    merged = rags.merge_hierarchical(labels, rag, 40, False, False, lambda *_: None, weigh)
    assert sg.metrics.covering(merged, truth) > 0.98
    back = sg.from_networkx(rag)
    assert sg.metrics.covering(back.label_map, merged) == 1
    assert edges_of(back) == edges_of(sg.labels_to_graph(back.label_map))


@pytest.mark.parametrize("with_labels", [False, True])
def test_a_graph_from_a_bare_rag_goes_back_to_one(with_labels):
    image, labels = scene(0)
    rag = rags.rag_mean_color(image, labels)
    again = sg.to_rag(sg.from_networkx(rag, labels if with_labels else None))
    assert nx.utils.edges_equal(again.edges, rag.edges)
    assert all(weight == pytest.approx(rag[a][b]["weight"]) for a, b, weight in again.edges(data="weight"))
    assert dict(again.nodes(data="pixel count")) == dict(rag.nodes(data="pixel count"))
    with pytest.raises(ValueError, match=r"labels_to_graph\(labels, image\)"):
        sg.to_rag(sg.from_networkx(rags.RAG(labels), labels if with_labels else None))
