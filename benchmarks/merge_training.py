"""The time to run `train merge` on the raw images of BSDS500, as a whole process."""

import tempfile

from common import data_folder, timed

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        seconds = timed("-m", "spixgraph", "train", "merge", data_folder("BSDS500"), "-o", folder)
    print(f"Training took {seconds / 60:.1f} minutes")
