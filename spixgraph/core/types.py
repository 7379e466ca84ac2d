"""The kinds of argument that public functions share. Importing them loads no torch."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

# Numbers as an array, a tensor on any device, or nested lists.
ArrayLike: TypeAlias = Union[np.ndarray, "Tensor", Sequence[Any]]
# One true label map, or one for each annotator.
Truths: TypeAlias = ArrayLike | Sequence[ArrayLike]
# Pairs of pixels `[P, 2, 2]`, each as (x, y), or `[P, 2, 3]` as (x, y, z) in a volume.
PointPairs: TypeAlias = Union[np.ndarray, "Tensor", Sequence[Sequence[Sequence[float]]]]
