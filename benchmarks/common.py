"""Data and timing that the benchmarks share."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import spixgraph as sg


def data_folder(name: str) -> Path:
    if "SPIXGRAPH_DATA" not in os.environ:
        sys.exit(f"Set SPIXGRAPH_DATA to the folder that holds {name}.")
    return Path(os.environ["SPIXGRAPH_DATA"], name)


def bsds(split: str = "test") -> list[tuple[np.ndarray, list[np.ndarray]]]:
    dataset = sg.datasets.BSDS500(data_folder("BSDS500"), split)
    return [dataset[index] for index in range(len(dataset))]


def race(
    runners: Mapping[str, Callable[[Any], Any]], inputs: Sequence[Any], rounds: int = 5, warm_up: bool = True
) -> dict[str, float]:
    """Median milliseconds. The runners take turns in each round, so that drift hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, run in runners.items():
            if warm_up:
                run(inputs[0])
            for each in inputs:
                start = time.perf_counter()
                run(each)
                times[name].append(time.perf_counter() - start)
    return {name: 1000 * float(np.median(values)) for name, values in times.items()}


def report(title: str, times: Mapping[str, float], unit: str = "ms") -> None:
    """Each time, and its ratio to the first."""
    print(f"\n{title}")
    ours = next(iter(times.values()))
    for name, value in times.items():
        print(f"  {name:46} {value:9.3f} {unit}  {value / ours:7.2f}x", flush=True)


def timed(*arguments: Any) -> float:
    """The seconds of a whole Python process."""
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start


def peak_megabytes(setup: str, work: str) -> tuple[float, float]:
    """A new process's peak memory after `setup`, and after `work`. Linux only."""
    # Unlike getrusage, VmHWM does not start at the parent's peak.
    peak = "print(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')))"
    code = "\n".join([setup, peak, work, peak])
    printed = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    before, after = (int(each) * 1024 / 1e6 for each in printed.split())
    return before, after
