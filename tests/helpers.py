"""Inputs that tests make themselves, and brute-force oracles."""

import itertools
import subprocess
import sys
from collections import Counter

import numpy as np
import torch
from PIL import Image
from skimage import measure

PALETTE = np.array([[200, 40, 40], [40, 180, 60], [50, 60, 210], [230, 220, 70]])
DEPTHS = np.array([1000, 2000, 4000, 65535], np.uint16)


def scene(seed, height=48, width=64, noise=6):
    """A noisy picture of a few coloured cells, and its class map."""
    random = np.random.default_rng(seed)
    centres = random.uniform(0, 1, (len(PALETTE), 2)) * (height, width)
    grid = np.stack(np.mgrid[:height, :width], -1)
    truth = np.linalg.norm(grid[:, :, None] - centres, axis=-1).argmin(-1)
    image = PALETTE[truth] + random.normal(0, noise, (height, width, 3))
    return image.clip(0, 255).astype(np.uint8), truth.astype(np.uint8)


def stripes(seed, down):
    """Four bands of random greys, which run across the picture or down it."""
    bands = np.random.default_rng(seed).permutation([20, 90, 160, 230]).astype(np.uint8).repeat(4)
    picture = np.tile(bands, (16, 1))
    return picture if down else picture.T.copy()


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path)
    return path


def scene_folder(root, count, split="", start=0, binary=False, **options):
    for seed in range(start, start + count):
        image, truth = scene(seed, **options)
        save(root / "images" / split / f"{seed:03}.png", image)
        save(root / "masks" / split / f"{seed:03}.png", np.uint8(255) * (truth == 0) if binary else truth)
    return root


def blocky_labels(seed, axes=2):
    """A small random label map with runs of every length, and labels in several pieces."""
    random = np.random.default_rng(seed)
    labels = random.integers(0, random.integers(1, 9), random.integers(1, 7, axes))
    for axis in range(axes):
        labels = labels.repeat(random.integers(1, 9 if axes == 2 else 3, labels.shape[axis]), axis)
    return labels


def pixel_pairs(labels, connectivity=1):
    """Every ordered pair of neighbouring pixels with different labels of at least 0."""
    steps = [s for s in itertools.product((-1, 0, 1), repeat=labels.ndim) if 0 < np.count_nonzero(s) <= connectivity]
    for here in np.ndindex(labels.shape):
        for step in steps:
            there = tuple(a + b for a, b in zip(here, step, strict=True))
            inside = all(0 <= at < size for at, size in zip(there, labels.shape, strict=True))
            if inside and labels[here] != labels[there] and min(labels[here], labels[there]) >= 0:
                yield here, there


def boundary_lengths(labels, connectivity=1):
    return Counter((labels[a], labels[b]) for a, b in pixel_pairs(labels, connectivity))


def dense_assignment(nine, cell):
    """`[B, 9, H, W]` as `[B, seeds, H, W]`, one pixel at a time."""
    (tall, wide), (height, width) = np.broadcast_to(cell, 2).tolist(), nine.shape[2:]
    rows, columns = -(-height // tall), -(-width // wide)
    chosen = torch.zeros(rows * columns, 9, height, width, dtype=nine.dtype)
    for y, x, dy, dx in itertools.product(range(height), range(width), range(3), range(3)):
        row, column = y // tall + dy - 1, x // wide + dx - 1
        if 0 <= row < rows and 0 <= column < columns:
            chosen[row * columns + column, 3 * dy + dx, y, x] = 1
    return torch.einsum("nkyx,bkyx->bnyx", chosen, nine)


def edges_of(graph):
    return {(a, b) for a, b in graph.edge_index.T.tolist() if a < b}


def column(graph, name):
    if name in graph.columns.node:
        return graph.x[:, graph.columns.node.index(name)].numpy()
    return graph.edge_attr[:, graph.columns.edge.index(name)].numpy()


def assert_connected(labels):
    """Labels run from 0 without gaps, and each is one piece."""
    count = labels.max() + 1
    assert len(np.unique(labels[labels >= 0])) == count
    assert measure.label(labels, background=-1, connectivity=1).max() == count


def assert_same_graph(a, b, keys=None):
    if keys is None:
        keys = a.keys()
        assert set(keys) == set(b.keys())
    for key in keys:
        if isinstance(a[key], torch.Tensor):
            torch.testing.assert_close(a[key], b[key], rtol=0, atol=0, msg=lambda text, key=key: f"{key}: {text}")
        else:
            assert a[key] == b[key], key


def command(*arguments):
    return [sys.executable, "-m", "spixgraph", *map(str, arguments)]


def run_python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, **options).stdout


class Transformed:
    """A dataset that a spawned worker can import."""

    def __init__(self, items, transform):
        self.items, self.transform = items, transform

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.transform(self.items[index])
