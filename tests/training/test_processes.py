import os
import socket
import subprocess
import sys

import torch
from safetensors.torch import load_file

import spixgraph as sg


def test_two_gloo_processes_match_one_with_twice_the_batch(tmp_path, scenes):
    sg.datasets.build(scenes, tmp_path / "built", n_segments=30, progress=False)
    options = {"hidden_channels": 16, "dropout": 0.0, "balance": 0.0, "mixed_precision": False}
    one = sg.training.train("nodes", tmp_path / "built", tmp_path / "one", epochs=3, batch_size=4, **options)

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} -m spixgraph"
    arguments = ["train", "nodes", tmp_path / "built", "-o", tmp_path / "two", *"--epochs 3 --batch-size 2".split()]
    arguments += ["--device=cpu", *(f"--option={name}={str(value).lower()}" for name, value in options.items())]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    result = subprocess.run(
        [sys.executable, *launch.split(), *arguments], env=os.environ | loopback, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("holds the best of 3 epochs") == 1
    weights = [load_file(tmp_path / name / "weights.safetensors") for name in ("one", "two")]
    torch.testing.assert_close(*weights, atol=2e-4, rtol=0)
    assert one[-1]["loss"] < one[0]["loss"]
