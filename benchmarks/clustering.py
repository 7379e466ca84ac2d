"""Inference times of the FCNs, the clustering against the usual `unfold` formulation, and the bridge."""

import argparse
from pathlib import Path

import torch
from common import peak_megabytes, race, report
from torch import Tensor
from torch.nn import functional

import spixgraph as sg
from spixgraph.bridge.graph_fcn import make_fcn

GROUPS = (
    {
        "FCN-32s": ("fcn32s", {}),
        "HCFCN-32s, level 2": ("hcfcn32s", {}),
        "HCFCN-32s, level 4": ("hcfcn32s", {"levels": 4}),
        "HCFCN-32s, level 2, DCNv2": ("hcfcn32s", {"deformable": True}),
        "HCFCN-32s, graph head": ("hcfcn_graph", {}),
        "AtrousFCN": ("atrousfcn", {}),
    },
    *({f"hc{name}": (f"hc{name}", {}), name: (name, {})} for name in ("fpn", "pspnet", "deeplabv3", "dorn")),
)


def ours(fine: Tensor, seeds: Tensor, values: Tensor) -> Tensor:
    return sg.nn.decode(values, [sg.nn.assign(fine, seeds)])


def by_unfold(fine: Tensor, seeds: Tensor, values: Tensor) -> Tensor:
    def candidates(coarse: Tensor) -> Tensor:
        nine = functional.unfold(coarse, 3, padding=1).unflatten(2, coarse.shape[2:])
        return functional.interpolate(nine, scale_factor=2.0).unflatten(1, (-1, 9))

    cosines = (functional.normalize(fine)[:, :, None] * candidates(functional.normalize(seeds))).sum(1)
    outside = candidates(torch.ones_like(seeds[:, :1]))[:, 0] == 0
    return (candidates(values) * (cosines / 0.07).masked_fill(outside, -torch.inf).softmax(1)[:, None]).sum(2)


def maps(side: int) -> list[Tensor]:
    shapes = (4, 64, side, side), (4, 64, side // 2, side // 2), (4, 19, side // 2, side // 2)
    return [torch.randn(shape, requires_grad=True) for shape in shapes]


def step(function, inputs: list[Tensor]) -> None:
    torch.autograd.grad(function(*inputs).square().sum(), inputs)


def assignment_and_decoding(side: int) -> None:
    inputs = maps(side)
    torch.testing.assert_close(ours(*inputs), by_unfold(*inputs), atol=1e-4, rtol=0)
    runners = {each.__name__: lambda _, own=each: step(own, inputs) for each in (ours, by_unfold)}
    report(f"Assignment and decoding of {list(inputs[0].shape)}, forward and backward", race(runners, range(3), 3))
    for name in runners if side > 64 else ():
        setup = f"import sys; sys.path.append('{Path(__file__).parent}'); from clustering import *"
        before, after = peak_megabytes(f"{setup}; step({name}, maps(8)); x = maps({side})", f"step({name}, x)")
        print(f"  {name}: {after - before:.0f} MB beyond the inputs")


def bridge(side: int, cell: int) -> None:
    features = functional.interpolate(torch.randn(4, 32, side // 8, side // 8), (side, side), mode="bilinear")
    assignment = sg.nn.assign(features, functional.avg_pool2d(features, cell), cell_size=cell)

    def round_trip(assignment: Tensor, features: Tensor) -> Tensor:
        batch = sg.bridge.assignments_to_graph(assignment, features, cell)
        return sg.bridge.graph_to_pixels(batch.x, batch, assignment, cell)

    inputs = [assignment.requires_grad_(), features.requires_grad_()]
    runners = {
        "assignments_to_graph, forward": lambda _: sg.bridge.assignments_to_graph(*inputs, cell),
        "there and back, forward and backward": lambda _: step(round_trip, inputs),
    }
    report(f"The bridge on {list(features.shape)} with cells of {cell}", race(runners, range(3), 3))


@torch.no_grad()
def inference(backbone: str, size: list[int]) -> None:
    for group in GROUPS:
        networks = {
            title: make_fcn(name, num_outputs=11, backbone=backbone, download=False, **options)
            for title, (name, options) in group.items()
        }
        networks = {title: each.eval().to(memory_format=torch.channels_last) for title, each in networks.items()}
        report(f"{backbone} on {size}, float32", race(networks, [torch.rand(1, 3, *size)] * 3, 7))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", default="resnet18")
    parser.add_argument("--size", type=int, nargs=2, default=[360, 480])
    given = parser.parse_args()
    inference(given.backbone, given.size)
    torch.set_num_threads(1)
    for side in (32, 128):
        assignment_and_decoding(side)
    for side, cell in ((32, 2), (256, 16)):
        bridge(side, cell)
