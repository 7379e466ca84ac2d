"""A CNN, its clusters as a graph, a superpixel convolution and the way back to pixels, trained as one."""

import torch
from skimage import data, transform
from torch import nn
from torch.nn import functional

import spixgraph as sg

torch.manual_seed(0)
SIZE = 64
horse = torch.from_numpy(transform.resize(~data.horse(), (SIZE, SIZE))).float()


def noisy_horses() -> tuple[torch.Tensor, torch.Tensor]:
    masks = torch.stack([horse.roll(torch.randint(SIZE, (2,)).tolist(), (0, 1)) for _ in range(4)])[:, None]
    return masks + 0.5 * torch.randn_like(masks), masks


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cnn = nn.Sequential(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 16, 3, padding=1))
        self.clustering = sg.nn.Clustering(16, 16, channels=16)
        self.conv = sg.nn.SuperpixelConv(16, 16, num_slots=(SIZE // 2) ** 2, num_bases=4)
        self.head = nn.Linear(16, 1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features = self.cnn(images)
        assignment = self.clustering(features, functional.avg_pool2d(features, 2))
        batch = sg.bridge.assignments_to_graph(assignment, features, cell_size=2)
        logits = self.head(self.conv(batch.x, batch.edge_index, batch.slot).relu())
        return sg.bridge.graph_to_pixels(logits, batch, assignment, cell_size=2)


net = Net()
optimizer = torch.optim.Adam(net.parameters(), 0.01)
for _ in range(60):
    images, masks = noisy_horses()
    optimizer.zero_grad()
    functional.binary_cross_entropy_with_logits(net(images), masks).backward()
    optimizer.step()

images, masks = noisy_horses()
print(f"accuracy: {((net(images) > 0) == masks).float().mean():.2f}")
