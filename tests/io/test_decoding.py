"""Each format gives what it stores or what a viewer shows, by path and as a PIL image."""

import io
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageSequence, PngImagePlugin
from skimage import color

import spixgraph as sg
from spixgraph.io.images import pil_pixels
from spixgraph.io.labels import pil_labels, read_labels_and_palette

RANDOM = np.random.default_rng(0)
RGBA = RANDOM.integers(1, 255, (32, 48, 4), np.uint8)
RGB = RGBA[..., :3].copy()
TWELVE = RANDOM.integers(1, 4096, (32, 48, 5), np.uint16)
INSIDE = np.hypot(*np.ogrid[-16:16, -24:24]) < 12
BLOCKS = np.kron(np.arange(9, dtype=np.uint8).reshape(3, 3), np.ones((16, 16), np.uint8))


def check(path, expected, inside=None, labels=False):
    """The path gives this, and so does its PIL image, whether or not that is loaded."""
    by_path, by_image = (sg.read_labels, pil_labels) if labels else (sg.read_image, pil_pixels)
    results = [by_path(path)]
    try:
        with Image.open(path) as image, Image.open(io.BytesIO(path.read_bytes())) as in_memory:
            results += [by_image(image), by_image(in_memory)]
            image.load()
            results += [by_image(image)]
    except Image.UnidentifiedImageError:
        pass
    for result in results:
        assert_array_equal(np.ma.getdata(result), expected if labels else np.atleast_3d(expected), strict=not labels)
        assert np.ma.isMaskedArray(result) == (inside is not None)
        if inside is not None:
            assert_array_equal(result.mask, np.broadcast_to(~inside[..., None], result.shape))


def written(path, content):
    path.write_bytes(content)
    return path


def png(values, bits, kind, before=(), after=()):
    """A PNG as its specification has it."""
    rows = values.reshape(len(values), -1)
    binary = np.unpackbits(rows.astype(">u2")[..., None].view(np.uint8), -1)[..., -bits:].reshape(len(rows), -1)
    header = struct.pack(">2I5B", values.shape[1], len(values), bits, kind, 0, 0, 0)
    pixels = zlib.compress(np.pad(np.packbits(binary, -1), ((0, 0), (1, 0))).tobytes())
    chunks = [b"IHDR" + header, *before, b"IDAT" + pixels, *after, b"IEND"]
    framed = (struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def netpbm(values, maxval, plain=False):
    magic = (2 if plain else 5) + (values.ndim == 3)
    body = (
        " ".join(map(str, values.flat)).encode() if plain else values.astype(">u2" if maxval > 255 else "u1").tobytes()
    )
    return f"P{magic}\n# a comment\n{values.shape[1]} {len(values)}\n{maxval}\n".encode() + body + b"\n"


def heic(values, **options):
    mode = {1: "I", 3: "RGB", 4: "RGBA"}[values.shape[-1]] + ";16"
    stream = io.BytesIO()
    stretched = (values << 6).tobytes()  # It keeps the top 10 bits.
    lossless = {"quality": -1, "chroma": 444, "matrix_coefficients": 0}
    pillow_heif.encode(mode, values.shape[1::-1], stretched, stream, **lossless, **options)
    return stream.getvalue()


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags.tobytes()


DEEP = {
    "a.png": lambda values: png(values, 16, 2 if values.ndim == 3 else 0),
    "a.ppm": lambda values: netpbm(values, 4095),
    "full.ppm": lambda values: netpbm(values, 65535),
    "plain.ppm": lambda values: netpbm(values, 4095, plain=True),
    "a.jp2": lambda values: imagecodecs.jpeg2k_encode(values, bitspersample=12, reversible=True),
    "a.j2k": lambda values: imagecodecs.jpeg2k_encode(values, codecformat="j2k", reversible=True),
    "a.avif": lambda values: imagecodecs.avif_encode(values, 100, bitspersample=12, speed=10),
    "a.jpg": lambda values: imagecodecs.jpeg8_encode(values, lossless=True, bitspersample=12),
    "a.tif": imagecodecs.tiff_encode,
}


@pytest.mark.parametrize("name", DEEP)
@pytest.mark.parametrize("bands", [0, slice(3)])
def test_every_stored_bit_is_kept(tmp_path, name, bands):
    values = TWELVE[..., bands].copy()
    check(written(tmp_path / name, DEEP[name](values)), values)


def test_deep_files_are_upright_and_clear_where_their_alpha_is_zero(tmp_path):
    rgb = TWELVE[..., :3].copy()
    check(written(tmp_path / "a.png", png(np.rot90(rgb), 16, 2, [b"eXIf" + exif(6)[6:]])), rgb)
    for name, white, kind in (("a.png", 65535, 6), ("a.png", 65535, 4), ("a.avif", 4095, 6)):
        colors = rgb if kind == 6 else rgb[..., :1]
        stored = np.dstack([colors, np.uint16(white) * INSIDE])
        content = png(stored, 16, kind) if name == "a.png" else DEEP[name](stored)
        check(written(tmp_path / name, content), np.where(INSIDE[..., None], colors, white), INSIDE)


def test_heic_is_upright_with_all_its_bits(tmp_path):
    ten = TWELVE[:31, :45, :3] >> 2
    assert_array_equal(sg.read_image(written(tmp_path / "a.heic", heic(ten))), ten, strict=True)
    turned = written(tmp_path / "b.HEIC", heic(np.rot90(ten), exif=exif(6)))
    assert_array_equal(sg.read_image(turned), ten)
    pillow_heif.register_heif_opener()
    check(turned, ten)
    Image.fromarray(np.dstack([RGB, INSIDE * np.uint8(255)])).save(tmp_path / "c.heic", quality=-1)
    assert_array_equal(sg.read_image(tmp_path / "c.heic").mask[..., 0], ~INSIDE)


@pytest.mark.parametrize("bits", [2, 4])
def test_few_bits_are_stretched_in_an_image_and_not_in_labels(tmp_path, gdal, bits):
    white = 2**bits - 1
    levels = BLOCKS % (white + 1)
    for path in (
        written(tmp_path / "a.png", png(levels, bits, 0)),
        written(tmp_path / "a.pgm", netpbm(levels, white)),
        written(tmp_path / "plain.pgm", netpbm(levels, white, plain=True)),
        written(tmp_path / "a.jp2", imagecodecs.jpeg2k_encode(levels, bitspersample=bits, reversible=True)),
        gdal(levels, nbits=bits),
    ):
        check(path, levels * (255 // white))
        check(path, levels, labels=True)


@pytest.mark.parametrize("name", ["a.png", "a.ppm", "a.jp2", "a.tif"])
def test_labels_in_deep_files_are_not_rescaled(tmp_path, name):
    labels = BLOCKS.astype(np.uint16)
    for stored in (labels, np.dstack([labels] * 3), np.dstack([labels, 0 * labels, 0 * labels])):
        check(written(tmp_path / name, DEEP[name](stored)), labels, labels=True)
    with pytest.raises(ValueError, match="3 channels of uint16"):
        sg.read_labels(written(tmp_path / name, DEEP[name](np.dstack([labels, labels.T, labels]))))


def test_a_value_that_is_declared_clear_is_missing(tmp_path):
    for bits, kind, values, white in (
        (8, 0, RGB[..., :1], 255),
        (8, 2, RGB, 255),
        (16, 0, TWELVE[..., :1], 65535),
        (16, 2, TWELVE[..., :3], 65535),
    ):
        content = png(values * INSIDE[..., None], bits, kind, [b"tRNS" + bytes(2 * values.shape[-1])])
        check(written(tmp_path / "a.png", content), np.where(INSIDE[..., None], values, white), INSIDE)
    chunks = [b"PLTE\1\2\3\4\5\6", b"tRNS\0"]
    path = written(tmp_path / "a.png", png(INSIDE, 1, 3, chunks))
    check(path, np.where(INSIDE[..., None], np.uint8([4, 5, 6]), 255), INSIDE)
    check(path, INSIDE, labels=True)  # 0 stays the background.
    path = written(tmp_path / "a.png", png(BLOCKS, 4, 0, [b"tRNS\0\3"]))
    check(path, np.where(BLOCKS == 3, 255, BLOCKS * 17), BLOCKS != 3)
    check(path, np.where(BLOCKS == 3, -1, BLOCKS.astype(int)), labels=True)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp", ".jp2"])
def test_partly_clear_pixels_are_on_white_and_not_missing(tmp_path, suffix):
    picture = Image.fromarray(RGBA)
    picture.save(tmp_path / f"a{suffix}", lossless=True)
    shown = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    check(tmp_path / f"a{suffix}", np.array(shown)[..., :3])


def test_a_fourth_band_is_data_where_its_writer_tags_any_as_alpha(tmp_path, gdal):
    sparse = np.dstack([RGB, INSIDE * np.uint8(255)])
    for bands in (RGBA, sparse):
        check(gdal(bands), bands)
        check(gdal(bands, crs="EPSG:4326", tags={"TIFFTAG_XRESOLUTION": 1, "TIFFTAG_SOFTWARE": "IMAGINE"}), bands)
        for options in ({}, {"metadata": None}, {"ome": True}):
            tifffile.imwrite(tmp_path / "a.tif", bands, **options)
            check(tmp_path / "a.tif", bands)
    assert_array_equal(sg.read_image(gdal(RGBA), bands=(3, 0)), RGBA[..., [3, 0]])
    for count in (4, 5):
        path = gdal(TWELVE[..., :count], "a.jp2", driver="JP2OpenJPEG", reversible=True, quality=100)
        check(path, TWELVE[..., :count])


def test_a_band_is_opacity_where_tags_say_so(tmp_path, gdal):
    alpha, shown = INSIDE * np.uint8(255), np.where(INSIDE[..., None], RGB, 255)
    check(gdal(np.dstack([RGB, alpha]), crs="EPSG:4326", tags={"TIFFTAG_SOFTWARE": "ODM 3.5"}), shown, INSIDE)
    check(gdal(np.dstack([RGB[..., 0], alpha]), alpha="YES"), shown[..., 0], INSIDE)
    editor = {
        "metadata": None,
        "software": "GIMP",
        "photometric": "rgb",
        "planarconfig": "contig",
        "extrasamples": ["unassalpha"],
    }
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([RGB, alpha]), **editor)
    check(tmp_path / "a.tif", shown, INSIDE)
    lossless = {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}
    path = gdal(np.dstack([TWELVE[..., :3], INSIDE * np.uint16(4095)]), "a.jp2", nbits=12, alpha=True, **lossless)
    check(path, np.where(INSIDE[..., None], TWELVE[..., :3], 4095), INSIDE)
    editor["extrasamples"] = ["assocalpha", "unspecified"]
    tifffile.imwrite(tmp_path / "a.tif", np.tile(np.uint8([50, 0, 100, 100, 7]), (8, 8, 1)), **editor)
    assert sg.read_image(tmp_path / "a.tif")[0, 0, :3].tolist() == [205, 155, 255]


@pytest.mark.parametrize(
    ("dtype", "nodata", "tag"),
    [
        ("i2", -9999, "-9999"),
        ("i2", -9999, "-9999.0"),
        ("u2", 65535, "65535"),
        ("f4", -9999.9, "-9999.9"),
        ("f4", np.finfo("f4").min, "-3.4028234663852886e+38"),
        ("f4", np.finfo("f4").min, "-3.40282e+38"),
        ("f8", np.finfo("f8").min, "-1.7976931348623157e+308"),
        ("f4", np.nan, "nan"),
        ("f4", np.nan, ""),
    ],
)
def test_no_data_in_any_chosen_band_is_missing(tmp_path, caplog, dtype, nodata, tag):
    values = TWELVE.astype(dtype)
    values[~INSIDE, 4] = nodata
    path = tmp_path / "a.gtif"
    tifffile.imwrite(path, values, planarconfig="contig", extratags=[(42113, "s", 0, tag)] * bool(tag))
    assert_array_equal(sg.read_image(path).data, values, strict=True)
    assert_array_equal(sg.read_image(path).mask, np.dstack([~INSIDE] * 5))
    assert type(sg.read_image(path, bands=(0, 1))) is np.ndarray
    assert not caplog.records


def test_no_data_that_is_also_a_colour_must_fill_every_band(gdal):
    for values, nodata in ((RGB, 0), (RGB, 255), (TWELVE, 0)):
        values = np.where(INSIDE[..., None], values, nodata)
        values[16, 24, 0] = nodata
        check(gdal(values, nodata=nodata), values, INSIDE)
    check(gdal(RGB, nodata=0), RGB)


def test_gdal_masks_overviews_and_sparse_tiles(gdal):
    for values in (RGB, RGB[..., 0]):
        check(gdal(values, mask=INSIDE, overviews=[2, 4]), values, INSIDE)
    assert_array_equal(sg.read_image(gdal(RGB, "b.tif", mask=INSIDE, internal=False)).mask[..., 0], ~INSIDE)
    check(gdal(RGB[..., 0] % 2, mask=INSIDE, nbits=1), RGB[..., 0] % 2 * 255, INSIDE)
    lowest = np.finfo("f4").min
    values = np.where(np.arange(48) < 16, TWELVE[..., 0], lowest).astype("f4")
    path = gdal(values, nodata=lowest, tiled=True, blockxsize=16, blockysize=16, sparse_ok=True)
    assert_array_equal(sg.read_image(path).mask[..., 0], values == lowest)


def test_no_data_in_labels_is_minus_one_unless_it_is_0_or_255(gdal):
    for dtype, nodata, label in (("i2", -9999, -1), ("f4", np.nan, -1), ("u1", 99, -1), ("u1", 255, 255), ("u1", 0, 0)):
        path = gdal(np.where(INSIDE, 5, nodata).astype(dtype), nodata=nodata)
        check(path, np.where(INSIDE, 5, label), labels=True)
    check(gdal(np.ones_like(RGB[..., 0]), mask=INSIDE), np.where(INSIDE, 1, -1), labels=True)


def test_tiff_colour_spaces_become_rgb(tmp_path, gdal):
    path = tmp_path / "a.tif"
    flat = np.kron(RGB[:2, :3], np.ones((16, 16, 1), np.uint8))
    for mode in ("YCbCr", "LAB", "CMYK"):
        Image.fromarray(flat).convert(mode).save(path)
        with Image.open(path) as image:
            for result in (sg.read_image(path), pil_pixels(image), pil_pixels(image.copy())):
                assert_allclose(result, flat.astype(int), atol=8)
        assert sg.read_labels(path).min() >= 0
    stored = color.rgb2ycbcr(flat).round().astype(np.uint8)
    tifffile.imwrite(path, stored, photometric="ycbcr", subsampling=(1, 1))
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags[532].overwrite((16, 1, 235, 1, 128, 1, 240, 1, 128, 1, 240, 1))
    assert_allclose(sg.read_image(path), flat.astype(int), atol=2)
    jpeg = gdal(flat, compress="jpeg", photometric="ycbcr", jpeg_quality=100)
    assert_allclose(sg.read_image(jpeg)[8::16, 8::16], flat[8::16, 8::16].astype(int), atol=3)
    for photometric in ("cielab", "itulab"):
        tifffile.imwrite(path, TWELVE[..., :3], photometric=photometric)
        with pytest.raises(ValueError, match=f"16-bit {photometric.upper()}"):
            sg.read_image(path)


def test_white_as_zero_inverts_an_image_and_not_labels(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, BLOCKS, photometric="miniswhite")
    check(path, 255 - BLOCKS)
    check(path, BLOCKS, labels=True)
    tifffile.imwrite(path, INSIDE)
    check(path, 255 * INSIDE, labels=True)


@pytest.mark.parametrize("options", [{}, {"subfiletype": 1}, {"metadata": None}, {"subfiletype": 1, "metadata": None}])
def test_a_thumbnail_is_not_the_image(tmp_path, options):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(RGB[::4, ::4], **options)
        file.write(RGB, metadata=options.get("metadata", {}))
    check(tmp_path / "a.tif", RGB)


def test_a_slide_gives_its_tissue_and_unrelated_pages_are_refused(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.svs") as file:
        file.write(RGB, description="Aperio Image Library", metadata=None, tile=(16, 16))
        file.write(RGB[::2, ::2], description="Aperio thumbnail", metadata=None)
        file.write(RGB[::-1], description="Aperio\nlabel", metadata=None, subfiletype=1)
        file.write(np.tile(RGB, (1, 3, 1)), description="Aperio\nmacro", metadata=None, subfiletype=9)
    check(tmp_path / "a.svs", RGB)
    assert sg.io.list_images(tmp_path) == ["a.svs"]
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(RGB[:5])
        file.write(RGB)
    with pytest.raises(ValueError, match=r"several images \(5x48, 32x48\)"):
        sg.read_image(tmp_path / "a.tif")


def test_axes_of_length_one_are_no_stack(tmp_path):
    for stored, expected in ((RGB[..., :1], RGB[..., :1]), (RGB[None, ..., 0], RGB[..., :1]), (RGB[None], RGB)):
        tifffile.imwrite(tmp_path / "a.tif", stored)
        check(tmp_path / "a.tif", expected)


def test_content_tells_the_format(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png", "TIFF")
    Image.fromarray(RGB).save(tmp_path / "a.tif", "PNG")
    for path in tmp_path.iterdir():
        check(path, RGB)


@pytest.mark.parametrize("suffix", [".png", ".gif", ".webp", ".tif"])
def test_a_pil_image_gives_the_frame_that_it_is_on(tmp_path, suffix):
    frames, path = [np.dstack([BLOCKS * 20] * 3), np.dstack([BLOCKS.T * 20] * 3)], tmp_path / f"a{suffix}"
    Image.fromarray(frames[0]).save(path, save_all=True, append_images=[Image.fromarray(frames[1])], lossless=True)
    with Image.open(path) as image:
        assert_array_equal([pil_pixels(each) for each in ImageSequence.Iterator(image)], frames)
    if suffix != ".tif":
        check(path, frames[0])
    with pytest.raises(ValueError, match=r"animation of 2 frames|stack of pages"):
        sg.read_labels(path)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_pil_image_that_was_changed_gives_its_own_pixels(tmp_path, name):
    path = written(tmp_path / name, DEEP[name](TWELVE[..., :3].copy()))
    with Image.open(path) as image:
        image.putpixel((0, 0), (200, 200, 200))
        assert_array_equal(pil_pixels(image), np.array(image), strict=True)
    with Image.open(io.BytesIO(path.read_bytes())) as image:
        image.load()
        assert_array_equal(pil_pixels(image), TWELVE[..., :3])


def test_large_metadata_is_no_obstacle_and_pillows_limits_return(tmp_path):
    limits = (Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK)
    large = zlib.compress(b"x" * 9_000_000)
    text, profile = b"zTXtHistory\0\0" + large, b"iCCPscreen\0\0" + large
    for values, bits in ((RGB, 8), (TWELVE[..., :3], 16)):
        path = written(tmp_path / "a.png", png(values, bits, 2, [profile, text], [text]))
        with ThreadPoolExecutor(3) as pool:
            assert_array_equal(list(pool.map(sg.read_image, [path] * 3)), [values] * 3)
    assert limits == (Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK)


@pytest.mark.parametrize("name", DEEP)
def test_a_truncated_deep_file_is_refused(tmp_path, name):
    content = DEEP[name](TWELVE[..., :3].copy())
    with pytest.raises(ValueError, match=f"cannot read .*{name}"):
        sg.read_image(written(tmp_path / name, content[: len(content) * 3 // 4]))


def test_palettes_come_with_their_indices(tmp_path, gdal):
    palette = RGB[0, :9].ravel().tolist()
    picture = Image.fromarray(BLOCKS)
    picture.putpalette(palette)
    paths = [tmp_path / f"a{suffix}" for suffix in (".png", ".tif", ".gif", ".bmp")]
    for path in paths:
        picture.save(path)
    for path in [*paths, gdal(BLOCKS, colormap=dict(enumerate(map(tuple, RGB[0, :9]))))]:
        check(path, RGB[0, BLOCKS])
        check(path, BLOCKS, labels=True)
        assert read_labels_and_palette(path)[1][:27] == palette
    assert read_labels_and_palette(gdal(BLOCKS, "grey.tif"))[1] is None


def test_real_slides_and_scenes(real_data):
    with pytest.raises(ValueError, match="several images"):
        sg.read_image(real_data / "formats/pillow/multipage.tiff")
    assert sg.read_image(real_data / "slides/cmu-1-small-region.svs").shape == (2967, 2220, 3)
    assert sg.read_image(real_data / "Landsat/LE70220491999322EDC01_stack.gtif").shape == (250, 250, 8)
    assert np.unique(sg.read_labels(real_data / "Landsat/training_data.gtif")).tolist() == [0, 1, 2, 3, 4, 5]
