"""The predictor of the thesis's foreground network."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric.data import Batch

from spixgraph.core.arrays import to_numpy, unit_floats
from spixgraph.core.picture import filled
from spixgraph.graph.recipe import Recipe
from spixgraph.pipelines.predictor import PixelPredictor


class ForegroundPredictor(PixelPredictor):
    def predict(self, image: np.ndarray, inside: np.ndarray | None) -> np.ndarray:
        return self._labels((self.foreground(image, inside) >= 0.5).astype(np.intp), inside)

    def _probabilities(self, image: np.ndarray, inside: np.ndarray | None) -> np.ndarray:
        foreground = self.foreground(image, inside)
        both = np.stack([1 - foreground, foreground], -1)
        return both if inside is None else both * inside[..., None]

    @torch.no_grad()
    def foreground(self, image: np.ndarray, inside: np.ndarray | None) -> np.ndarray:
        """The probability `[H, W]` of the foreground, resized bilinearly from the network's size."""
        logits = self.network(*foreground_inputs([filled(image, inside)], self.recipe, self.record.size, self.device))
        return to_numpy(functional.interpolate(logits[None].sigmoid(), image.shape[:2], mode="bilinear")[0, 0])


def foreground_inputs(images: list[np.ndarray], recipe: Recipe, size: int, device: torch.device) -> list[Tensor]:
    """`ForegroundNet`'s arguments for loaded images of any size."""
    squares = [np.ascontiguousarray(_square(image, size)) for image in images]
    graphs = Batch.from_data_list([recipe.graph(recipe.cut(square, None)) for square in squares])
    pixels = np.stack([unit_floats(square) for square in squares])
    tensors = torch.from_numpy(pixels).permute(0, 3, 1, 2), graphs.label_map, graphs.edge_index, graphs.pos, graphs.slot
    return [each.to(device) for each in tensors]


def _square(image: np.ndarray, size: int) -> np.ndarray:
    values = image.copy() if image.dtype == np.uint8 else unit_floats(image)
    batch = torch.from_numpy(values)[None].permute(0, 3, 1, 2)
    return functional.interpolate(batch, (size, size), mode="bilinear", antialias=True)[0].permute(1, 2, 0).numpy()
