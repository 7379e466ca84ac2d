"""NPY, HDF5, Zarr and NIfTI, against the libraries that write them."""

import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

import spixgraph as sg
from spixgraph.datasets.folders import FolderSource
from spixgraph.io.containers import read_spacing, suffix_like, write_like
from spixgraph.io.files import file_digest, file_stamp
from spixgraph.io.writing import read_note

h5py, nibabel, zarr = (pytest.importorskip(name) for name in ("h5py", "nibabel", "zarr"))

VOLUME = np.random.default_rng(0).integers(0, 256, (6, 10, 14), np.uint8)
LABELS = VOLUME.astype(np.int32) * 1000 - 1
SPACING = (2.5, 0.5, 0.25)
AFFINE = np.array([[0, -0.5, 0, 7], [0.25, 0, 0, -3], [0, 0, 2.5, 11], [0, 0, 0, 1]])
SUFFIXES = (".npy", ".npz", ".h5", ".zarr", ".nii", ".nii.gz")


def save_hdf5(path, key="volumes/raw", array=VOLUME, **attributes):
    with h5py.File(path, "a") as file:
        file.create_dataset(key, data=array).attrs.update(attributes)


def save_ome_zarr(path, version):
    group = zarr.open_group(path, mode="w", zarr_format=version)
    group.create_array("fine", data=VOLUME[None, None])
    group.create_array("coarse", data=VOLUME[None, None, :, ::2, ::2])
    group.create_array("labels/cells/0", data=LABELS)
    axes = [{"name": "t", "type": "time"}, {"name": "stain", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    shift = {"type": "translation", "translation": [0, 0, 3, 4, 5]}
    levels = [
        {"path": name, "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 2.5, by / 2, by / 4]}, shift]}
        for name, by in (("fine", 1), ("coarse", 2))
    ]
    about = {"multiscales": [{"axes": axes, "datasets": levels}]}
    group.attrs.update(about if version == 2 else {"ome": about})


SAVE = {
    "a.npy": lambda path: np.save(path, np.asfortranarray(VOLUME)),
    "a.npz": lambda path: np.savez(path, raw=VOLUME, steps=np.arange(3)),
    "fiji.h5": lambda path: save_hdf5(path, element_size_um=np.float32(SPACING)),
    "cremi.hdf5": lambda path: save_hdf5(path, resolution=SPACING, offset=(1, 2, 3)),
    "v2.zarr": lambda path: zarr.create_array(path, data=VOLUME, zarr_format=2, attributes={"resolution": SPACING}),
    "turned.zarr": lambda path: zarr.create_array(
        path, data=VOLUME.T, dimension_names=list("xyz"), attributes={"resolution": SPACING[::-1]}
    ),
    "v2.ome.zarr": lambda path: save_ome_zarr(path, 2),
    "v3.ome.zarr": lambda path: save_ome_zarr(path, 3),
    "a.nii": lambda path: nibabel.Nifti2Image(VOLUME.T, AFFINE).to_filename(path),
    "a.nii.gz": lambda path: nibabel.Nifti1Image(VOLUME.T, AFFINE).to_filename(path),
    "imagej.tif": lambda path: tifffile.imwrite(
        path, VOLUME, imagej=True, resolution=(4, 2), metadata={"axes": "ZYX", "spacing": 2.5, "unit": "um"}
    ),
    "a.ome.tif": lambda path: tifffile.imwrite(
        path,
        VOLUME,
        metadata={"axes": "ZYX", "PhysicalSizeZ": 2500, "PhysicalSizeZUnit": "nm"}
        | {"PhysicalSizeY": 0.5, "PhysicalSizeX": 0.25},
    ),
}


def saved(folder, name):
    SAVE[name](folder / name)
    return folder / name


@pytest.mark.parametrize("name", SAVE)
def test_a_volume_is_read_with_its_spacing_and_must_be_declared(tmp_path, name):
    path = saved(tmp_path, name)
    assert np.array_equal(sg.read_image(path, volume=True), VOLUME[..., None])
    assert read_spacing(path) == (None if ".np" in name else SPACING)
    with pytest.raises(ValueError, match="volume=True"):
        sg.read_image(path)


@pytest.mark.parametrize("labels", [LABELS, VOLUME], ids=["wide", "narrow"])
@pytest.mark.parametrize("name", SAVE)
def test_a_result_keeps_its_container_and_spacing(tmp_path, name, labels):
    source = saved(tmp_path, name)
    path = tmp_path / "out" / f"result{suffix_like(source)}"
    assert name.endswith(suffix_like(source))
    write_like(path, labels[::-1], source)
    write_like(path, labels, source, note="née 12")
    assert np.array_equal(sg.read_labels(path, volume=True), labels)
    assert read_spacing(path) == read_spacing(source)
    assert read_note(path) == (None if name == "a.npy" else "née 12")
    assert list(path.parent.iterdir()) == [path]


def test_other_tools_find_the_key_and_the_geometry(tmp_path):
    for name in ("a.nii.gz", "cremi.hdf5", "v3.ome.zarr", "turned.zarr", "imagej.tif"):
        write_like(tmp_path / "out" / name, VOLUME, saved(tmp_path, name))
    image = nibabel.load(tmp_path / "out/a.nii.gz")
    assert np.allclose(image.affine, AFFINE) and np.array_equal(image.dataobj, VOLUME.T)
    assert image.header.get_zooms() == SPACING[::-1]
    with h5py.File(tmp_path / "out/cremi.hdf5") as file:
        assert file["volumes/raw"].attrs["offset"].tolist() == [1, 2, 3]
    level = zarr.open(tmp_path / "out/v3.ome.zarr").attrs["ome"]["multiscales"][0]["datasets"][0]
    assert level["coordinateTransformations"][1]["translation"] == [3, 4, 5]
    assert np.array_equal(zarr.open(tmp_path / "out/turned.zarr")[...], VOLUME.T)
    with tifffile.TiffFile(tmp_path / "out/imagej.tif") as file:
        assert file.imagej_metadata["unit"] == "um"


@pytest.mark.parametrize("suffix", [".h5", ".zarr", ".nii", ".tif"])
@pytest.mark.parametrize("name", ["fiji.h5", "a.nii", "imagej.tif"])
def test_the_spacing_crosses_formats(tmp_path, name, suffix):
    write_like(tmp_path / f"result{suffix}", LABELS, saved(tmp_path, name))
    assert read_spacing(tmp_path / f"result{suffix}") == SPACING


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_written_labels_come_back_exactly(tmp_path, suffix):
    ramp = np.tile([0, 0, 0, 0, 50, 100, 150, 200, 200, 200, 200], (12, 1))  # A PNG with it would look blurred.
    for labels in (LABELS.astype(np.int64) << 20, ramp):
        sg.write_labels(tmp_path / f"a{suffix}", labels)
        assert np.array_equal(sg.read_labels(tmp_path / f"a{suffix}", volume=labels.ndim == 3), labels)


def test_a_picture_has_no_spacing_and_no_container(tmp_path):
    for name in ("a.png", "a.tif"):
        Image.fromarray(VOLUME[0]).save(tmp_path / name, dpi=(300, 72))
        assert read_spacing(tmp_path / name) is suffix_like(tmp_path / name) is None


def test_bands_axes_and_missing_pixels(tmp_path):
    path, cube = tmp_path / "a.npy", VOLUME.astype(">f4")
    cube[1, 2, 3] = np.nan
    np.save(path, cube)
    image = sg.read_image(path, channel_axis=0, bands=(1, 0))
    assert image.shape == (10, 14, 2) and np.argwhere(image.mask[..., 0]).tolist() == [[2, 3]]
    assert sg.image_to_graph(path, 4, channel_axis=0).area.sum() == 139
    np.save(path, VOLUME[..., :3])
    assert np.array_equal(sg.read_image(path), VOLUME[..., :3])


def test_nifti_is_scaled_and_its_fourth_axis_is_bands(tmp_path):
    image = nibabel.Nifti1Image(np.stack([VOLUME.T, 255 - VOLUME.T], -1).astype(np.int16), AFFINE)
    image.header.set_slope_inter(2, -1024)
    image.to_filename(tmp_path / "ct.nii")
    expected = nibabel.load(tmp_path / "ct.nii").get_fdata().transpose(2, 1, 0, 3)
    assert expected.min() == -1024
    assert np.array_equal(sg.read_image(tmp_path / "ct.nii", volume=True), expected)


def test_a_key_names_one_of_several_arrays(tmp_path):
    save_hdf5(path := tmp_path / "a.h5")
    save_hdf5(path, "truth", LABELS)
    with pytest.raises(ValueError, match=r"several arrays: truth, volumes/raw\. Name one, as in .*a\.h5/truth"):
        sg.read_image(path, volume=True)
    with pytest.raises(ValueError, match="no array 'row'"):
        sg.read_image(path / "row", volume=True)
    with pytest.raises(ValueError, match="would replace all"):
        sg.write_labels(path / "more", LABELS)
    assert np.array_equal(sg.read_labels(path / "truth", volume=True), LABELS)
    assert file_digest(path / "truth") != file_digest(path / "volumes/raw")
    store = saved(tmp_path, "v3.ome.zarr")
    assert read_spacing(store / "coarse") == (2.5, 1, 0.5)
    assert np.array_equal(sg.read_labels(store / "labels/cells", volume=True), LABELS)
    with pytest.raises(FileNotFoundError):
        sg.read_image(store / "finest")


def test_hdf5_reads_no_other_file(tmp_path):
    save_hdf5(other := tmp_path / "other.h5", "raw")
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["far"], file["near"] = h5py.ExternalLink(other, "/"), h5py.SoftLink("/far/raw")
        file.create_dataset("bytes", (4, 4), "u1", external=[(other, 0, 16)])
        layout = h5py.VirtualLayout(VOLUME.shape, "u1")
        layout[:] = h5py.VirtualSource(other, "raw", VOLUME.shape)
        file.create_virtual_dataset("virtual", layout)
    for key in ("far/raw", "near", "bytes", "virtual"):
        with pytest.raises(ValueError, match="not followed"):
            sg.read_image(path / key, volume=True)


def test_pickles_are_refused(tmp_path):
    import numcodecs

    np.save(tmp_path / "a.npy", np.full((2, 2), None))
    zarr.create_array(tmp_path / "a.zarr", shape=(4, 4), dtype="u1", zarr_format=2, filters=[numcodecs.Pickle()])
    for name, cause in (("a.npy", "holds object"), ("a.zarr", "pickles")):
        with pytest.raises(ValueError, match=cause):
            sg.read_image(tmp_path / name)


def test_the_size_limit_is_checked_from_the_header(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", shape=(10**4,) * 3, dtype="u1")
    with pytest.raises(ValueError, match="over the limit"):
        sg.read_image(tmp_path / "a.zarr", volume=True)


def test_a_missing_extra_names_its_command(tmp_path, monkeypatch):
    path = saved(tmp_path, "fiji.h5")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match=r"\[bio\]"):
        sg.read_image(path, volume=True)


def test_a_changed_chunk_changes_the_stamp_and_the_digest(tmp_path):
    array = zarr.create_array(path := tmp_path / "a.zarr", data=VOLUME, chunks=(3, 5, 7))
    before = file_stamp(path), file_digest(path)
    array[5, 9, 13] ^= 1
    assert file_stamp(path) != before[0] and file_digest(path) != before[1]


def test_a_plain_folder_is_never_replaced(tmp_path):
    (tmp_path / "a.zarr").mkdir()
    (tmp_path / "a.zarr/notes.txt").touch()
    with pytest.raises(ValueError, match="holds no Zarr array"):
        sg.write_labels(tmp_path / "a.zarr", LABELS)


@pytest.mark.parametrize(
    ("files", "pairs"),
    [
        ("images/a.nii.gz masks/a.nii", [("images/a.nii.gz", "masks/a.nii")]),
        ("images/a.ome.zarr/0/c masks/a_mask.h5", [("images/a.ome.zarr", "masks/a_mask.h5")]),
        ("images/a.jpg masks/a.npy model.h5", [("images/a.jpg", "masks/a.npy")]),
        ("images/a.npy masks/a.png mean.npy", [("images/a.npy", "masks/a.png")]),
        ("images/a.jpg masks/a.png labels/a.npy images/b.npy", [("images/a.jpg", "masks/a.png")]),
        ("a.jpg a_seg.npy model.h5 embeddings/a.npy labels/train.npy", [("a.jpg", None)]),
    ],
)
def test_arrays_pair_by_name_and_strays_change_nothing(tmp_path, files, pairs):
    for file in files.split():
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch()
    found = [(sample.image, sample.truth) for sample in FolderSource(tmp_path)]
    assert found == [tuple(name and f"{tmp_path}/{name}" for name in pair) for pair in pairs]


def test_arrays_are_listed_only_without_pictures(tmp_path):
    for name in ("a.npy", "v2.zarr"):
        saved(tmp_path, name)
    assert sg.io.list_images(tmp_path) == ["a.npy", "v2.zarr"]
    (tmp_path / "b.jpg").touch()
    assert sg.io.list_images(tmp_path) == ["b.jpg"]


def test_the_gala_volumes(real_data):
    for name, read in (("train-image.h5", sg.read_image), ("train-gt.lzf.h5", sg.read_labels)):
        with h5py.File(real_data / "gala" / name) as file:
            assert np.array_equal(read(real_data / "gala" / name, volume=True).squeeze(), file["stack"])
        with pytest.raises(ValueError, match="volume=True"):
            read(real_data / "gala" / name)
