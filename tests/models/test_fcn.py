import pytest
import timm
import torch
import torchvision

from spixgraph.models import FCN, ClusteredResNet
from spixgraph.models.fcn import ARCHITECTURES
from spixgraph.pipelines import GraphFCN

RESNETS = {
    "timm": lambda: timm.create_model("resnet10t"),
    "timm bottleneck": lambda: timm.create_model("resnet14t"),
    "torchvision": lambda: torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1, 2, 1, 1]),
}


@pytest.fixture(params=RESNETS)
def resnet(request):
    torch.manual_seed(0)
    network = RESNETS[request.param]().eval()
    for module in network.modules():  # timm starts residual branches at zero.
        if isinstance(module, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(module.weight, 0.5, 1.5)
    return network


@pytest.mark.parametrize(("seeds", "deformable"), [("block", True), ("residual", False), ("identity", False)])
def test_the_forward_path_is_unchanged(resnet, seeds, deformable):
    images, seen = torch.randn(2, 3, 96, 64), []
    stages, assignments = ClusteredResNet(resnet, 4, seeds, deformable)(images)
    resnet.layer4.register_forward_hook(lambda _, __, out: seen.append(out))
    resnet(images)
    torch.testing.assert_close(stages[3], seen[0], atol=1e-4, rtol=1e-4)
    assert [each.shape[1:] for each in assignments] == [(9, 6, 4), (9, 12, 8), (9, 24, 16), (9, 48, 32)]
    assert not any("Deformable" in type(each).__name__ for each in resnet.modules())


def test_the_two_branches_add_up_to_the_block(resnet):
    images, given = torch.randn(1, 3, 45, 33), {}
    for seeds in ("block", "residual", "identity"):
        wrapped = ClusteredResNet(resnet, 1, seeds)
        wrapped.clusterings[0].register_forward_pre_hook(lambda _, inputs, key=seeds: given.update({key: inputs}))
        stages, _ = wrapped(images)
    assert torch.equal(given["block"][0], stages[2])
    torch.testing.assert_close((given["residual"][1] + given["identity"][1]).relu(), given["block"][1])


@pytest.mark.parametrize(
    ("architecture", "levels"), [*((name, 2) for name in ARCHITECTURES), ("hcfpn", 1), ("hcfpn", 4), ("graph", 3)]
)
def test_every_weight_learns_from_one_image_of_odd_size(architecture, levels):
    torch.manual_seed(0)
    options = {"backbone": "test_resnet", "levels": levels, "download": False}
    network = GraphFCN(5, **options) if architecture == "graph" else FCN(5, architecture, **options)
    images = torch.rand(1, 3, 67, 97)
    logits, auxiliary, _ = network(images, details=True)
    assert logits.shape[2:] == (-(-67 // network.stride), -(-97 // network.stride))
    (logits.square().mean() + auxiliary.square().mean()).backward()
    assert [
        name for name, each in network.named_parameters() if each.grad is None or not each.grad.isfinite().all()
    ] == []
    assert network.eval()(images).shape == (1, 5, 67, 97)


def test_hard_decoding_copies_the_baselines_coarse_prediction():
    torch.manual_seed(0)
    clustered, plain = (FCN(1, name, "test_resnet", download=False).eval() for name in ("hcfcn32s", "fcn32s"))
    plain.load_state_dict(clustered.state_dict(), strict=False)
    images = torch.rand(1, 3, 90, 70)
    fine, coarse = clustered(images, details=True, hard=True).logits, plain(images, details=True).logits
    assert set(fine.flatten().tolist()) <= set(coarse.flatten().tolist())


def test_bad_choices_are_named():
    with pytest.raises(ValueError, match="not a ResNet"):
        ClusteredResNet(torch.nn.Linear(1, 1))
    with pytest.raises(ValueError, match="levels is 5"):
        FCN(2, backbone="test_resnet", levels=5, download=False)
    with pytest.raises(ValueError, match="Pass a timm ResNet"):
        FCN(2, backbone="hf-hub:someone/model")
