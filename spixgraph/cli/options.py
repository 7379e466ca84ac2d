"""Options that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

Output = Annotated[Path, Option("--output", "-o", help="The folder to write into.")]
Masks = Annotated[Path | None, Option(help="A folder of label maps with the images' names.")]
Ignore = Annotated[int | None, Option(help="The label that means unlabelled, such as 255.")]
Device = Annotated[str | None, Option(help="Such as cpu or cuda. By default CUDA where there is one.")]
BackboneFolder = Annotated[Path | None, Option(help="A folder with the backbone's model.safetensors.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is in the way in the output folder.")]

RecipeName = Annotated[
    str | None, Option("--recipe", help="A recipe to start from: default, lrgb, dino or foreground.")
]
Segments = Annotated[int | None, Option(help="The number of superpixels.")]
Grid = Annotated[str | None, Option(metavar="ROWSxCOLUMNS", help="One seed grid for all images, for sc and dsc.")]
Method = Annotated[str | None, Option(help="slic, ssn_lite, ssn, seal, ers, watershed, grid and others.")]
MethodOptions = Annotated[
    list[str] | None, Option("--method-option", metavar="NAME=VALUE", help="Such as compactness=20. Repeatable.")
]
NodeFeatures = Annotated[str | None, Option(help="Names with commas, such as color,shape,histogram:8.")]
EdgeFeatures = Annotated[str | None, Option(help="Names with commas, such as length,contrast,sobel.")]


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def assignments(texts: list[str] | None) -> dict[str, Any]:
    """NAME=VALUE texts. A value is a number, true, false or null if it reads as one."""
    values = {}
    for text in texts or []:
        name, equals, value = text.partition("=")
        if not equals:
            raise ValueError(f"{text!r} is not of the form NAME=VALUE.")
        try:
            parsed = float(value) if "." in value else json.loads(value.lower().replace("none", "null"))
        except ValueError:
            parsed = value
        values[name.replace("-", "_")] = parsed
    return values


def make_recipe(name: str, method_options: list[str] | None = None, **fields: Any) -> Any:
    from dataclasses import replace

    from spixgraph.graph.recipe import Recipe

    changes = given(**fields)
    for key in changes.keys() & {"node_features", "edge_features"}:
        changes[key] = [each.strip() for each in changes[key].split(",") if each.strip()]
    if "grid_shape" in changes:
        cells = changes["grid_shape"].lower().split("x")
        if "n_segments" in changes or not all(each.isdecimal() for each in cells):
            raise ValueError("--grid takes the place of --segments, and has the form 20x30.")
        changes["grid_shape"] = [int(each) for each in cells]
    if "backbone_folder" in changes:
        changes["backbone_folder"] = str(changes["backbone_folder"])
    recipe = Recipe.named(name, **changes)
    return replace(recipe, method_options={**recipe.method_options, **assignments(method_options)})
