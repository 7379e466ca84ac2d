"""The predictors of FCNs: each pixel's class or depth."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from spixgraph.bridge.graph_fcn import GraphFCN as GraphFCN
from spixgraph.bridge.levels import levels_to_graphs
from spixgraph.core.arrays import to_numpy, unit_floats
from spixgraph.core.picture import filled
from spixgraph.graph.region_graph import RegionGraph
from spixgraph.io.inputs import ImageLike
from spixgraph.models.fcn import upsample
from spixgraph.models.hardware import has_bfloat16
from spixgraph.nn.ordinal import ordinal_depth
from spixgraph.pipelines.predictor import PixelPredictor


class _DensePredictor(PixelPredictor):
    network: Any

    def clusters(self, image: ImageLike) -> list[RegionGraph]:
        """The graph of each level of clustering, the finest first, with mean colours and `parent_index`."""
        pixels, prediction = self._run(*self.recipe.load(image))
        return [batch[0] for batch in levels_to_graphs(prediction.assignments, pixels)]

    @torch.no_grad()
    def _run(self, image: np.ndarray, inside: np.ndarray | None) -> tuple[Tensor, Any]:
        pixels = torch.from_numpy(unit_floats(filled(image, inside))).to(self.device)[None].movedim(-1, 1)
        mixed = self.record.training["mixed_precision"] and has_bfloat16(self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=mixed):
            return pixels, self.network(pixels, details=True)


class SemanticPredictor(_DensePredictor):
    def predict(self, image: np.ndarray, inside: np.ndarray | None) -> np.ndarray:
        return self._labels(self.class_map(image, inside), inside)

    def class_map(self, image: np.ndarray, inside: np.ndarray | None) -> np.ndarray:
        """Each pixel's index in `classes`."""
        return to_numpy(self._pixel_logits(image, inside).max(-1).indices)

    def _probabilities(self, image: np.ndarray, inside: np.ndarray | None) -> np.ndarray:
        probabilities = to_numpy(self._pixel_logits(image, inside).softmax(-1))
        return probabilities if inside is None else probabilities * inside[..., None]

    def _pixel_logits(self, image: np.ndarray, inside: np.ndarray | None) -> Tensor:
        prediction = self._run(image, inside)[1]
        return upsample(prediction.logits, self.network.stride, image.shape[:2])[0].movedim(0, -1)


class DepthPredictor(_DensePredictor):
    @property
    def file_suffix(self) -> str:
        return ".png" if self.record.whole_numbers else ".tif"

    def predict(self, image: np.ndarray, inside: np.ndarray | None) -> np.ndarray:
        """In the unit of the training maps."""
        depth = ordinal_depth(self._run(image, inside)[1].logits, *self.record.range)
        whole = to_numpy(upsample(depth[None], self.network.stride, image.shape[:2])[0, 0])
        return whole if inside is None else np.where(inside, whole, np.float32(np.nan))
