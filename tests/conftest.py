import importlib
import os
import pkgutil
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
from spixgraph.core.jit import KERNELS
from spixgraph.models.hardware import pick_device


def pytest_addoption(parser):
    parser.addoption("--every-kernel", action="store_true", help="fail unless the tests compile every Numba kernel")
    parser.addoption("--device", default="cpu", help="where models, training and the `device` fixture run, as in cuda")


def pytest_configure(config):
    if config.getoption("--every-kernel") and any(Path(os.environ["NUMBA_CACHE_DIR"]).rglob("*.nbi")):
        raise pytest.UsageError("--every-kernel needs an empty NUMBA_CACHE_DIR.")
    # In the environment, so that the programs which tests start have it too.
    os.environ["SPIXGRAPH_DEVICE"] = config.getoption("--device")
    try:
        pick_device()
    except ValueError as error:
        raise pytest.UsageError(f"--device: {error}") from None


@pytest.fixture(scope="session")
def device():
    return pick_device()


@pytest.fixture(scope="session", autouse=True)
def every_kernel_is_reached(request):
    """An empty cache folder shows what was compiled, in this process or in any that a test started."""
    if not request.config.getoption("--every-kernel"):
        yield
        return
    yield
    for module in pkgutil.walk_packages(sg.__path__, "spixgraph."):
        if module.name != "spixgraph.__main__":
            importlib.import_module(module.name)
    missed = [
        f"{each.__module__}.{each.__name__}"
        for each in KERNELS
        if not any(Path(each.stats.cache_path).glob(f"{each.__module__.split('.')[-1]}.{each.__name__}-*.nbi"))
    ]
    assert not missed, f"no test reaches these kernels: {', '.join(missed)}"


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
