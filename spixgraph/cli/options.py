"""Options that several commands share."""

import json
import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

from typer import Option

Output = Annotated[Path, Option("--output", "-o", help="The folder to write into.")]
Masks = Annotated[Path | None, Option(help="A folder of label maps with the images' names, or a vector file.")]
Layout = Annotated[str | None, Option(help="Such as voc, coco, cityscapes or folders. By default the files tell.")]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="ROLE=NAME", help="A manifest's column for a role, such as label=species. Repeatable."),
]
Remap = Annotated[str | None, Option(metavar="OLD=NEW,...", help="New labels for old ones, such as 7=0,8=1.")]
ClassNames = Annotated[str | None, Option(help="The names of the masks' classes from label 0, with commas.")]
Ignore = Annotated[
    str | None,
    Option(help="The labels that mean unlabelled, with commas, or none. By default 255, beside class numbers."),
]
Binarize = Annotated[bool, Option("--binarize", help="Cut blurred or JPEG masks into two labels.")]
Palette = Annotated[str | None, Option(help="indices or colors: which are the labels of palette masks.")]
Bands = Annotated[str | None, Option(help="The bands to use, from 0 and with commas, such as 2,1,0.")]
Network = Annotated[
    str | None,
    Option(metavar="MODULE:FUNCTION", help="Your function that makes the network. The module may be a .py file."),
]
Strict = Annotated[bool, Option(help="Refuse another recipe or range of values than the model learned from.")]
Device = Annotated[str | None, Option(help="Such as cpu or cuda. By default CUDA where there is one.")]
BackboneFolder = Annotated[Path | None, Option(help="A folder with the backbone's model.safetensors.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is in the way in the output folder.")]

RecipeName = Annotated[
    str | None, Option("--recipe", help="A recipe to start from: default, lrgb, dino, fast, accurate or foreground.")
]
Segments = Annotated[int | None, Option(help="The number of superpixels.")]
Grid = Annotated[str | None, Option(metavar="ROWSxCOLUMNS", help="One seed grid for all images, for sc and dsc.")]
Method = Annotated[str | None, Option(help="slic, ssn_lite, ssn, seal, ers, watershed, grid and others.")]
MethodOptions = Annotated[
    list[str] | None, Option("--method-option", metavar="NAME=VALUE", help="Such as compactness=20. Repeatable.")
]
NodeFeatures = Annotated[str | None, Option(help="Names with commas, such as color,shape,histogram:8.")]
EdgeFeatures = Annotated[str | None, Option(help="Names with commas, such as length,contrast,sobel.")]
Edges = Annotated[str | None, Option(help="adjacency, knn:K or radius:PIXELS.")]
Connectivity = Annotated[int | None, Option(help="1 for shared sides, 2 for corners too.")]
Volume = Annotated[bool, Option("--volume", help="The images are 3-D: TIFF stacks, NIfTI, Zarr, HDF5 or NPY.")]
Spacing = Annotated[
    str | None, Option(metavar="Z,Y,X", help="The distances between pixels, or Y,X in 2-D. By default each file's own.")
]
ChannelAxis = Annotated[int | None, Option(help="The axis of the bands, 0 or -1, in arrays that do not name theirs.")]
EightBit = Annotated[bool, Option("--eight-bit", help="Bring each image to 8 bits by its own range.")]


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def numbers(text: str | None, option: str) -> list[int] | None:
    """Whole numbers with commas. "none" is an empty list."""
    try:
        return None if text is None else [] if text.lower() == "none" else [int(each) for each in text.split(",")]
    except ValueError:
        raise ValueError(f"{option} is {text!r}. Pass whole numbers with commas, such as 0,1,2.") from None


def spacing(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(each) for each in text.split(",")]
    except ValueError:
        raise ValueError(f"--spacing is {text!r}. Pass numbers with commas, as in 40,4,4.") from None


def source_options(
    masks: Path | None, layout: str | None, columns: list[str] | None, ignore: str | None, remap: str | None
) -> dict[str, Any]:
    """What `build`, `train` and `evaluate` share, as their keywords."""
    roles: dict[str, Any] = {}
    for role, name in map(_halves, columns or []):
        names = [*roles.get(role, ()), *name.split(",")] if role in ("labels", "numbers") else [name]
        roles[role] = names
    return {
        "masks": masks,
        "layout": layout,
        "columns": {role: names if len(names) > 1 else names[0] for role, names in roles.items()} or None,
        "ignore": numbers(ignore, "--ignore"),
        "remap": dict(map(_halves, remap.split(","))) if remap else None,
    }


def _halves(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"{text!r} is not of the form NAME=VALUE.")
    return name, value


def function(name: str | None) -> Any:
    """The function that MODULE:FUNCTION names. The module may lie in the working folder, or be a file's path."""
    if name is None:
        return None
    module, _, attribute = name.rpartition(":")
    if not module or not attribute:
        raise ValueError(f"--network is {name!r}. Pass MODULE:FUNCTION, such as my_nets:make.")
    folder, module = (Path(module).parent, Path(module).stem) if module.endswith(".py") else (Path(), module)
    sys.path.insert(0, str(folder.absolute()))
    try:
        return resolve_name(f"{module}:{attribute}")
    except (ImportError, AttributeError) as error:
        raise ValueError(f"--network is {name!r}, which cannot be imported: {error}") from error


def assignments(texts: list[str] | None) -> dict[str, Any]:
    """NAME=VALUE texts. A value is a number, true, false or null if it reads as one."""
    values = {}
    for name, value in map(_halves, texts or []):
        try:
            parsed = float(value) if "." in value else json.loads(value.lower().replace("none", "null"))
        except ValueError:
            parsed = value
        values[name.replace("-", "_")] = parsed
    return values


def make_recipe(name: str, method_options: list[str] | None = None, **fields: Any) -> Any:
    from dataclasses import replace

    from spixgraph.graph.recipe import Recipe

    recipe = Recipe.named(name, **recipe_fields(**fields))
    return replace(recipe, method_options={**recipe.method_options, **assignments(method_options)})


def recipe_fields(**fields: Any) -> dict[str, Any]:
    changes = given(**fields)
    for key in changes.keys() & {"node_features", "edge_features"}:
        changes[key] = [each.strip() for each in changes[key].split(",") if each.strip()]
    if "grid_shape" in changes:
        cells = changes["grid_shape"].lower().split("x")
        if "n_segments" in changes or not all(each.isdecimal() for each in cells):
            raise ValueError("--grid takes the place of --segments, and has the form 20x30.")
        changes["grid_shape"] = [int(each) for each in cells]
    if "bands" in changes:
        changes["bands"] = numbers(changes["bands"], "--bands")
    if "spacing" in changes:
        changes["spacing"] = spacing(changes["spacing"])
    if "backbone_folder" in changes:
        changes["backbone_folder"] = str(changes["backbone_folder"])
    return changes
