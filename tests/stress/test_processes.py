"""Threads, forks and interruptions, mostly in new interpreters, where nothing is compiled or loaded yet."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import Transformed, assert_same_graph, scene
from torch_geometric.loader import DataLoader

import spixgraph as sg

STORED = Path(__file__).parents[1] / "stored"
# A kernel that compiles at once.
KERNEL = """
import multiprocessing, threading, numpy
from spixgraph.core.jit import kernel

@kernel
def total(values):
    return values[0] + values[1]
"""


@pytest.fixture
def script(tmp_path):
    """Runs code after `KERNEL`, with a cache of its own."""
    (tmp_path / "summing.py").write_text(KERNEL)

    def run(code, **variables):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | variables
        arguments = [sys.executable, "-c", f"from summing import *\n{code}"]
        result = subprocess.run(arguments, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stderr
        return result

    return run


def test_compiling_is_announced_once_and_the_cache_survives_damage(script, tmp_path):
    code = "print(total(numpy.array([1, 2])), total(numpy.array([0.5, 4])))"
    first = script(code)
    assert first.stdout == "3 4.5\n"
    assert first.stderr.count("\n") == 1
    assert "compiling" in first.stderr and "only once" in first.stderr
    assert script(code).stderr == ""

    # What two workers that save at once can leave, and what a power cut can.
    whole_numbers, fractions = sorted((tmp_path / "cache").rglob("*.nbc"))
    whole_numbers.write_bytes(fractions.read_bytes())
    fractions.write_bytes(b"")
    assert script(code).stdout == "3 4.5\n"


def test_a_full_disk_does_not_stop_a_kernel(script):
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    assert script(f"{limited}; print(total(numpy.ones(2)))").stdout == "2.0\n"


def test_a_fork_while_another_thread_compiles_does_not_hang(script):
    code = """
import time, numba
from numba.core.compiler_lock import global_compiler_lock
numba.njit(lambda: 1)()  # The user's own function, which is not ours to announce.
begun = threading.Event()
threading.Thread(target=global_compiler_lock(lambda: (begun.set(), time.sleep(0.3)))).start()
begun.wait()
child = multiprocessing.get_context("fork").Process(target=lambda: total(numpy.ones(2)), daemon=True)
child.start()
child.join(120)
print(child.exitcode)
"""
    result = script(code, RANK="1")
    assert result.stdout == "0\n"
    assert "compiling" not in result.stderr


def test_only_the_first_of_a_loaders_workers_announces(script):
    code = """
from torch.utils.data import DataLoader
print(len(list(DataLoader([numpy.ones(2, kind) for kind in "fdi"], None, num_workers=3, collate_fn=total))))
"""
    result = script(code)
    assert result.stdout == "3\n"
    assert result.stderr.count("compiling") == 1


def test_many_threads_get_what_one_gets(scenes, tmp_path):
    sg.datasets.build(scenes, tmp_path, n_segments=30, progress=False)
    dataset, segmenter = sg.datasets.GraphFolder(tmp_path), sg.Segmenter.from_pretrained(STORED / "merge-model-1")
    predictor = sg.Predictor.from_pretrained(STORED / "nodes-model-1")

    def work(seed):
        image, truth = scene(seed, 20 + seed, 60 - seed)
        graph = sg.image_to_graph(image, 40, ("slic", "ers", "mean_shift", "ssn_lite")[seed % 4], truth != seed % 5)
        labels = segmenter(image)
        sg.write_labels(tmp_path / "same.png", labels)
        assert sum(sg.read_labels(tmp_path / "same.png").shape) == 80
        pooled = sg.pool(torch.from_numpy(image).permute(2, 0, 1), graph)
        stored = dataset[seed % len(dataset)]
        return graph.x, pooled, labels, predictor(image), sg.metrics.covering(labels, truth), stored.pixel_index

    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(work, range(32)))
    for seed, results in enumerate(together):
        for result, alone in zip(results, work(seed), strict=True):
            np.testing.assert_array_equal(result, alone)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_loader_workers_give_the_same_batches(scenes, tmp_path, start):
    sg.datasets.build(scenes, tmp_path, n_segments=30, progress=False)
    stored = sg.datasets.GraphFolder(tmp_path, "val")
    images = [scene(seed)[0] for seed in range(4)]
    made = [Transformed(images, sg.transforms.ToRegionGraph(30, method=each)) for each in ("slic", "ssn_lite")]
    dataset = torch.utils.data.ConcatDataset([stored, *made])
    expected = list(DataLoader(dataset, 2))  # So the workers start from a process with open stores and used kernels.
    batches = DataLoader(dataset, 2, num_workers=2, multiprocessing_context=start, timeout=300)
    for batch, other in zip(batches, expected, strict=True):
        assert_same_graph(batch, other)


def test_ctrl_c_stops_training_quietly_and_it_resumes(scenes, tmp_path, cli):
    code = "import signal, spixgraph.cli as c; signal.signal(signal.SIGINT, signal.default_int_handler); c.main()"
    arguments = ["train", "nodes", scenes, *"--recipe default --segments 20 --variants 2 --epochs 12 -o".split()]
    stopped = tmp_path / "stopped"
    with subprocess.Popen([sys.executable, "-c", code, *arguments, stopped], stderr=subprocess.PIPE) as process:
        while process.poll() is None and not (stopped / "checkpoint.safetensors").exists():
            time.sleep(0.005)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    assert sg.Predictor.from_pretrained(stopped)(scene(0)[0]).shape == (48, 64)

    for name, message in (("checkpoint.safetensors", "Delete it"), ("weights.safetensors", "lost its best")):
        whole = (stopped / name).read_bytes()
        (stopped / name).write_bytes(whole[:99]) if "Delete" in message else (stopped / name).unlink()
        assert message in cli(*arguments, stopped).err
        (stopped / name).write_bytes(whole)

    (stopped / ".spixgraph-0.partial").write_bytes(b"as a kill leaves it")
    assert "epoch 1 " not in cli(*arguments, stopped).err
    assert cli(*arguments, tmp_path / "whole").status == 0
    assert not list(stopped.glob("*.partial"))
    assert (stopped / "weights.safetensors").read_bytes() == (tmp_path / "whole/weights.safetensors").read_bytes()
