"""Commands that run a trained model on images."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, echo

from spixgraph.cli import options
from spixgraph.cli.options import BackboneFolder, Bands, Device, Network, Output, Overwrite, Strict, function, numbers

Images = Annotated[list[Path], Argument(help="Image files, or folders of them.")]
Model = Annotated[str, Option(help="fast, accurate for the best result, dmmss, or a folder that `train` wrote.")]
Format = Annotated[
    Literal["png", "tif", "coco", "geojson", "gpkg"] | None,
    Option("--format", help="By default PNG, GeoTIFF for a georeferenced image, and an array's own container."),
]
CocoIds = Annotated[Path | None, Option(help="A COCO file of ground truth, whose image and category ids to use.")]


def segment(
    images: Images,
    output: Output,
    model: Model = "fast",
    threshold: Annotated[float | None, Option(help="From 0 to 1; higher gives fewer regions.")] = None,
    regions: Annotated[int | None, Option(help="Exactly this many regions.")] = None,
    min_size: Annotated[int | None, Option(help="The fewest pixels in a region. Smaller ones join another.")] = None,
    file_format: Format = None,
    coco_ids: CocoIds = None,
    bands: Bands = None,
    channel_axis: options.ChannelAxis = None,
    spacing: options.Spacing = None,
    network: Network = None,
    strict: Strict = True,
    backbone_folder: BackboneFolder = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Segment images. Each gets a label map NAME.png, or another --format, and a picture NAME.overlay.jpg."""
    from spixgraph.merge.hierarchy import check_cut
    from spixgraph.pipelines.outputs import write_outputs
    from spixgraph.pipelines.segmenter import Segmenter

    check_cut(threshold, regions, min_size)
    segmenter = Segmenter.from_pretrained(
        model, backbone_folder=backbone_folder, device=device, network=function(network), strict=strict
    ).for_source(channel_axis, options.spacing(spacing))
    chosen, cut = numbers(bands, "--bands"), {"threshold": threshold, "n_regions": regions, "min_size": min_size}
    _report(*write_outputs(segmenter, images, output, overwrite, chosen, file_format, coco_ids, **cut), output)


def predict(
    model: Annotated[str, Argument(help="A folder that `train` wrote for a task that does not segment.")],
    images: Images,
    output: Output,
    file_format: Format = None,
    coco_ids: CocoIds = None,
    bands: Bands = None,
    channel_axis: options.ChannelAxis = None,
    spacing: options.Spacing = None,
    network: Network = None,
    strict: Strict = True,
    backbone_folder: BackboneFolder = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Run a model on images. Each gets NAME.png and NAME.overlay.jpg, or its class in predictions.csv."""
    from spixgraph.pipelines.class_table import write_classes
    from spixgraph.pipelines.outputs import write_outputs
    from spixgraph.pipelines.predictor import Predictor

    predictor = Predictor.from_pretrained(
        model, backbone_folder=backbone_folder, device=device, network=function(network), strict=strict
    ).for_source(channel_axis, options.spacing(spacing))
    chosen = numbers(bands, "--bands")
    if predictor.record.network.get("whole_graphs") and predictor.classes:
        if file_format or coco_ids:
            raise ValueError("this model gives one row for each image, in predictions.csv. Leave out --format.")
        _report(*write_classes(predictor, images, output, overwrite, chosen), output)
    elif predictor.learns_from_graphs and not predictor.classes:
        raise ValueError(
            f"the task {predictor.record.task} is your own, and so is its kind of result. Use Predictor in Python."
        )
    else:
        _report(*write_outputs(predictor, images, output, overwrite, chosen, file_format, coco_ids), output)


def demo(output: Output = Path("demo"), model: Model = "fast", backbone_folder: BackboneFolder = None) -> None:
    """Segment four sample photographs, and draw their superpixels, graphs and segments."""
    from spixgraph.pipelines.demo import run_demo
    from spixgraph.pipelines.segmenter import Segmenter

    segmenter = Segmenter.from_pretrained(model, backbone_folder=backbone_folder)
    for name, superpixels, segments in run_demo(segmenter, output):
        echo(f"{name}: {superpixels} superpixels merged into {segments} segments")
    echo(f"The pictures are in {output}")
    if model == "fast":
        echo("For the best result pass --model accurate, which downloads 88 MB once.")


def _report(count: int, failed: dict[Path, str], folder: Path) -> None:
    from spixgraph.io.files import failure_lines

    echo(f"Wrote the results of {count - len(failed)} of {count} images to {folder}")
    if failed:
        raise ValueError(f"these images failed:{failure_lines(failed)}")
