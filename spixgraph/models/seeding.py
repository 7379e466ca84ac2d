"""The generators that networks and PyG's transforms draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def seed_all(device: torch.device, *parts: int) -> None:
    seed = int(np.random.SeedSequence(parts).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
    elif device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


@contextmanager
def seeded(device: torch.device, *parts: int) -> Iterator[None]:
    """The caller's generators are as they were afterwards."""
    others, states = [] if device.type == "cpu" else [device], (random.getstate(), np.random.get_state())  # noqa: NPY002
    try:
        with torch.random.fork_rng(others, device_type=device.type if others else "cuda"):
            seed_all(device, *parts)
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
