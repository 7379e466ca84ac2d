import struct
import zlib

import numpy as np
import pytest
import tifffile
from helpers import save, scene
from PIL import Image

import spixgraph as sg

RANDOM = np.random.default_rng(0)
RGB = RANDOM.integers(0, 256, (6, 9, 3), np.uint8)
DEEP = RANDOM.integers(0, 65536, (6, 9, 3), np.uint16)
# What is stored for each EXIF orientation, so that a viewer shows RGB.
STORED = {
    1: RGB,
    2: RGB[:, ::-1],
    3: RGB[::-1, ::-1],
    4: RGB[::-1],
    5: RGB.swapaxes(0, 1),
    6: np.rot90(RGB),
    7: np.rot90(RGB, 2).swapaxes(0, 1),
    8: np.rot90(RGB, -1),
}


def save_rotated(path, stored, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(stored).save(path, exif=exif)
    return path


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_every_orientation_is_read_upright(tmp_path, orientation, suffix):
    path = save_rotated(tmp_path / f"a{suffix}", STORED[orientation], orientation)
    np.testing.assert_array_equal(sg.read_image(path), RGB)


def test_a_mask_that_misses_the_rotation_is_an_error_that_names_it(tmp_path):
    path = save_rotated(tmp_path / "a.jpg", STORED[6], 6)
    with pytest.raises(ValueError, match=r"mask is 9x6 but the image is 6x9.*EXIF rotation"):
        sg.image_to_graph(path, 4, mask=np.ones((9, 6)))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_modes_give_the_picture_that_a_viewer_shows(tmp_path, suffix):
    path, picture = tmp_path / f"a{suffix}", Image.fromarray(RGB)
    picture.quantize(7).save(path)
    np.testing.assert_array_equal(sg.read_image(path), picture.quantize(7).convert("RGB"))
    Image.fromarray(RGB[..., 0] > 128).save(path)
    np.testing.assert_array_equal(sg.read_image(path), 255 * (RGB[..., :1] > 128))
    Image.fromarray(DEEP[..., 0]).save(path)
    np.testing.assert_array_equal(sg.read_image(path), DEEP[..., :1])
    alpha = 255 * (RGB[..., 1:2] > 99).astype(np.uint8)
    for color in (RGB, RGB[..., :1]):
        Image.fromarray(np.dstack([color, alpha])).save(path)
        np.testing.assert_array_equal(sg.read_image(path), np.where(alpha, color, 255))


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_cmyk_becomes_rgb(tmp_path, suffix):
    Image.new("CMYK", (8, 8), (0, 255, 255, 55)).save(tmp_path / f"red{suffix}")
    np.testing.assert_allclose(sg.read_image(tmp_path / f"red{suffix}")[0, 0], [200, 0, 0], atol=2)


def test_tiff_keeps_sixteen_bits_in_any_layout(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", DEEP, photometric="rgb", byteorder=">")
    planes = DEEP.transpose(2, 0, 1)
    tifffile.imwrite(tmp_path / "b.TIFF", planes, photometric="rgb", planarconfig="separate", compression="lzw")
    tifffile.imwrite(tmp_path / "c.tif", planes, imagej=True, metadata={"axes": "CYX"})
    for name in ("a.tif", "b.TIFF", "c.tif"):
        np.testing.assert_array_equal(sg.read_image(tmp_path / name), DEEP)


def test_a_stack_is_a_volume_only_when_declared(tmp_path):
    stack = RANDOM.integers(0, 255, (5, 8, 9), np.uint8)
    tifffile.imwrite(tmp_path / "stack.tif", stack)
    with pytest.raises(ValueError, match="stack of pages"):
        sg.read_image(tmp_path / "stack.tif")
    np.testing.assert_array_equal(sg.read_image(tmp_path / "stack.tif", volume=True), stack[..., None])
    tifffile.imwrite(tmp_path / "bands.tif", stack.transpose(1, 2, 0))
    np.testing.assert_array_equal(sg.read_image(tmp_path / "bands.tif"), stack.transpose(1, 2, 0))


def test_a_palette_mask_gives_its_indices(tmp_path):
    indices = np.array([[0, 15], [255, 3]], np.uint8)
    mask = Image.fromarray(indices)
    mask.putpalette(RANDOM.integers(0, 256, 768, np.uint8).tobytes())
    mask.save(tmp_path / "mask.png")
    np.testing.assert_array_equal(sg.read_labels(tmp_path / "mask.png"), indices)


def test_a_colour_has_the_same_label_in_every_file(tmp_path):
    one = sg.read_labels(save(tmp_path / "a.png", np.array([[[0, 0, 128], [128, 128, 128], [255, 0, 0]]], np.uint8)))
    other = sg.read_labels(save(tmp_path / "b.png", np.array([[[128, 128, 128], [0, 0, 0]]], np.uint8)))
    assert one.tolist() == [[0x1000080, 128, 0x1FF0000]]
    assert other.tolist() == [[128, 0]]


def test_a_mask_drawn_only_in_alpha_has_two_labels(tmp_path):
    drawn = np.array([[[0, 0, 0, 255], [0, 0, 0, 0]]], np.uint8)
    assert sg.read_labels(save(tmp_path / "a.png", drawn)).tolist() == [[0, -1]]


@pytest.mark.parametrize(("name", "top"), [("a.png", 255), ("a.png", 65535), ("a.png", 0x1FF8001), ("a.tif", 2**40)])
def test_label_maps_are_written_without_loss(tmp_path, name, top):
    labels = np.array([[0, 1], [top - 1, top]])
    sg.write_labels(tmp_path / name, labels)
    np.testing.assert_array_equal(sg.read_labels(tmp_path / name), labels)
    with pytest.raises(ValueError, match="65535"):
        sg.write_labels(tmp_path / "b.png", labels - 2)


def test_bad_files_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"gone\.png does not exist"):
        sg.read_image(tmp_path / "gone.png")
    for suffix in (".jpg", ".png", ".tif"):
        path = save(tmp_path / f"cut{suffix}", scene(0)[0])
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
        with pytest.raises(ValueError, match=f"cannot read .*cut{suffix}"):
            sg.read_image(path)
    (tmp_path / "text.png").write_text("%!PS-Adobe-3.0 EPSF-3.0")
    with pytest.raises(ValueError, match="not an image"):
        sg.read_image(tmp_path / "text.png")
    with pytest.raises(ValueError, match="JPEG compression blurs labels"):
        sg.read_labels(save(tmp_path / "mask.jpg", scene(0)[1]))


def png_claiming(path, side):
    content = bytearray(save(path, RGB).read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    return path


def test_the_size_limit_is_ours_and_applies_before_decoding(tmp_path):
    limit = Image.MAX_IMAGE_PIXELS
    with pytest.raises(ValueError, match="over the limit of 250 megapixels"):
        sg.read_image(png_claiming(tmp_path / "huge.png", 16000))
    with pytest.raises(ValueError, match=r"truncated|data stream"):  # 210 megapixels get as far as decoding.
        sg.read_image(png_claiming(tmp_path / "large.png", 14500))
    tifffile.imwrite(tmp_path / "huge.tif", shape=(16000, 16000), dtype="u1")
    with pytest.raises(ValueError, match="over the limit"):
        sg.read_image(tmp_path / "huge.tif")
    assert limit == Image.MAX_IMAGE_PIXELS


def test_a_folder_gives_its_images_in_one_order(tmp_path):
    wanted = ["B.JPG", "a b.png", "sub/c.tiff", "é.jpg"]
    for name in [*wanted, "Thumbs.db", ".DS_Store", "._a.jpg", ".cache/d.png", "__MACOSX/e.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    assert sg.io.list_images(tmp_path) == wanted


def test_real_files(real_data):
    formats = real_data / "formats"
    upright = sg.read_image(formats / "exif/Landscape_1.jpg").astype(int)
    for number in (2, 6):
        assert np.abs(sg.read_image(formats / f"exif/Landscape_{number}.jpg") - upright).mean() < 6
    interleaved = sg.read_image(formats / "pillow/tiff_16bit_RGB.tiff")
    assert interleaved.dtype == np.uint16
    np.testing.assert_array_equal(sg.read_image(formats / "pillow/tiff_strip_planar_16bit_RGB.tiff"), interleaved)
    for path in (formats / "pngsuite").glob("*.png"):
        assert sg.read_image(path).shape[-1] in (1, 3)
    for path in (formats / "voc/masks").iterdir():
        assert set(np.unique(sg.read_labels(path))) <= {*range(21), 255}


def test_a_fourth_band_that_tifffile_calls_alpha_is_kept(tmp_path):
    bands = np.random.default_rng(0).integers(0, 4000, (9, 11, 4), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", bands, photometric="rgb")
    np.testing.assert_array_equal(sg.read_image(tmp_path / "a.tif"), bands)


def test_volumes_keep_every_plane_however_they_were_written(tmp_path):
    volume = np.random.default_rng(0).integers(0, 256, (4, 40, 50), np.uint8)
    tifffile.imwrite(tmp_path / "planar.tif", volume, photometric="rgb", planarconfig="separate")
    tifffile.imwrite(tmp_path / "imagej.tif", volume, imagej=True)
    with tifffile.TiffWriter(tmp_path / "pages.tif") as writer:
        for plane in volume:
            writer.write(plane)
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(sg.read_image(path, volume=True)[..., 0], volume)
        path.write_bytes(path.read_bytes()[:4500])
        with pytest.raises(ValueError, match="cannot read"):
            sg.read_image(path, volume=True)


def test_masks_and_greys_in_other_encodings(tmp_path):
    shape = np.eye(6, dtype=bool)
    Image.fromarray(shape).save(tmp_path / "bits.png")
    np.testing.assert_array_equal(sg.read_labels(tmp_path / "bits.png"), 255 * shape)
    Image.fromarray(np.dstack([np.uint8(255) * shape] * 4)).save(tmp_path / "clear.png")
    np.testing.assert_array_equal(sg.superpixels.slic(shape, mask=tmp_path / "clear.png") >= 0, shape)
    Image.fromarray(np.uint16(40000) * shape).save(tmp_path / "deep.pgm")
    assert sg.read_image(tmp_path / "deep.pgm").dtype == np.uint16
