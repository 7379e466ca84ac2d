"""Building a dataset from 5,000 JPEGs as a whole process, its memory, and reading it back."""

import shutil
import tempfile
from pathlib import Path

import peers
import torch
from common import data_folder, peak_megabytes, race, report, timed
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

import spixgraph as sg

COUNT = 5000


class OneFileAGraph(torch.utils.data.Dataset):
    """The graphs of `dataset` as tensors in a file each, which is the quickest that `torch.load` reads."""

    def __init__(self, dataset: sg.datasets.GraphFolder, folder: Path) -> None:
        folder.mkdir()
        self.paths = [folder / f"{index}.pt" for index in range(len(dataset))]
        for graph, path in zip(dataset, self.paths, strict=True):
            torch.save({key: value for key, value in graph if isinstance(value, torch.Tensor)}, path)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Data:
        return Data(**torch.load(self.paths[index]))


def copies(folder: Path, count: int) -> Path:
    originals = sorted(data_folder("BSDS500").rglob("*.jpg"))
    folder.mkdir()
    for index in range(count):
        shutil.copy(originals[index % len(originals)], folder / f"{index:05}.jpg")
    return folder


def epoch(loader: torch.utils.data.DataLoader) -> None:
    for _ in loader:
        pass


def main(scratch: Path) -> None:
    torch.set_num_threads(1)
    many, few = copies(scratch / "many", COUNT), copies(scratch / "few", COUNT // 10)
    timed("-m", "spixgraph", "build", few, "-o", scratch / "compiled")
    sample = race({"one": peers.scikit_image}, sorted(few.iterdir())[::25], 1)["one"]
    seconds = {
        "spixgraph build": timed("-m", "spixgraph", "build", many, "-o", scratch / "ours", "--workers", 2),
        "pool of fast-slic, bioimage-cpp and torch.save": timed(peers.__file__, many, scratch / "theirs"),
        "scikit-image, from a sample, halved": sample / 1000 * COUNT / 2,
        "spixgraph build again, with nothing to do": timed("-m", "spixgraph", "build", many, "-o", scratch / "ours"),
    }
    report(f"Building {COUNT} JPEGs on two cores", seconds, "s")
    for name in ("ours", "theirs"):
        print(f"  {name}: {sum(path.stat().st_size for path in (scratch / name).iterdir()) / 1e6:.0f} MB on disk")
    for folder in (few, many):
        peak = peak_megabytes("import spixgraph as sg", f"sg.datasets.build('{folder}', '{folder}-again')")[1]
        print(f"  peak memory with {len(list(folder.iterdir()))} images: {peak:.0f} MB")

    for pixels in (False, True):
        ours = sg.datasets.GraphFolder(scratch / "ours", pixels=pixels)[::5]
        files = OneFileAGraph(ours, scratch / f"files-{pixels}")
        loaders = {
            "GraphFolder.loader": ours.loader(32, shuffle=True),
            "GraphFolder in PyG's DataLoader": DataLoader(ours, 32, shuffle=True),
            "torch.load in PyG's DataLoader": DataLoader(files, 32, shuffle=True),
        }
        runners = {name: lambda _, own=loader: epoch(own) for name, loader in loaders.items()}
        report(f"Reading {len(ours)} graphs in shuffled batches of 32, pixels={pixels}", race(runners, [None], 3))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
