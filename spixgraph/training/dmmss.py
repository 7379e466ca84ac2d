"""The DMMSS task: two patch classifiers, and the gates that go with them."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spixgraph.core.overlap import Overlap
from spixgraph.core.picture import as_photograph, to_uint8
from spixgraph.core.resize import resized_labels
from spixgraph.graph.features.pairing import shrunk
from spixgraph.graph.patches import PatchCutter, check_size
from spixgraph.graph.recipe import Recipe
from spixgraph.graph.regions import Regions
from spixgraph.graph.targets import majorities, merge_shares
from spixgraph.merge.criteria import Criteria
from spixgraph.merge.two_stage import FIRST, SECOND, Gates, run_stage
from spixgraph.models.folder import SHIPPED, find_model, load_weights, read_config, save_model
from spixgraph.models.patch_net import TwoModels, check_resnet
from spixgraph.models.refine_net import RefineNet
from spixgraph.pipelines.dmmss import DMMSSSegmenter
from spixgraph.pipelines.segmenter import Segmenter
from spixgraph.superpixels import scenes
from spixgraph.superpixels.registry import resolve_method
from spixgraph.training.cuts import report_images, tables_of
from spixgraph.training.gates import Case, Trials, in_threads
from spixgraph.training.pixels import LabelledImages
from spixgraph.training.task import Task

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
        """`[2, P]`, each row summing to 1: each model's mix of classes. Half of the second's are grown regions."""
        kind = 2 * self.grown + self.merge
        first, second = _MERGE_SHARES
        shares = torch.tensor([[1 - first, first, 0, 0], [1 - second, second] * 2], device=kind.device)
        weights = (shares.double() / kind.bincount(minlength=4).clamp(min=1))[:, kind]
        return weights / weights.sum(1, keepdim=True).clamp(min=1e-30)


class DMMSSTask(Task):
    """The patches are cut once. An epoch draws 175 for each image and model, and turns and mirrors them."""

    pipeline = Segmenter
    recipe = "dmmss"
    reads_images, repeats = True, 175
    settings: ClassVar = {
        **{"epochs": 80, "batch_size": 700, "learning_rate": 1e-4, "weight_decay": 0.0},
        **{"optimizer": "adam", "schedule": "halving", "patience": 8},
    }
    options: ClassVar = {
        **{"backbone": "resnet18.a1_in1k", "stages": 2, "dropout": 0.5, "pretrained": True, "size": 32},
        **{"contours": "contours", "sources": "mean_shift,seal,ssn", "patches": 710_000, "gate_passes": 2},
    }

    model: TwoModels

    @classmethod
    def with_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        options = super().with_defaults(given)
        check_resnet(options["backbone"], options["stages"])
        check_size(options["size"])
        for name in options["sources"].split(","):
            resolve_method(name)
        if options["contours"] != "gradient":
            scenes.load(options["contours"], "cpu")
        return options

    def __init__(
        self,
        *shared: Any,
        pretrained: bool,
        size: int,
        contours: str,
        sources: str,
        patches: int,
        gate_passes: int,
        **network: Any,
    ) -> None:
        super().__init__(*shared)
        self.sources, self.gate_passes, folder = sources.split(","), gate_passes, self.train.recipe.backbone_folder
        self.model = TwoModels(**network, download=pretrained, folder=folder)
        self.config |= {"recipe": self.train.record(), "network": network, "size": size, "contours": contours}
        self.config |= {"gates": asdict(Gates()), "threshold": 0.5}
        if contours != "gradient" and (found := find_model(contours)).parent != SHIPPED:
            self.config["contours"] = read_config(found)["network"]
            self.model.contours = RefineNet(**self.config["contours"], backbone_folder=folder).requires_grad_(False)
            load_weights(found, self.model.contours)
        self.segmenter = DMMSSSegmenter(self.model.to(self.device), self.config, self.train.recipe)
        self.val = self.val.every(-(-len(self.val) // _MOST_VALIDATED))
        self.learned = self._examples(self.train, patches, "training")
        self.held_out = self._examples(self.val, min(patches, _VALIDATED_PATCHES), "validation")
        self.cumulative = self.learned.weights().cpu().cumsum(1)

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
        criteria, cutter, tables = case_of(self.segmenter, images, index, Recipe(count, self.sources[turn]))
        levels = [criteria, run_stage(FIRST, criteria, Gates(), None).criteria]
        for level in _ROUGH_LEVELS:
            levels.append(run_stage(SECOND, levels[-1], Gates(level=level), None).criteria)
        random, rows = np.random.default_rng([self.config["training"]["seed"], index, turn]), []
        keep = most / max(sum(len(each.length) for each in levels), 1)
        for each in levels:
            grouped = [_grouped(table, each.owner) for table in tables]
            share = merge_shares(majorities(grouped, len(each.owner)), each.pairs)
            chosen = ~np.isnan(share) & (random.random(len(share)) < keep)
            grown = np.full(chosen.sum(), each is not levels[0])
            rows.append((cutter(each.pairs[:, chosen], each.owner), share[chosen] >= 0.5, grown))
        return [np.concatenate(each) for each in zip(*rows, strict=True)]

    def loss(self, model: nn.Module, indices: list[int]) -> Tensor:
        draws = torch.rand(2, max(len(indices), 2), dtype=torch.float64)  # A norm needs two.
        chosen = torch.searchsorted(self.cumulative, draws).clamp(max=len(self.learned.merge) - 1).to(self.device)
        patches = self.learned.patches[chosen]
        if self.train.augmented:
            turns = torch.rand(3, *chosen.shape, 1, 1, 1).to(self.device) < 0.5
            patches = torch.where(turns[0], patches.flip(2), patches)
            patches = torch.where(turns[1], patches.flip(3), patches)
            patches = torch.where(turns[2], patches.transpose(2, 3), patches).contiguous()
        logits = model(patches.movedim(-1, 2))
        return functional.binary_cross_entropy_with_logits(logits, self.learned.merge[chosen].float())

    def validate(self) -> dict[str, float]:
        metrics, merge = {"score": 0.0}, self.held_out.merge
        for model, weight in enumerate(self.held_out.weights().float()):
            used = weight > 0
            found = self.model.classify(model, self.held_out.patches[used].movedim(-1, 1))
            loss = functional.binary_cross_entropy(found, merge[used].float(), weight[used], reduction="sum")
            metrics["score"] -= float(loss) / 2
            metrics[f"accuracy_{model + 1}"] = float(weight[used] @ ((found >= 0.5) == merge[used]).float())
        return metrics

    def save(self, folder: Path, metrics: dict[str, float]) -> None:
        save_model(folder, self.config | {"validation": metrics}, self.model, half=True)

    def finish(self, folder: Path) -> None:
        load_weights(folder, self.model.eval())
        cases = in_threads(partial(case_of, self.segmenter, self.val), range(len(self.val)))
        trials = Trials(cases, self.model.classify)
        gates = trials.search(Gates(), self.gate_passes)
        self.config |= {"gates": asdict(gates)}
        self.save(folder, read_config(folder)["validation"] | trials(gates).at(0))

    evaluate = staticmethod(report_images)


def case_of(segmenter: DMMSSSegmenter, images: LabelledImages, index: int, recipe: Recipe | None = None) -> Case:
    """One image at no more than the working size, with the segmenter's superpixels or those of `recipe`."""
    image, truths = images.annotated(index)
    photograph = shrunk(as_photograph(to_uint8(image)))
    regions = Regions((recipe or segmenter.recipe).regions(photograph).runs, photograph, None)
    truths = [resized_labels(each, regions.shape) for each in truths]
    return Case(
        Criteria.of(regions, segmenter.contours(regions)),
        PatchCutter(regions, segmenter.config["size"]),
        tables_of(regions.runs, regions.count, truths, images.ignore),
    )


def _grouped(table: Overlap, owner: np.ndarray) -> Overlap:
    keys, entry = np.unique(table.segment * len(owner) + owner[table.region], return_inverse=True)
    pixels = np.bincount(entry, table.pixels, len(keys)).astype(np.int64)
    return Overlap(keys % len(owner), keys // len(owner), pixels, table.values)
