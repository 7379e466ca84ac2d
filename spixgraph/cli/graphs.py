"""Commands that build and draw graphs."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from spixgraph.cli import options


def build(
    images: Annotated[
        Path, Argument(help="A folder of images or a dataset as it unpacks, a CSV manifest or a COCO file.")
    ],
    output: options.Output,
    masks: options.Masks = None,
    layout: options.Layout = None,
    column: options.Columns = None,
    ignore: options.Ignore = None,
    remap: options.Remap = None,
    class_names: options.ClassNames = None,
    binarize: options.Binarize = False,
    palette: options.Palette = None,
    recipe: options.RecipeName = None,
    segments: options.Segments = None,
    grid: options.Grid = None,
    method: options.Method = None,
    method_option: options.MethodOptions = None,
    node_features: options.NodeFeatures = None,
    edge_features: options.EdgeFeatures = None,
    edges: options.Edges = None,
    connectivity: options.Connectivity = None,
    volume: options.Volume = False,
    spacing: options.Spacing = None,
    channel_axis: options.ChannelAxis = None,
    bands: options.Bands = None,
    eight_bit: options.EightBit = False,
    half: Annotated[bool, Option("--half", help="Store node features as float16.")] = False,
    backbone_folder: options.BackboneFolder = None,
    device: Annotated[str | None, Option(help="Where networks run, such as cuda.")] = None,
    workers: Annotated[int | None, Option(help="How many images to work on at once.")] = None,
    ray: Annotated[str | None, Option(help="The address of a running Ray cluster, or auto.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Build a graph dataset from images. The same command resumes, updates or mends it."""
    from spixgraph.datasets import building

    chosen = options.make_recipe(
        recipe or "default",
        method_option,
        n_segments=segments,
        grid_shape=grid,
        method=method,
        node_features=node_features,
        edge_features=edge_features,
        edges=edges,
        connectivity=connectivity,
        volume=volume,
        spacing=spacing,
        channel_axis=channel_axis,
        bands=bands,
        eight_bit=eight_bit,
        backbone_folder=backbone_folder,
        device=device,
    )
    settings: dict[str, Any] = {"half": half, "workers": workers, "ray": ray, "overwrite": overwrite}
    settings |= options.source_options(masks, layout, column, ignore, remap)
    settings |= {"binarize": binarize, "palette": palette, "class_names": class_names and class_names.split(",")}
    try:
        _print_report(building.build(images, output, recipe=chosen, **settings), output)
    except building.BuildError as error:
        _print_report(error.report, output)
        raise


def _print_report(report: Any, folder: Path) -> None:
    from spixgraph.core.arrays import listed
    from spixgraph.io.files import failure_lines

    echo(f"{report.built} built, {report.kept} up to date, {report.removed} removed, {len(report.failed)} failed")
    summary = report.summary
    if count := summary.get("graphs"):
        sizes = f"{summary['nodes'] / count:.0f} nodes and {summary['edges'] / count:.0f} directed edges"
        echo(f"{folder} holds {count} graphs, with {sizes} on average\nlayout: {summary['layout']}")
        named = zip(summary["node_classes"], summary["node_class_names"], strict=False)
        lists = {
            "splits": [f"{name} {size}" for name, size in summary["splits"].items()],
            f"graph {'classes' if summary['graph_target'] == 'class' else summary['graph_target']}": summary[
                "graph_classes"
            ],
            "node classes, by their labels": [f"{label} {name}" for label, name in named] or summary["node_classes"],
            "void labels, which are ignored (--ignore chooses others, or none)": summary["ignored"],
        }
        for title, items in lists.items():
            if items:
                echo(f"{title}: {listed(items, 24)}")
    if report.unused:
        echo(f"not used:{failure_lines(report.unused)}")
    if report.set_aside:
        echo(f"The earlier file was damaged, and is now {report.set_aside}. Delete it if you no longer need it.")


def show(
    source: Annotated[Path, Argument(help="An image, or a dataset that `build` wrote.")],
    output: Annotated[Path, Option("--output", "-o", help="The picture to write: .png, .jpg or .webp.")],
    index: Annotated[int, Option(help="Which graph of a dataset.")] = 0,
    image: Annotated[Path | None, Option(help="The image to draw a dataset's graph over.")] = None,
    nodes: Annotated[str | None, Option(help="Colour the regions by a column or key, such as y.")] = None,
    edges: Annotated[str | None, Option(help="Colour the edges by one, such as contrast.")] = None,
    boundaries: Annotated[bool, Option("--boundaries", help="Draw only outlines, at full size.")] = False,
    segments: options.Segments = None,
    method: options.Method = None,
    bands: options.Bands = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the picture if it exists.")] = False,
) -> None:
    """Draw the graph of an image, or one graph of a dataset."""
    from spixgraph import datasets, viz
    from spixgraph.io.files import is_folder
    from spixgraph.io.images import read_image

    if not is_folder(source):
        image = source
    if output.exists() and image is not None and output.samefile(image):
        raise ValueError(f"{output} is the input. Choose another name for the picture.")
    if output.exists() and not overwrite:
        raise ValueError(f"{output} exists. Choose another name, or pass --overwrite.")
    if is_folder(source):
        dataset = datasets.GraphFolder(source)
        if not 0 <= index < len(dataset):
            raise ValueError(f"--index is {index}, but {source} has graphs 0 to {len(dataset) - 1}.")
        graph = dataset[index]
    else:
        graph = options.make_recipe("default", n_segments=segments, method=method, bands=bands).plain(source)
    shown = image and read_image(image, bands=options.numbers(bands, "--bands"))
    if boundaries:
        picture = viz.draw_boundaries(viz.mean_colors(graph) if shown is None else shown, graph.label_map)
    else:
        picture = viz.draw_graph(graph, shown, node_values=nodes, edge_values=edges)
    viz.save_picture(output, picture)
    echo(f"Drew {graph.num_nodes} nodes and {graph.num_edges // 2} edges in {output}")
