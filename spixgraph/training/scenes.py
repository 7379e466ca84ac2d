"""The tasks `fast`, `accurate` and `contours`, which fine-tune a shipped model or train one from its backbone."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, ClassVar

import timm
import torch
from torch import Tensor, nn

from spixgraph.datasets.building import open_source
from spixgraph.datasets.samples import Reading
from spixgraph.graph.recipe import Recipe
from spixgraph.graph.targets import graph_runs, majorities, merge_shares
from spixgraph.models.folder import load_weights, read_config, save_model
from spixgraph.models.refine_net import FEATURE_CHANNELS, FEATURE_STRIDE, RefineNet
from spixgraph.pipelines.scene_segmenter import EDGE_COLUMNS, SceneSegmenter, edge_evidence
from spixgraph.pipelines.segmenter import Segmenter
from spixgraph.training.cuts import best_cut, of_images, report_images, tables_of
from spixgraph.training.pixels import LabelledImages
from spixgraph.training.scene_losses import scene_loss
from spixgraph.training.task import Task
from spixgraph.training.views import Views

_MOST_VALIDATED = 200
_CALIBRATION = [-0.5, 0.0, -0.7, -0.5]
_MERGING = {"embedding_weight": 0.3, "size_power": 0.05}
_EMBEDDING_WEIGHTS, _SIZE_POWERS = (0.2, 0.3, 0.4), (0.05, 0.1)
_PRIOR_PIXELS = 100


class FastTask(Task):
    """An epoch takes 16 views of each image."""

    pipeline = Segmenter
    recipe = "basins"
    reads_images, repeats = True, 16
    settings: ClassVar = {"epochs": 4, "batch_size": 4, "learning_rate": 5e-4}
    options: ClassVar = {"start": "fast", "teacher": "", "unlabelled": "", "crop": 320}
    network: ClassVar[dict[str, Any]] = {
        "widths": [16, 32, 64, 96, 160],
        "depth": 1,
        "context": 3,
        "embedding_channels": 16,
    }
    encoder_pace: ClassVar = 0.3

    @classmethod
    def with_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        options = super().with_defaults(given)
        if options["unlabelled"] and not options["teacher"]:
            raise ValueError("unlabelled images need a teacher to label them. Pass teacher=accurate too.")
        if options["crop"] < 64 or options["crop"] % FEATURE_STRIDE:
            raise ValueError(f"crop is {options['crop']}. Pass a multiple of {FEATURE_STRIDE} from 64.")
        return options

    def __init__(self, *shared: Any, start: str, teacher: str, unlabelled: str, crop: int) -> None:
        super().__init__(*shared)
        self.fine_tuning, folder = not timm.is_model(start), self.train.recipe.backbone_folder
        if self.fine_tuning:
            first = self._trained(start, folder)
            self.scenes, network = first.network, first.config["network"]
        else:
            network = {"backbone": start, **self.network}
            self.scenes, folder = RefineNet(**network, download=True, backbone_folder=folder), None
        self.model = _Student(self.scenes)
        teaching = self._trained(teacher, folder).network.folded() if teacher else None
        if teaching is not None:
            ours, theirs = (min(each.encoder.channels[3], FEATURE_CHANNELS) for each in (self.scenes, teaching))
            self.model.hint = nn.Conv2d(ours, theirs, 1)
        self.model.to(memory_format=torch.channels_last)
        others = (
            [each for each in open_source(unlabelled, None, Reading()) if each.split in (None, "train")]
            if unlabelled
            else []
        )
        self.views = Views(self.train, others, crop, self.device, teaching)
        self.examples = self.repeats * len(self.views)
        count = self.train.recipe.n_segments
        self.config |= {
            "recipe": replace(self.train, recipe=Recipe.named("basins", n_segments=count)).record(),
            "network": network,
            "crop": crop,
            "node_columns": [f"place_{each}" for each in range(network["embedding_channels"])],
            "edge_columns": EDGE_COLUMNS,
            "calibration": _CALIBRATION,
            "merging": _MERGING,
            "threshold": 0.5,
        }

    def _trained(self, model: str, folder: str | None) -> SceneSegmenter:
        trained = Segmenter.from_pretrained(model, backbone_folder=folder, device=str(self.device))
        if not isinstance(trained, SceneSegmenter):
            raise ValueError(f"{model} was trained for {trained.config['task']!r}. Pass a model like fast or accurate.")
        return trained

    def pace(self, parameter: str) -> float:
        return self.encoder_pace if ".stages." in parameter or ".pretrained." in parameter else 1.0

    def loss(self, model: nn.Module, indices: list[int]) -> Tensor:
        if self.fine_tuning:  # A few images would spoil the norms' statistics.
            for module in model.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval()
        with torch.autocast(self.device.type, enabled=False):
            batch = self.views.batch(indices)
        scene = model(batch.photographs)
        with torch.autocast(self.device.type, enabled=False):
            return scene_loss(scene, *batch[1:])

    def _validated(self) -> LabelledImages:
        return self.val.every(-(-len(self.val) // _MOST_VALIDATED))

    def validate(self) -> dict[str, float]:
        return best_cut(of_images(SceneSegmenter(self.scenes, self.config), self._validated()))

    def save(self, folder: Path, metrics: dict[str, float]) -> None:
        config = self.config | {"threshold": metrics["threshold"], "validation": metrics}
        save_model(folder, config, self.scenes, half=True)

    def finish(self, folder: Path) -> None:
        """Calibrate the edge probabilities, and choose how to merge."""
        load_weights(folder, self.scenes)
        segmenter, images = SceneSegmenter(self.scenes, read_config(folder)), self._validated()
        graphs, tables = [], []
        for image, truths in map(images.annotated, range(len(images))):
            graph = segmenter.graph(image)
            tables.append(tables_of(graph_runs(graph), graph.num_nodes, truths, images.ignore))
            del graph.pixel_index
            graphs.append(graph)
        shares = [
            torch.from_numpy(merge_shares(majorities(each, graph.num_nodes), graph.edge_index.numpy()))
            for graph, each in zip(graphs, tables, strict=True)
        ]
        lengths = torch.cat([graph.edge_length for graph in graphs])
        calibration = _logistic(torch.cat(list(map(edge_evidence, graphs))), torch.cat(shares), lengths)
        trials = []
        for weight, power in product(_EMBEDDING_WEIGHTS, _SIZE_POWERS):
            chosen = {"calibration": calibration, "merging": {"embedding_weight": weight, "size_power": power}}
            segmenter.config |= chosen
            trials.append((best_cut(zip(map(segmenter.agglomerate, graphs), tables, strict=True)), chosen))
        metrics, chosen = max(trials, key=lambda trial: trial[0]["score"])
        self.config |= chosen
        self.save(folder, metrics)

    evaluate = staticmethod(report_images)


class AccurateTask(FastTask):
    options: ClassVar = FastTask.options | {"start": "accurate"}
    network: ClassVar = FastTask.network | {
        "widths": [24, 48, 96, 192],
        "depth": 2,
        "context": 1,
        "zoom": 1.5,
    }


class ContourTask(FastTask):
    options: ClassVar = FastTask.options | {"start": "contours"}
    network: ClassVar = FastTask.network | {"widths": [16, 32, 64, 128], "context": 1}


class _Student(nn.Module):
    """With a teacher, `hint` learns the teacher's features from the network's. It is not saved."""

    def __init__(self, network: RefineNet) -> None:
        super().__init__()
        self.network = network
        self.hint: nn.Module = nn.Identity()

    def forward(self, photographs: Tensor) -> Any:
        scene = self.network(photographs)
        return scene._replace(features=self.hint(scene.features))


def _logistic(evidence: Tensor, shares: Tensor, lengths: Tensor) -> list[float]:
    """Logistic regression by Newton's method, held near the network's own odds where the data says little."""
    known = shares.isfinite()
    evidence, shares, weight = evidence[known].double(), shares[known].double(), lengths[known].double()
    weights = prior = evidence.new_tensor(_CALIBRATION)
    for _ in range(20):
        probability = (evidence @ weights).sigmoid()
        slope = evidence.T @ (weight * (probability - shares)) + _PRIOR_PIXELS * (weights - prior)
        curvature = evidence.T * (weight * probability * (1 - probability)) @ evidence
        weights = weights - 0.5 * torch.linalg.solve(curvature + _PRIOR_PIXELS * torch.eye(len(prior)), slope)
    return weights.tolist()
