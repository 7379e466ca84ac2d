"""Image to classes or values, by a network on its graph."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from spixgraph.core.arrays import size_text, to_numpy
from spixgraph.core.runs import OUTSIDE
from spixgraph.io.inputs import ImageLike, LabelsLike
from spixgraph.models.layers import CIRCULANT_LAYERS
from spixgraph.models.on_batches import checked_logits
from spixgraph.pipelines.trained import TrainedModel


class Predictor(TrainedModel):
    """Runs a model that `train` wrote for a task that does not segment.

    Make one with `from_pretrained`. For a task of your own it gives the network's outputs, and a subclass can
    turn them into anything else.

    Args:
        network: The trained module.
        record: What its `model.json` holds.
        recipe, backbone_folder, strict: As for `from_pretrained`.
        name: What its recipe calls the network.

    Example:
        >>> import tempfile
        >>> import spixgraph as sg
        >>> from skimage import data
        >>> image = data.coffee()[::4, ::4]
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     pairs = [(image, image[..., 0] // 128)] * 2
        ...     history = sg.training.train("nodes", pairs, folder, recipe=sg.Recipe(20), epochs=1, progress=False)
        ...     sg.Predictor.from_pretrained(folder)(image).shape == image.shape[:2]
        True
    """

    command = "Predictor, or `spixgraph predict`"

    @property
    def classes(self) -> list[Any]:
        """Each class as the training data gave it: a label of its masks, a folder's name or a number."""
        return list(self.record.classes)

    @property
    def class_names(self) -> list[str]:
        """The name of each of `classes`. One that the training data did not name is its label as text."""
        return list(self.record.class_names or map(str, self.classes))

    def __call__(
        self,
        image: ImageLike,
        *,
        mask: LabelsLike | None = None,
        bands: Sequence[int] | None = None,
        channel_axis: int | None = None,
        spacing: Sequence[float] | None = None,
    ) -> Any:
        """Predict for one image.

        Args:
            image: An array `[H, W]` or `[H, W, C]`, a tensor `[C, H, W]`, a PIL image or a path.
            mask: `[H, W]`, true for the pixels that count.
            bands: The bands to show the model, numbered from 0. By default those that it learned from.
            channel_axis: The axis of an array's or a tensor's bands, if it is not the usual one.
            spacing: The distance between pixels along (y, x) or (z, y, x). By default that of its recipe, or else
                the file's own. A model that learned without a spacing ignores a file's, and refuses this.

        Returns:
            A map `[H, W]` with the labels of the training masks, and -1 outside the mask and at missing pixels.
            For `depth`, float32 `[H, W]` with NaN there. For `graphs`, the image's class, a list of its labels or a
            dict of its numbers. For a task of your own, the outputs `[H, W, C]`, or `[C]` for the whole image.
        """
        return self.for_image(image, spacing).predict(*self.recipe.load(image, mask, bands, channel_axis))

    def probabilities(
        self,
        image: ImageLike,
        *,
        mask: LabelsLike | None = None,
        bands: Sequence[int] | None = None,
        channel_axis: int | None = None,
        spacing: Sequence[float] | None = None,
    ) -> np.ndarray:
        """Each class's probability.

        Args:
            image, mask, bands, channel_axis, spacing: As for calling the predictor.

        Returns:
            `[H, W, K]` in the order of `classes`, and all 0 outside. For `graphs`, `[K]`.
        """
        if not self.classes or self.record.graph_target == "numbers":
            raise ValueError(f"a model for {self.record.task} has no classes. Call it on the image.")
        return self.for_image(image, spacing)._probabilities(*self.recipe.load(image, mask, bands, channel_axis))

    @torch.no_grad()
    def logits(self, graph: Data) -> Tensor:
        """Run the network on ready graphs.

        Args:
            graph: A graph or a batch with this model's columns.

        Returns:
            `[N, K]`, or for whole graphs `[B, K]`.
        """
        if not self.learns_from_graphs:
            raise ValueError(f"a model for {self.record.task} reads pixels. Call it on the image.")
        sizes = self.record.network
        if sizes.get("layer") in CIRCULANT_LAYERS and self.record.recipe is not None:
            grid = list(self.record.recipe["grid_shape"])
            if "grid_shape" not in graph or any(each != grid for each in graph.grid_shape.tolist()):
                raise ValueError(f"this model takes one seed grid. Build the graphs with --grid {size_text(grid)}.")
        batch = self._as_batch(graph)
        rows = (batch.num_graphs, "graph") if self._whole_graphs else (batch.num_nodes, "node")
        channels = len(self.classes) or sizes["out_channels"]
        return checked_logits(self.network(batch), *rows, channels).to(graph.edge_index.device)

    def predict(self, image: np.ndarray, inside: np.ndarray | None) -> Any:
        """The step after loading the image, which a subclass can override.

        Args:
            image: `[H, W, C]`, with the bands and the range that the model learned from.
            inside: `[H, W]`, true for the pixels that count, or None for all.

        Returns:
            What calling the predictor returns.
        """
        graph = self.recipe.graph(self.recipe.cut(image, inside))
        logits = self.logits(graph)
        if not self.classes:
            return self._on_pixels(to_numpy(logits), graph, np.nan)
        if self.record.graph_target == "numbers":
            return dict(zip(self.classes, self.numbers(logits)[0].tolist(), strict=True))
        if self.record.graph_target == "labels":
            return [name for name, logit in zip(self.classes, logits[0].tolist(), strict=True) if logit >= 0]
        if self._whole_graphs:
            return self.classes[logits[0].argmax()]
        return self._on_pixels(np.array(self.classes)[to_numpy(logits.argmax(1))], graph, OUTSIDE)

    def numbers(self, logits: Tensor) -> Tensor:
        return logits * logits.new_tensor(self.record.target_std) + logits.new_tensor(self.record.target_mean)

    def _probabilities(self, image: np.ndarray, inside: np.ndarray | None) -> np.ndarray:
        graph = self.recipe.graph(self.recipe.cut(image, inside))
        logits = self.logits(graph)
        return self._on_pixels(
            to_numpy(logits.sigmoid() if self.record.graph_target == "labels" else logits.softmax(1)), graph, 0
        )

    def _on_pixels(self, rows: np.ndarray, graph: Data, outside: float) -> np.ndarray:
        if self._whole_graphs:
            return rows[0]
        return np.concatenate([rows, np.full_like(rows[:1], outside)])[to_numpy(graph.label_map)]

    @property
    def _whole_graphs(self) -> bool:
        return bool(self.record.network.get("whole_graphs"))


class PixelPredictor(Predictor):
    """A model whose network reads pixels."""

    learns_from_graphs: ClassVar[bool] = False

    def _labels(self, classes: np.ndarray, inside: np.ndarray | None) -> np.ndarray:
        """From each pixel's index in `classes`."""
        labels = np.take(self.classes, classes)
        return labels if inside is None else np.where(inside, labels, OUTSIDE)
