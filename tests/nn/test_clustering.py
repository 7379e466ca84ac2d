import math

import pytest
import torch
from helpers import dense_assignment
from torch.nn import functional

from spixgraph import nn
from spixgraph.nn import candidates

SHAPES = [((6, 8), 2), ((7, 5), 2), ((1, 1), 2), ((2, 9), 2), ((10, 11), 4), ((5, 9), (2, 3))]


@pytest.fixture(params=["kernels", "shifts"], autouse=True)
def each_path(request, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(candidates, "use_kernels", lambda tensor: request.param == "kernels")


def maps(size, cell, channels=3):
    shapes = (2, 9, *size), (2, channels, *size), (2, channels, *candidates.grid_of(size, cell))
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize(("size", "cell"), SHAPES)
@pytest.mark.parametrize("channels", [3, 32])
def test_the_three_operations_match_dense_matrices(size, cell, channels):
    assignment, fine, coarse = maps(size, cell, channels)
    dense = dense_assignment(assignment, cell)
    close = torch.testing.assert_close
    close(nn.seeds_to_pixels(assignment, coarse, cell), torch.einsum("bnyx,bcn->bcyx", dense, coarse.flatten(2)))
    close(nn.pixels_to_seeds(assignment, fine, cell).flatten(2), torch.einsum("bnyx,bcyx->bcn", dense, fine))
    is_candidate = dense_assignment(torch.ones_like(assignment), cell)
    products = torch.einsum("bcyx,bcn->bnyx", fine, coarse.flatten(2)) * is_candidate
    close(dense_assignment(nn.seed_products(fine, coarse, cell), cell), products)


@pytest.mark.parametrize("size", [(6, 8), (7, 5), (1, 1), (2, 9)])
def test_assignment_is_the_softmax_of_cosines_over_the_seeds_in_reach(size):
    ones, fine, seeds = maps(size, 2)
    cosines = functional.cosine_similarity(fine[:, :, None], seeds.flatten(2)[..., None, None], 1)
    scores = cosines.masked_fill(dense_assignment(torch.ones_like(ones), 2) == 0, -math.inf)
    soft, hard = nn.assign(fine, seeds), nn.assign(fine, seeds, hard=True)
    torch.testing.assert_close(dense_assignment(soft, 2), (scores / 0.07).softmax(1))
    assert torch.equal(dense_assignment(hard, 2), (scores == scores.amax(1, keepdim=True)).double())
    torch.testing.assert_close(soft.sum(1), hard.sum(1))


def test_seeds_outside_never_win_though_all_inside_point_away():
    fine, seeds = torch.ones(1, 2, 3, 3), -torch.ones(1, 2, 2, 2)
    assert nn.assign(fine, seeds)[0, :, 0, 0].tolist() == [0, 0, 0, 0, 0.25, 0.25, 0, 0.25, 0.25]
    assert (nn.assign(fine, seeds, hard=True)[0, 4] == 1).all()
    assert nn.assign(0 * fine, seeds).isfinite().all()


def test_decoding_applies_the_coarsest_level_first():
    coarse, _, values = maps((4, 3), 2)
    fine = maps((7, 6), 2)[0]
    first, second = (dense_assignment(each, 2).flatten(2) for each in (coarse, fine))
    torch.testing.assert_close(nn.decode(values, [coarse, fine]).flatten(2), values.flatten(2) @ first @ second)
    with pytest.raises(ValueError, match="the coarse map is 2x3x2x2, but cells of 2 need 2x3x4x3"):
        nn.decode(values, [fine, coarse])


def test_first_and_second_derivatives():
    _, fine, coarse = maps((5, 3), 2)

    def round_trip(fine, coarse):
        weights = nn.assign(fine, coarse, 0.5)
        return nn.decode(nn.pixels_to_seeds(weights, fine), [weights])

    assert torch.autograd.gradcheck(round_trip, (fine, coarse))
    assert torch.autograd.gradgradcheck(round_trip, (fine, coarse), fast_mode=True)


def test_the_module_takes_any_layout_and_precision():
    module, fine, seeds = nn.Clustering(5, 7), torch.randn(2, 9, 6, 5).permute(0, 3, 2, 1), torch.randn(2, 7, 3, 5)
    expected = module(fine.contiguous(), seeds)
    torch.testing.assert_close(module(fine, seeds), expected)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(module(fine, seeds), expected, atol=0.03, rtol=0)


def test_ordinal_regression_by_eye():
    depth = torch.tensor([[[1.0, 4.1, 16.0, 0.0]]])  # With bins from 1 to 16, the steps double.
    steps = [[-1, -1, -1, -1], [1, 1, -1, -1], [1, 1, 1, 1], [1, -1, 1, -1]]
    logits = 2 * torch.tensor(steps).float().T[None, :, None]
    assert nn.ordinal_depth(logits, 1, 16).flatten().tolist() == pytest.approx([1, 4, 16, 4])
    assert nn.ordinal_loss(logits, depth, 1, 16).item() == pytest.approx(4 * math.log(1 + math.exp(-2)))
    assert nn.ordinal_loss(logits, 0 * depth, 1, 16).item() == 0
