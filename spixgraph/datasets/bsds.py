"""The Berkeley Segmentation Data Set."""

import hashlib
import shutil
import tarfile
import tempfile
import urllib.request
from http.client import HTTPException
from pathlib import Path

import numpy as np
from tqdm import tqdm

from spixgraph.datasets.folders import BSDS_FOLDERS, FolderSource
from spixgraph.datasets.samples import Reading
from spixgraph.io.files import PathLike

URL = "https://www2.eecs.berkeley.edu/Research/Projects/CS/vision/grouping/BSR/BSR_bsds500.tgz"
SHA256 = "97e49d31764f3912f0c4122707d53062ac9e783ba0f095e447a4d53c1a41af8e"


class BSDS500:
    """The Berkeley Segmentation Data Set, as pairs of an image `[H, W, 3]` and every annotator's label map `[H, W]`.

    It is research data: cite Arbelaez, Maire, Fowlkes and Malik, "Contour Detection and Hierarchical
    Image Segmentation", TPAMI 2011, https://doi.org/10.1109/TPAMI.2010.161

    Args:
        root: The folder with `images` and `groundTruth`, or any above it in `BSR/BSDS500/data`.
        split: "train", "val" or "test".
        download: Fetch the archive into `root` if the data is not there.
        url: Where the archive is.
        sha256: What its digest must be. Berkeley's archive is always checked, and your own only with this.

    Attributes:
        names: Each image's file name, without its suffix.

    Example:
        `BSDS500("data", "val", download=True)` gets the real set. This is a stand-in with one image:

        >>> import tempfile
        >>> from pathlib import Path
        >>> import numpy as np
        >>> from scipy.io import savemat
        >>> import spixgraph as sg
        >>> with tempfile.TemporaryDirectory() as root:
        ...     Path(root, "groundTruth/val").mkdir(parents=True)
        ...     savemat(f"{root}/groundTruth/val/1.mat", {"groundTruth": [{"Segmentation": np.ones((4, 6), int)}]})
        ...     sg.viz.save_picture(f"{root}/images/val/1.jpg", np.zeros((4, 6, 3), np.uint8))
        ...     image, truths = sg.datasets.BSDS500(root, "val")[0]
        >>> image.shape, [truth.shape for truth in truths]
        ((4, 6, 3), [(4, 6)])
    """

    def __init__(
        self, root: PathLike, split: str = "train", *, download: bool = False, url: str = URL, sha256: str | None = None
    ) -> None:
        if split not in ("train", "val", "test"):
            raise ValueError(f"split is {split!r}. Pass 'train', 'val' or 'test'.")
        if download and not _holds_data(Path(root)):
            _download(url, Path(root), sha256 or (SHA256 if url == URL else None))
        if not _holds_data(Path(root)):
            raise FileNotFoundError(f"{root} does not hold BSDS500. Pass download=True to fetch it.")
        self._samples = [sample for sample in FolderSource(root) if sample.split == split]
        self.names = [Path(sample.name).stem for sample in self._samples]

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> tuple[np.ndarray, list[np.ndarray]]:
        return self._samples[index].load(Reading())[:2]


def _holds_data(root: Path) -> bool:
    return any((root / folder / "groundTruth").is_dir() for folder in BSDS_FOLDERS)


def _download(url: str, root: Path, sha256: str | None) -> None:
    root.mkdir(parents=True, exist_ok=True)
    # Unpacked aside and then moved, so that a broken download never looks like the data.
    with tempfile.TemporaryDirectory(dir=root, prefix=".download") as scratch:
        archive = Path(scratch, "archive")
        try:
            with urllib.request.urlopen(url, timeout=60) as response, archive.open("wb") as file:
                size = int(response.headers.get("Content-Length", 0))
                with tqdm.wrapattr(response, "read", size, desc="BSDS500", disable=None) as watched:
                    shutil.copyfileobj(watched, file)
            if sha256 is not None:
                _check(archive, sha256)
            with tarfile.open(archive) as packed:
                packed.extractall(scratch, filter="data")
            Path(scratch, "BSR").rename(root / "BSR")
        except (OSError, EOFError, HTTPException, tarfile.TarError) as error:
            raise OSError(f"could not get BSDS500 from {url} ({error}). Unpack it into {root} by hand.") from error


def _check(archive: Path, sha256: str) -> None:
    with archive.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if found != sha256.lower():
        raise OSError(f"the archive is damaged or another one: its SHA-256 digest is {found}, and not {sha256}")
