import pytest
import torch
from safetensors.torch import save_file

from spixgraph.io.files import write_json
from spixgraph.models import RefineNet
from spixgraph.models.folder import WEIGHTS, load_weights


@pytest.mark.parametrize("backbone", ["eva02_tiny_patch14_224", "resnetaa34d"])
def test_backbones_of_unusual_build_learn_and_fold(backbone, backbone_folder, monkeypatch):
    monkeypatch.setattr("spixgraph.models.refine_net.has_bfloat16", lambda _: False)
    folder = backbone_folder(backbone) if "eva" in backbone else None
    network = RefineNet(backbone, [8] * 5, backbone_folder=folder)
    photographs = 255 * torch.rand(2, 3, 35, 50, generator=torch.Generator().manual_seed(0))
    output = network(photographs)
    assert (output.contours.shape[2:], output.embedding.shape[2:]) == ((35, 50), (9, 12))
    (output.contours.mean() + output.embedding.mean()).backward()
    assert all(each.grad is not None for each in network.parameters())
    torch.optim.SGD(network.parameters(), 0.1).step()
    with torch.no_grad():
        torch.testing.assert_close(network.folded()(photographs), network.eval()(photographs), atol=1e-3, rtol=1e-3)


def test_normalisation_is_the_backbones_but_for_models_of_format_1(tmp_path):
    network = RefineNet("test_resnet", [8] * 4)
    assert network.mean.tolist() == network.spread.tolist() == [127.5] * 3
    save_file(
        {key: each for key, each in network.state_dict().items() if key not in ("mean", "spread")}, tmp_path / WEIGHTS
    )
    write_json(tmp_path / "model.json", {"format": "spixgraph-model", "version": 1})
    load_weights(tmp_path, network)
    assert torch.equal(network.mean, torch.tensor([123.7, 116.3, 103.5]))
    assert torch.equal(network.spread, torch.tensor([58.4, 57.1, 57.4]))
