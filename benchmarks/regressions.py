"""This checkout's CPU time against an earlier commit's, and how merging grows with the objects on one background.

SPIXGRAPH_DATA=... python benchmarks/regressions.py COMMIT
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import bsds, data_folder, report
from torch_geometric.loader import DataLoader

import spixgraph as sg

ROOT, ROUNDS = Path(__file__).parents[1], 3


def best(run: Callable[[], Any], turns: int = 5) -> float:
    times = []
    for _ in range(turns + 1):  # The first may compile.
        start = time.process_time()
        run()
        times.append(1000 * (time.process_time() - start))
    return min(times[1:])


def costs(scratch: Path) -> dict[str, float]:
    photographs = [image for image, _ in bsds("val")[:20]]
    thumbnails = [image[top : top + 32, :32].copy() for image in photographs for top in range(0, 250, 10)]

    def graphs(images: list[np.ndarray], count: int) -> None:
        for image in images:
            sg.image_to_graph(image, count)

    def build(source: Any, **options: Any) -> None:
        shutil.rmtree(scratch / "graphs", ignore_errors=True)
        sg.datasets.build(source, scratch / "graphs", progress=False, workers=1, **options)

    def read(loader: Any) -> int:
        return sum(batch.num_graphs for batch in loader)

    times = {
        "image_to_graph, photographs": best(partial(graphs, photographs, 600)),
        "image_to_graph, floats": best(partial(graphs, [each / np.float32(255) for each in photographs], 600)),
        "image_to_graph, 16 bits": best(partial(graphs, [each * np.uint16(16) for each in photographs], 600)),
        "image_to_graph, thumbnails": best(partial(graphs, thumbnails, 100)),
    }
    camvid = data_folder("CamVid")
    for name, source, options in (
        ("photographs with masks", camvid / "images/val", {"masks": camvid / "masks/val", "ignore": 11}),
        ("thumbnails", thumbnails, {"n_segments": 100}),
    ):
        times[f"build, {name}"] = best(partial(build, source, **options), 3)
        bare, whole = (sg.datasets.GraphFolder(scratch / "graphs", pixels=pixels) for pixels in (False, True))
        times[f"reading batches, {name}"] = best(partial(read, DataLoader(bare, 32)))
        times[f"reading batches with pixel maps, {name}"] = best(partial(read, whole.loader(32)))
    return times


def against(commit: str, scratch: Path) -> None:
    archive = subprocess.run(["git", "archive", commit, "spixgraph"], cwd=ROOT, check=True, capture_output=True).stdout
    (scratch / "earlier.tar").write_bytes(archive)
    shutil.unpack_archive(scratch / "earlier.tar", scratch, filter="data")
    runs: dict[Path, list[dict[str, float]]] = {scratch: [], ROOT: []}
    for _ in range(ROUNDS):
        for source, found in runs.items():
            environment = os.environ | {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"}
            command = [sys.executable, __file__, "--costs"]
            found.append(json.loads(subprocess.check_output(command, env=environment)))
    for name in runs[ROOT][0]:
        before, now = (min(run[name] for run in found) for found in runs.values())
        report(name, {commit: before, "this checkout": now})


def growth() -> None:
    for side in (100, 200, 400):
        dish = np.zeros((2 * side + 1, 2 * side + 1), np.int32)
        dish[1::2, 1::2] = np.arange(1, side * side + 1).reshape(side, side)
        grid = np.arange(side * side).reshape(side, side)
        times = {}
        for name, labels in (("as a grid", grid), ("on one background", dish)):
            graph = sg.labels_to_graph(labels)
            scores = torch.rand(graph.num_edges, generator=torch.Generator().manual_seed(0))
            times[name] = best(partial(sg.merge.agglomerate, graph, scores, size_power=0.1), 3)
        report(f"Merging {side * side:,} objects", times)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        if sys.argv[1] == "--costs":
            print(json.dumps(costs(Path(folder))))
        else:
            against(sys.argv[1], Path(folder))
            growth()
