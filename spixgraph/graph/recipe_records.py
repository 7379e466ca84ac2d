"""A recipe as the JSON values that datasets and models store."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spixgraph.core.fingerprint import describe
from spixgraph.graph import features
from spixgraph.graph.recipe_changes import has_shared_scale
from spixgraph.models.backbone_files import backbone_digest
from spixgraph.superpixels.method import weights_digest
from spixgraph.superpixels.registry import resolve_method

if TYPE_CHECKING:
    from spixgraph.graph.recipe import Recipe, Spec

_MODEL_FEATURE = "^(?:distance:)?(?:embedding|embedding_distance|contour|contour_rate):(.+)"
RECORDED_FIELDS = (
    *("n_segments", "method", "method_options", "connectivity", "edges"),
    *("node_features", "edge_features", "slots", "grid_shape", "volume", "bands", "eight_bit"),
    *("histogram_range", "pre_transform", "spacing"),
)


def recorded(recipe: Recipe) -> dict[str, Any]:
    versions = {"method": resolve_method(recipe.method).version_with(recipe.method_options)}
    for kind, specs in (("node", recipe.node_features), ("edge", recipe.edge_features)):
        named = [spec for spec in specs if isinstance(spec, str)]
        versions |= {spec.partition(":")[0]: features.parse(kind, spec)[0].version for spec in named}
    backbones = {found[1] for spec in _features(recipe) if (found := re.search("backbone:([^@]+)", str(spec)))}
    weights = {name: backbone_digest(name, recipe.backbone_folder) for name in sorted(backbones)}
    weights |= {name: weights_digest(name) for name in _models(recipe)}
    record = {name: describe(getattr(recipe, name)) for name in RECORDED_FIELDS}
    if recipe.spacing is None and recipe.file_spacing == "ignore":  # As it was recorded before there was a spacing.
        del record["spacing"]
    if recipe.shared_scale:
        record["shared_scale"] = True
    return record | {"versions": versions, "weights": weights}


def restored(kind: type[Recipe], record: Mapping[str, Any], changes: Mapping[str, Any]) -> Recipe:
    record = {**record, **{name: None for name in changes if name == "pre_transform"}}
    for spec in (record["method"], *record["node_features"], *record["edge_features"], record.get("pre_transform")):
        if isinstance(spec, dict):
            raise ValueError(
                f"the recipe uses your function {spec['function']}, and no file holds code. "
                "In Python, pass the same Recipe again as recipe=, or a transform as pre_transform=."
            )
    fields = {name: record[name] for name in RECORDED_FIELDS if name in record}
    fields["file_spacing"] = "use" if "spacing" in record else "ignore"
    fields["shared_scale"] = has_shared_scale(record)
    recipe = kind(**{**fields, **changes})
    digests = {name: found for name, found in record.get("weights", {}).items() if name in _models(recipe)}
    if "weights" in record and not changes.keys() & {"method", "method_options"}:
        _, has_model, found = str(record["versions"]["method"]).partition("+")
        digests |= {recipe.method_options["model"]: found} if has_model else {}
    for name in digests.keys() - (recipe.loaded or {}).keys():
        _check_weights(name, digests[name])
    return recipe


def _features(recipe: Recipe) -> tuple[Spec, ...]:
    return *recipe.node_features, *recipe.edge_features


def _models(recipe: Recipe) -> list[str]:
    """The names or folders of the models behind its features."""
    models = {found[1] for spec in _features(recipe) if (found := re.search(_MODEL_FEATURE, str(spec)))}
    return sorted(models - {"gradient"})


def _check_weights(model: str, digest: str) -> None:
    try:
        found = weights_digest(model)
    except FileNotFoundError:
        raise FileNotFoundError(
            f"the recipe uses the model {model}, and there is none at {Path(model).absolute()}. Copy "
            "or link it there, or work in the folder where the recipe was recorded. A recipe that names its model by "
            "an absolute path works from any folder."
        ) from None
    if found != digest:
        raise ValueError(
            f"the model {model} has other weights than the recipe recorded ({digest} -> {found}), and would give "
            "other graphs. Put back the weights that it was made with, or pass a new Recipe as recipe=."
        )
