"""The tasks `fast`, `accurate` and `contours`, which fine-tune a shipped model or train one from its backbone."""

from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any, ClassVar

import timm
import torch
from torch import Tensor, nn

from spixgraph.core.fingerprint import digest
from spixgraph.datasets.folders import FolderSource
from spixgraph.datasets.samples import Sample, content_stamp
from spixgraph.graph.reading import graph_runs
from spixgraph.graph.targets import majorities, merge_shares
from spixgraph.models.folder import load_weights
from spixgraph.models.maps import make_refine_net
from spixgraph.models.record import ModelRecord
from spixgraph.models.refine_net import FEATURE_CHANNELS, FEATURE_STRIDE, RefineNet, RefineOutput
from spixgraph.pipelines.refine_segmenter import RefineSegmenter
from spixgraph.pipelines.segmenter import Segmenter
from spixgraph.superpixels.method import weights_digest
from spixgraph.training.data.images import LabelledImages
from spixgraph.training.options import Between, Settings, TaskOptions
from spixgraph.training.pixel_task import PixelTask
from spixgraph.training.tasks.cuts import best_cut, of_images, report_cut, tables_of
from spixgraph.training.tasks.refine_batches import CropMaker, Crops
from spixgraph.training.tasks.refine_losses import refine_loss

_MOST_VALIDATED = 200
_CALIBRATION = (-0.5, 0.0, -0.7, -0.5)
_MERGING = {"embedding_weight": 0.3, "size_power": 0.05}
_EMBEDDING_WEIGHTS, _SIZE_POWERS = (0.2, 0.3, 0.4), (0.05, 0.1)
_PRIOR_PIXELS, _ENCODER_LR_SCALE = 100, 0.3


@dataclass(frozen=True)
class RefineOptions(TaskOptions):
    """The options of `fast`, `accurate` and `contours`.

    Attributes:
        start: The model to fine-tune, by default the shipped one of the task's name. Or a timm ResNet, MobileNetV3
            or vision transformer, to train anew.
        teacher: A model whose outputs are targets too.
        unlabelled: A folder of further images that only the teacher labels. Its `val` and `test` are left out.
        crop: The side of the training crops.
    """

    start: str = ""
    teacher: str = ""
    unlabelled: str = ""
    crop: Annotated[int, Between(64)] = 320

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.unlabelled and not self.teacher:
            raise ValueError("unlabelled images need a teacher to label them. Pass teacher=accurate too.")
        if self.crop % FEATURE_STRIDE:
            raise ValueError(f"crop is {self.crop}. Pass a multiple of {FEATURE_STRIDE} from 64.")

    def unlabelled_samples(self) -> list[Sample]:
        return (
            [each for each in FolderSource(self.unlabelled) if each.split in (None, "train")] if self.unlabelled else []
        )


class FastTask(PixelTask, name="fast"):
    """An epoch takes 16 crops of each image."""

    Options, predictor, recipe = RefineOptions, RefineSegmenter, "basins"
    settings = Settings(epochs=4, batch_size=4, learning_rate=5e-4)
    repeats, labels_are_classes = 16, False
    architecture: ClassVar[dict[str, Any]] = {
        "widths": [16, 32, 64, 96, 160],
        "depth": 1,
        "context": 3,
        "embedding_channels": 16,
    }

    @classmethod
    def make_network(cls, record: ModelRecord, backbone_folder: str | None = None) -> nn.Module:
        return make_refine_net(record, backbone_folder)

    @classmethod
    def request(cls, options: RefineOptions) -> dict[str, Any]:
        return {
            "start": options.start or cls.name,
            "unlabelled images": digest([(each.name, content_stamp(each)) for each in options.unlabelled_samples()]),
            "teacher's weights": options.teacher and weights_digest(options.teacher),
        }

    def prepare(self, network: object) -> None:
        options, recipe = self.options, self.train.recipe
        start, folder = options.start or self.name, recipe.backbone_folder
        self.fine_tuning = not timm.is_model(start)
        if self.fine_tuning:
            first = self._load(start, folder)
            self.refine_net, arguments = first.network, first.record.network
        else:
            arguments = {"backbone": start, **self.architecture}
            self.refine_net, folder = RefineNet(**arguments, download=True, backbone_folder=folder), None
        self.network = _Student(self.refine_net)
        teacher = self._load(options.teacher, folder).network.folded() if options.teacher else None
        if teacher is not None:
            ours, theirs = (min(each.encoder.channels[3], FEATURE_CHANNELS) for each in (self.refine_net, teacher))
            self.network.hint = nn.Conv2d(ours, theirs, 1)
        self.network.to(memory_format=torch.channels_last)
        superpixels = {"method": "basins", "method_options": {}, "slots": False, "grid_shape": None}
        edges = {"connectivity": 1, "edges": "adjacency"}
        self._record_recipe(**superpixels, **edges, bands=recipe.selected_bands or 3, eight_bit=True)
        self._update(network=arguments, crop=options.crop, calibration=_CALIBRATION, merging=_MERGING)
        self.val = self.val.at_most(_MOST_VALIDATED)
        self.crops = CropMaker(self.train, options.unlabelled_samples(), options.crop, self.device, teacher)

    def _load(self, model: str, folder: str | None) -> RefineSegmenter:
        trained = Segmenter.from_pretrained(model, backbone_folder=folder, device=str(self.device))
        if not isinstance(trained, RefineSegmenter):
            raise ValueError(f"{model} was trained for {trained.record.task!r}. Pass a model like fast or accurate.")
        return trained

    @property
    def examples(self) -> int:
        return self.repeats * len(self.crops)

    def lr_scale(self, parameter: str) -> float:
        return _ENCODER_LR_SCALE if ".stages." in parameter or ".pretrained." in parameter else 1.0

    def batch(self, indices: list[int]) -> Crops:
        return self.crops.batch(indices)

    def loss(self, network: nn.Module, batch: Crops) -> Tensor:
        if self.fine_tuning:  # A few images would spoil the norms' statistics.
            for module in network.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval()
        output = network(batch.photographs)
        with torch.autocast(self.device.type, enabled=False):
            return refine_loss(output, *batch[1:])

    def trained(self) -> RefineSegmenter:
        return RefineSegmenter(self.refine_net, self.record).for_loaded_images()

    def validate(self) -> dict[str, float]:
        return best_cut(of_images(self.trained(), self.val))

    def evaluate(self, model: Segmenter, data: LabelledImages) -> dict[str, float]:
        return report_cut(of_images(model, data), model.threshold)

    def save(self, folder: Path, metrics: dict[str, float]) -> None:
        replace(self.record, threshold=metrics["threshold"], validation=metrics).save(
            folder, self.refine_net, half=True
        )

    def finish(self, folder: Path) -> None:
        """Calibrate the edge probabilities, and choose how to merge."""
        load_weights(folder, self.refine_net)
        segmenter, graphs, tables = self.trained(), [], []
        for example in self.val:
            graph = segmenter.graph(example.image, mask=example.inside)
            tables.append(tables_of(graph_runs(graph), graph.num_nodes, example.truths))
            del graph["pixel_index"], graph["pixel_mask"]
            graphs.append(graph)
        shares = [
            torch.from_numpy(merge_shares(majorities(each, graph.num_nodes), graph.edge_index.numpy()))
            for graph, each in zip(graphs, tables, strict=True)
        ]
        lengths = torch.cat([graph.edge_length for graph in graphs])
        calibration = _logistic(torch.cat(list(map(segmenter.evidence, graphs))), torch.cat(shares), lengths)
        trials = []
        for weight, power in product(_EMBEDDING_WEIGHTS, _SIZE_POWERS):
            merging = {"embedding_weight": weight, "size_power": power}
            segmenter.record = replace(self.record, calibration=tuple(calibration), merging=merging)
            trials.append((best_cut(zip(map(segmenter.agglomerate, graphs), tables, strict=True)), segmenter.record))
        metrics, self.record = max(trials, key=lambda trial: trial[0]["score"])
        self.save(folder, metrics)


class AccurateTask(FastTask, name="accurate"):
    architecture = FastTask.architecture | {"widths": [24, 48, 96, 192], "depth": 2, "context": 1, "zoom": 1.5}


class ContourTask(FastTask, name="contours"):
    architecture = FastTask.architecture | {"widths": [16, 32, 64, 128], "context": 1}


class _Student(nn.Module):
    """With a teacher, `hint` learns the teacher's features from the network's. It is not saved."""

    def __init__(self, network: RefineNet) -> None:
        super().__init__()
        self.network = network
        self.hint: nn.Module = nn.Identity()

    def forward(self, photographs: Tensor) -> RefineOutput:
        output = self.network(photographs)
        return output._replace(features=self.hint(output.features))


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
