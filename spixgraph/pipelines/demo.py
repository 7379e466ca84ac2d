"""The main job, on photographs that ship inside scikit-image."""

from collections.abc import Iterator
from pathlib import Path

from skimage import data

from spixgraph.io.files import PathLike
from spixgraph.pipelines.segmenter import Segmenter
from spixgraph.viz.pictures import draw_boundaries, draw_graph, draw_segments, save_picture

PHOTOGRAPHS = ("astronaut", "coffee", "chelsea", "rocket")


def run_demo(segmenter: Segmenter, folder: PathLike) -> Iterator[tuple[str, int, int]]:
    """Write three pictures of each photograph, and yield its name and its counts of superpixels and segments."""
    for name in PHOTOGRAPHS:
        image = getattr(data, name)()
        graph = segmenter.graph(image)
        labels = segmenter.agglomerate(graph).cut()
        pictures = {
            "superpixels": draw_boundaries(image, graph.label_map),
            "graph": draw_graph(graph, image, edge_values=segmenter.edge_probabilities(graph)),
            "segments": draw_segments(image, labels),
        }
        for kind, picture in pictures.items():
            save_picture(Path(folder, f"{name}-{kind}.png"), picture)
        yield name, graph.num_nodes, int(labels.max()) + 1
