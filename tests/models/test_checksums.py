import json
import shutil
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path

import huggingface_hub
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from spixgraph.models import RefineNet, backbone_files
from spixgraph.models.backbone import load_backbone, pretrained
from spixgraph.models.backbone_files import PINS, Pin, backbone_digest
from spixgraph.models.folder import (
    CONFIG,
    SHIPPED,
    WEIGHTS,
    check_model,
    load_weights,
    read_config,
    save_model,
)
from spixgraph.training.run import Run


def flips(path):
    """Changes one bit of each byte in turn."""
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        yield
    path.write_bytes(whole)


def changed(folder, to):
    tensors = load_file(Path(folder) / "model.safetensors")
    tensors[min(tensors)] += 1
    save_file(tensors, to / "model.safetensors")
    return str(to)


@pytest.fixture(scope="module")
def vit(backbone_folder):
    return backbone_folder("test_vit")


def test_no_flipped_bit_of_a_model_goes_unnoticed(tmp_path):
    network = nn.Linear(2, 2)
    save_model(tmp_path, {"task": "merge", "calibration": [0.25, 3]}, network)
    for name in (WEIGHTS, CONFIG):
        for _ in flips(tmp_path / name):
            with pytest.raises(ValueError, match=f"{name}|model format"):
                load_weights(tmp_path, network)


def test_what_a_user_may_edit(tmp_path):
    save_model(tmp_path, {"threshold": 0.5, "crop": 64}, nn.Linear(2, 2))
    record = json.loads((tmp_path / CONFIG).read_text())
    (tmp_path / CONFIG).write_text(json.dumps(record | {"threshold": 0.3}, sort_keys=True))
    assert read_config(tmp_path)["threshold"] == 0.3
    (tmp_path / CONFIG).write_text(json.dumps(record | {"crop": 32}))
    with pytest.raises(ValueError, match='set "config" under "checksums" to null'):
        read_config(tmp_path)
    record["checksums"]["config"] = None
    (tmp_path / CONFIG).write_text(json.dumps(record | {"crop": 32}))
    assert read_config(tmp_path)["crop"] == 32


def test_kills_while_saving_leave_a_record_with_its_own_weights(tmp_path, monkeypatch):
    network, replace = nn.Linear(1, 1), Path.replace

    def save(folder, epoch, renames):
        allowed = iter(range(renames))

        def until_killed(path, target):
            if next(allowed, None) is None:
                raise KeyboardInterrupt
            return replace(path, target)

        nn.init.constant_(network.weight, epoch)
        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(Path, "replace", until_killed)
            save_model(folder, {"epoch": epoch}, network)
        load_weights(folder, network)
        assert read_config(folder)["epoch"] == network.weight.item()

    for first, second in product(range(4), range(5)):
        folder = tmp_path / f"{first}-{second}"
        for epoch, renames in enumerate((9, first, second, 9)):
            save(folder, epoch, renames)
        assert network.weight.item() == 3
        assert {each.name for each in folder.iterdir()} == {CONFIG, WEIGHTS}


def test_shipped_models_are_checked(tmp_path):
    for folder in SHIPPED.iterdir():
        assert all(json.loads((folder / CONFIG).read_text())["checksums"][key] for key in ("config", "weights"))
        backbone = read_config(folder)["network"].get("backbone")
        assert backbone is None or backbone in PINS
        assert check_model(folder) == ({backbone: PINS[backbone].digest} if folder.name == "accurate" else {})
    copy = shutil.copytree(SHIPPED / "ssn_lite", tmp_path / "copy")
    with (copy / WEIGHTS).open("r+b") as file:
        file.seek(20 * 4096)
        file.write(bytes(4096))
    with pytest.raises(ValueError, match=f"{WEIGHTS} is damaged"):
        check_model(copy)


def test_no_flipped_bit_of_a_checkpoint_goes_unnoticed(tmp_path):
    network = nn.Linear(2, 2)
    optimizer, run = torch.optim.SGD(network.parameters(), momentum=0.9), Run(tmp_path, {})
    network(torch.ones(2)).sum().backward()
    optimizer.step()
    run.save_checkpoint(network, optimizer, {"step": 1, "history": []})
    for _ in flips(tmp_path / "checkpoint.safetensors"):
        with pytest.raises(ValueError, match=r"checkpoint\.safetensors is damaged"):
            run.load_checkpoint(network, optimizer)
    assert run.load_checkpoint(network, optimizer) == {"step": 1, "history": []}


def test_a_run_does_not_vouch_for_a_damaged_model(tmp_path):
    Run(tmp_path, {"task": "merge"}).start()
    save_model(tmp_path, {}, nn.Linear(2, 2))
    (tmp_path / WEIGHTS).write_bytes(b"")
    with pytest.raises(ValueError, match=f"{WEIGHTS} is damaged"):
        Run(tmp_path, {"task": "merge"})


def test_a_model_and_its_checkpoint_refuse_another_backbone(vit, tmp_path):
    ours, other = (RefineNet("test_vit", [8] * 4, backbone_folder=each) for each in (vit, changed(vit, tmp_path)))
    optimizer, run = torch.optim.SGD(ours.parameters()), Run(tmp_path / "run", {})
    save_model(run.folder, {}, ours)
    run.save_checkpoint(ours, optimizer, {"history": []})
    for load in (lambda each: load_weights(run.folder, each), lambda each: run.load_checkpoint(each, optimizer)):
        load(ours)
        with pytest.raises(ValueError, match=r"model\.safetensors has other weights.*backbone_folder"):
            load(other)


def test_a_backbones_digest_follows_its_tensors(vit, tmp_path):
    save_file(load_file(Path(vit) / "model.safetensors"), tmp_path / "model.safetensors", {"saved": "again"})
    assert backbone_digest("test_vit", tmp_path) == backbone_digest("test_vit", vit)
    before = load_backbone("test_vit", str(tmp_path))
    assert backbone_digest("test_vit", changed(vit, tmp_path)) != backbone_digest("test_vit", vit)
    assert load_backbone("test_vit", str(tmp_path)) is not before


def test_a_pinned_backbone_is_fetched_by_revision_and_checked(vit, tmp_path, monkeypatch):
    asked, served = [], shutil.copy(Path(vit) / "model.safetensors", tmp_path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, revision: asked.append(revision) or served)
    monkeypatch.setattr(backbone_files, "_download", cache(backbone_files._download.__wrapped__))
    monkeypatch.setitem(PINS, "test_vit.r160_in1k", Pin("abc", backbone_digest("test_vit", vit)))
    assert (backbone_digest("test_vit.r160_in1k"), asked) == (backbone_digest("test_vit", vit), [])
    pretrained("test_vit")
    assert asked == ["abc"]
    changed(vit, tmp_path)
    with pytest.raises(OSError, match="pinned digest"):
        pretrained("test_vit")
