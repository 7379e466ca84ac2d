"""Datasets, whole processes, and what a first-time user waits for."""

import os
import shutil
from functools import partial
from pathlib import Path
from unittest import mock

import peers
import torch
from common import timed

import spixgraph as sg
from cases.case import Case, Photo, fresh_folder, photos

sizes, COPIES = photos, 8
SEGMENT = """import sys, numpy; from skimage import io, segmentation as s
image = io.imread(sys.argv[1]); labels = s.felzenszwalb(image, 300, 0.8, 200)
io.imsave(sys.argv[2] + '/a.png', labels.astype('u2'))
io.imsave(sys.argv[2] + '/a.jpg', (255 * s.mark_boundaries(image, labels)).astype('u1'))"""
SHOW = """import sys; from matplotlib import pyplot; from skimage import graph, io, segmentation
image = io.imread(sys.argv[1]); labels = segmentation.slic(image, 600)
graph.show_rag(labels, graph.rag_mean_color(image, labels), image); pyplot.savefig(sys.argv[2])"""
IMPORT = "import torch_geometric, timm"


def copies(photo: Photo) -> Path:
    folder = fresh_folder()
    for number in range(COPIES):
        shutil.copy(photo.file, folder / f"{number}.jpg")
    return folder


def building(photo: Photo) -> tuple:
    folder = copies(photo)
    return (
        lambda: sg.datasets.build(folder, fresh_folder(), progress=False),
        lambda: [peers.save_graph(path, fresh_folder() / "graph.pt") for path in folder.iterdir()],
    )


def reading(photo: Photo) -> tuple:
    store, file = fresh_folder(), fresh_folder() / "graph.pt"
    sg.datasets.build(copies(photo), store, progress=False)
    dataset = sg.datasets.GraphFolder(store)
    torch.save(dataset[0], file)
    return lambda: list(dataset), lambda: [torch.load(file) for _ in range(COPIES)]


def command(name: str, source: Path, suffix: str = "") -> float:
    return timed("-m", "spixgraph", name, source, "-o", fresh_folder() / f"out{suffix}")


def build_command(photo: Photo) -> tuple:
    folder = copies(photo)
    return partial(command, "build", folder), lambda: timed(peers.__file__, folder, fresh_folder() / "out")


CASES = [
    Case(f"`datasets.build`, {COPIES} images", "fast-slic, bioimage-cpp, NumPy", building),
    Case(f"`GraphFolder`, {COPIES} graphs", "`torch.load`", reading),
    Case(f"`spixgraph build`, {COPIES} images", "the same peers, as a script", build_command),
    Case(
        "`spixgraph show`",
        "a skimage script",
        lambda p: (partial(command, "show", p.file, ".png"), lambda: timed("-c", SHOW, p.file, fresh_folder() / "a")),
    ),
    Case(
        "`spixgraph segment`",
        "a `felzenszwalb` script",
        lambda p: (partial(command, "segment", p.file), lambda: timed("-c", SEGMENT, p.file, fresh_folder())),
    ),
]


def first_use() -> None:
    photo = photos()["600x400"].file
    print("\n| First use | Seconds |\n|---|---|")
    print(f"| `spixgraph --help` | {min(timed('-m', 'spixgraph', '--help') for _ in range(5)):.2f} |")
    print(f"| Importing PyG and timm, for scale | {min(timed('-c', IMPORT) for _ in range(2)):.1f} |")
    runs = {
        "`image_to_graph`": partial(timed, "-c", f"import spixgraph; spixgraph.image_to_graph({str(photo)!r})"),
        "`spixgraph segment`": partial(command, "segment", photo),
    }
    for name, run in runs.items():
        with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(fresh_folder())):
            print(f"| A process with {name}: compiling, and from then on | {run():.1f}, {run():.1f} |")
