import numpy as np
import pytest
from helpers import blocky_labels, pixel_pairs
from scipy import sparse
from scipy.sparse.linalg import spsolve
from skimage import transform

import spixgraph as sg
from spixgraph.graph.patches import PatchCutter, regions_behind


def sparse_solve(patch, known):
    def line(size):
        steps = sparse.csr_array(np.diff(np.eye(size), axis=0))
        return steps.T @ steps

    laplacian = sparse.kronsum(line(known.shape[1]), line(known.shape[0]), "csr")
    values, blank = patch.reshape(known.size, -1).astype(float), ~known.ravel()
    if blank.any():
        rows = laplacian[blank]
        values[blank] = spsolve(rows[:, blank], -rows[:, ~blank] @ values[~blank]).reshape(blank.sum(), -1)
    return values.reshape(patch.shape)


def square_by_hand(labels, a, b):
    points = np.array([np.add(p, q) / 2 for p, q in pixel_pairs(labels) if (labels[p], labels[q]) == (a, b)])
    squares = ((points - points.mean(0)) ** 2).sum(1)
    anchor = min(map(tuple, points[squares == squares.min()]))
    d = max(round(min(np.linalg.norm(np.argwhere(labels == each).mean(0) - anchor) for each in (a, b))), 4)
    return [*(np.ceil(anchor).astype(int) - d), 2 * d]


def patch_by_hand(image, labels, a, b, size):
    top, left, side = square_by_hand(labels, a, b)
    window = np.s_[top + side : top + 2 * side, left + side : left + 2 * side]
    known = np.pad(np.isin(labels, (a, b)), side)[window]
    filled = sparse_solve(np.pad(image, [(side, side), (side, side), (0, 0)])[window], known)
    return transform.resize(filled, (size, size), 1, "edge", anti_aliasing=False)


def noise(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (*shape, 3), np.uint8)


@pytest.mark.parametrize("seed", range(20))
def test_inpainting_matches_a_sparse_solve(seed):
    random = np.random.default_rng(seed)
    patch = noise(random.integers(1, 70, 2), seed)
    known = random.random(patch.shape[:2]) < random.choice([0.001, 0.02, 0.5, 1])
    known.flat[random.integers(known.size)] = True
    np.testing.assert_allclose(sg.graph.inpaint(patch, known), sparse_solve(patch, known), atol=0.01)


def test_one_known_pixel_fills_the_largest_patch():
    known = np.zeros((256, 256), bool)
    known[3, 200] = True
    np.testing.assert_allclose(sg.graph.inpaint(known[..., None] * 255, known), 255, atol=0.1)


def test_inpainting_refuses_what_it_cannot_solve():
    with pytest.raises(ValueError, match="no pixel is known"):
        sg.graph.inpaint(noise((4, 4)), np.zeros((4, 4)))
    with pytest.raises(ValueError, match="at most 256"):
        sg.graph.inpaint(noise((257, 4)), np.ones((257, 4)))


def awkward_labels():
    labels = np.zeros((24, 30), int)
    labels[:, 15], labels[:, 16:] = 1, 2  # Thin.
    labels[8:12, 4:9], labels[9, 6] = 3, 4  # Enclosed.
    labels[0, 20:], labels[-1, 0] = 5, 6  # At the border.
    return labels


@pytest.mark.parametrize("labels", [awkward_labels(), *map(blocky_labels, range(4))])
@pytest.mark.parametrize("masked", [False, True])
def test_patches_match_the_papers_steps(labels, masked):
    image = noise(labels.shape)
    graph = sg.labels_to_graph(labels, ignore=labels.min() if masked and np.ptp(labels) else None)
    patches, nodes = sg.graph.edge_patches(graph, image, 24), graph.label_map.numpy()
    assert patches.shape == (graph.num_edges, 3, 24, 24)
    for (a, b), patch in zip(graph.edge_index.T.tolist(), patches, strict=True):
        assert np.abs(patch.permute(1, 2, 0).numpy() - patch_by_hand(image, nodes, a, b, 24)).max() < 0.51


def test_groups_of_regions_get_the_patches_of_the_merged_map():
    labels, owner = awkward_labels(), np.array([0, 1, 1, 0, 2, 3, 0])
    image, merged = noise(labels.shape), sg.labels_to_graph(owner[labels])
    cutter = PatchCutter(regions_behind(sg.labels_to_graph(labels), image))
    once = merged.edge_index[0] < merged.edge_index[1]
    expected = sg.graph.edge_patches(merged, image)[once].permute(0, 2, 3, 1)
    np.testing.assert_array_equal(cutter(merged.edge_index[:, once].numpy(), owner), expected)


def test_a_large_patch_shows_its_two_regions_alone():
    labels = np.zeros((400, 600), int)
    labels[:, 300:], labels[100:160, 200:400] = 1, 2
    image = np.uint8([40, 90, 255])[labels]
    patch = sg.graph.edge_patches(sg.labels_to_graph(labels), image)[0]
    assert (patch.min(), patch.max()) == (40, 90)
    assert patch[0, -1].tolist() == [40] * 16 + [90] * 16


def test_the_picture_has_a_row_for_each_label():
    labels = np.arange(3).repeat(10)[None].repeat(10, 0)
    image, graph = np.uint8([50, 50, 200])[labels], sg.labels_to_graph(labels)
    picture = sg.viz.draw_patches(graph, image, sg.merge_targets(graph, labels // 2), columns=1)
    apart, merge = picture[90, 6:134], picture[250, 6:134]
    assert apart[[5, -5], 0].tolist() == [50, 200]
    assert merge[[5, -5], 0].tolist() == [50, 50]
    assert [255, 0, 0] in apart[62:66].tolist()


@pytest.mark.parametrize("kind", ["NaN", "masked array"])
def test_missing_pixels_count_as_masked(kind):
    labels = np.kron([[0, 1], [2, 3]], np.ones((6, 6), int))
    image, missing = np.random.default_rng(0).random((12, 12, 3)), np.zeros((12, 12, 3), bool)
    missing[4:8, 5] = True
    holed = np.where(missing, np.nan, image) if kind == "NaN" else np.ma.array(image - 9999 * missing, mask=missing)
    known = ~missing[..., 0]
    np.testing.assert_array_equal(sg.graph.inpaint(holed, labels >= 0), sg.graph.inpaint(image, known))
    graph, whole = sg.labels_to_graph(labels, mask=known), sg.labels_to_graph(labels)
    np.testing.assert_array_equal(sg.graph.edge_patches(graph, holed), sg.graph.edge_patches(graph, image))
    np.testing.assert_array_equal(
        *(sg.graph.edge_patches(whole, each) for each in (holed, np.ma.array(image, mask=missing)))
    )
