"""Learn to merge superpixels in a plain PyG loop, on mosaics of scikit-image's photographs."""

import numpy as np
import torch
from skimage import data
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


graphs = []
for _ in range(64):
    image, truth = mosaic()
    graph = sg.image_to_graph(image, n_segments=100, edge_features=["contrast"])
    graph.edge_label = sg.merge_targets(graph, [truth])
    graphs.append(graph)

classifier = sg.nn.EdgeClassifier(graph.num_node_features, graph.num_edge_features, hidden_channels=32)
optimizer = torch.optim.Adam(classifier.parameters(), 0.005)
for _ in range(12):
    for batch in DataLoader(graphs, 4, shuffle=True):
        optimizer.zero_grad()
        logits = classifier(batch.x, batch.edge_index, batch.edge_attr)
        functional.binary_cross_entropy_with_logits(logits, batch.edge_label).backward()
        optimizer.step()

image, truth = mosaic()
graph = sg.image_to_graph(image, n_segments=100, edge_features=["contrast"])
hierarchy = sg.agglomerate(graph, classifier(graph.x, graph.edge_index, graph.edge_attr).sigmoid())
print(f"covering: {sg.metrics.covering(hierarchy.cut(n_regions=3), [truth]):.2f}")
