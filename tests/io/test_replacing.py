from pathlib import Path

import pytest

import spixgraph as sg
from spixgraph.io.files import replacing


def test_a_folder_stays_if_its_successor_cannot_take_its_place(tmp_path, monkeypatch):
    target, replace = tmp_path / "a.zarr", Path.replace
    (target / "old").mkdir(parents=True)

    def refusing(path, new):
        if (path / "new").exists():
            raise PermissionError
        return replace(path, new)

    monkeypatch.setattr(Path, "replace", refusing)
    with pytest.raises(PermissionError), replacing(target) as partial:
        (partial / "new").mkdir(parents=True)
    assert sorted(tmp_path.rglob("*")) == [target, target / "old"]


@pytest.mark.parametrize(("highest", "dtype"), [(300, "int32"), (2**40, "int64")])
def test_nifti_labels_have_64_bits_only_where_they_need_them(tmp_path, highest, dtype):
    nibabel = pytest.importorskip("nibabel")
    sg.write_labels(tmp_path / "a.nii", [[-1, highest]])
    assert nibabel.load(tmp_path / "a.nii").get_data_dtype() == dtype
    assert sg.read_labels(tmp_path / "a.nii").tolist() == [[-1, highest]]
