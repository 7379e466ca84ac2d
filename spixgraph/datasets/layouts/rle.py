"""Paint COCO's run lengths. pycocotools decodes a whole image for each object, and does not check the lengths."""

import numpy as np

from spixgraph.core.jit import kernel

_FIRST_CHARACTER, _MOST_CHARACTERS = 48, 7


def decompressed(text: bytes) -> np.ndarray:
    """The lengths in compressed RLE. There are none if it is damaged."""
    return _decompressed(np.frombuffer(text, np.uint8))


def painted(shape: tuple[int, int], objects: list[tuple[np.ndarray, int, int]]) -> tuple[np.ndarray, np.ndarray]:
    """The maps of classes and of instances, from each object's lengths, label and id. The last is on top."""
    is_narrow = all(abs(value) < 2**15 for _, *values in objects for value in values)  # It saves a tenth of a build.
    classes, instances = (np.zeros(shape, np.int16 if is_narrow else np.int32) for _ in range(2))
    for lengths, label, number in objects:
        _paint(lengths, label, number, classes, instances)
    return classes, instances


@kernel
def _decompressed(text: np.ndarray) -> np.ndarray:
    """A character has five bits of a signed number, and one that says whether more follow."""
    lengths = np.empty(len(text), np.int64)
    count, value, characters = 0, 0, 0
    for character in text:
        bits = int(character) - _FIRST_CHARACTER
        if not 0 <= bits < 64 or characters == _MOST_CHARACTERS:
            return lengths[:0]
        value |= (bits & 31) << 5 * characters
        characters += 1
        if bits < 32:
            value -= (bits >> 4) << 5 * characters
            lengths[count] = value + (lengths[count - 2] if count > 2 else 0)
            count, value, characters = count + 1, 0, 0
    return lengths[: 0 if characters else count]


@kernel
def _paint(lengths: np.ndarray, label: int, number: int, classes: np.ndarray, instances: np.ndarray) -> None:
    """Runs go down the columns, outside and inside the object in turn. They add up to the maps' size."""
    height, start = len(classes), 0
    for run in range(1, len(lengths), 2):
        start += lengths[run - 1]
        stop = start + lengths[run]
        while start < stop:
            column, top = divmod(start, height)
            bottom = min(height, top + stop - start)
            for row in range(top, bottom):
                classes[row, column], instances[row, column] = label, number
            start += bottom - top
