"""Builds that are killed, run out of disk, meet another build, or lose a Ray worker."""

import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import pytest
from helpers import assert_same_graph, command, scene_folder

import spixgraph as sg
from spixgraph.datasets import GraphFolder

COUNT = 60
# The command, slowed so that there is time to interrupt it.
SLOW_COMMAND = """
import signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits ignoring it.
from spixgraph.cli import main
from spixgraph.datasets import samples, updating
updating._COMMIT_SECONDS = 0.05
load = samples.FileSample.load
samples.FileSample.load = lambda *arguments: time.sleep(0.2) or load(*arguments)
main()
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = scene_folder(tmp_path_factory.mktemp("many"), COUNT)
    sg.datasets.build(root, root / "expected", progress=False)
    return root


def assert_as_expected(folder, root):
    built, expected = GraphFolder(folder), GraphFolder(root / "expected")
    for graph, other in zip(built, expected, strict=True):
        assert_same_graph(graph, other)
    assert built.x_std.tolist() == expected.x_std.tolist()


def wait_for_graphs(folder, process):
    while process.poll() is None:
        address = f"file:{folder}/graphs.sqlite?mode=ro"
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(address, uri=True)) as sql:
            if (count := sql.execute("SELECT count(*) FROM sample").fetchone()[0]) >= 3:
                return count
        time.sleep(0.02)
    raise AssertionError("the build ended before it could be interrupted")


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_build_resumes_and_a_second_one_is_turned_away(root, tmp_path, stop):
    with subprocess.Popen(
        [sys.executable, "-c", SLOW_COMMAND, "build", root, "-o", tmp_path], stderr=subprocess.PIPE
    ) as first:
        saved = wait_for_graphs(tmp_path, first)
        with pytest.raises(ValueError, match="another process is writing"):
            sg.datasets.build(root, tmp_path, progress=False)
        first.send_signal(stop)
        assert b"Traceback" not in first.communicate()[1]
    with pytest.raises(ValueError, match="has not finished"):
        GraphFolder(tmp_path)
    report = sg.datasets.build(root, tmp_path, progress=False)
    assert saved <= report.kept < COUNT
    assert_as_expected(tmp_path, root)


def test_a_full_disk_is_reported_and_the_build_resumes(root, tmp_path):
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))"
    code = limited + SLOW_COMMAND.replace("sleep(0.2)", "sleep(0.03)")
    result = subprocess.run([sys.executable, "-c", code, "build", root, "-o", tmp_path], capture_output=True, text=True)
    assert result.returncode == 1
    assert "If the disk is full" in result.stderr
    assert "Traceback" not in result.stderr
    assert 0 < sg.datasets.build(root, tmp_path, progress=False).kept < COUNT
    assert_as_expected(tmp_path, root)


def test_building_loads_no_torch(root, tmp_path):
    arguments = command("build", root, "-o", tmp_path)
    imports = subprocess.run(
        [arguments[0], "-X", "importtime", *arguments[1:]], capture_output=True, text=True, check=True
    )
    assert "numba" in imports.stderr
    assert " torch" not in imports.stderr


def test_threads_may_be_the_first_to_load_torch(tmp_path):
    (scene_folder(tmp_path, 6) / "images/000.png").write_bytes(b"")
    arguments = command("build", tmp_path, "-o", tmp_path / "graphs", "--method", "ssn_lite", "--workers", 4)
    result = subprocess.run(arguments, capture_output=True, text=True)
    assert "5 built" in result.stdout, result.stderr


def test_ray_writes_the_same_store_though_a_worker_is_killed(root, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # One machine: Ray then uses only loopback.
    # Even with reporting off, Ray asks cloud metadata addresses where it runs, unless this file tells it.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    monkeypatch.setenv("HOME", str(tmp_path))
    ray = pytest.importorskip("ray")
    killed, driver, victim = tmp_path / "killed", os.getpid(), sg.read_image(root / "images" / "030.png")

    def slic_that_dies_once(image):
        if os.getpid() != driver and (image == victim).all() and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return sg.superpixels.slic(image)

    ray.init("local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1", object_store_memory=10**8)
    try:
        assert ray.nodes()[0]["NodeManagerAddress"] == "127.0.0.1"
        sg.datasets.build(root, tmp_path / "graphs", method=slic_that_dies_once, ray="auto", progress=False)
    finally:
        ray.shutdown()
    assert killed.exists()
    assert_as_expected(tmp_path / "graphs", root)
