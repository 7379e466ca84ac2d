"""From your own label maps and edge features to a merge classifier, a hierarchy and networkx.

The images are mosaics of scikit-image's photographs, and the label maps come from its watershed.
"""

import networkx as nx
import numpy as np
import torch
from skimage import color, data, filters, segmentation
from torch.nn import functional
from torch_geometric.loader import DataLoader

import spixgraph as sg

torch.manual_seed(0)
random = np.random.default_rng(0)
PATCHES = np.stack([data.astronaut()[:96, 250:346], data.coffee()[:96, :96], data.rocket()[:96, :96]])


def mosaic() -> tuple[np.ndarray, np.ndarray]:
    """Three photographs cut along random lines, and which one each pixel is from."""
    rows, columns = np.mgrid[:96, :96]
    truth = np.argmin([np.hypot(rows - y, columns - x) for y, x in random.uniform(0, 96, (3, 2))], 0)
    return PATCHES[truth, rows, columns], truth


def blue_gap(image: np.ndarray, labels: np.ndarray, edge_index: np.ndarray) -> np.ndarray:
    """An edge feature. `labels` holds node ids here, whatever the label map's own values are."""
    blue = np.bincount(labels.ravel(), image[..., 2].ravel() / 255) / np.bincount(labels.ravel())
    return np.abs(blue[edge_index[0]] - blue[edge_index[1]])


def graph_of(image: np.ndarray) -> sg.RegionGraph:
    edges = filters.sobel(color.rgb2gray(image))
    labels = segmentation.watershed(edges, markers=100, compactness=0.001)
    return sg.labels_to_graph(labels, image, edge_features=[blue_gap, sg.Boundary(edges)])


graphs = []
for _ in range(48):
    image, truth = mosaic()
    graph = graph_of(image)
    graph.edge_label = sg.merge_targets(graph, [truth])
    graphs.append(graph)

classifier = sg.nn.EdgeClassifier(graph.num_node_features, graph.num_edge_features, hidden_channels=32)
optimizer = torch.optim.Adam(classifier.parameters(), 0.005)
for _ in range(10):
    for batch in DataLoader(graphs, 4, shuffle=True):
        optimizer.zero_grad()
        logits = classifier(batch.x, batch.edge_index, batch.edge_attr)
        functional.binary_cross_entropy_with_logits(logits, batch.edge_label).backward()
        optimizer.step()

coverings = []
for _ in range(8):
    image, truth = mosaic()
    graph = graph_of(image)
    hierarchy = sg.agglomerate(graph, classifier(graph.x, graph.edge_index, graph.edge_attr).sigmoid())
    coverings.append(sg.metrics.covering(hierarchy.cut(), [truth]))

regions = sg.to_networkx(hierarchy.graph(image=image))  # With flat=True, nx.write_graphml takes it.
print("areas:", nx.get_node_attributes(regions, "area"))
print("boundaries:", nx.get_edge_attributes(regions, "edge_length"))
print("the longest chain of merges:", nx.dag_longest_path_length(hierarchy.tree()))
print(f"covering: {np.mean(coverings):.2f}")
