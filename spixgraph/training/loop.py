"""The one training loop."""

import math
import sys
import time
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from spixgraph.models.hardware import has_bfloat16
from spixgraph.models.seeding import seed_all
from spixgraph.training.options import Settings
from spixgraph.training.processes import Processes
from spixgraph.training.run import History, Run
from spixgraph.training.task import Task

_CHECKPOINT_SECONDS = 30
_WARM_UP = 0.03
_OPTIMIZERS: dict[str, Any] = {
    "adamw": partial(torch.optim.AdamW, fused=True),
    "adam": partial(torch.optim.Adam, fused=True),
    "sgd": partial(torch.optim.SGD, momentum=0.9),
}
_SCHEDULES = {
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "poly": lambda done: (1 - done) ** 0.9,
    "halving": lambda done: 0.5 ** int(8 * done),
}


def fit(task: Task, run: Run, settings: Settings, processes: Processes, progress: bool = True) -> History:
    """Train, or go on from the checkpoint. Each step is seeded by its number, so a kill changes nothing."""
    device, model = processes.device, task.network.to(processes.device)
    groups: dict[tuple[bool, float], list[nn.Parameter]] = {(True, 1.0): [], (False, 1.0): []}
    for name, each in model.named_parameters():
        groups.setdefault((each.ndim > 1, task.lr_scale(name)), []).append(each)
    optimizer = _OPTIMIZERS[settings.optimizer](
        {"params": members, "weight_decay": settings.weight_decay * decays, "lr_scale": lr_scale}
        for (decays, lr_scale), members in groups.items()
    )
    state = run.load_checkpoint(model, optimizer) or {"step": 0, "loss": 0.0, "history": []}
    history: History = state["history"]
    # Buffers are frozen weights, or statistics of which only the first process's are ever read.
    shared, foreign = model, task.record.own_network  # A user's network may leave parameters unused.
    if processes.count > 1:
        shared = nn.parallel.DistributedDataParallel(model, forward_sync_buffers=False, find_unused_parameters=foreign)
    share = math.ceil(task.examples / processes.count)
    steps = math.ceil(share / settings.batch_size)
    # Batch norm over whole graphs cannot take a last batch of one.
    steps -= foreign and task.whole_graphs and steps > 1 and share % settings.batch_size == 1
    total, saved = steps * settings.epochs, time.monotonic()
    mixed = settings.mixed_precision and has_bfloat16(device)
    shown = progress and processes.is_first

    def end_epoch() -> dict[str, float]:
        model.eval()
        with torch.no_grad():
            metrics = task.validate()
        if math.isnan(metrics["score"]):
            raise ValueError("the validation score is NaN. Check the validation data, or lower the learning rate.")
        if not history or metrics["score"] > max(row["score"] for row in history):
            task.save(run.folder, metrics)
        row = {"epoch": len(history) + 1, "loss": state["loss"] / steps, **metrics}
        run.log([*history, row])
        if shown:
            tqdm.write("  ".join(f"{name} {value:.4g}" for name, value in row.items()), sys.stderr)
        return row

    with tqdm(
        total=total, initial=state["step"], desc="training", unit="step", disable=not shown, mininterval=1
    ) as bar:
        while state["step"] < total and not _out_of_patience(history, settings.patience):
            order = np.random.default_rng([settings.seed, len(history)]).permutation(task.examples)
            ours = np.resize(order, share * processes.count)[processes.rank :: processes.count]
            model.train()
            for batch in range(state["step"] % steps, steps):
                seed_all(device, settings.seed, state["step"], processes.rank)
                start = batch * settings.batch_size
                indices = ours[start : start + settings.batch_size if batch < steps - 1 else None].tolist()
                examples = task.batch(indices)
                with torch.autocast(device.type, torch.bfloat16, enabled=mixed):
                    loss = task.loss(shared, examples)
                _descend(loss, optimizer, _rate(settings, state["step"], total))
                state["step"], state["loss"] = state["step"] + 1, state["loss"] + loss.item()
                bar.update()
                if batch == steps - 1:
                    history.append(processes.on_first(end_epoch))
                    state["loss"] = 0.0
                if processes.is_first and (batch == steps - 1 or time.monotonic() - saved > _CHECKPOINT_SECONDS):
                    run.save_checkpoint(model, optimizer, state)
                    saved = time.monotonic()
    processes.on_first(lambda: task.finish(run.folder))
    return history


def _descend(loss: Tensor, optimizer: torch.optim.Optimizer, rate: float) -> None:
    if not loss.isfinite():
        raise ValueError("the loss is no longer finite. Train again with a lower learning rate.")
    optimizer.zero_grad()
    loss.backward()
    if isinstance(optimizer, torch.optim.AdamW):
        nn.utils.clip_grad_norm_([each for group in optimizer.param_groups for each in group["params"]], 1.0)
    for group in optimizer.param_groups:
        group["lr"] = rate * group["lr_scale"]
    optimizer.step()


def _rate(settings: Settings, step: int, total: int) -> float:
    return (
        settings.learning_rate * min(1, (step + 1) / (_WARM_UP * total)) * _SCHEDULES[settings.schedule](step / total)
    )


def _out_of_patience(history: History, patience: int | None) -> bool:
    scores = [row["score"] for row in history]
    return patience is not None and bool(scores) and len(scores) - 1 - scores.index(max(scores)) >= patience
