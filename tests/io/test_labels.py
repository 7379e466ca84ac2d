"""Blurred masks are refused, true label maps never are, and what is written is read back."""

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from helpers import save
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw, ImageFilter
from skimage import data, measure, segmentation

import spixgraph as sg
from spixgraph.io.labels import pil_labels, read_labels_and_palette
from spixgraph.io.sharpness import check_sharp

RANDOM = np.random.default_rng(0)
ROWS, COLUMNS = np.ogrid[:96, :128]
DISC = (np.hypot(ROWS - 45, COLUMNS - 60) < 30) * np.uint8(255)
CLASSES = (np.hypot(ROWS - 30, COLUMNS - 50) // 17).astype(np.uint8)
COLORS = np.uint8([[0, 0, 0], [128, 0, 0], [0, 128, 0], [128, 128, 0], [0, 0, 128], [255, 0, 255], [0, 255, 255]])


def lines(values, width=1):
    picture = Image.new("L", (128, 96))
    for value in values:
        ImageDraw.Draw(picture).line(RANDOM.integers(0, 96, 4).tolist(), int(value), width)
    return np.array(picture)


def check_refused(path, binary=None):
    with Image.open(path) as image:
        for read in (lambda: sg.read_labels(path), lambda: pil_labels(image)):
            with pytest.raises(ValueError, match=r"(lossy|resized smoothly).*binarize=True \(--binarize\)"):
                read()
        cut = sg.read_labels(path, binarize=True)
        assert_array_equal(pil_labels(image, binarize=True), cut)
    assert set(np.unique(cut)) == {0, 255}
    assert binary is None or (cut != binary).mean() < 0.03


BINARY = {
    "disc": DISC,
    "box": np.pad(np.full((41, 51), 255, np.uint8), ((21, 34), (31, 46))),
    "speck": (np.hypot(ROWS - 45, COLUMNS - 60.3) < 7) * np.uint8(255),
    "vessels": lines([255] * 6, 3),
}


@pytest.mark.parametrize("shape", BINARY)
@pytest.mark.parametrize("method", ["BILINEAR", "BICUBIC", "LANCZOS"])
@pytest.mark.parametrize("size", [(64, 48), (100, 75), (256, 192), (700, 500)])
def test_a_smoothly_resized_mask_is_refused(tmp_path, shape, method, size):
    blurred = np.array(Image.fromarray(BINARY[shape]).resize(size, Image.Resampling[method]))
    check_refused(save(tmp_path / "a.png", blurred), 255 * (blurred > 127))


def test_blur_is_found_however_the_mask_is_stored(tmp_path):
    soft = Image.fromarray(DISC).filter(ImageFilter.GaussianBlur(2))
    grey, black = np.array(soft), 0 * DISC
    for name, stored in {
        "grey.bmp": grey,
        "rgb.png": np.dstack([grey] * 3),
        "red.png": np.dstack([grey // 2, black, black]),
        "palette.gif": np.dstack([grey] * 3),
        "deep.png": grey * np.uint16(257),
        "float.tif": grey / np.float32(255),
    }.items():
        Image.fromarray(stored).save(tmp_path / name)
        check_refused(tmp_path / name, DISC)
    Image.fromarray(DISC).reduce(2).save(tmp_path / "five-levels.png")
    check_refused(tmp_path / "five-levels.png")
    for stored in (COLORS[CLASSES], CLASSES * 50):
        Image.fromarray(stored).resize((200, 150)).save(tmp_path / "classes.png")
        check_refused(tmp_path / "classes.png")
    with pytest.raises(ValueError, match=r"the mask has \d+ values"):
        check_sharp(grey)


@pytest.mark.parametrize("quality", [30, 75, 95, 100])
def test_a_mask_that_was_once_a_jpeg_is_refused(tmp_path, quality):
    Image.fromarray(DISC).save(tmp_path / "a.jpg", quality=quality)
    if quality == 100:  # Only 1 and 254 are added, so just the container tells.
        return check_refused(tmp_path / "a.jpg", DISC)
    with Image.open(tmp_path / "a.jpg") as image:
        image.save(tmp_path / "a.png")
    check_refused(tmp_path / "a.png", DISC)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.jpg", {}),
        ("a.webp", {}),
        ("a.avif", {"speed": 10}),
        ("a.heic", {}),
        ("a.jp2", {"irreversible": True}),
        ("a.jp2", {"quality_layers": [100]}),
        ("a.tif", {"compression": "jpeg"}),
    ],
)
def test_loss_in_any_container_is_refused(tmp_path, name, options):
    pillow_heif.register_heif_opener()
    Image.fromarray(DISC).save(tmp_path / name, **options)
    check_refused(tmp_path / name, DISC)
    Image.fromarray(CLASSES).save(tmp_path / name, **options)  # Its false labels look like true ones.
    with pytest.raises(ValueError, match="lossy"):
        sg.read_labels(tmp_path / name)
    Image.fromarray(0 * DISC).save(tmp_path / name, **options)
    assert not sg.read_labels(tmp_path / name, binarize=True).any()


def test_lossless_forms_of_those_codecs_are_read(tmp_path, gdal):
    rgb = np.dstack([CLASSES] * 3)
    Image.fromarray(CLASSES).save(tmp_path / "a.webp", lossless=True, exif=b"Exif\0\0II*\0\x08\0\0\0\0\0\0\0\0\0")
    Image.fromarray(CLASSES).save(tmp_path / "a.jp2")
    Image.fromarray(rgb).save(tmp_path / "b.jp2", num_resolutions=1)
    tifffile.imwrite(tmp_path / "a.tif", CLASSES, compression="jpeg2000")
    tifffile.imwrite(tmp_path / "b.tif", rgb, compression="webp")
    (tmp_path / "c.jp2").write_bytes(imagecodecs.jpeg2k_encode(CLASSES))
    gdal(CLASSES, "lerc.tif", compress="lerc")
    for path in tmp_path.iterdir():
        assert_array_equal(sg.read_labels(path), CLASSES)
    for lossy in (gdal(rgb, "c.tif", compress="webp"), gdal(CLASSES, "d.tif", compress="lerc", max_z_error=2)):
        with pytest.raises(ValueError, match="lossy"):
            sg.read_labels(lossy)


def test_binarize_takes_sharp_masks_too(tmp_path):
    black = 0 * DISC
    for stored in (DISC, DISC // 255, DISC > 0, np.dstack([black] * 3 + [DISC]), np.dstack([black + 255, DISC])):
        Image.fromarray(stored).save(tmp_path / "a.png")
        assert_array_equal(sg.read_labels(tmp_path / "a.png", binarize=True), DISC)
    for level in (0, 1, 255):
        assert (sg.read_labels(save(tmp_path / "a.png", black + level), binarize=True) == 255 * (level > 0)).all()


def true_maps():
    photograph, dots = data.astronaut()[::4, ::4], 0 * DISC
    dots.flat[RANDOM.choice(dots.size, 255, replace=False)] = np.arange(1, 256)
    yield from (CLASSES, CLASSES * 50, dots, lines(range(1, 256)), lines(range(5, 256, 25)), lines(range(9, 256, 9), 2))
    yield np.where(DISC, 255, lines(range(1, 21)))
    yield np.where(segmentation.find_boundaries(DISC), 128, DISC)
    yield np.where(segmentation.find_boundaries(CLASSES), 255, CLASSES)
    yield np.pad(np.arange(0, 41), 20, "edge")[:, None].repeat(30, 1)  # Thin layers.
    yield np.arange(256).reshape(16, 16)
    yield np.array([[0, 64], [128, 255]])
    yield np.where(DISC, RANDOM.integers(0, 256, DISC.shape), 0)
    yield np.where(RANDOM.random(DISC.shape) < 0.05, RANDOM.integers(0, 150, DISC.shape), CLASSES * 25)
    yield measure.label(np.array(Image.fromarray(DISC).resize((100, 75))))
    yield measure.label(photograph[..., 0] // 64)
    yield segmentation.felzenszwalb(photograph, 100, min_size=1)
    for count in (50, 250, 4000):
        superpixels = segmentation.slic(photograph, count)
        yield from (superpixels, np.pad(superpixels, 40), np.pad(superpixels, 40, constant_values=-1))


def test_true_label_maps_are_never_taken_for_blurred():
    for labels in true_maps():
        check_sharp(labels)
        check_sharp(labels, palette=RANDOM.integers(0, 256, 768))


def test_real_masks_are_sharp(real_data):
    for name in ("ISBI", "CamVid", "ECSSD", "COCO-objects", "formats/voc"):
        for path in sorted((real_data / name).glob("**/masks/**/*.png"))[::5]:
            sg.read_labels(path)


@pytest.mark.parametrize("hot", [1, 255])
@pytest.mark.parametrize(("name", "count"), [("a.png", 2), ("a.png", 4), ("a.tif", 2), ("a.tif", 4), ("a.tif", 6)])
def test_a_channel_for_each_class_is_refused(tmp_path, name, count, hot):
    channels = hot * np.eye(count, dtype=np.uint8)[CLASSES % count]
    (save if name == "a.png" else tifffile.imwrite)(tmp_path / name, channels)
    with pytest.raises(ValueError, match=r"one for each class.*argmax"):
        sg.read_labels(tmp_path / name)
    if count == 4:
        channels[:9, :9] = hot
        with pytest.raises(ValueError, match="one for each class"):
            sg.read_labels(save(tmp_path / "overlapping.png", channels))


def test_a_colour_mask_with_alpha_is_one_from_any_writer(tmp_path):
    stored = np.dstack([COLORS[CLASSES], DISC])
    tifffile.imwrite(tmp_path / "a.tif", stored)
    labels = sg.read_labels(save(tmp_path / "a.png", stored))
    assert_array_equal(labels < 0, DISC == 0)
    assert_array_equal(sg.read_labels(tmp_path / "a.tif"), labels)


SOFT = np.array(Image.fromarray(DISC).resize((100, 75)), int)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("palette", [None, [1, 2, 3, 4, 5, 6]])
@pytest.mark.parametrize(
    "labels",
    [
        SOFT,
        SOFT - 1,
        SOFT * 100 - 1,
        DISC > 0,
        [[-1]],
        [[-1, 0, 255]],
        [np.arange(-1, 256)],
        [[-1, 65535]],
        [[-1, 0, 7, 0x1FF0000]],
        np.array([[1, 300]], ">u2"),
    ],
)
def test_whatever_is_written_is_read_back(tmp_path, name, palette, labels):
    sg.write_labels(tmp_path / name, labels, palette=palette)
    assert_array_equal(sg.read_labels(tmp_path / name), labels)
    if name == "a.png":
        with Image.open(tmp_path / name) as image:
            assert_array_equal(pil_labels(image), labels)


def test_a_written_mask_keeps_its_palette_and_is_checked_again_once_resized(tmp_path):
    sg.write_labels(tmp_path / "a.png", [[-1, 0, 1]], palette=[1, 2, 3, 4, 5, 6])
    assert read_labels_and_palette(tmp_path / "a.png")[1][:6] == [1, 2, 3, 4, 5, 6]
    assert sg.read_image(tmp_path / "a.png").tolist() == [[[None] * 3, [1, 2, 3], [4, 5, 6]]]
    sg.write_labels(tmp_path / "a.png", DISC)
    with Image.open(tmp_path / "a.png") as image, pytest.raises(ValueError, match="resized smoothly"):
        pil_labels(image.resize((100, 75)))


@pytest.mark.parametrize("shape", [(1, 5, 6), (3, 5, 6), (4, 5, 6), (6, 5, 3), (6, 5, 1)])
def test_volumes_are_read_back(tmp_path, shape):
    labels = RANDOM.integers(-1, 300, shape)
    sg.write_labels(tmp_path / "a.tif", labels)
    assert_array_equal(sg.read_labels(tmp_path / "a.tif", volume=True), labels)


def test_the_largest_labels_stay_distinct(tmp_path):
    labels = np.array([[0, 2**63, 2**64 - 2, 2**64 - 1]], np.uint64)
    tifffile.imwrite(tmp_path / "a.tif", labels)
    assert_array_equal(sg.read_labels(tmp_path / "a.tif"), labels, strict=True)
    with pytest.raises(ValueError, match="65535"):
        sg.write_labels(tmp_path / "a.png", labels)
