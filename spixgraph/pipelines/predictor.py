"""Image to classes, masks or depth."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.data import Batch

from spixgraph.bridge.levels import levels_to_graphs
from spixgraph.core.arrays import size_text, to_numpy, unit_floats
from spixgraph.graph.recipe import Recipe
from spixgraph.graph.region_graph import RegionGraph
from spixgraph.io.inputs import load_masked
from spixgraph.models.class_net import ClassNet
from spixgraph.models.fcn import upsample
from spixgraph.models.foreground_net import ForegroundNet
from spixgraph.models.hardware import has_bfloat16
from spixgraph.models.layers import CIRCULANT_LAYERS
from spixgraph.models.pixel_nets import PIXEL_NETS
from spixgraph.nn.ordinal import ordinal_depth
from spixgraph.pipelines.graph_fcn import make_fcn
from spixgraph.pipelines.trained import TrainedModel
from spixgraph.superpixels._learned import LEARNED


class Predictor(TrainedModel):
    """Runs a model that `train` wrote for a task that does not segment.

    Example:
        >>> mask = Predictor.from_pretrained("runs/streets")(image)
    """

    _by_task: ClassVar[dict[str, type["Predictor"]]] = {}

    def __init_subclass__(cls, tasks: Iterable[str] = ()) -> None:
        cls._by_task.update(dict.fromkeys(tasks, cls))

    @classmethod
    def _class_for(cls, task: str) -> Any:
        if task not in cls._by_task:
            raise ValueError(f"this model was trained for {task!r}. Use Segmenter, or `spixgraph segment`.")
        return cls._by_task[task]

    @property
    def classes(self) -> list[Any]:
        """Each class as the training data gave it: a label of its masks, a folder's name or a number."""
        return self.config.get("classes", [])

    def __call__(self, image: Any) -> Any:
        """A map `[H, W]` with the labels of the training masks; for `graphs` the image's class; or depth."""
        raise NotImplementedError

    def probabilities(self, image: Any) -> np.ndarray:
        """`[H, W, K]`, or for `graphs` `[K]`, in the order of `classes`."""
        raise ValueError(f"a model for {self.config['task']} has no classes. Call it on the image.")


class _ClassPredictor(Predictor):
    @classmethod
    def _make_network(cls, config: dict[str, Any]) -> nn.Module:
        return ClassNet(**config["network"])

    @torch.no_grad()
    def logits(self, graph: RegionGraph) -> Tensor:
        """For a graph or a batch with this model's columns: a row for each node, or for `graphs` each graph."""
        if "columns" in graph:
            self.check_columns(graph.columns, edges=False)
        if self.config["network"]["layer"] in CIRCULANT_LAYERS:
            grid = self.config["recipe"]["grid_shape"]
            if "grid_shape" not in graph or any(each != grid for each in graph.grid_shape.tolist()):
                raise ValueError(f"this model takes one seed grid. Build the graphs with --grid {size_text(grid)}.")
        return self.network(*class_inputs(graph, self.device)).to(graph.x.device)


def class_inputs(graph: RegionGraph, device: torch.device) -> list[Tensor | None]:
    return [graph[key].to(device) if key in graph else None for key in ("x", "edge_index", "pos", "slot", "batch")]


class NodePredictor(_ClassPredictor, tasks=["nodes"]):
    def __call__(self, image: Any) -> np.ndarray:
        graph = self.recipe(image)
        return np.array(self.classes)[to_numpy(self.logits(graph).argmax(1))][to_numpy(graph.label_map)]

    def probabilities(self, image: Any) -> np.ndarray:
        graph = self.recipe(image)
        return to_numpy(self.logits(graph).softmax(1))[to_numpy(graph.label_map)]


class GraphPredictor(_ClassPredictor, tasks=["graphs"]):
    def __call__(self, image: Any) -> str | int:
        return self.classes[self.probabilities(image).argmax()]

    def probabilities(self, image: Any) -> np.ndarray:
        return to_numpy(self.logits(self.recipe(image))[0].softmax(0))


class ForegroundPredictor(Predictor, tasks=["foreground"]):
    @classmethod
    def _make_network(cls, config: dict[str, Any]) -> nn.Module:
        return ForegroundNet(**config["network"])

    def __call__(self, image: Any) -> np.ndarray:
        return np.where(self.foreground(image) >= 0.5, *self.classes[::-1])

    def probabilities(self, image: Any) -> np.ndarray:
        foreground = self.foreground(image)
        return np.stack([1 - foreground, foreground], -1)

    @torch.no_grad()
    def foreground(self, image: Any) -> np.ndarray:
        """The probability `[H, W]` of the foreground, resized bilinearly from the network's size."""
        array = load_masked(image)[0]
        logits = self.network(*foreground_inputs([array], self.recipe, self.config["size"], self.device))
        return to_numpy(functional.interpolate(logits[None].sigmoid(), array.shape[:2], mode="bilinear")[0, 0])


class _DensePredictor(Predictor):
    network: Any

    @classmethod
    def _make_network(cls, config: dict[str, Any]) -> nn.Module:
        network: Any = make_fcn(**config["network"], download=False)
        return network.to(memory_format=torch.channels_last)

    def clusters(self, image: Any) -> list[RegionGraph]:
        """The graph of each level of clustering, the finest first, with mean colours and `parent_index`."""
        pixels, prediction = self._run(image)
        return [batch[0] for batch in levels_to_graphs(prediction.assignments, pixels)]

    @torch.no_grad()
    def _run(self, image: Any) -> tuple[Tensor, Any]:
        array = unit_floats(self.recipe.conformed(load_masked(image)[0]))
        pixels = torch.from_numpy(array).to(self.device)[None].movedim(-1, 1)
        mixed = self.config["training"]["mixed_precision"] and has_bfloat16(self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=mixed):
            return pixels, self.network(pixels, details=True)


class SemanticPredictor(_DensePredictor, tasks=["semantic"]):
    def __call__(self, image: Any) -> np.ndarray:
        return np.take(self.classes, self.class_map(image))

    def class_map(self, image: Any) -> np.ndarray:
        """Each pixel's place in `classes`."""
        return to_numpy(self._logits(image).max(-1).indices)

    def probabilities(self, image: Any) -> np.ndarray:
        return to_numpy(self._logits(image).softmax(-1))

    def _logits(self, image: Any) -> Tensor:
        pixels, prediction = self._run(image)
        return upsample(prediction.logits, self.network.stride, pixels.shape[2:])[0].movedim(0, -1)


class DepthPredictor(_DensePredictor, tasks=["depth"]):
    @property
    def file_suffix(self) -> str:
        return ".png" if self.config["whole_numbers"] else ".tif"

    def __call__(self, image: Any) -> np.ndarray:
        """Float32 `[H, W]`, in the unit of the training maps."""
        pixels, prediction = self._run(image)
        depth = ordinal_depth(prediction.logits, *self.config["range"])
        return to_numpy(upsample(depth[None], self.network.stride, pixels.shape[2:])[0, 0])


class SuperpixelPredictor(Predictor, tasks=PIXEL_NETS):
    @classmethod
    def _make_network(cls, config: dict[str, Any]) -> nn.Module:
        return PIXEL_NETS[config["task"]](**config["network"])

    def __call__(self, image: Any) -> np.ndarray:
        """As many superpixels as its recipe has. The method's own function takes any count."""
        return LEARNED[self.config["task"]].label_map(image, self.recipe.n_segments, None, None, None, model=self.network)


def foreground_inputs(images: list[np.ndarray], recipe: Recipe, size: int, device: torch.device) -> list[Tensor]:
    """`ForegroundNet`'s arguments for clean images of any size."""
    squares = [_square(recipe.conformed(image), size) for image in images]
    graphs = Batch.from_data_list([recipe(square) for square in squares])
    pixels = np.stack([unit_floats(square) for square in squares])
    tensors = torch.from_numpy(pixels).permute(0, 3, 1, 2), graphs.label_map, graphs.edge_index, graphs.pos, graphs.slot
    return [each.to(device) for each in tensors]


def _square(image: np.ndarray, size: int) -> np.ndarray:
    values = image.copy() if image.dtype == np.uint8 else unit_floats(image)
    batch = torch.from_numpy(values)[None].permute(0, 3, 1, 2)
    return functional.interpolate(batch, (size, size), mode="bilinear", antialias=True)[0].permute(1, 2, 0).numpy()
