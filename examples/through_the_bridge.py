"""Your own FCN, its clusters as a graph, a stock PyG model and the way back to pixels, trained as one."""

import torch
from skimage import data, transform
from torch import nn
from torch.nn import functional
from torch_geometric.nn import GraphSAGE

import spixgraph as sg

torch.manual_seed(0)
SIZE, CELL = 48, 4
horse = torch.from_numpy(transform.resize(~data.horse(), (SIZE, SIZE))).float()


def noisy_horses() -> tuple[torch.Tensor, torch.Tensor]:
    masks = torch.stack([horse.roll(torch.randint(SIZE, (2,)).tolist(), (0, 1)) for _ in range(4)])[:, None]
    return masks + 0.5 * torch.randn_like(masks), masks


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fcn = nn.Sequential(nn.Conv2d(1, 16, 5, padding=2), nn.ReLU(), nn.Conv2d(16, 16, 3, padding=1))
        self.to_cells = nn.Conv2d(16, 9, 5, padding=2)  # Each pixel's logits for the 3x3 cells around its own.
        self.gnn = GraphSAGE(16, 16, num_layers=2, out_channels=1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features = self.fcn(images)
        assignment = self.to_cells(features).softmax(1)
        batch = sg.bridge.assignments_to_graph(assignment, features, cell_size=CELL)
        logits = self.gnn(batch.x, batch.edge_index)
        return sg.bridge.graph_to_pixels(logits, batch, assignment, cell_size=CELL)


net = Net()
optimizer = torch.optim.Adam(net.parameters(), 0.005)
for _ in range(60):
    images, masks = noisy_horses()
    optimizer.zero_grad()
    functional.binary_cross_entropy_with_logits(net(images), masks).backward()
    optimizer.step()

images, masks = noisy_horses()
print(f"accuracy: {((net(images) > 0) == masks).float().mean():.2f}")
