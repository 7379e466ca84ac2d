import numpy as np
import pytest
from helpers import assert_connected, blocky_labels, scene

import spixgraph as sg


def cells_from_home(graph):
    """How far each centroid lies from the middle of its slot, in cells."""
    grid, size = graph.grid_shape[0].numpy(), graph.image_size[0].numpy()
    home = np.stack(np.unravel_index(graph.slot.numpy(), grid), 1) + 0.5
    return np.abs((graph.pos.numpy()[:, ::-1] + 0.5) * grid / size - home).max(1)


@pytest.mark.parametrize("options", [{"slots": True}, {"grid_shape": (16, 16)}, {"grid_shape": (5, 40)}])
@pytest.mark.parametrize("masked", [False, True])
def test_slic_nodes_keep_their_seeds_cell(photograph, options, masked):
    mask = np.hypot(*np.ogrid[-128:128, -100:100]) < 90 if masked else None
    graph = sg.image_to_graph(photograph, 200, mask=mask, **options)
    assert_connected(graph.label_map.numpy())
    assert graph.num_nodes == len(graph.slot.unique()) <= sg.Recipe(200, **options).n_segments
    assert graph.grid_shape.tolist() == [list(options.get("grid_shape", graph.grid_shape[0]))]
    assert cells_from_home(graph).mean() < 0.5
    assert cells_from_home(graph).max() < 2


def test_slots_follow_place_and_not_label():
    graph = sg.labels_to_graph(np.array([[5, 5, 3, 3, 0, 0],
                                         [1, 1, 4, 4, 4, 4]]), grid_shape=(2, 3))  # fmt: skip
    assert dict(zip(graph.original_label.tolist(), graph.slot.tolist(), strict=True)) == {5: 0, 3: 1, 0: 2, 1: 3, 4: 5}


@pytest.mark.parametrize("seed", range(20))
def test_any_label_map_gets_different_slots_inside_its_grid(seed):
    graph = sg.labels_to_graph(blocky_labels(seed, 2 + seed % 2), slots=True, volume=seed % 2 == 1)
    assert len(graph.slot.unique()) == graph.num_nodes
    assert 0 <= graph.slot.min() <= graph.slot.max() < graph.grid_shape.prod()


def test_another_method_gets_slots_near_its_centroids(photograph):
    graph = sg.image_to_graph(photograph, method="watershed", grid_shape=(16, 12))
    assert len(graph.slot.unique()) == graph.num_nodes
    assert cells_from_home(graph).mean() < 0.7


def test_grids_that_cannot_fit_are_refused():
    with pytest.raises(ValueError, match="smaller than the seed grid of 50x2"):
        sg.image_to_graph(scene(0)[0], grid_shape=(50, 2))
    with pytest.raises(ValueError, match="5 regions, but a 2x2 grid has only 4 slots"):
        sg.labels_to_graph(np.arange(5)[None], grid_shape=(2, 2))
    with pytest.raises(ValueError, match="grid_shape is 16"):
        sg.Recipe(grid_shape=16)
