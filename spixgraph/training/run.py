"""The folder of one training run: what it was asked to do, its log and its checkpoint."""

import csv
import json
import shutil
import time
from pathlib import Path
from typing import Any

import torch
from torch import nn

from spixgraph.graph.recipe_changes import recipe_changes
from spixgraph.io.files import TRAINING_PLOT, TRAINING_RECORD, read_json, replacing, write_json
from spixgraph.models.borrowed import backbone_digests, check_backbones
from spixgraph.models.checksums import tensors_digest
from spixgraph.models.folder import CONFIG, WEIGHTS, check_model, read_tensors, write_tensors
from spixgraph.models.own_networks import NetworkFactory, is_same_network
from spixgraph.models.record import ModelRecord

History = list[dict[str, float]]

_RUN, _LOG, _PLOT, _CHECKPOINT = TRAINING_RECORD, "metrics.csv", TRAINING_PLOT, "checkpoint.safetensors"
_PLOT_SECONDS = 15  # Drawing takes longer than an epoch of a small dataset.


class Run:
    """Refuses a folder that holds the results of any other request."""

    def __init__(self, folder: Path, request: dict[str, Any], network: NetworkFactory | None = None) -> None:
        self.folder, self.request = folder, json.loads(json.dumps(request))
        self.graphs, self._plotted = folder / ".graphs", time.monotonic()
        record = read_json(folder / _RUN) if (folder / _RUN).exists() else {}
        before = record["request"] if isinstance(record, dict) and isinstance(record.get("request"), dict) else {}
        # A run that stopped before its first result may give way. A stranger's files of these names may not.
        kept = CONFIG, WEIGHTS, _LOG, _PLOT, _CHECKPOINT, *(() if before else (_RUN, self.graphs.name))
        if before and self._has_model():  # Neither a finished nor a resumed run would otherwise read it again.
            check_model(folder)
        changed = [key for key, now in self.request.items() if key in before and _differs(key, before[key], now)]
        self.record = ModelRecord.read(folder) if before and self._has_model() else None
        if self.record and not changed and not is_same_network(self.record, network):
            changed = ["network"]
        if (changed or not before) and any((folder / name).exists() for name in kept):
            holds = (
                f"a run with other settings ({', '.join(changed)})" if before else "files that training would replace"
            )
            raise ValueError(f"{folder} already holds {holds}. Choose another folder.")
        self.finished: History | None = record.get("history") if self._has_model() else None

    def _has_model(self) -> bool:
        return (self.folder / CONFIG).exists() and (self.folder / WEIGHTS).exists()

    def start(self) -> None:
        write_json(self.folder / _RUN, {"request": self.request})

    def finish(self, history: History) -> None:
        self._plot(history)
        write_json(self.folder / _RUN, {"request": self.request, "history": history})
        (self.folder / _CHECKPOINT).unlink(missing_ok=True)
        shutil.rmtree(self.graphs, ignore_errors=True)

    def log(self, history: History) -> None:
        with replacing(self.folder / _LOG) as partial, partial.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(history[0]))
            writer.writeheader()
            writer.writerows(history)
        if time.monotonic() - self._plotted > _PLOT_SECONDS:
            self._plot(history)

    def _plot(self, history: History) -> None:
        from spixgraph.viz.plots import plot_history

        plot_history(history, self.folder / _PLOT)
        self._plotted = time.monotonic()

    def save_checkpoint(self, model: nn.Module, optimizer: torch.optim.Optimizer, progress: dict[str, Any]) -> None:
        tensors = {f"model.{key}": value for key, value in model.state_dict().items()}
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{key}": value for key, value in state.items()}
        tensors["progress"] = _as_tensor(progress | {"backbones": backbone_digests(model)})
        write_tensors(self.folder / _CHECKPOINT, tensors | {"checksum": _as_tensor(tensors_digest(tensors))})

    def load_checkpoint(self, model: nn.Module, optimizer: torch.optim.Optimizer) -> dict[str, Any] | None:
        path = self.folder / _CHECKPOINT
        if not path.exists():
            return None
        try:
            progress = self._restore(read_tensors(path), model, optimizer)
        except (ValueError, KeyError, RuntimeError) as error:
            raise ValueError(
                f"{path} is damaged, or from another release. Delete it to start the run again."
            ) from error
        check_backbones(model, progress.pop("backbones", {}))
        if progress["history"] and not self._has_model():
            raise ValueError(f"{self.folder} has lost its best epoch's model. Delete {path} to start the run again.")
        return progress

    @staticmethod
    def _restore(tensors: dict[str, torch.Tensor], model: nn.Module, optimizer: torch.optim.Optimizer) -> Any:
        # Format 1 had no checksum. A damaged name is refused below, as no part of the model or the optimiser.
        if "checksum" in tensors and _from_tensor(tensors.pop("checksum")) != tensors_digest(tensors):
            raise ValueError("its content does not fit its checksum.")
        progress = _from_tensor(tensors.pop("progress"))
        weights, states = {}, dict[int, dict[str, torch.Tensor]]()
        for name, value in tensors.items():
            owner, _, key = name.partition(".")
            if owner == "model":
                weights[key] = value
            else:
                index, _, key = key.partition(".")
                states.setdefault(int(index), {})[key] = value.clone()
        model.load_state_dict(weights)
        optimizer.load_state_dict(optimizer.state_dict() | {"state": states})
        for (
            weight,
            state,
        ) in optimizer.state.items():  # A fused optimiser takes the moments to have the weight's strides.
            state |= {key: torch.empty_like(weight).copy_(each) for key, each in state.items() if each.ndim}
        return progress


def _differs(key: str, before: Any, now: Any) -> bool:
    if key == "recipe" and before and now:  # Each release records its own fields.
        return bool(recipe_changes(before, {name: value for name, value in now.items() if name in before}))
    return before != now


def _as_tensor(value: Any) -> torch.Tensor:
    return torch.frombuffer(bytearray(json.dumps(value).encode()), dtype=torch.uint8)


def _from_tensor(tensor: torch.Tensor) -> Any:
    return json.loads(tensor.numpy().tobytes())
