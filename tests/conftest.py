import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import timm
import torch
from helpers import scene_folder
from safetensors.torch import save_file
from skimage import data

import spixgraph as sg
from spixgraph.cli import main


@pytest.fixture(scope="session")
def real_data():
    if "SPIXGRAPH_DATA" not in os.environ:
        pytest.skip("SPIXGRAPH_DATA does not name a folder of real data")
    return Path(os.environ["SPIXGRAPH_DATA"])


@pytest.fixture(scope="session")
def photograph():
    return data.astronaut()[::2, 40:440:2].copy()


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    root = tmp_path_factory.mktemp("scenes")
    for split, start, count in (("train", 0, 12), ("val", 12, 4), ("test", 16, 3)):
        scene_folder(root, count, split, start)
    return root


@pytest.fixture(scope="session")
def merge_model(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("merge")
    sg.training.train("merge", scenes, folder, recipe=sg.Recipe(60), variants=2, epochs=4, progress=False)
    return folder


@pytest.fixture(scope="session")
def backbone_folder(tmp_path_factory):
    """Makes a folder with random weights for a timm model."""

    def make(name):
        folder = tmp_path_factory.mktemp("backbone")
        torch.manual_seed(0)
        save_file(timm.create_model(name).state_dict(), folder / "model.safetensors")
        return str(folder)

    return make


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command line in this process. An error that would show a traceback fails the test."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["spixgraph", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = capsys.readouterr()
        return SimpleNamespace(status=stopped.value.code, out=printed.out, err=printed.err)

    return run
