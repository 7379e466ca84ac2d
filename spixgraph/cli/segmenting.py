"""Commands that run a trained model on images."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from spixgraph.cli.options import BackboneFolder, Device, Output, Overwrite

Images = Annotated[list[Path], Argument(help="Image files, or folders of them.")]
Model = Annotated[str, Option(help="A shipped model's name, or a folder that `train merge` wrote.")]


def segment(
    images: Images,
    output: Output,
    model: Model = "accurate",
    threshold: Annotated[float | None, Option(help="From 0 to 1; higher gives fewer regions.")] = None,
    regions: Annotated[int | None, Option(help="Exactly this many regions.")] = None,
    backbone_folder: BackboneFolder = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Segment images. Each gets a label map NAME.png and a picture NAME.overlay.jpg."""
    from spixgraph.merge.hierarchy import check_cut
    from spixgraph.pipelines.files import plan_outputs

    check_cut(threshold, regions)
    outputs = plan_outputs(images, output, overwrite)
    from spixgraph.pipelines.segmenter import Segmenter

    segmenter = Segmenter.from_pretrained(model, backbone_folder=backbone_folder, device=device)
    _write(outputs, lambda image: segmenter(image, threshold, regions), output)


def demo(output: Output = Path("demo"), model: Model = "accurate", backbone_folder: BackboneFolder = None) -> None:
    """Segment four sample photographs, and draw their superpixels, graphs and segments."""
    from spixgraph.pipelines.demo import run_demo
    from spixgraph.pipelines.segmenter import Segmenter

    segmenter = Segmenter.from_pretrained(model, backbone_folder=backbone_folder)
    for name, superpixels, segments in run_demo(segmenter, output):
        echo(f"{name}: {superpixels} superpixels merged into {segments} segments")
    echo(f"The pictures are in {output}")


def _write(outputs: list[Any], label: Callable[[Any], Any], folder: Path) -> None:
    from spixgraph.pipelines.files import write_outputs

    failed = write_outputs(outputs, label)
    echo(f"Wrote the results of {len(outputs) - len(failed)} of {len(outputs)} images to {folder}")
    if failed:
        raise ValueError("\n".join(["these images failed:", *(f"  {path}: {why}" for path, why in failed.items())]))
