import hashlib
import tarfile

import numpy as np
import pytest
from helpers import save, scene
from scipy.io import savemat

from spixgraph.datasets import BSDS500


@pytest.fixture
def archive(tmp_path):
    data = tmp_path / "BSR/BSDS500/data"
    for seed, split in enumerate(("train", "val", "test")):
        image, truth = scene(seed)
        save(data / "images" / split / f"{seed}.jpg", image).with_name("Thumbs.db").touch()
        annotators = np.array([[{"Segmentation": each.astype(np.uint16) + 1} for each in (truth, truth // 2)]])
        (data / "groundTruth" / split).mkdir(parents=True)
        savemat(data / "groundTruth" / split / f"{seed}.mat", {"groundTruth": annotators})
    with tarfile.open(tmp_path / "bsds.tgz", "w:gz") as packed:
        packed.add(tmp_path / "BSR", "BSR")
    return tmp_path / "bsds.tgz"


def test_it_downloads_only_on_request_and_only_once(archive, tmp_path):
    with pytest.raises(FileNotFoundError, match="download=True"):
        BSDS500(tmp_path / "root", url=archive.as_uri())
    BSDS500(tmp_path / "root", download=True, url=archive.as_uri())
    archive.unlink()
    dataset = BSDS500(tmp_path / "root", "val", download=True, url=archive.as_uri())
    ((image, truths),) = dataset
    assert (dataset.names, image.shape) == (["1"], (48, 64, 3))
    np.testing.assert_array_equal(truths, [scene(1)[1] + 1, scene(1)[1] // 2 + 1])


def test_a_broken_download_leaves_nothing(archive, tmp_path):
    archive.write_bytes(archive.read_bytes()[:2000])
    with pytest.raises(OSError, match="could not get BSDS500"):
        BSDS500(tmp_path / "root", download=True, url=archive.as_uri())
    assert list((tmp_path / "root").iterdir()) == []


def test_the_real_splits(real_data):
    splits = [BSDS500(real_data / "BSDS500", split) for split in ("train", "val", "test")]
    assert list(map(len, splits)) == [200, 100, 200]
    assert len(splits[0][0][1]) >= 4


def test_an_archive_with_another_digest_is_never_unpacked(archive, tmp_path, monkeypatch):
    monkeypatch.setattr("spixgraph.datasets.bsds.URL", archive.as_uri())
    with pytest.raises(OSError, match="SHA-256"):
        BSDS500(tmp_path / "root", download=True, url=archive.as_uri())
    assert list((tmp_path / "root").iterdir()) == []
    own = hashlib.sha256(archive.read_bytes()).hexdigest()
    assert len(BSDS500(tmp_path / "root", download=True, url=archive.as_uri(), sha256=own)) == 1
