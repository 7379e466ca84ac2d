"""Commands that build and draw graphs."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from spixgraph.cli import options


def build(
    images: Annotated[Path, Argument(help="A folder of images; subfolders give splits and classes.")],
    output: options.Output,
    masks: options.Masks = None,
    ignore: options.Ignore = None,
    recipe: options.RecipeName = None,
    segments: options.Segments = None,
    grid: options.Grid = None,
    method: options.Method = None,
    method_option: options.MethodOptions = None,
    node_features: options.NodeFeatures = None,
    edge_features: options.EdgeFeatures = None,
    edges: Annotated[str | None, Option(help="adjacency, knn:K or radius:PIXELS.")] = None,
    connectivity: Annotated[int | None, Option(help="1 for shared sides, 2 for corners too.")] = None,
    volume: Annotated[bool, Option("--volume", help="The images are 3-D TIFF stacks.")] = False,
    half: Annotated[bool, Option("--half", help="Store node features as float16.")] = False,
    backbone_folder: options.BackboneFolder = None,
    device: Annotated[str | None, Option(help="Where a backbone runs, such as cuda.")] = None,
    workers: Annotated[int | None, Option(help="How many images to work on at once.")] = None,
    ray: Annotated[str | None, Option(help="The address of a running Ray cluster, or auto.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Build a graph dataset from images. The same command resumes or updates it."""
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
        backbone_folder=backbone_folder,
        device=device,
    )
    settings: dict[str, Any] = {"ignore": ignore, "half": half, "workers": workers, "ray": ray, "overwrite": overwrite}
    try:
        _print_report(building.build(images, output, masks=masks, recipe=chosen, **settings), output)
    except building.BuildError as error:
        _print_report(error.report, output)
        raise


def _print_report(report: Any, folder: Path) -> None:
    from spixgraph.core.arrays import listed

    echo(f"{report.built} built, {report.kept} up to date, {report.removed} removed, {len(report.failed)} failed")
    summary = report.summary
    if count := summary.get("graphs"):
        sizes = f"{summary['nodes'] / count:.0f} nodes and {summary['edges'] / count:.0f} directed edges"
        echo(f"{folder} holds {count} graphs, with {sizes} on average")
        lists = {
            "splits": [f"{name} {size}" for name, size in summary["splits"].items()],
            "graph classes": summary["graph_classes"],
            "node classes, by their labels": summary["node_classes"],
        }
        for title, items in lists.items():
            if items:
                echo(f"{title}: {listed(items, 24)}")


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
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the picture if it exists.")] = False,
) -> None:
    """Draw the graph of an image, or one graph of a dataset."""
    from spixgraph import datasets, viz

    if not source.is_dir():
        image = source
    if output.exists() and image is not None and output.samefile(image):
        raise ValueError(f"{output} is the input. Choose another name for the picture.")
    if output.exists() and not overwrite:
        raise ValueError(f"{output} exists. Choose another name, or pass --overwrite.")
    if source.is_dir():
        dataset = datasets.GraphFolder(source)
        if not 0 <= index < len(dataset):
            raise ValueError(f"--index is {index}, but {source} has graphs 0 to {len(dataset) - 1}.")
        graph = dataset[index]
    else:
        graph = options.make_recipe("default", n_segments=segments, method=method).plain(source)
    if boundaries:
        picture = viz.draw_boundaries(viz.mean_colors(graph) if image is None else image, graph.label_map)
    else:
        picture = viz.draw_graph(graph, image, node_values=nodes, edge_values=edges)
    viz.save_picture(output, picture)
    echo(f"Drew {graph.num_nodes} nodes and {graph.num_edges // 2} edges in {output}")
