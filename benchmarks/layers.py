"""Superpixel convolution and pooling, forward and backward on one thread, against PyG and torch-scatter."""

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import torch
from common import bsds, race, report
from PIL import Image
from torch_geometric.data import Batch
from torch_geometric.nn import GCNConv, GMMConv
from torch_geometric.utils import scatter

import spixgraph as sg

CHANNELS = 32


def compare(title: str, forwards: dict[str, Callable[[torch.Tensor], torch.Tensor]], shape: tuple[int, ...]) -> None:
    x = torch.randn(shape, requires_grad=True)
    upstream = torch.randn_like(next(iter(forwards.values()))(x))

    def step(forward: Callable[[torch.Tensor], torch.Tensor]) -> None:
        x.grad = None
        forward(x).backward(upstream)

    report(title, race({name: lambda _, own=each: step(own) for name, each in forwards.items()}, range(10)))


def convolutions(batch: Batch, slots: int) -> None:
    edges, slot, sizes = batch.edge_index, batch.slot, (CHANNELS, CHANNELS)
    ours, full = sg.nn.SuperpixelConv(*sizes, slots, num_bases=9), sg.nn.SuperpixelConv(*sizes, slots)
    ring, offset = sg.nn.DilatedSuperpixelConv(*sizes, slots, hops=4, num_bases=9), sg.nn.OffsetConv(*sizes)
    gmm, gcn = GMMConv(*sizes, dim=2, kernel_size=9), GCNConv(*sizes)
    pseudo = (batch.pos[edges[0]] - batch.pos[edges[1]]) / 64 + 0.5
    forwards = {
        "SuperpixelConv, 9 bases": lambda x: ours(x, edges, slot),
        "SuperpixelConv, full circulant": lambda x: full(x, edges, slot),
        "DilatedSuperpixelConv, 4 hops, 9 bases": lambda x: ring(x, edges, slot),
        "OffsetConv, 9 bases": lambda x: offset(x, edges, batch.pos),
        "GMMConv, 9 kernels": lambda x: gmm(x, edges, pseudo),
        "GCNConv": lambda x: gcn(x, edges),
    }
    compare(f"A batch of {len(batch)} with {batch.num_nodes} nodes", forwards, (batch.num_nodes, CHANNELS))


def pooling(batch: Batch, reduce: str) -> None:
    """The peers get both layouts, since which is faster depends on the reduction."""
    index, count, scatters = batch.pixel_index, batch.num_nodes, {"PyG scatter": scatter}
    if find_spec("torch_scatter"):
        import torch_scatter

        scatters["torch-scatter"] = torch_scatter.scatter
    forwards = {"pool": lambda x: sg.pool(x, batch, reduce)}
    for name, function in scatters.items():
        forwards[f"{name}, channels last"] = lambda x, f=function: f(
            x.permute(0, 2, 3, 1).flatten(0, 2), index, 0, dim_size=count, reduce=reduce
        )
        forwards[f"{name}, channels first"] = lambda x, f=function: (
            f(x.transpose(0, 1).flatten(1), index, 1, dim_size=count, reduce=reduce).T
        )
    shape = (len(batch), CHANNELS, 256, 256)
    compare(f"{reduce} pooling of {shape}", forwards, shape)


def main() -> None:
    torch.set_num_threads(1)
    images = [np.array(Image.fromarray(image).resize((256, 256))) for image, _ in bsds()[:16]]
    graphs = [sg.image_to_graph(image, grid_shape=(16, 16)) for image in images]
    convolutions(Batch.from_data_list(graphs), 256)
    convolutions(Batch.from_data_list([sg.image_to_graph(images[0], grid_shape=(100, 100))]), 10_000)
    for size in (1, 4):
        for reduce in ("max", "mean"):
            pooling(Batch.from_data_list(graphs[:size]), reduce)


if __name__ == "__main__":
    main()
