import base64
import io
import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import save, scene
from PIL import Image
from scipy.io import savemat

import spixgraph as sg
from spixgraph.datasets import GraphFolder
from spixgraph.datasets.layouts import open_layout
from spixgraph.datasets.layouts.rle import painted
from spixgraph.datasets.samples import Reading, content_stamp, mark

IMAGE, TRUTH = scene(0)
SIZE = {"height": 48, "width": 64}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def images(root, names):
    for name in names.split():
        save(root / name, IMAGE)


def load(sample):
    return pickle.loads(pickle.dumps(sample)).load(Reading())


def outcomes(source):
    """Each sample's split, or its error."""
    found = {}
    for sample in source:
        try:
            sample.stamp(), load(sample)
            found[sample.name] = sample.split
        except ValueError as error:
            found[sample.name] = f"! {error}"
    return found


def splits(source):
    return {name: outcome and outcome.split()[0] for name, outcome in outcomes(source).items()}


def only(source):
    (sample,) = source
    return load(sample)


def build(source, output, **options):
    return sg.datasets.build(source, output, n_segments=20, progress=False, **options)


def palette_mask(path, labels):
    path.parent.mkdir(parents=True, exist_ok=True)
    mask = Image.fromarray(labels)
    mask.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    mask.save(path)


def test_voc_has_its_splits_names_void_and_objects(tmp_path):
    home = tmp_path / "data/VOCdevkit/VOC2012"
    images(home / "JPEGImages", "a.jpg b.jpg c.jpg d.jpg boxes.jpg test.jpg")
    classes, objects = np.uint8([0, 15, 15, 255])[TRUTH], np.uint8([0, 1, 2, 255])[TRUTH]
    for name in "abc":
        palette_mask(home / f"SegmentationClass/{name}.png", classes)
        palette_mask(home / f"SegmentationObject/{name}.png", objects)
    for name, text in {"train": "a\r\nd\r\n", "val": "b", "trainval": "a\nb", "test": "test"}.items():
        write(home / f"ImageSets/Segmentation/{name}.txt", text)
    source = open_layout(home)
    assert list(splits(source).values()) == ["train", "val", "!", "!"]
    assert "boxes.jpg, test.jpg" in source.unused["JPEGImages/"]
    conventions, loaded = source.conventions, load(next(iter(source)))
    assert (conventions.label_names[15], conventions.palette[45:48], conventions.ignore) == (
        "person",
        [192, 128, 128],
        (255,),
    )
    assert np.array_equal(loaded.truths[0], classes) and len(np.unique(loaded.instances[TRUTH < 3])) == 3
    assert len(open_layout(tmp_path / "data")) == 4
    shutil.copytree(home, home.with_name("VOC2007"))
    with pytest.raises(ValueError, match=r"VOC2007.*Pass one"):
        open_layout(tmp_path / "data")


def test_a_model_with_its_own_class_names_scores_on_its_source(tmp_path):
    images(tmp_path / "voc/JPEGImages", "a.jpg b.jpg")
    for name, split in (("a", "train"), ("b", "val")):
        palette_mask(tmp_path / f"voc/SegmentationClass/{name}.png", np.uint8([0, 1, 15, 15])[TRUTH])
        write(tmp_path / f"voc/ImageSets/Segmentation/{split}.txt", name)
    options = {"recipe": sg.Recipe(9), "class_names": ["ground", "plane"], "epochs": 1, "variants": 1}
    sg.training.train("nodes", tmp_path / "voc", tmp_path / "model", progress=False, **options)
    scores = sg.training.evaluate(tmp_path / "model", tmp_path / "voc", progress=False)
    assert scores["iou"].keys() >= {"ground", "plane", "person"}


def test_cvat_gives_voc_its_own_classes_by_colour(tmp_path):
    colors = np.uint8([[0, 0, 0], [250, 50, 83], [2, 2, 2], [51, 221, 255]])
    lines = [f"class {label}:{red},{green},{blue}::" for label, (red, green, blue) in enumerate(colors)]
    write(tmp_path / "labelmap.txt", "\n".join(["# label:color_rgb:parts:actions", *lines]))
    write(tmp_path / "ImageSets/Segmentation/default.txt", "my.photo\nb\n")
    images(tmp_path / "JPEGImages", "my.photo.png b.png")
    save(tmp_path / "SegmentationClass/my.photo.png", colors[TRUTH])
    save(tmp_path / "SegmentationClass/b.png", colors[TRUTH] ^ np.uint8([0, 0, 64]))
    source = open_layout(tmp_path)
    assert splits(source) == {"JPEGImages/b.png": "!", "JPEGImages/my.photo.png": None}
    assert np.array_equal(load(list(source)[1]).truths[0], TRUTH) and source.conventions.label_names[3] == "class 3"


def test_sbd_gives_lrgb_half_of_its_val_as_test(tmp_path):
    home = tmp_path / "benchmark_RELEASE/dataset"
    for name in "abcdef":
        images(home / "img", f"{name}.jpg")
        for folder in ("cls", "inst"):
            (home / folder).mkdir(exist_ok=True)
            savemat(home / folder / f"{name}.mat", {f"GT{folder}": {"Segmentation": TRUTH}})
    write(home / "train.txt", "a\n"), write(home / "val.txt", "\n".join("bcdef"))
    assert list(splits(open_layout(tmp_path)).values()) == ["train", *["val"] * 5]
    source = open_layout(tmp_path, layout="lrgb")
    assert sorted(splits(source).values()) == ["test", "test", "test", "train", "val", "val"]
    assert np.array_equal(load(next(iter(source))).truths[0], TRUTH) and len(source.conventions.label_names) == 21


def test_cityscapes_has_19_classes_and_no_test_labels(tmp_path):
    for split in ("train", "val", "test"):
        start = f"{split}/ulm/ulm_{len(split):06}_{ord(split[1]):06}"
        images(tmp_path, f"leftImg8bit_trainvaltest/leftImg8bit/{start}_leftImg8bit.png")
        maps = tmp_path / "gtFine_trainvaltest/gtFine"
        save(maps / f"{start}_gtFine_labelIds.png", np.uint8([7, 26, 26, 4])[TRUTH])
        save(maps / f"{start}_gtFine_instanceIds.png", np.uint16([7, 26001, 26, 4])[TRUTH])
        save(maps / f"{start}_gtFine_color.png", IMAGE)
    source = open_layout(tmp_path)
    assert list(splits(source).values()) == ["train", "val"] and len(source.unused) == 1
    loaded = load(next(iter(source)))
    assert np.array_equal(loaded.truths[0], np.array([0, 13, 13, 255])[TRUTH])
    assert np.array_equal(loaded.instances, np.array([7, 26001, -100, 4])[TRUTH])
    assert (len(source.conventions.label_names), source.conventions.label_names[13]) == (19, "car")


def box(left, top, right, bottom):
    return [[left, top, right, top, right, bottom, left, bottom]]


def coco(names, *outlines, categories=({"id": 3, "name": "cat"}, {"id": 7, "name": "dog"}), **extra):
    """Every image has all the outlines."""
    listed = [{"id": number, "file_name": name, **SIZE} for number, name in enumerate(names.split())]
    objects = [
        {"id": number, "image_id": each["id"], "category_id": categories[-1]["id"], "segmentation": outline, **extra}
        for each in listed
        for number, outline in enumerate(outlines or [box(4, 4, 30, 30)])
    ]
    return {"images": listed, "annotations": objects, "categories": categories}


def assert_equals_pycocotools(file, source):
    oracle = pytest.importorskip("pycocotools.coco").COCO(file)
    ids = {each["file_name"]: key for key, each in oracle.imgs.items()}
    for sample in source:
        loaded = load(sample)
        classes, instances = np.zeros((2, *loaded.image.shape[:2]), int)
        objects = [(each, oracle.annToMask(each) > 0) for each in oracle.imgToAnns[ids[sample.name.split("/")[-1]]]]
        order = sorted(enumerate(objects, 1), key=lambda each: (not each[1][0].get("iscrowd"), -each[1][1].sum()))
        for number, (each, inside) in order:
            classes[inside], instances[inside] = each["category_id"], -100 if each.get("iscrowd") else number
        assert np.array_equal(loaded.truths[0], classes) and np.array_equal(loaded.instances, instances)


@pytest.mark.filterwarnings("ignore:__array__ implementation")
class TestCoco:
    @pytest.fixture(autouse=True)
    def masks(self):
        return pytest.importorskip("pycocotools.mask")

    def test_masks_equal_ann_to_mask(self, tmp_path, masks):
        random = np.random.default_rng(0)
        compressed = masks.encode(np.asfortranarray(TRUTH == 1, np.uint8))
        outlines = [random.uniform(-9, 70, (2, 10)).round(2).tolist() for _ in range(6)]
        outlines += [compressed | {"counts": compressed["counts"].decode()}]
        content = coco("a.png", *outlines, {"size": [48, 64], "counts": [100, 2000, 972]})
        content["annotations"][-1] |= {"iscrowd": 1, "category_id": 3}
        images(tmp_path, "a.png")
        assert_equals_pycocotools(write(tmp_path / "all.json", content), open_layout(tmp_path))

    def test_real_masks_equal_ann_to_mask(self, real_data):
        file = real_data / "COCO/annotations/instances_train2017.json"
        source = open_layout(file)
        assert len(source) == 50 and len(source.conventions.label_names) == 81
        assert_equals_pycocotools(file, source)

    @pytest.mark.parametrize(
        ("file", "folder"),
        [
            ("annotations/instances_{}2017.json", "{}2017"),
            ("annotations/instances_{}2017.json", "images/{}2017"),
            ("{}/_annotations.coco.json", "{}"),
            ("annotations/instances_{}.json", "images/{}"),
            ("{}.json", "photos_{}"),
        ],
    )
    def test_layouts_give_splits(self, tmp_path, file, folder):
        for split in ("train", "val"):
            images(tmp_path, f"{folder.format(split)}/a.png")
            write(tmp_path / file.format(split), coco("a.png"))
        assert splits(open_layout(tmp_path)) == {f"{folder.format(each)}/a.png": each for each in ("train", "val")}
        alone = open_layout(tmp_path / folder.format("val"), tmp_path / file.format("val"))
        assert splits(alone) == {"a.png": None}

    def test_every_image_is_named_and_none_leaks(self, tmp_path):
        images(tmp_path, "images/a.png images/b.png images/stray.png test2017/c.png")
        write(tmp_path / "annotations/instances_train.json", coco("a.png b.png gone.png"))
        write(tmp_path / "annotations/instances_test.json", coco("b.png"))
        write(tmp_path / "annotations/instances_val.json", coco("not_downloaded.png"))
        write(tmp_path / "annotations/captions_train.json", coco("a.png", None))
        source = open_layout(tmp_path)
        assert splits(source) == {"images/a.png": "train", "images/b.png": "test", "images/stray.png": "!"}
        assert len(source.unused) == 4 and "gone.png" in source.unused["annotations/instances_train.json"]
        assert splits(open_layout(tmp_path / "annotations/instances_test.json")) == {"b.png": None}

    @pytest.mark.parametrize(
        ("categories", "names"),
        [
            ([(0, "pets", "none"), (1, "cat", "pets")], {0: "background", 1: "cat"}),
            ([(0, "dog", ""), (1, "cat", "")], {0: "background", 1: "dog", 2: "cat"}),
        ],
    )
    def test_category_0_is_never_the_background_by_accident(self, tmp_path, categories, names):
        images(tmp_path, "a.png")
        categories = [dict(zip(("id", "name", "supercategory"), each, strict=True)) for each in categories]
        source = open_layout(write(tmp_path / "a.json", coco("a.png", categories=categories)))
        assert source.conventions.label_names == names and names[only(source).truths[0].max()] == "cat"

    def test_files_that_number_their_categories_differently_agree_by_name(self, tmp_path):
        for split, order in (("train", ("cat", "dog")), ("val", ("dog", "cat"))):
            images(tmp_path, f"{split}/a.png")
            categories = [{"id": number, "name": name} for number, name in enumerate(order, 1)]
            write(tmp_path / split / "a.json", coco("a.png", categories=categories))
        assert [load(each).truths[0].max() for each in open_layout(tmp_path)] == [2, 1]

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            ({"segmentation": []}, "no segmentation"),
            ({"segmentation": [[1, 2, 3, 4, 5]]}, "5 numbers"),
            ({"segmentation": box(0, 0, 1e12, 5)}, "far outside"),
            ({"segmentation": "x"}, "neither polygons nor RLE"),
            ({"segmentation": {"size": [64, 48], "counts": [3072]}}, "RLE of"),
            *(({"segmentation": {"size": [48, 64], "counts": each}}, "add up") for each in ([9], "55", "ooo", "ooo1")),
            ({"category_id": 9}, "category 9"),
        ],
    )
    def test_a_bad_annotation_fails_its_own_image(self, tmp_path, change, message):
        images(tmp_path, "a.png b.png")
        content = coco("a.png b.png")
        content["annotations"][0] |= change
        found = outcomes(open_layout(write(tmp_path / "a.json", content)))
        assert message in found["a.png"] and found["b.png"] is None

    def test_lrgb_tests_on_val_and_takes_its_own_from_train(self, tmp_path):
        for split, names in (("train", [f"{number}.png" for number in range(24)]), ("val", ["v.png"])):
            images(tmp_path / f"{split}2017", " ".join(names))
            write(tmp_path / f"annotations/instances_{split}2017.json", coco(" ".join(names)))
        found = [each.split for each in open_layout(tmp_path, layout="lrgb")]
        assert (found.count("train"), found.count("val"), found[-1]) == (23, 1, "test")

    def test_accents_may_be_composed_or_not(self, tmp_path):
        images(tmp_path, "caf\u00e9.png the\u0301.png")
        assert len(outcomes(open_layout(write(tmp_path / "a.json", coco("cafe\u0301.png th\u00e9.png"))))) == 2

    def test_annotations_follow_an_exif_rotation(self, tmp_path):
        (exif := Image.Exif())[274] = 6
        Image.fromarray(IMAGE).save(tmp_path / "a.jpg", exif=exif)
        images(tmp_path, "b.jpg")
        save(tmp_path / "c.jpg", np.rot90(IMAGE))
        source = open_layout(write(tmp_path / "a.json", coco("a.jpg b.jpg c.jpg")))
        turned, plain, _ = source
        assert np.array_equal(load(turned).instances, np.rot90(load(plain).instances, -1))
        assert "were drawn on an image of" in outcomes(source)["c.jpg"]

    def test_an_edit_rebuilds_only_its_image_and_a_copy_is_known(self, tmp_path):
        images(tmp_path / "data", "a.png b.png")
        file = write(tmp_path / "data/a.json", content := coco("a.png b.png"))
        assert build(file.parent, tmp_path / "graphs").built == 2
        content["annotations"][0]["segmentation"] = box(0, 0, 64, 48)
        write(file, json.dumps(content, indent=2))
        report = build(file.parent, tmp_path / "graphs")
        assert (report.built, report.kept) == (1, 1) and GraphFolder(tmp_path / "graphs")[0].y.unique().tolist() == [2]
        copy = shutil.copytree(file.parent, tmp_path / "copy")
        for ours, theirs in zip(open_layout(file.parent), open_layout(copy), strict=True):
            assert (mark(ours.stamp()), content_stamp(ours)) == (mark(theirs.stamp()), content_stamp(theirs))

    def test_label_maps_win_unless_the_layout_is_named(self, tmp_path):
        images(tmp_path, "images/a.png")
        save(tmp_path / "masks/a.png", TRUTH)
        write(tmp_path / "a.json", coco("a.png"))
        assert [open_layout(tmp_path, layout=each).conventions.layout for each in (None, "coco")] == ["folders", "coco"]

    def test_reading_imports_no_torch(self, tmp_path):
        images(tmp_path, "a.png")
        code = (
            "import sys; from spixgraph.datasets import layouts, samples;"
            "[each.load(samples.Reading()) for each in layouts.open_layout(sys.argv[1])];"
            "assert 'torch' not in sys.modules"
        )
        subprocess.run([sys.executable, "-c", code, write(tmp_path / "a.json", coco("a.png"))], check=True)


def test_painting_keeps_large_labels_and_object_numbers():
    classes, instances = painted((2, 1), [(np.array([1, 1]), 70_000, 40_000)])
    assert (classes.tolist(), instances.tolist()) == ([[0], [70_000]], [[0], [40_000]])


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycocotools.mask", None)
    with pytest.raises(ImportError, match=r"\.\[coco\]"):
        open_layout(write(tmp_path / "a.json", coco("a.png")))


def embedded(array):
    Image.fromarray(array).save(stream := io.BytesIO(), "PNG")
    return base64.b64encode(stream.getvalue()).decode()


def shape(kind, *points, label="cat", **extra):
    return {"label": label, "points": points, "shape_type": kind, **extra}


@pytest.mark.parametrize(
    ("drawn", "pixels"),
    [
        (shape("rectangle", (19, 14), (10, 10)), 50),
        (shape("polygon", (10, 10), (19, 10), (19, 19)), 55),
        (shape("oriented_rectangle", (20, 10), (25, 15), (20, 20), (15, 15)), 61),
        (shape("circle", (20, 20), (23, 24)), 97),
        (shape("point", (20, 20)), 97),
        (shape("line", (10, 20), (29, 20)), 200),
        (shape("linestrip", (10, 20), (20, 20), (29, 20)), 200),
        (shape("mask", (62, 3), (65, 6), mask=embedded(np.eye(4, dtype=np.uint8))), 2),
    ],
)
def test_labelme_draws_every_shape(tmp_path, drawn, pixels):
    write(tmp_path / "a.json", {"shapes": [drawn], "imagePath": "gone.png", "imageData": embedded(IMAGE)})
    loaded = only(open_layout(tmp_path))
    assert np.array_equal(loaded.image, IMAGE) and loaded.truths[0].sum() == pixels


def test_labelme_groups_paths_and_faults(tmp_path):
    images(tmp_path, "train/images/a.png train/b.png train/c.png train/d.png")
    shapes = [shape("rectangle", (x, 0), (x + 9, 9), group_id=group) for x, group in ((0, 5), (10, 5), (20, None))]
    shapes += [shape("rectangle", (30, 0), (39, 9), label="__ignore__")]
    write(tmp_path / "train/json/a.json", {"shapes": shapes, "imagePath": "..\\images\\a.png"})
    write(tmp_path / "train/b.json", '{"shapes": [{"lab')
    write(tmp_path / "train/c.json", {"shapes": [shape("polygon", (0, 0))], "imagePath": "d.png"})
    source = open_layout(tmp_path)
    assert splits(source) == dict.fromkeys(("train/b.png", "train/c.png", "train/d.png"), "!") | {
        "train/images/a.png": "train"
    }
    loaded = load(list(source)[-1])
    assert loaded.truths[0][0, :50:10].tolist() == [1, 1, 1, -100, 0]
    assert loaded.instances[0, :30:10].tolist() == [1, 1, 3]


@pytest.mark.parametrize(
    ("folder", "settings"),
    [
        ("{}/images", "train: ../train/images\nval: ../val/images\ntest: ../test/images\nnames: ['no', 'dog']"),
        ("images/{}", "path: ../datasets/x\ntrain: images/train\nval: [images/val]\nnames:\n  0: no\n  1: dog"),
        ("images/{}", "train: C:\\data\\images\\train\nval: list.txt\nnames: [no, dog]"),
    ],
)
def test_yolo_has_the_splits_and_names_of_its_yaml(tmp_path, folder, settings):
    train, val = folder.format("train"), folder.format("val")
    images(tmp_path, f"{train}/a.png {train}/empty.png {val}/b.png {val}/box.png")
    polygons = "1 0.25 0.25 0.5 0.25 0.5 0.5 0.25 0.5\n0 0 0 1 0 1 1 0 1\n"
    for name, text in ((f"{train}/a", polygons), (f"{val}/b", polygons), (f"{val}/box", "0 0.5 0.5 0.1 0.1")):
        write(tmp_path / f"{name.replace('images', 'labels')}.txt", text)
    write(tmp_path / "list.txt", f"./{val}/b.png\ndata/{val}/box.png\n")
    for source in map(open_layout, (write(tmp_path / "data.yaml", settings), tmp_path)):
        assert list(splits(source).values()) == ["train", "train", "val", "!"]
        assert source.conventions.label_names == {0: "background", 1: "no", 2: "dog"}
        drawn, empty, *_ = source
        assert np.bincount(load(drawn).truths[0].ravel()).tolist() == [0, 48 * 64 - 13 * 17, 13 * 17]
        assert not load(empty).truths[0].any()


def test_yaml_runs_no_code(tmp_path):
    images(tmp_path, "a.png")
    write(tmp_path / "a.txt", "0 0 0 1 0 1 1")
    open_layout(write(tmp_path / "data.yaml", f"names: !!python/object/apply:os.mkdir ['{tmp_path}/ran']"))
    assert not (tmp_path / "ran").exists()


def rows(root, text, **columns):
    images(root, "photos/a.png photos/b.png photos/c.png")
    return open_layout(write(root / "list.csv", text), columns=columns)


def test_a_manifest_gives_masks_splits_and_classes(tmp_path):
    save(tmp_path / "maps/a.png", TRUTH)
    text = "Image,mask,split,class\nphotos\\a.png,maps/a.png,Training,cat\nb,maps/a.png,valid,dog\nx.png,,test,\n"
    source = rows(tmp_path, text)
    assert splits(source) == {"photos/a.png": "train", "photos/b.png": "val", "x.png": "!"}
    assert [each.graph_class for each in source] == ["cat", "dog", None] and "c.png" in source.unused["photos/"]
    assert np.array_equal(load(next(iter(source))).truths[0], TRUTH)


@pytest.mark.parametrize(
    ("text", "columns", "expected"),
    [
        ("image,labels\na.png,sea;traffic light\nb.png,", {}, [("sea", "traffic light"), ()]),
        ("image,labels\na.png,\"['x', 'y']\"\nb.png,[]", {}, [("x", "y"), ()]),
        ("id,x,y\na,1,0\nb,TRUE,1", {"image": "id", "labels": ["x", "y"]}, [("x",), ("x", "y")]),
        (
            "\ufeffMy table\n\nimage;age\r\na.png;1,5\r\n;\r\nb.png;1,234",
            {"numbers": "age"},
            [{"age": 1.5}, {"age": 1.234}],
        ),
        ("image\tage\tlabel\na.png\t-2e3\tx\nb.png\tNA", {"numbers": "Age"}, [{"age": -2000.0}, {"age": np.nan}]),
    ],
)
def test_a_manifest_gives_labels_and_numbers(tmp_path, text, columns, expected):
    np.testing.assert_equal([each.graph_class for each in rows(tmp_path, text, **columns)], expected)


def test_a_manifest_without_masks_takes_those_of_the_folders(tmp_path):
    images(tmp_path, "images/a.png images/b.png")
    save(tmp_path / "masks/a.png", TRUTH)
    file = write(tmp_path / "manifest.csv", "image,split\na.png,test\nb.png,train")
    for source in (open_layout(tmp_path), open_layout(file)):
        assert splits(source) == {"images/a.png": "test", "images/b.png": "!"} and not source.unused
        assert np.array_equal(load(next(iter(source))).truths[0], TRUTH)


def test_a_manifest_never_trains_on_a_test_image(tmp_path):
    text = "id,image,split\n1,a.png,train\n2,photos/a.png,test\n3,b.png,train\n4,c.png,"
    assert splits(rows(tmp_path, text, name="id")) == {"1": "test", "2": "test", "3": "train", "4": "!"}


def test_a_bad_row_fails_alone(tmp_path):
    found = outcomes(rows(tmp_path, 'image,age\na.png,"1,234"\nb.png,1,5\nc.png,2', numbers="age"))
    assert [each and each[:28] for each in found.values()] == [
        "! line 2 of list.csv: age is",
        "! line 3 of list.csv: it has",
        None,
    ]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("id,label\na,x", {}, "--column image=NAME"),
        ("image,label,class\na,x,y", {}, "--column label=label"),
        ("image,labels\na,x y", {}, "one label or several"),
        ("image,x\na,1", {"numbers": "y"}, "needs one column 'y'.*image, x"),
        ("image,x\na,1", {"age": "x"}, "The roles are"),
    ],
)
def test_an_ambiguous_manifest_is_refused(tmp_path, text, columns, message):
    with pytest.raises(ValueError, match=message):
        rows(tmp_path, text, **columns)


class TestVectors:
    @pytest.fixture(autouse=True)
    def libraries(self):
        self.raw, self.shapely, self.rasterio, self.warp = map(
            pytest.importorskip, ("pyogrio.raw", "shapely", "rasterio", "rasterio.warp")
        )
        self.grid = self.rasterio.Affine(10, 0, 500000, 0, -10, 4000000)

    def raster(self, path, array):
        path.parent.mkdir(exist_ok=True)
        options = {"count": len(array), "dtype": "uint8", "crs": "EPSG:32615", "transform": self.grid, **SIZE}
        with self.rasterio.open(path, "w", "GTiff", **options) as file:
            file.write(array)

    def vectors(self, path, crs="EPSG:32615", field="class", shift=0):
        """A point on a forest with a hole, in pixels."""
        shapely = self.shapely
        shapes = [shapely.Point(5.5, 5.5), shapely.box(2, 2, 30, 20) - shapely.box(10, 10, 12, 12)]

        def placed(xy):
            return np.column_stack(
                self.warp.transform("EPSG:32615", crs, *((xy + shift) * (10, -10) + (500000, 4000000)).T)
            )

        path.parent.mkdir(exist_ok=True)
        wkb, classes = shapely.to_wkb(shapely.transform(shapes, placed)), np.array(["well", "forest"], object)
        self.raw.write(path, wkb, [classes], [field], crs=crs, geometry_type="Unknown")
        return path

    @pytest.mark.parametrize(("name", "crs"), [("gpkg", "EPSG:32615"), ("geojson", "EPSG:4326"), ("fgb", "EPSG:3857")])
    def test_any_projection_labels_what_it_covers(self, tmp_path, name, crs):
        self.raster(tmp_path / "data/scene.tif", IMAGE.transpose(2, 0, 1))
        file = self.vectors(tmp_path / f"labels/a.{name}", crs)
        expected = np.full((48, 64), -100)
        expected[2:20, 2:30], expected[10:12, 10:12], expected[5, 5] = 1, -100, 2
        for rasters, masks in (("data", file), ("data", file.parent), ("data/scene.tif", file), (".", None)):
            source = open_layout(tmp_path / rasters, masks)
            assert np.array_equal(only(source).truths[0], expected)
            assert source.conventions.label_names == {1: "forest", 2: "well"}

    def test_the_label_raster_is_no_image_and_faults_are_named(self, tmp_path):
        self.raster(tmp_path / "scene.tif", IMAGE.transpose(2, 0, 1))
        self.raster(tmp_path / "plots.tif", TRUTH[None])
        images(tmp_path, "preview.png")
        file = self.vectors(tmp_path / "plots.gpkg", field="kind")
        assert open_layout(tmp_path).conventions.layout == "folders"
        with pytest.raises(ValueError, match="kind with --column label=NAME"):
            open_layout(tmp_path, file)
        source = open_layout(tmp_path, columns={"label": "kind"})
        assert splits(source) == {"preview.png": "!", "scene.tif": None} and "plots.tif" in source.unused["./"]
        with pytest.raises(ValueError, match="Check the projections"):
            open_layout(tmp_path / "scene.tif", self.vectors(tmp_path / "far.gpkg", shift=500))

    def test_landsat_has_the_labels_of_its_own_raster(self, real_data):
        classes = only(open_layout(real_data / "Landsat", columns={"label": "id"})).truths[0]
        assert np.array_equal(classes.clip(0), sg.read_labels(real_data / "Landsat/training_data.gtif"))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"layout": "kitti"}, "Pass one of folders"), ({"columns": {"label": "x"}}, "--column goes with")],
)
def test_options_that_do_not_fit_are_refused(tmp_path, options, message):
    images(tmp_path, "a.png")
    with pytest.raises(ValueError, match=message):
        open_layout(tmp_path, **options)
