import pytest
import torch
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks

import spixgraph as sg

# A ring of five and a tail, in no order. Node 5 hears node 0 along one edge, and nothing hears node 5.
EDGES = torch.tensor([[3, 1, 0, 4, 2, 0, 1, 3, 2, 0, 4], [2, 0, 5, 0, 3, 4, 2, 4, 1, 1, 3]])
SLOT = torch.arange(6)
LAYERS = {
    "circulant": lambda **options: sg.nn.SuperpixelConv(3, 2, 6, **options),
    "bases": lambda **options: sg.nn.SuperpixelConv(3, 2, 6, num_bases=2, **options),
    "offset": lambda **options: sg.nn.OffsetConv(3, 2, **options),
}


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(6, 3)


def place(name, x):
    return x[:, :2].clone() if name == "offset" else SLOT


def masked(layer, mask, call):
    set_masks(layer, mask, EDGES, apply_sigmoid=False)
    try:
        return call()
    finally:
        clear_masks(layer)


@pytest.mark.parametrize("hops", [1, 2])
@pytest.mark.parametrize("name", LAYERS)
def test_what_a_node_hears_is_scaled_by_the_masks_along_the_way(x, name, hops):
    layer, mask, where = LAYERS[name](hops=hops), torch.rand(11), place(name, x)

    def heard():
        return torch.autograd.functional.jacobian(lambda x: layer(x, EDGES, where), x).permute(0, 2, 1, 3)

    step = torch.zeros(6, 6).index_put((EDGES[1], EDGES[0]), mask)
    scale = torch.where(step > 0, step, step @ step).fill_diagonal_(1)
    plain = heard()
    torch.testing.assert_close(masked(layer, mask, heard), plain * scale[..., None, None])
    torch.testing.assert_close(heard(), plain)


def test_a_mask_entry_of_the_classifier_changes_only_its_edges_target(x):
    layer = sg.nn.EdgeClassifier(3, 0, 8, num_layers=2)
    plain = layer.logits_and_states(x, EDGES, None)[1]
    for edge, (source, target) in enumerate(EDGES.T.tolist()):
        mask = torch.ones(11).index_fill(0, torch.tensor(edge), 0)
        states = masked(layer, mask, lambda: layer.logits_and_states(x, EDGES, None)[1])
        changed = set((states - plain).abs().sum(1).gt(1e-6).nonzero()[:, 0].tolist())
        assert changed == ({source, target} if target == 5 else {target})  # A lone edge serves both ways.


@pytest.mark.parametrize("name", [*LAYERS, "classifier"])
def test_the_explainer_finds_the_edges_that_matter(x, name):
    is_conv = name in LAYERS
    layer = LAYERS[name]() if is_conv else sg.nn.EdgeClassifier(3, 0, 8, num_layers=2)
    config = {"mode": "regression", "task_level": "node" if is_conv else "edge", "return_type": "raw"}
    explainer = Explainer(layer, GNNExplainer(epochs=2), "model", config, edge_mask_type="object")
    more = {"pos" if name == "offset" else "slot": place(name, x)} if is_conv else {}
    found = explainer(x, EDGES, index=2 if is_conv else 0, **more).edge_mask
    assert torch.equal(found > 0, torch.isin(EDGES[1], torch.tensor([2] if is_conv else [2, 3])))
