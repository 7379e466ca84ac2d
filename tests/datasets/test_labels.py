"""What the labels of a dataset mean, and targets that come from rows."""

import numpy as np
import pytest
import torch
from helpers import save, scene, scene_folder, stripes
from PIL import Image

import spixgraph as sg
from spixgraph.datasets import BuildError, GraphFolder

FLAT = np.zeros((2, 6), np.uint8)
QUICK = {"hidden_channels": 16, "num_layers": 1, "learning_rate": 0.01, "progress": False}


def strip(*labels):
    return np.array([labels] * 2).repeat(2, 1)


def built(items, folder, **options):
    sg.datasets.build(items, folder, **{"n_segments": 3, "method": "grid", "progress": False} | options)
    return GraphFolder(folder)


def paletted(labels, *colours):
    mask = Image.fromarray(labels.astype(np.uint8))
    mask.putpalette([value for colour in colours for value in colour])
    return mask


@pytest.mark.parametrize(
    ("labels", "options", "classes", "y"),
    [
        ((2, 255, 255), {}, [0, 1, 2], [2, -100, -100]),
        ((2, 255, 255), {"ignore": []}, [2, 255], [0, 1, 1]),
        ((0, 255, 255), {}, [0, 255], [0, 1, 1]),
        ((0, 128, 255), {}, [0, 128, 255], [0, 1, 2]),
        ((1, 255, 256), {}, [1, 255, 256], [0, 1, 2]),
        ((0, 1, 3), {"ignore": [0, 2]}, [1, 3], [-100, 0, 1]),
        ((7, 8, 9), {"remap": {7: 0, 8: 0, 9: 7, 0: 5}, "ignore": 7}, [0], [0, 0, -100]),
    ],
)
def test_which_labels_are_classes(tmp_path, labels, options, classes, y):
    dataset = built([(FLAT, strip(*labels))], tmp_path, **options)
    graph = dataset[0]
    assert (dataset.node_classes, graph.y.tolist()) == (classes, y)
    source, target = graph.y[graph.edge_index]
    assert torch.equal(graph.edge_mask, (source >= 0) & (target >= 0))
    assert torch.equal(graph.edge_label > 0, graph.edge_mask & (source == target))


def test_the_summary_says_that_255_is_void(tmp_path, cli):
    save(tmp_path / "data/images/a.png", FLAT)
    save(tmp_path / "data/masks/a.png", strip(0, 20, 255).astype(np.uint8))
    assert "or none): 255" in cli("build", tmp_path / "data", "-o", tmp_path / "a").out
    assert "labels: 0, 20, 255" in cli("build", tmp_path / "data", "-o", tmp_path / "b", "--ignore", "none").out


def test_the_largest_labels_are_kept(tmp_path):
    mask = np.array([[0, 0, 2**64 - 1, 2**64 - 1, 2**63, 2**63]] * 2, np.uint64)
    dataset = built([(FLAT, mask)], tmp_path)
    assert (dataset.node_classes, dataset[0].y.tolist()) == ([0, 2**63, 2**64 - 1], [0, 2, 1])


def test_palettes_that_contradict_each_other(tmp_path):
    black, red, blue = (0, 0, 0), (255, 0, 0), (0, 0, 255)
    for number, other in enumerate([paletted(strip(0, 1, 1), black, blue), paletted(strip(0, 2, 2), black, blue, red)]):
        items = [(FLAT, paletted(strip(0, 1, 1), black, red)), (FLAT, other)]
        with pytest.raises(BuildError, match="palette='colors'"):
            built(items, tmp_path / f"{number}")
        assert built(items, tmp_path / f"{number}-colors", palette="colors").num_classes == (3, 2)[number]
        assert built(items, tmp_path / f"{number}-indices", palette="indices").num_classes == (2, 3)[number]
    with pytest.raises(ValueError, match="palette='colors'"):
        sg.training.train("foreground", items, tmp_path / "model")


def test_paths_as_strings_are_masks_and_other_strings_are_classes(tmp_path):
    root = scene_folder(tmp_path, 1)
    image, mask = str(root / "images/000.png"), str(root / "masks/000.png")
    dataset = built([(image, mask)], tmp_path / "a")
    assert (dataset.graph_classes, dataset.node_classes) == ([], [0, 1, 2, 3])
    assert built({"Testing": [(image, "St. Bernard")]}, tmp_path / "b").splits == {"test": 1}
    assert GraphFolder(tmp_path / "b").graph_classes == ["St. Bernard"]


def test_a_blurred_mask_is_refused_until_it_is_binarised(tmp_path):
    image, truth = scene(0, 96, 128)
    blurred = Image.fromarray(np.uint8(255) * (truth[::4, ::4] == 0)).resize((128, 96), Image.Resampling.BILINEAR)
    with pytest.raises(BuildError, match="binarize"):
        built([(image, blurred)], tmp_path)
    with pytest.raises(ValueError, match=r"(?s)every image failed.*binarize"):
        GraphFolder(tmp_path)
    assert built([(image, blurred)], tmp_path, binarize=True).node_classes == [0, 255]


def test_rows_give_names_splits_classes_and_objects(tmp_path):
    rows = [
        {"img": FLAT, "mask": strip(1, 1, 0), "instances": strip(5, 6, 6), "name": "b", "split": "Valid", "label": "x"},
        {"img": FLAT, "mask": strip(1, 1, 9), "instances": strip(5, 5, 5), "name": "a", "split": "train", "label": "y"},
    ]
    with pytest.raises(ValueError, match=r"no column 'image'\. They have img"):
        built(rows, tmp_path)
    dataset = built(rows, tmp_path, columns={"image": "img"}, ignore=9, class_names=["road", "car", "bus"])
    a, b = dataset
    assert (a.name, dataset.splits, dataset.node_class_names) == ("a", {"train": 1, "val": 1}, ["road", "car", "bus"])
    assert (b.y.tolist(), b.edge_label.tolist(), b.graph_y.tolist()) == ([1, 1, 0], [0, 0, 1, 1], [0])
    assert a.edge_mask.tolist() == [True, True, False, False]
    assert [dataset.overlaps(1, classes)[0].values.tolist() for classes in (False, True)] == [[5, 6], [0, 1]]


class HubDataset(list):
    """The parts of a Hugging Face dataset that a build uses."""

    column_names = ("image", "label")
    features = {"label": type("ClassLabel", (), {"names": ["zebra", "ant"]})}  # noqa: RUF012


def test_class_numbers_get_their_names_from_a_datasets_features(tmp_path):
    dataset = built(HubDataset({"image": Image.fromarray(FLAT), "label": label} for label in (1, -1)), tmp_path)
    assert (dataset.graph_classes, [graph.y.item() for graph in dataset]) == (["zebra", "ant"], [1, -100])


def test_class_names_reach_the_model_and_its_scores(tmp_path):
    names, pairs = ["red", "green", "blue", "yellow", "unseen"], [scene(seed) for seed in range(3)]
    sg.training.train("nodes", pairs, tmp_path, recipe=sg.Recipe(20), class_names=names, ignore=0, epochs=1, **QUICK)
    predictor = sg.Predictor.from_pretrained(tmp_path)
    assert (predictor.classes, predictor.class_names) == ([1, 2, 3, 4], names[1:])
    assert {"green", "blue"} <= sg.training.evaluate(tmp_path, pairs, split="all", progress=False)["iou"].keys()


def test_several_labels_and_numbers_are_learned(tmp_path):
    def row(seed):
        level, down = 0.3 + seed % 7 / 10, seed % 2
        labels = ["down"] * down + ["bright"] * (level > 0.65)
        return {"image": (level * stripes(seed, down)).astype(np.uint8), "tags": labels, "level": 1000 * level}

    rows, options = [row(seed) for seed in range(42)], QUICK | {"n_segments": 16, "epochs": 20, "batch_size": 12}
    for role, column in (("labels", "tags"), ("numbers", "level")):
        sg.training.train("graphs", rows, tmp_path / role, columns={role: column}, **options)
    tagger, regressor = (sg.Predictor.from_pretrained(tmp_path / role) for role in ("labels", "numbers"))
    assert [tagger(row(seed)["image"]) for seed in (55, 56)] == [["bright", "down"], []]
    errors = [abs(regressor(each["image"])["level"] - each["level"]) for each in rows]
    scores = sg.training.evaluate(tmp_path / "numbers", rows, split="all", columns={"numbers": "level"}, progress=False)
    assert scores["mae"] == pytest.approx(np.mean(errors), rel=1e-3)
    assert scores["r2"] > 0.8


def test_average_precision_by_hand():
    from spixgraph.training.tasks.graphs import _label_scores

    scores = _label_scores(torch.tensor([[3.0], [2.0], [-1.0], [-1.0]]), torch.tensor([[1.0], [0.0], [1.0], [0.0]]))
    assert (scores["mean_average_precision"], scores["macro_f1"]) == pytest.approx((0.75, 0.5))
