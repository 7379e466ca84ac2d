"""Classify images as graphs in a plain PyG loop. The images are drawn here, so nothing is downloaded."""

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch.nn import functional
from torch_geometric.loader import DataLoader
from torch_geometric.nn import global_max_pool

import spixgraph as sg

torch.manual_seed(0)
random, to_graph = np.random.default_rng(0), sg.transforms.ToRegionGraph(75, node_features=["color"])


def digit_graph(digit: int) -> sg.RegionGraph:
    image = Image.new("L", (28, 28))
    ImageDraw.Draw(image).text(tuple(random.uniform((3, -3), (11, 0))), str(digit), 255, font_size=26)
    graph = to_graph(image)
    graph.y = torch.tensor([digit])
    return graph


class Net(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convs = torch.nn.ModuleList(
            [sg.nn.OffsetConv(2, 32), sg.nn.OffsetConv(32, 32), sg.nn.OffsetConv(32, 32, 2)]
        )
        self.head = torch.nn.Linear(32, 10)

    def forward(self, batch: sg.RegionGraph) -> torch.Tensor:
        x, shared = batch.x, sg.nn.Neighborhoods(batch.edge_index, batch.num_nodes)
        for conv in self.convs:
            x = conv(x, shared, batch.pos).relu()
        return self.head(global_max_pool(x, batch.batch))


graphs, net = [digit_graph(index % 10) for index in range(1200)], Net()
optimizer = torch.optim.Adam(net.parameters(), 0.005)
for _ in range(5):
    for batch in DataLoader(graphs[:1000], 32, shuffle=True):
        optimizer.zero_grad()
        functional.cross_entropy(net(batch), batch.y).backward()
        optimizer.step()

(unseen,) = DataLoader(graphs[1000:], 200)
print(f"accuracy: {(net(unseen).argmax(1) == unseen.y).float().mean():.2f}")
