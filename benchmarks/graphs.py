"""Image to graph on one thread, against the fastest peers: a photograph, a thumbnail and 12 megapixels."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from common import bsds, peak_megabytes, race, report
from peers import fast_slic, fastest_pair
from PIL import Image
from torch_geometric.transforms import ToSLIC

import spixgraph as sg

PAIR = "fast-slic + bioimage-cpp"


def compare(title: str, samples: list, count: int, rounds: int, with_to_slic: bool = False) -> None:
    images, transform = [image for image, _ in samples], sg.transforms.ToRegionGraph(count)
    tensors = [torch.from_numpy(image).permute(2, 0, 1).contiguous() / 255 for image in images[:200]]
    runners = {
        "image_to_graph": lambda index: sg.image_to_graph(images[index], count),
        "ToRegionGraph, from a float tensor": lambda index: transform(tensors[index]),
        "slic alone": lambda index: sg.superpixels.slic(images[index], count),
        PAIR: lambda index: fastest_pair(images[index], count),
    }
    if with_to_slic:
        to_slic = ToSLIC(n_segments=count)
        runners["ToSLIC"] = lambda index: to_slic(tensors[index])
    report(f"{title}, {count} segments", race(runners, range(len(tensors)), rounds))
    for name, method in (("ours", sg.superpixels.slic), ("fast-slic", fast_slic)):
        maps = [method(image, count) for image in images]
        asa = np.mean([sg.metrics.asa(labels, truths) for labels, (_, truths) in zip(maps, samples, strict=True)])
        print(f"  {name}: ASA {asa:.4f} with {np.mean([len(np.unique(each)) for each in maps]):.0f} regions")


def thumbnail(image: np.ndarray, truths: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    small = Image.fromarray(image).resize((32, 32))
    return np.array(small), [np.array(Image.fromarray(each).resize((32, 32), Image.NEAREST)) for each in truths]


def mosaic(samples: list) -> tuple[np.ndarray, list[np.ndarray]]:
    """3000 by 4000 pixels of photographs side by side, so that the detail is real."""
    wide = [(image, truths[0]) for image, truths in samples if image.shape[0] == 321][:90]
    tiles = [image for image, _ in wide], [truth.astype(np.int32) + 1000 * at for at, (_, truth) in enumerate(wide)]
    image, truth = (np.vstack([np.hstack(each[row : row + 9]) for row in range(0, 90, 9)]) for each in tiles)
    return image[:3000, :4000].copy(), [truth[:3000, :4000]]


def main() -> None:
    torch.set_num_threads(1)
    samples = bsds()
    compare("BSDS500 test", samples, 600, 3)
    compare("32x32", [thumbnail(*each) for each in samples], 100, 7, with_to_slic=True)
    large = mosaic(samples)
    compare("12 megapixels", [large], 10_000, 5)
    with tempfile.TemporaryDirectory() as scratch:
        np.save(Path(scratch, "large.npy"), large[0])
        setup = f"import numpy, spixgraph as sg; a = numpy.load('{scratch}/large.npy'); sg.image_to_graph(a[:99, :99])"
        before, after = peak_megabytes(setup, "sg.image_to_graph(a, 10_000)")
    print(f"  peak memory beyond the image: {(after - before) / 12:.1f} bytes a pixel")


if __name__ == "__main__":
    main()
