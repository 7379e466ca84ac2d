"""How the jobs are done without spixgraph. As a script: IMAGES OUTPUT, on a pool of two processes."""

import sys
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from bioimage_cpp.graph import region_adjacency_graph
from fast_slic.avx2 import SlicAvx2
from PIL import Image


def fast_slic(image: np.ndarray, count: int) -> np.ndarray:
    return SlicAvx2(count, compactness=10, num_threads=1).iterate(image)


def fastest_pair(image: np.ndarray, count: int = 600) -> tuple[np.ndarray, Any]:
    """Labels and their bare adjacency, with no features."""
    labels = fast_slic(image, count).astype(np.uint32)
    return labels, region_adjacency_graph(labels, number_of_threads=1)


def scikit_image(path: Path) -> Any:
    from skimage import graph, segmentation

    image = np.array(Image.open(path))
    return graph.rag_mean_color(image, segmentation.slic(image, 600, compactness=20))


def merged_slic(image: np.ndarray) -> np.ndarray:
    """scikit-image's own example of hierarchical merging."""
    from skimage import graph, segmentation

    def merge(rag: Any, source: int, target: int) -> None:
        kept, gone = rag.nodes[target], rag.nodes[source]
        kept["total color"] += gone["total color"]
        kept["pixel count"] += gone["pixel count"]
        kept["mean color"] = kept["total color"] / kept["pixel count"]

    def weigh(rag: Any, source: int, target: int, other: int) -> dict[str, float]:
        return {"weight": np.linalg.norm(rag.nodes[target]["mean color"] - rag.nodes[other]["mean color"])}

    labels = segmentation.slic(image, 400, compactness=30)
    return graph.merge_hierarchical(labels, graph.rag_mean_color(image, labels), 35, False, True, merge, weigh)


def mean_shift(image: np.ndarray) -> np.ndarray:
    import cv2

    return cv2.pyrMeanShiftFiltering(image, 7, 16)


def save_graph(source: Path, target: Path) -> None:
    """Our default features, but for the boundary length, which a bare adjacency lacks."""
    import torch

    image = np.array(Image.open(source))
    labels, rag = fastest_pair(image)
    flat, (height, width) = labels.ravel().astype(np.intp), labels.shape
    area = np.bincount(flat).clip(min=1)
    bands = image.reshape(-1, 3).T / 255
    columns = [*bands, *bands**2, np.tile(np.arange(width), height), np.arange(height).repeat(width)]
    means = np.stack([np.bincount(flat, each) / area for each in columns], 1)
    spread = np.sqrt((means[:, 3:6] - means[:, :3] ** 2).clip(min=0))
    pairs = rag.uv_ids().astype(np.int64).T
    edges = np.concatenate([pairs, pairs[::-1]], 1)
    arrays = {
        "x": np.column_stack([means[:, :3], spread, means[:, 6:] / (width, height), area / flat.size]).astype("f4"),
        "edge_index": edges,
        "edge_attr": np.linalg.norm(means[edges[0], :3] - means[edges[1], :3], axis=1, keepdims=True).astype("f4"),
        "labels": labels.astype(np.int16),
    }
    torch.save({key: torch.from_numpy(value) for key, value in arrays.items()}, target)


if __name__ == "__main__":
    import torch  # Once, before the pool forks.

    torch.set_num_threads(1)
    images, output = map(Path, sys.argv[1:])
    output.mkdir()
    with get_context("fork").Pool(2) as pool:
        pool.starmap(save_graph, [(path, output / f"{path.stem}.pt") for path in sorted(images.iterdir())], 32)
