"""The DMMSS task: two patch classifiers, and the gates that go with them."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.core.overlap import Overlap
from spixgraph.core.picture import as_photograph, filled, to_uint8
from spixgraph.core.resize import resized_labels
from spixgraph.graph.features.pairing import shrunk
from spixgraph.graph.patches import PatchCutter, check_size
from spixgraph.graph.recipe import Recipe
from spixgraph.graph.regions import Regions
from spixgraph.graph.targets import majorities, merge_shares
from spixgraph.merge.criteria import Criteria
from spixgraph.merge.two_stage import FIRST, SECOND, Gates, run_stage
from spixgraph.models.folder import SHIPPED, find_model, load_weights
from spixgraph.models.loading import load_network
from spixgraph.models.maps import make_refine_net, shared_refine_net
from spixgraph.models.patch_net import TwoModels, check_resnet
from spixgraph.models.record import ModelRecord
from spixgraph.pipelines.dmmss import DMMSSSegmenter
from spixgraph.superpixels.registry import resolve_method
from spixgraph.training.data.augmentation import Augmentation
from spixgraph.training.data.images import LabelledImages
from spixgraph.training.options import Count, Dropout, Settings, TaskOptions
from spixgraph.training.pixel_task import PixelTask
from spixgraph.training.tasks.cuts import of_images, report_cut, tables_of
from spixgraph.training.tasks.gates import Case, Trials, in_threads

_COUNTS = (0.5, 1, 2)  # Of the recipe's superpixels.
_MERGE_SHARES = (0.5, 0.75)  # Of each model's training pairs.
_MOST_VALIDATED, _VALIDATED_PATCHES = 100, 40_000
_ROUGH_LEVELS = (0.05, 0.12, 0.25)


class Examples(NamedTuple):
    """Patches `[P, S, S, 3]`, whether each pair should merge, and whether its regions were merged before."""

    patches: Tensor
    merge: Tensor
    grown: Tensor

    def weights(self) -> Tensor:
        """`[2, P]`, each row summing to 1: each model's mix of classes. Half of the second's are grown regions.

        They are float64, and so on the CPU.
        """
        kind = (2 * self.grown + self.merge).cpu()
        first, second = _MERGE_SHARES
        shares = torch.tensor([[1 - first, first, 0, 0], [1 - second, second] * 2], dtype=torch.float64)
        weights = (shares / kind.bincount(minlength=4).clamp(min=1))[:, kind]
        return weights / weights.sum(1, keepdim=True).clamp(min=1e-30)


@dataclass(frozen=True)
class DMMSSOptions(TaskOptions):
    """The options of `dmmss`.

    Attributes:
        backbone, stages, dropout: As for `models.PatchNet`.
        pretrained: Start from the backbone's pretrained weights.
        size: The side of a patch.
        contours: A model for `find_contours`. One of your own is stored with the result.
        sources: The superpixel methods whose pairs it learns from, with commas.
        patches: The most patches to cut.
        gate_passes: Rounds of the search for the gates.
    """

    backbone: str = "resnet18.a1_in1k"
    stages: Count = 2
    dropout: Dropout = 0.5
    pretrained: bool = True
    size: Count = 32
    contours: str = "contours"
    sources: str = "mean_shift,seal,ssn"
    patches: Count = 710_000
    gate_passes: Count = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_resnet(self.backbone, self.stages)
        check_size(self.size)
        for name in self.sources.split(","):
            resolve_method(name)


class DMMSSTask(PixelTask, name="dmmss"):
    """The patches are cut once. An epoch draws 175 for each image and model, and turns and mirrors them."""

    Options, predictor, recipe = DMMSSOptions, DMMSSSegmenter, "dmmss"
    settings = Settings(80, 700, 1e-4, weight_decay=0.0, optimizer="adam", schedule="halving", patience=8)
    repeats, labels_are_classes = 175, False
    network: TwoModels

    @classmethod
    def make_network(cls, record: ModelRecord, backbone_folder: str | None = None) -> nn.Module:
        own = record.contours
        contours = make_refine_net(replace(record, network=own), backbone_folder) if isinstance(own, dict) else None
        return TwoModels(contours, **record.network)

    def prepare(self, network: object) -> None:
        options, folder = self.options, self.train.recipe.backbone_folder
        self.sources = options.sources.split(",")
        if options.contours != "gradient":
            shared_refine_net(options.contours, str(self.device))  # Refuses any other kind of model.
        arguments = {name: getattr(options, name) for name in ("backbone", "stages", "dropout")}
        self.network = TwoModels(**arguments, download=options.pretrained, folder=folder).to(self.device)
        self._record_recipe(eight_bit=True)
        self._update(network=arguments, size=options.size, contours=options.contours, gates=asdict(Gates()))
        if options.contours != "gradient" and (found := find_model(options.contours)).parent != SHIPPED:
            own = ModelRecord.read(found)
            self.network.contours = load_network(found, own, make_refine_net, str(self.device), folder).requires_grad_(
                False
            )
            self._update(contours=own.network)
        self.segmenter, self.val = self.trained(), self.val.at_most(_MOST_VALIDATED)
        self.learned = self._examples(self.train, options.patches, "training")
        self.held_out = self._examples(self.val, min(options.patches, _VALIDATED_PATCHES), "validation")
        self.cumulative = self.learned.weights().cumsum(1)

    def _examples(self, images: LabelledImages, most: int, name: str) -> Examples:
        jobs = [(index, turn) for index in range(len(images)) for turn in range(len(self.sources))]
        if images is self.val:  # One kind of superpixels for each image is enough to choose an epoch.
            jobs = [(index, index % len(self.sources)) for index in range(len(images))]
        found = in_threads(partial(self._cut, images, -(-most // len(jobs))), jobs)
        examples = Examples(
            *(torch.from_numpy(np.concatenate(each)).to(self.device) for each in zip(*found, strict=True))
        )
        if not len(examples.merge):
            raise ValueError(f"the {name} images have no pair of labelled superpixels. Check the masks and ignore.")
        return examples

    def _cut(self, images: LabelledImages, most: int, job: tuple[int, int]) -> list[np.ndarray]:
        """The pairs of one kind of superpixels, and of the regions that the gates alone grow from them."""
        index, turn = job
        count = max(round(images.recipe.n_segments * _COUNTS[(index + turn) % len(_COUNTS)]), 2)
        recipe = Recipe(count, self.sources[turn], device=str(self.device))
        criteria, cutter, tables = case_of(self.segmenter, images, index, recipe)
        levels = [criteria, run_stage(FIRST, criteria, Gates(), None).criteria]
        for level in _ROUGH_LEVELS:
            levels.append(run_stage(SECOND, levels[-1], Gates(level=level), None).criteria)
        random, rows = np.random.default_rng([self.record.training["seed"], index, turn]), []
        keep = most / max(sum(len(each.length) for each in levels), 1)
        for each in levels:
            grouped = [_grouped(table, each.owner) for table in tables]
            share = merge_shares(majorities(grouped, len(each.owner)), each.pairs)
            chosen = ~np.isnan(share) & (random.random(len(share)) < keep)
            grown = np.full(chosen.sum(), each is not levels[0])
            rows.append((cutter(each.pairs[:, chosen], each.owner), share[chosen] >= 0.5, grown))
        return [np.concatenate(each) for each in zip(*rows, strict=True)]

    def batch(self, indices: list[int]) -> tuple[Tensor, Tensor]:
        draws = torch.rand(2, max(len(indices), 2), dtype=torch.float64)  # A norm needs two.
        chosen = torch.searchsorted(self.cumulative, draws).clamp(max=len(self.learned.merge) - 1).to(self.device)
        patches = self.train.augmentation(Augmentation(transpose=True)).flipped(self.learned.patches[chosen])
        return patches.movedim(-1, 2), self.learned.merge[chosen].float()

    def loss(self, network: nn.Module, batch: tuple[Tensor, Tensor]) -> Tensor:
        return functional.binary_cross_entropy_with_logits(network(batch[0]), batch[1])

    def validate(self) -> dict[str, float]:
        metrics, merge = {"score": 0.0}, self.held_out.merge
        for model, weight in enumerate(self.held_out.weights().float().to(self.device)):
            used = weight > 0
            found = self.network.classify(model, self.held_out.patches[used].movedim(-1, 1))
            loss = functional.binary_cross_entropy(found, merge[used].float(), weight[used], reduction="sum")
            metrics["score"] -= float(loss) / 2
            metrics[f"accuracy_{model + 1}"] = float(weight[used] @ ((found >= 0.5) == merge[used]).float())
        return metrics

    def evaluate(self, model: DMMSSSegmenter, data: LabelledImages) -> dict[str, float]:
        return report_cut(of_images(model, data), model.threshold)

    def save(self, folder: Path, metrics: dict[str, float]) -> None:
        replace(self.record, validation=metrics).save(folder, self.network, half=True)

    def finish(self, folder: Path) -> None:
        load_weights(folder, self.network.eval())
        cases = in_threads(partial(case_of, self.segmenter, self.val), range(len(self.val)))
        trials = Trials(cases, self.network.classify)
        gates = trials.search(Gates(), self.options.gate_passes)
        self._update(gates=asdict(gates))
        self.save(folder, ModelRecord.read(folder).validation | trials(gates).at(0))


def case_of(segmenter: DMMSSSegmenter, images: LabelledImages, index: int, recipe: Recipe | None = None) -> Case:
    """One image at no more than the working size, with the segmenter's superpixels or those of `recipe`."""
    _, image, inside, truths, _ = images[index]
    photograph = shrunk(as_photograph(filled(to_uint8(image, inside), inside)))
    regions = Regions((recipe or segmenter.recipe).cut(photograph, None).runs, photograph, None)
    truths = [resized_labels(each, regions.shape) for each in truths]
    return Case(
        Criteria.of(regions, segmenter.contours(regions)),
        PatchCutter(regions, segmenter.record.size),
        tables_of(regions.runs, regions.count, truths),
    )


def _grouped(table: Overlap, owner: np.ndarray) -> Overlap:
    keys, entry = np.unique(table.segment * len(owner) + owner[table.region], return_inverse=True)
    pixels = np.bincount(entry, table.pixels, len(keys)).astype(np.int64)
    return Overlap(keys % len(owner), keys // len(owner), pixels, table.values)
