import random
import re
from pathlib import Path

import pytest
from helpers import save, scene, scene_folder

import spixgraph as sg
from spixgraph.datasets import GraphFolder
from spixgraph.datasets.folders import FolderSource
from spixgraph.datasets.layouts import open_layout
from spixgraph.datasets.naming import split_of
from spixgraph.datasets.samples import BadSample, FileSample


def build(images, output, **options):
    return sg.datasets.build(images, output, n_segments=20, progress=False, **options)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "graphs"


def test_folders_give_splits_and_classes(tmp_path, out):
    for name in ("Train/dog/a.png", "Train/cat/deep/a.png", "valid/dog/a.jpg", "valid/dog/a.png", "test/é b.JPG"):
        save(tmp_path / "pets" / name, scene(0)[0])
    build(tmp_path / "pets", out)
    assert GraphFolder(out).graph_classes == ["cat", "dog"]
    assert [[graph.y.item() for graph in GraphFolder(out, split)] for split in ("train", "val", "test")] == [
        [0, 1],
        [1, 1],
        [-100],
    ]


def test_each_split_may_hold_its_own_images_and_masks(tmp_path, out):
    scene_folder(tmp_path / "data" / "train", 2, "field")
    scene_folder(tmp_path / "data" / "val", 1, "road")
    build(tmp_path / "data", out)
    graph = GraphFolder(out, "val")[0]
    assert (graph.name, graph.graph_y.tolist(), len(graph.y)) == ("val/road/000.png", [1], graph.num_nodes)


def test_a_split_with_another_name_is_built_too(tmp_path, out):
    for split in ("train", "dev"):
        scene_folder(tmp_path / "data" / split, 1)
    build(tmp_path / "data", out)
    assert (GraphFolder(out).splits, GraphFolder(out).graph_classes) == ({"dev": 1, "train": 1}, [])


def expand(pattern):
    """The paths of a pattern with braces, as in a shell. Spaces separate patterns, and `+` stands for a space."""
    if not (braces := re.search(r"\{([^{}]*)\}", pattern)):
        return [pattern.replace("+", " ")]
    parts = (pattern[: braces.start()] + each + pattern[braces.end() :] for each in braces[1].split(","))
    return [path for part in parts for path in expand(part)]


def make(root, patterns, text=""):
    for pattern in patterns.split():
        for path in expand(pattern):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text)
    return root


def read(root, **options):
    """Each sample as `name split class map`, or as `name split !` if it is bad."""
    lines = set()
    for each in open_layout(root, **options):
        if isinstance(each, BadSample):
            parts = [each.name, each.split, "!"]
        else:
            parts = [each.name, each.split, each.graph_class, each.truth and Path(each.truth).relative_to(root)]
        lines.add(re.sub("( -)+$", "", " ".join(str(part or "-").replace(" ", "+") for part in parts)))
    return lines


def lines(text):
    return {line.strip() for line in text.split(";")}


@pytest.mark.parametrize(
    ("split", "names"),
    [
        ("train", "train Training Train+Set train2017 trainval trainA imagesTr seg_train trainannot X_train"),
        ("val", "val valid Validation val2017 eval valset validation_data"),
        ("test", "test TEST testing testA testa test_images imagesTs holdout held-out test-dev2017 ISIC_Test_v2_Data"),
        (None, "testudo contest latest train_station test_tube trains valley interval invalid ts train_test_split"),
    ],
)
def test_the_split_that_a_name_plainly_means(split, names):
    assert {name: split_of(name.replace("+", " ")) for name in names.split()} == dict.fromkeys(names.split(), split)


SPLITS_AND_CLASSES = {
    "a.jpg more/b.png README.md test_001.png": "a.jpg; more/b.png - more; test_001.png",
    "cats/deep/a.jpg": "cats/deep/a.jpg - cats",
    "{cat/train,cat/test,dog/train}/a.jpg": (
        "cat/train/a.jpg train cat; cat/test/a.jpg test cat; dog/train/a.jpg train dog"
    ),
    "images/{train,test}2017/a.jpg": "images/train2017/a.jpg train; images/test2017/a.jpg test",
    "pets/{Train+Set,holdout}/a.jpg": "pets/Train+Set/a.jpg train; pets/holdout/a.jpg test",
    "pets/{cat,dog}/a.jpg": "pets/cat/a.jpg - cat; pets/dog/a.jpg - dog",
    "pets/{train,test}/cat/a.jpg": "pets/train/cat/a.jpg train cat; pets/test/cat/a.jpg test cat",
    "seg_train/seg_train/sea/1.jpg seg_test/seg_test/sea/1.jpg seg_pred/seg_pred/1.jpg": (
        "seg_train/seg_train/sea/1.jpg train sea; seg_test/seg_test/sea/1.jpg test sea;seg_pred/seg_pred/1.jpg seg_pred"
    ),
    "cars_train/cars_train/a.jpg cars_test/a.jpg": "cars_train/cars_train/a.jpg train; cars_test/a.jpg test",
    "train/train/a.jpg test1/test1/a.jpg": "train/train/a.jpg train; test1/test1/a.jpg test",
    "{train,test}_{cats,dogs}/a.jpg": (
        "train_cats/a.jpg train cats; train_dogs/a.jpg train dogs; test_cats/a.jpg test cats; test_dogs/a.jpg test dogs"
    ),
    "{train_station,test_tube}/a.jpg": "train_station/a.jpg - train_station; test_tube/a.jpg - test_tube",
    "{train,car,test_tube}/a.jpg": "train/a.jpg - train; car/a.jpg - car; test_tube/a.jpg - test_tube",
    "train/{train,car}/a.jpg test/train/a.jpg": (
        "train/train/a.jpg train train; train/car/a.jpg train car; test/train/a.jpg test train"
    ),
    "{train,train_station,test_tube}/a.jpg": (
        "train/a.jpg - train; train_station/a.jpg - train_station; test_tube/a.jpg - test_tube"
    ),
    "{cats,cats_test}/a.jpg": "cats/a.jpg - cats; cats_test/a.jpg test cats",
    "{manual,automatic}/0.png": "manual/0.png - manual; automatic/0.png - automatic",
    "{mask,helmet}/0.jpg": "mask/0.jpg - mask; helmet/0.jpg - helmet",
    "{valid,invalid}/a.jpg": "valid/a.jpg - valid; invalid/a.jpg - invalid",
    "train/{cat,test,val}/a.jpg": "train/cat/a.jpg train cat; train/test/a.jpg test; train/val/a.jpg val",
    "{cat,test}/a.jpg": "cat/a.jpg - cat; test/a.jpg test",
    "{train,trainval,val}/a.jpg": "train/a.jpg train; trainval/a.jpg trainval; val/a.jpg val",
    "{training,validation,evaluation}/a.jpg": "training/a.jpg train; validation/a.jpg val; evaluation/a.jpg test",
    "train/a.jpg preview.png": "train/a.jpg train; preview.png - !",
    "{mask,no_mask}/0.png": "mask/0.png - mask; no_mask/0.png - no_mask",
    "{with,without}_mask/0.png": "with_mask/0.png - with_mask; without_mask/0.png - without_mask",
    "mask/m.jpg helmet/h.jpg": "mask/m.jpg - mask; helmet/h.jpg - helmet",
    "{gas_mask,cat,dog}/0.jpg": "gas_mask/0.jpg - gas_mask; cat/0.jpg - cat; dog/0.jpg - dog",
    "{photos,drawings}/0.jpg": "photos/0.jpg - photos; drawings/0.jpg - drawings",
    "{a,b,face,face_mask}.jpg": "a.jpg; b.jpg; face.jpg; face_mask.jpg",
    "a.jpg b.psd test/c.CR2 model.h5": "a.jpg; b.psd - !; test/c.CR2 test !",
}
PAIRS = {
    "images/a.jpg masks/a.png": "a.jpg - - masks/a.png",
    "image/a.jpg mask/a.png": "a.jpg - - mask/a.png",
    "wrap/deep/images/a.jpg wrap/deep/gt/a.png": "wrap/deep/a.jpg - - wrap/deep/gt/a.png",
    "data/images/val/cat/a.jpg data/labels/val/cat/a.png": "val/cat/a.jpg val cat data/labels/val/cat/a.png",
    "{images,masks}/{mask,cat}/a.png": "mask/a.png - mask masks/mask/a.png; cat/a.png - cat masks/cat/a.png",
    "xrays/a.png Ground+Truth/a.png": "xrays/a.png - - Ground+Truth/a.png",
    "photos/a.jpg outlines/a_mask.png": "photos/a.jpg - - outlines/a_mask.png",
    "a.jpg masks/a.png": "a.jpg - - masks/a.png",
    "{cat,dog,masks/cat,masks/dog}/a.png": "cat/a.png - cat masks/cat/a.png; dog/a.png - dog masks/dog/a.png",
    "x.jpg x_mask.png y.jpg z_mask.png": "x.jpg - - x_mask.png; y.jpg - !",
    "valid/x.rf.1{.jpg,_mask.png}": "valid/x.rf.1.jpg val - valid/x.rf.1_mask.png",
    "1_sat.jpg 1_mask.png": "1_sat.jpg - - 1_mask.png",
    "{p,q}/{image,mask}.png": "p/image.png - - p/mask.png; q/image.png - - q/mask.png",
    "images/img_1.png masks/mask_1.png": "img_1.png - - masks/mask_1.png",
    "images/a.jpg masks/{a,a_mask,b}.png": "a.jpg - - masks/a.png",
    "images/a.jpg masks/a.{png,tif}": "a.jpg - !",
    "images/a.jpg masks/a.png a.jpg extra/b.jpg": "a.jpg - - masks/a.png; ./a.jpg - !; extra/b.jpg - !",
    "images/a.jpg masks/a.png test/a.jpg": "a.jpg - - masks/a.png; test/a.jpg test !",
    "images/{train,test}/a.jpg masks/a.png": "images/train/a.jpg train !; images/test/a.jpg test !",
    "site1/{images,masks}/a.png site2/{images,mask}/a.png site3/images/a.png": (
        "site1/a.png - - site1/masks/a.png; site2/a.png - - site2/mask/a.png; site3/images/a.png - !"
    ),
    "{train,trainannot,test,testannot}/a.png": (
        "train/a.png train - trainannot/a.png; test/a.png test - testannot/a.png"
    ),
    "train/a.png train_labels/a_L.png test/b.png": "train/a.png train - train_labels/a_L.png; test/b.png test !",
    "images{Tr,Ts}/c_1_0000.png labelsTr/c_1.png": (
        "imagesTr/c_1_0000.png train - labelsTr/c_1.png; imagesTs/c_1_0000.png test !"
    ),
    "ISIC_Task1-2_Test_Input/I_1.jpg ISIC_Task1_Test_GroundTruth/I_1_segmentation.png": (
        "ISIC_Task1-2_Test_Input/I_1.jpg test - ISIC_Task1_Test_GroundTruth/I_1_segmentation.png"
    ),
    "DUTS-TR/DUTS-TR-{Image,Mask}/a.png DUTS-TE/DUTS-TE-{Image,Mask}/a.png": (
        "DUTS-TR/DUTS-TR-Image/a.png train - DUTS-TR/DUTS-TR-Mask/a.png;"
        "DUTS-TE/DUTS-TE-Image/a.png test - DUTS-TE/DUTS-TE-Mask/a.png"
    ),
    "nut/{train/good,test/bent}/0.png nut/ground_truth/bent/0_mask.png": (
        "nut/train/good/0.png train !; nut/test/bent/0.png test bent nut/ground_truth/bent/0_mask.png"
    ),
    "images/a.jpg masks/a.png labels/a.txt": "a.jpg - - masks/a.png",
}


@pytest.mark.parametrize(("tree", "samples"), (SPLITS_AND_CLASSES | PAIRS).items(), ids=[*SPLITS_AND_CLASSES, *PAIRS])
def test_trees_as_they_unpack(tmp_path, tree, samples):
    assert read(make(tmp_path, tree)) == lines(samples)


@pytest.mark.parametrize(
    ("tree", "images", "masks", "samples"),
    [
        (
            "a/{x.jpg,y.jpg} b/{x_mask,y_segmentation}.png",
            "a",
            "b",
            {"x.jpg": "x_mask.png", "y.jpg": "y_segmentation.png"},
        ),
        ("a/x.jpg a/x_mask.png", "a", "a", {"x.jpg": "x_mask.png"}),
        ("{images,masks,gt}/x.png", ".", "gt", {"x.png": "x.png"}),
        ("a/x.jpg b/{x,y}.png", "a", "b", {"x.jpg": "x.png"}),
        (
            "training/{images/21_training.tif,1st_manual/21_manual1.gif,mask/21_training_mask.gif} "
            "test/{images/01_test.tif,1st_manual/01_manual1.gif,2nd_manual/01_manual2.gif}",
            ".",
            "test/1st_manual",
            {"training/21_training.tif": "21_manual1.gif", "test/01_test.tif": "01_manual1.gif"},
        ),
    ],
)
def test_masks_that_the_user_names(tmp_path, tree, images, masks, samples):
    source = FolderSource(make(tmp_path, tree) / images, tmp_path / masks)
    assert {each.name: Path(each.truth).name if isinstance(each, FileSample) else None for each in source} == samples


@pytest.mark.parametrize(
    ("tree", "text", "message"),
    [
        ("{images,masks,labels}/a.png", "", "could both hold the label maps.*--masks"),
        ("training/{images,1st_manual,mask}/a.png", "", "could both hold the label maps.*--masks"),
        ("{xrays,masks}/0.png", "", "label maps or be a class.*xrays with --masks"),
        ("images/a.jpg outlines/a.png", "", "images with --masks .*outlines"),
        ("{train,test,car,boat}/a.png", "", "may be a split, or a class"),
        ("{JPEGImages,Annotations}/bear/0.png ImageSets/val.txt", "", "DAVIS.*--masks .*Annotations"),
        ("train/{images/a.jpg,labels/a.txt}", "3 0.5 0.5 0.25 1\n", "YOLO"),
        ("a.{jpg,xml}", "<annotation><object>", "Pascal VOC"),
    ],
)
def test_a_refusal_names_the_cause_and_the_way_out(tmp_path, tree, text, message):
    with pytest.raises(ValueError, match=message):
        open_layout(make(tmp_path, tree, text))


def test_other_text_files_define_no_layout(tmp_path):
    assert read(make(tmp_path, "a.{jpg,json,txt,xml}", '{"images": 1}')) == {"a.jpg"}


def test_maps_of_the_other_kind_are_neither_photographs_nor_faults(tmp_path):
    make(tmp_path, "{images,masks,depth}/a.png")
    assert read(tmp_path) == {"a.png - - masks/a.png"}
    assert read(tmp_path, depth=True) == {"a.png - - depth/a.png"}
    assert list(FolderSource(tmp_path).unused) == ["depth/"]


def test_the_other_folders_of_the_bsds_archive_are_no_faults(tmp_path):
    make(tmp_path, "BSR/{BSDS500,bench}/data/{images/test/1.jpg,groundTruth/test/1.mat} BSR/documentation/a.pdf")
    assert read(tmp_path) == {"test/1.jpg test - BSR/BSDS500/data/groundTruth/test/1.mat"}
    assert list(FolderSource(tmp_path).unused) == ["BSR/bench/"]


def test_a_test_folder_given_directly_has_no_split(tmp_path):
    assert read(make(tmp_path, "test/cat/a.jpg") / "test") == {"cat/a.jpg - cat"}


def test_suffix_masks_build_and_strays_are_named(tmp_path, out):
    image, truth = scene(0)
    for name, array in (("x.jpg", image), ("x_mask.png", truth), ("y_mask.png", truth)):
        save(tmp_path / "data" / name, array)
    assert build(tmp_path / "data", out).unused == {"y_mask.png": "it is a label map, and no image has its name."}
    assert (len(GraphFolder(out)), GraphFolder(out).node_classes) == (1, [0, 1, 2, 3])


def test_random_trees_lose_no_image_and_leak_no_test_image(tmp_path):
    tests, vals = ["test", "Test Set", "test2017", "holdout", "imagesTs"], ["val", "validation"]
    names = [*tests, *vals, *"train train train_masks images images masks gt mask cat dog test_tube data".split()]
    files = ["a.jpg", "a.png", "b.png", "a_mask.png", "test_1.png", "c.psd"]
    opened = 0
    for seed in range(300):
        choose, root = random.Random(seed), tmp_path / str(seed)
        folders = [choose.choices(names, k=choose.randint(0, 3)) for _ in range(choose.randint(1, 4))]
        folders += [[*each[:-1], "masks"] for each in folders if each and choose.random() < 0.3]
        paths = {"/".join([*folder, file]) for folder in folders for file in choose.sample(files, 2)}
        make(root, " ".join(path.replace(" ", "+") for path in paths))
        try:
            source = FolderSource(root)
        except ValueError:
            continue
        opened += 1
        good = [each for each in source if isinstance(each, FileSample)]
        images, maps = ({getattr(each, key) for each in good} - {None} for key in ("image", "truth"))
        assert len(images) == len(good) and not images & maps, seed
        named = [each for each in source if isinstance(each, BadSample)]
        left = paths - {Path(each).relative_to(root).as_posix() for each in images | maps}
        # Beyond those that are named, only the label maps of named images are left.
        left = {path for path in left if not path.startswith(tuple(source.unused))} - {each.name for each in named}
        unnamed = [path for path in left if not re.search("masks?|gt", path)]
        assert len(unnamed) <= sum(each.name not in paths for each in named), seed
        assert named or not left, seed
        trainable = "train" if any(each.split == "train" for each in good) else None
        for each in good:
            held_out = {*tests, *vals} & set(Path(each.image).relative_to(root).parts)
            assert each.split in ("test", "val") if held_out else each.split or not trainable, seed
    assert opened > 250
