"""Features whose cost goes with the pixels."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import higra
import numpy as np
import peers
import torch
from bioimage_cpp.graph import region_adjacency_graph
from PIL import Image, ImageOps
from scipy import ndimage
from skimage import color, filters, measure, metrics, segmentation
from skimage import graph as rag
from torch_geometric.transforms import ToSLIC
from torch_geometric.utils import scatter

import spixgraph as sg
from cases.case import Case, Photo, fresh_folder, photos

sizes, model = photos, cache(partial(sg.Segmenter.from_pretrained, device="cpu"))


def simple(name: str, peer: str, ours: Callable[[Photo], Any], theirs: Callable[[Photo], Any]) -> Case:
    return Case(name, peer, lambda photo: (partial(ours, photo), partial(theirs, photo)))


def method(name: str, peer: str, theirs: Callable[[Photo], Any]) -> Case:
    return simple(f"`{name}`", peer, lambda p: getattr(sg.superpixels, name)(p.image, p.count), theirs)


def feature(kind: str, name: str, peer: str, theirs: Callable[[Photo], Any]) -> Case:
    options = {"node_features": (), "edge_features": (), f"{kind}_features": name}
    return simple(f"feature `{name}`", peer, lambda p: sg.labels_to_graph(p.labels, p.image, **options), theirs)


def skimage_slic(photo: Photo) -> np.ndarray:
    return segmentation.slic(photo.image, photo.count, 20)


def transform(photo: Photo) -> tuple:
    tensor = torch.from_numpy(photo.image).permute(2, 0, 1).contiguous() / 255
    return partial(sg.transforms.ToRegionGraph(photo.count), tensor), partial(ToSLIC(n_segments=photo.count), tensor)


def higra_rag(photo: Photo) -> Any:
    return higra.make_region_adjacency_graph_from_labelisation(
        higra.get_4_adjacency_graph(photo.labels.shape), photo.labels
    )


def higra_means(photo: Photo, values: np.ndarray) -> np.ndarray:
    return higra.rag_accumulate_on_vertices(higra_rag(photo), higra.Accumulators.mean, values.astype(np.float32))


def higra_sobel(photo: Photo) -> np.ndarray:
    graph = higra_rag(photo)
    pixels = higra.CptRegionAdjacencyGraph.get_pre_graph(graph)
    weights = higra.weight_graph(pixels, filters.sobel(color.rgb2gray(photo.image)), higra.WeightFunction.mean)
    return higra.rag_accumulate_on_edges(graph, higra.Accumulators.mean, weights)


def pooling(photo: Photo) -> tuple:
    maps, graph = torch.rand(8, photo.height, photo.width), photo.graph
    return partial(sg.pool, maps, graph), partial(scatter, maps.flatten(1), graph.pixel_index, 1, reduce="mean")


def unpooling(photo: Photo) -> tuple:
    values, graph = torch.rand(photo.count, 8), photo.graph
    return partial(sg.unpool, values, graph), lambda: values.T.contiguous().index_select(1, graph.pixel_index)


def bridge(photo: Photo) -> tuple:
    maps, labels = torch.rand(1, 8, photo.height, photo.width), photo.graph.label_map[None]

    def by_hand() -> tuple:
        pieces = measure.label(photo.labels, -1, connectivity=1)
        means = scatter(maps[0].flatten(1), torch.from_numpy(pieces).flatten(), 1, reduce="mean")
        return means, region_adjacency_graph(pieces.astype(np.uint32)).uv_ids()

    return partial(sg.bridge.assignments_to_graph, labels, maps), by_hand


def writing(photo: Photo) -> tuple:
    path = fresh_folder() / "labels.png"
    return partial(sg.write_labels, path, photo.labels), lambda: Image.fromarray(photo.labels.astype("u2")).save(path)


def contours(photo: Photo) -> tuple:
    graph = higra_rag(photo)
    tree, heights = higra.bpt_canonical(graph, np.random.default_rng(0).random(graph.num_edges()))
    pixels = higra.CptRegionAdjacencyGraph.get_pre_graph(graph)
    return photo.hierarchy.ucm2, lambda: higra.graph_4_adjacency_2_khalimsky(pixels, higra.saliency(tree, heights))


def felzenszwalb(photo: Photo) -> np.ndarray:
    return segmentation.felzenszwalb(photo.image, 300, 0.8, 200)


def segmenter(name: str, peer: str, theirs: Callable[[Photo], Any]) -> Case:
    return simple(f"`Segmenter` `{name}`", peer, lambda p: model(name)(p.image), theirs)


CASES = [
    simple(
        "`image_to_graph`",
        "fast-slic, bioimage-cpp",
        lambda p: sg.image_to_graph(p.image, p.count),
        lambda p: peers.fastest_pair(p.image, p.count),
    ),
    Case("`ToRegionGraph`", "PyG `ToSLIC`", transform),
    simple(
        "`labels_to_graph`", "Higra", lambda p: sg.labels_to_graph(p.labels, p.image), lambda p: higra_means(p, p.image)
    ),
    method("slic", "fast-slic", lambda p: peers.fast_slic(p.image, p.count)),
    method("grid", "fast-slic", lambda p: peers.fast_slic(p.image, p.count)),
    method("felzenszwalb", "skimage", lambda p: segmentation.felzenszwalb(p.image, 12, 0.8, 80)),
    method("quickshift", "skimage", lambda p: segmentation.quickshift(p.image, 0.5, 3, 10)),
    method(
        "watershed",
        "skimage",
        lambda p: segmentation.watershed(filters.sobel(color.rgb2gray(p.image)), p.count, compactness=0.001),
    ),
    method("mean_shift", "OpenCV, filter alone", lambda p: peers.mean_shift(p.image)),
    method("ssn_lite", "skimage `slic`", skimage_slic),
    method("basins", "skimage `slic`", skimage_slic),
    *(
        method(name, "skimage `quickshift`", lambda p: segmentation.quickshift(p.image, 0.5, 3, 10))
        for name in ("ers", "ssn", "hcssn", "seal")
    ),
    feature("node", "lab", "skimage, Higra", lambda p: higra_means(p, color.rgb2lab(p.image))),
    feature(
        "node",
        "histogram",
        "NumPy",
        lambda p: [np.bincount((p.labels * 8 + band // 32).ravel()) for band in np.moveaxis(p.image, -1, 0)],
    ),
    feature(
        "node", "shape", "`regionprops`", lambda p: measure.regionprops_table(p.labels + 1, None, ["inertia_tensor"])
    ),
    feature(
        "node",
        "texture",
        "skimage `gabor`",
        lambda p: [filters.gabor(p.image.mean(-1), 1 / 3, turn * np.pi / 4) for turn in range(8)],
    ),
    feature("edge", "sobel", "skimage, Higra", higra_sobel),
    feature(
        "edge",
        "rag_boundary",
        "skimage",
        lambda p: rag.rag_boundary(p.labels, filters.sobel(color.rgb2gray(p.image))),
    ),
    Case("`pool`", "PyG `scatter`", pooling),
    Case("`unpool`", "`index_select`", unpooling),
    Case("`assignments_to_graph`", "skimage, bioimage-cpp, PyG", bridge),
    simple(
        "`merge_targets`",
        "skimage `contingency_table`",
        lambda p: sg.merge_targets(p.graph, [p.truth]),
        lambda p: metrics.contingency_table(p.labels, p.truth).argmax(1),
    ),
    simple(
        "`variation_of_information`",
        "skimage",
        lambda p: sg.metrics.variation_of_information(p.labels, p.truth),
        lambda p: metrics.variation_of_information(p.labels, p.truth),
    ),
    simple(
        "`asa`",
        "skimage `contingency_table`",
        lambda p: sg.metrics.asa(p.labels, p.truth),
        lambda p: metrics.contingency_table(p.labels, p.truth).max(1).sum(),
    ),
    simple(
        "`boundary_recall`",
        "skimage, SciPy",
        lambda p: sg.metrics.boundary_recall(p.labels, p.truth),
        lambda p: ndimage.binary_dilation(segmentation.find_boundaries(p.labels))[
            segmentation.find_boundaries(p.truth)
        ].mean(),
    ),
    Case("`Hierarchy.ucm2`", "Higra", contours),
    simple(
        "`draw_segments`",
        "skimage `mark_boundaries`",
        lambda p: sg.viz.draw_segments(p.image, p.truth),
        lambda p: segmentation.mark_boundaries(p.image, p.truth),
    ),
    simple(
        "`read_image`",
        "Pillow",
        lambda p: sg.read_image(p.file),
        lambda p: np.array(ImageOps.exif_transpose(Image.open(p.file))),
    ),
    Case("`write_labels`", "Pillow", writing),
    segmenter("fast", "skimage `felzenszwalb`", felzenszwalb),
    segmenter("accurate", "skimage `merge_hierarchical`", lambda p: peers.merged_slic(p.image)),
    segmenter("dmmss", "skimage `merge_hierarchical`", lambda p: peers.merged_slic(p.image)),
]
