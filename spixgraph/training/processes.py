"""The processes that `torchrun` starts, or the only one."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

from spixgraph.models.hardware import pick_device

Result = TypeVar("Result")


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def wait(self) -> None:
        """Until all have come this far."""
        if self.count > 1:
            distributed.barrier()

    def on_first(self, work: Callable[[], Result]) -> Result:
        """Let the first process do `work` while the others wait, and give all its result."""
        box: list[Any] = [work() if self.is_first else None]
        if self.count > 1:
            distributed.broadcast_object_list(box, 0)
        return box[0]


@contextmanager
def processes(device_name: str | None) -> Iterator[Processes]:
    device = pick_device(device_name)
    launched = "TORCHELASTIC_RUN_ID" in os.environ or distributed.is_initialized()
    if launched and device.type == "cuda" and device.index is None:
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    with ExitStack() as stack:
        if device.type == "cuda":  # Autocast and NCCL use the current GPU, whichever holds the tensors.
            stack.enter_context(torch.cuda.device(device))
        if launched and not distributed.is_initialized():
            # The others wait while the first builds graphs, which can take hours.
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(days=1))
            stack.callback(distributed.destroy_process_group)
        yield Processes(device, distributed.get_rank(), distributed.get_world_size()) if launched else Processes(device)
