import math

import numpy as np
import pytest
import torch
from helpers import dense_assignment
from scipy.stats import entropy

from spixgraph import nn
from spixgraph.training.tasks.superpixels import leak_weights


def test_the_three_losses_of_rim_match_their_formulas():
    torch.manual_seed(0)
    p, image, again = torch.randn(1, 5, 3, 4).softmax(1), 2 * torch.randn(1, 3, 3, 4), torch.randn(1, 3, 3, 4)
    expected = entropy(p[0]).mean() - 1.5 * entropy(p[0].mean((1, 2)))
    assert nn.mutual_information_loss(p, 1.5).item() == pytest.approx(expected, rel=1e-5)
    pairs = [((y, x), (y - dy, x - 1 + dy)) for y, x, dy in np.ndindex(3, 4, 2) if (y if dy else x)]
    expected = sum(
        (p[..., *a] - p[..., *b]).abs().sum() * math.exp(-(image[..., *a] - image[..., *b]).square().sum() / 8)
        for a, b in pairs
    )
    assert nn.smoothness_loss(p, image).item() == pytest.approx(expected.item() / 12, rel=1e-5)
    assert nn.image_reconstruction_loss(again, image).item() == pytest.approx(((again - image) ** 2).sum().item() / 36)


@pytest.mark.parametrize("channels", [2, 15])
def test_soft_slic_and_its_losses_match_dense_formulas(channels):
    torch.manual_seed(0)
    features, cell = 0.5 * torch.randn(1, channels, 7, 10, dtype=torch.float64), 3
    own = torch.zeros(1, 9, 7, 10, dtype=torch.float64).index_fill(1, torch.tensor([4]), 1)
    q, in_reach = (dense_assignment(each, cell)[0].flatten(1).T for each in (own, own + 1))
    rows = features[0].flatten(1).T
    for _ in range(4):
        centres = q.T @ rows / q.sum(0)[:, None]
        q = (-torch.cdist(rows, centres).square()).masked_fill(in_reach == 0, -math.inf).softmax(1)
    assignment = nn.SoftSLIC(4)(features, cell)
    torch.testing.assert_close(dense_assignment(assignment, cell)[0].flatten(1).T, q)

    labels, to_superpixels = torch.randint(3, (70,)), (q / q.sum(0)).T
    target = torch.eye(3, dtype=torch.float64)[labels]
    expected = -(q @ to_superpixels @ target)[range(70), labels].log().mean()
    torch.testing.assert_close(nn.reconstruction_loss(assignment, target.T.reshape(1, 3, 7, 10), cell), expected)
    expected = ((to_superpixels @ rows[:, :2])[q.argmax(1)] - rows[:, :2]).square().sum(1).mean()
    torch.testing.assert_close(nn.compactness_loss(assignment, features[:, :2], cell), expected)
    assert torch.autograd.gradcheck(nn.SoftSLIC(2), (features.requires_grad_(), cell), fast_mode=True)


def test_a_crossed_boundary_shares_its_superpixels_leak():
    superpixels, segments = np.array([[0, 0, 0, 0, 0, 1, 1]] * 2), np.array([[0, 0, 0, 1, 1, 2, -1]] * 2)
    down, right = leak_weights(superpixels, segments)
    assert right.tolist() == [[0, 0, 2, 0, 0, 0]] * 2  # Four pixels leak through two crossings.
    assert not down.any()
