"""How an image becomes a graph, in a form that datasets and models record."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np

from spixgraph.core.arrays import as_band_numbers, as_count, size_text
from spixgraph.core.picture import to_uint8
from spixgraph.core.runs import OUTSIDE, Runs, neighbour_offsets
from spixgraph.core.spacing import as_spacing, steps_of
from spixgraph.core.values import ValueRange, as_bounds
from spixgraph.graph import features
from spixgraph.graph.adjacency import parse_edges
from spixgraph.graph.columns import Columns
from spixgraph.graph.recipe_records import recorded, restored
from spixgraph.graph.regions import Regions
from spixgraph.graph.slots import grid_for, match_slots
from spixgraph.io.containers import own_spacing
from spixgraph.io.inputs import ImageLike, LabelsLike, load_labels, load_masked
from spixgraph.models.image_networks import ImageNetworks
from spixgraph.superpixels.kernels.connect import connect_by_seed
from spixgraph.superpixels.method import given_pieces
from spixgraph.superpixels.registry import resolve_method
from spixgraph.superpixels.seeds import masked_count, seed_grid

if TYPE_CHECKING:
    from spixgraph.graph.recipe_fields import RecipeFields
    from spixgraph.graph.region_graph import RegionGraph

Spec = str | Callable[..., Any]


class PlainGraph(dict[str, Any]):
    """Its keys are attributes too, as in a `RegionGraph`."""

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(key)
        return self[key]


@dataclass(frozen=True)
class Recipe:
    """Every choice between an image and its graph. Call it on an image.

    Attributes:
        n_segments: The number of superpixels, which the built-in methods never exceed.
        method: The name of a function in `spixgraph.superpixels`, or your own function from an image to
            a label map. The function also gets `n_segments`, `mask` and any `spacing` if it has parameters so named.
        method_options: Keyword arguments for the method, such as `{"compactness": 20}`.
        connectivity: 1 joins regions that share a side, 2 also a corner (in a volume, an edge; 3 a corner).
        edges: "adjacency", or by centroids "knn:K" or "radius:PIXELS", along the finest axis.
        node_features: Any of color, extremes, lab, histogram:BINS, texture, centroid, centroid_pixels, area, shape,
            backbone:TIMM_MODEL and embedding:MODEL, or functions `f(image, labels) -> [N, k]`.
        edge_features: Any of length, relative_length, offset, contrast, distance:NODE_FEATURE, sobel, gradient,
            rag_boundary, contour:MODEL, embedding_distance:MODEL, contour_rate, texture_difference, color_difference,
            contact_rate and smaller_area; `Boundary` objects; or functions `f(image, labels, edge_index) -> [E, k]`.
        slots: Add `slot` and `grid_shape` to each graph. SLIC then keeps one piece for each seed.
        grid_shape: One seed grid `(rows, columns)` for all images, as `SuperpixelConv` needs. It sets
            `n_segments` and `slots`.
        volume: Images are `[D, H, W]` or `[D, H, W, C]`.
        bands: Which bands to use, numbered from 0, as in `(2, 1, 0)`. Or one number: how many every image must
            have. With 3, grey images are repeated to fit.
        eight_bit: Bring any image but floats on 0..1 to 8 bits first. A model sets it if it learned from such.
        backbone_folder: Where a backbone's `model.safetensors` is, if not on the Hugging Face hub.
        device: Where the networks of the method and the features run.
        channel_axis: The axis of an array's or a tensor's bands. By default an array's last, and a tensor's first.
        histogram_range: What the bins of `histogram` cover, on the scale of features: `(low, high)`, or a pair for
            each band. By default the range of the image, or of all the images of a dataset.
        pre_transform: A PyG transform that adds keys or columns to each graph, such as `AddRandomWalkPE(8)`.
        spacing: The distance between pixels along (y, x) or (z, y, x), in any one unit. Superpixels, distances and
            shapes are then true to space. By default each file's own. Ones turn that off.
        file_spacing: Without `spacing`, whether to use, ignore or require a file's own. A model sets it.
        value_range: Refuse images whose values are in another unit than these. A model sets it.
        loaded: Networks in memory, by the names that the method and the features give them. A segmenter sets it.
        shared_scale: Bring all bands to 8 bits on one scale, even those in different units. Format 1 records set it.

    Example:
        >>> import spixgraph as sg
        >>> from skimage import data
        >>> image = data.coffee()[::4, ::4]
        >>> recipe = sg.Recipe(100, node_features=["color", "shape"], edges="knn:4")
        >>> recipe(image).x.shape
        torch.Size([100, 10])
    """

    n_segments: int = 600
    method: Spec = "slic"
    method_options: Mapping[str, Any] = field(default_factory=dict)
    connectivity: int = 1
    edges: str = "adjacency"
    node_features: Sequence[Spec] = ("color", "centroid", "area")
    edge_features: Sequence[Spec] = ("length", "contrast")
    slots: bool = False
    grid_shape: Sequence[int] | None = None
    volume: bool = False
    bands: int | Sequence[int] | None = None
    eight_bit: bool = False
    backbone_folder: str | None = field(default=None, compare=False)
    device: str = field(default="cpu", compare=False)
    _: KW_ONLY
    channel_axis: int | None = field(default=None, compare=False)
    histogram_range: Sequence[Any] | None = None
    pre_transform: Callable[[RegionGraph], RegionGraph] | None = None
    spacing: Sequence[float] | None = None
    file_spacing: Literal["use", "ignore", "require"] = field(default="use", compare=False, repr=False)
    value_range: ValueRange | None = field(default=None, compare=False, repr=False)
    loaded: Mapping[str, Any] | None = field(default=None, compare=False, repr=False)
    shared_scale: bool = field(default=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.bands is not None:
            self.__dict__["bands"] = (
                as_band_numbers(self.bands) if np.ndim(self.bands) else as_count(self.bands, "bands")
            )
        if self.histogram_range is not None:
            self.__dict__["histogram_range"] = as_bounds(self.histogram_range)
        if self.spacing is not None:
            self.__dict__["spacing"] = as_spacing(self.spacing, self.volume)
        if not (self.pre_transform is None or callable(self.pre_transform)):
            raise ValueError(f"pre_transform is {self.pre_transform!r}. Pass one transform, or PyG's Compose of them.")
        if self.grid_shape is not None:
            if np.shape(self.grid_shape) != (2 + self.volume,):
                raise ValueError(f"grid_shape is {self.grid_shape!r}. Pass the cells along each axis, as in (16, 16).")
            grid = tuple(as_count(cells, "a side of grid_shape") for cells in self.grid_shape)
            self.__dict__.update(grid_shape=grid, n_segments=math.prod(grid), slots=True)
        object.__setattr__(self, "n_segments", as_count(self.n_segments, "n_segments"))
        resolve_method(self.method).check_options(self.method_options)
        neighbour_offsets(3 if self.volume else 2, self.connectivity)
        parse_edges(self.edges)
        for kind in ("node", "edge"):
            given = getattr(self, f"{kind}_features")
            specs = (given,) if isinstance(given, str) or callable(given) else tuple(given)
            object.__setattr__(self, f"{kind}_features", specs)
            for spec in specs:
                if isinstance(spec, str):
                    features.parse(kind, spec)
                elif not callable(spec):
                    raise ValueError(
                        f"{kind}_features holds a {type(spec).__name__}. Pass names or functions, "
                        "or put your own values in the finished graph's x or edge_attr."
                    )

    @classmethod
    def named(cls, name: str, **changes: Unpack[RecipeFields]) -> Recipe:
        """A recipe that ships with the library.

        Args:
            name: "default", "lrgb", "dino", "fast", "accurate", "basins", "dmmss" or "foreground".
            **changes: Fields to change.

        Returns:
            That recipe.
        """
        if name not in _NAMED:
            raise ValueError(f"{name!r} is not a recipe. Choose from {', '.join(_NAMED)}.")
        return _NAMED[name].changed(**changes)

    def changed(self, **changes: Unpack[RecipeFields]) -> Recipe:
        """A copy. A new method drops the old one's options, and a new count drops a fixed grid.

        Args:
            **changes: Fields to change.

        Returns:
            The changed recipe.
        """
        if changes.get("method", self.method) != self.method:
            changes = {"method_options": {}, **changes}
        if changes.get("n_segments", self.n_segments) != self.n_segments:
            changes = {"grid_shape": None, **changes}
        return replace(self, **changes)

    @property
    def selected_bands(self) -> tuple[int, ...] | None:
        """`bands`, if it names bands and does not count them."""
        return self.bands if isinstance(self.bands, tuple) else None

    @property
    def has_histogram(self) -> bool:
        specs = *self.node_features, *self.edge_features
        return any(isinstance(spec, str) and "histogram" in spec.split(":") for spec in specs)

    def __call__(
        self, image: ImageLike, mask: LabelsLike | None = None, *, superpixels: LabelsLike | None = None
    ) -> RegionGraph:
        """The image's graph.

        Args:
            image: An array `[H, W]` or `[H, W, C]`, a tensor `[C, H, W]`, a PIL image or a path.
            mask: `[H, W]`, true for the pixels to cover. Pixels that are NaN, no-data or clear are left out too.
            superpixels: A label map to use in place of the method's. Each connected piece becomes a node.

        Returns:
            A `RegionGraph`, as from `image_to_graph`.
        """
        loaded, recipe = self.load(image, mask), self.for_image(image)
        return recipe.graph(recipe.cut(*loaded, superpixels))

    def plain(self, image: ImageLike) -> PlainGraph:
        """The graph as NumPy arrays with a `label_map`. It spares a short program the loading of PyG.

        Args:
            image: As for calling the recipe.

        Returns:
            A dict of the graph's keys, which are attributes too.
        """
        regions = self.regions(image)
        return PlainGraph(self.arrays(regions), label_map=regions.labels, num_edges=regions.edge_index.shape[1])

    def load(
        self,
        image: ImageLike,
        mask: LabelsLike | None = None,
        bands: Sequence[int] | None = None,
        channel_axis: int | None = None,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        # The conformed image, and its pixels that count. `bands` and `channel_axis` replace the recipe's.
        bands = self.selected_bands if bands is None else bands
        axis = self.channel_axis if channel_axis is None else channel_axis
        array, inside = load_masked(image, mask, self.volume, bands, axis)
        return self.conformed(array, inside), inside

    def for_image(self, image: object, spacing: Sequence[float] | None = None) -> Recipe:
        """Settle the spacing of one image, which is lost once its file is read.

        Args:
            image: Any image. Only a path can have a spacing of its own.
            spacing: One that replaces both the recipe's and the file's.

        Returns:
            This recipe, with `spacing` set if one is known.
        """
        if spacing is None and self.spacing is None and self.file_spacing != "ignore":
            spacing = own_spacing(image, self.volume)
            if spacing is None and self.file_spacing == "require":
                raise ValueError(
                    "the model learned from images with a spacing, and this one states none. Pass spacing= "
                    "(--spacing), or a file that has it, or strict=False (--no-strict) to take all axes as alike."
                )
        return self if spacing is None else replace(self, spacing=spacing)

    def after_loading(self) -> Recipe:
        # This recipe for images that `load` gave, whose bands are chosen already and come last.
        return replace(self, bands=len(self.bands) if isinstance(self.bands, Sequence) else self.bands, channel_axis=-1)

    def regions(self, image: ImageLike, mask: LabelsLike | None = None) -> Regions:
        return self.for_image(image).cut(*self.load(image, mask))

    def cut(self, array: np.ndarray, inside: np.ndarray | None, superpixels: LabelsLike | None = None) -> Regions:
        # The superpixels of what `load` gave.
        if superpixels is not None:
            return self.regions_of(given_pieces(load_labels(superpixels, self.volume), array, inside), array, inside)
        method, shape, options = resolve_method(self.method), array.shape[:-1], self.method_options
        steps = steps_of(self.spacing)
        if not (self.slots and method.from_grid):
            networks = self._networks(array, inside)
            runs = method.runs(array, self.n_segments, inside, options, networks, steps)
            return self.regions_of(runs, array, inside, networks)
        grid = tuple(self.grid_shape or seed_grid(shape, masked_count(self.n_segments, inside), steps))
        if any(cells > side for cells, side in zip(grid, shape, strict=True)):
            raise ValueError(f"the image is {size_text(shape)}, smaller than the seed grid of {size_text(grid)}.")
        picture = to_uint8(array, inside, self.shared_scale)
        pieces = method.from_grid(picture, grid, inside, **options)
        runs, slot = connect_by_seed(pieces, picture, self.n_segments)
        regions = self.regions_of(runs, array, inside)
        regions.seeds = slot, grid
        return regions

    def conformed(self, image: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """A clean image with the bands and the range that this recipe asks for.

        Args:
            image: Finite values `[H, W, C]`.
            mask: `[H, W]`, true for the pixels that count.

        Returns:
            `[H, W, C]`, which may be the image itself.
        """
        if self.eight_bit and not (image.dtype.kind == "f" and 0 <= image.min() <= image.max() <= 1):
            image = to_uint8(image, mask, self.shared_scale)
        if self.value_range is not None:
            self.value_range.check(ValueRange.of(image, mask), "the image's")
        found, wanted = image.shape[-1], self.bands
        wanted = wanted if wanted is None or isinstance(wanted, int) else len(wanted)
        if wanted is None or wanted == found:
            return image
        if (found, wanted) != (1, 3):
            chosen = ",".join(map(str, range(wanted)))
            advice = f" Choose which, as in bands=[{chosen}] or --bands {chosen}." * (found > wanted)
            raise ValueError(f"the image has {found} bands, but this dataset or model takes {wanted}.{advice}")
        return image.repeat(3, -1)

    def regions_of(
        self, runs: Runs, image: np.ndarray | None, mask: np.ndarray | None, networks: ImageNetworks | None = None
    ) -> Regions:
        bounds: Any = self.histogram_range
        networks = networks or self._networks(image, mask)
        return Regions(runs, image, mask, self.connectivity, self.edges, networks, bounds, steps_of(self.spacing))

    def _networks(self, image: np.ndarray | None, mask: np.ndarray | None) -> ImageNetworks:
        return ImageNetworks(image, mask, self.device, self.backbone_folder, self.loaded, self.shared_scale)

    def arrays(self, regions: Regions) -> dict[str, Any]:
        """The graph without its pixel map, as NumPy arrays. Only features from a network load torch for this.

        Args:
            regions: What `regions(image)` gives.

        Returns:
            The graph's keys with their values.
        """
        x, node_columns = features.table(regions, "node", self.node_features)
        edge_attr, edge_columns = features.table(regions, "edge", self.edge_features)
        return {
            "x": x,
            "edge_index": regions.edge_index,
            "edge_attr": edge_attr,
            "pos": regions.pos,
            "area": regions.area.astype(np.float32),
            "edge_length": regions.edge_length,
            "image_size": np.array([regions.shape], np.int64),
            "num_nodes": regions.count,
            "columns": Columns(node_columns, edge_columns),
            **(self._slots(regions) if self.slots else {}),
            **({"spacing": np.array([regions.steps], np.float32)} if regions.steps else {}),
        }

    def _slots(self, regions: Regions) -> dict[str, np.ndarray]:
        if regions.seeds is not None:
            slot, grid = regions.seeds
        else:
            cells = masked_count(regions.count, regions.mask)
            grid = tuple(self.grid_shape or grid_for(regions.shape, cells, regions.steps))
            slot = match_slots(regions.pos, regions.shape, grid)
        return {"slot": slot, "grid_shape": np.array([grid], np.int64)}

    def graph(self, regions: Regions, **keys: np.ndarray) -> RegionGraph:
        from spixgraph.graph.region_graph import RegionGraph

        graph = RegionGraph.from_arrays(
            self.arrays(regions) | pixel_map(regions.labels, regions.mask is not None) | keys
        )
        if self.pre_transform is None:
            return graph
        from spixgraph.graph.pre_transform import pre_transformed

        return pre_transformed(graph, self.pre_transform)

    def to_dict(self) -> dict[str, Any]:
        """The recipe as JSON values, with the version of each algorithm and a fingerprint of each function.

        Returns:
            What datasets and models record.
        """
        return recorded(self)

    @classmethod
    def from_dict(cls, record: Mapping[str, Any], **changes: Unpack[RecipeFields]) -> Recipe:
        """The recipe that `to_dict` recorded. One that holds a user's function cannot be restored.

        Nor can one whose method or features use a model that is gone, or whose weights have changed.

        Args:
            record: What `to_dict` gave.
            **changes: Fields to change.

        Returns:
            The recipe.
        """
        return restored(cls, record, changes)


def refine_recipe(model: str) -> Recipe:
    """The graph that a model like `fast` scores."""
    edge_features = f"contour:{model}", f"embedding_distance:{model}"
    return Recipe(1000, "basins", {"model": model}, 1, "adjacency", [f"embedding:{model}"], edge_features, bands=3)


def pixel_map(labels: np.ndarray, masked: bool) -> dict[str, np.ndarray]:
    """The keys that tie a graph to its pixels."""
    flat = labels.reshape(-1)
    if not masked:
        return {"pixel_index": flat}
    inside = flat != OUTSIDE
    return {"pixel_index": flat[inside], "pixel_mask": inside}


_DINO = "backbone:vit_small_patch14_dinov2.lvd142m"
_NAMED = {
    "default": Recipe(),
    "lrgb": Recipe(
        n_segments=500,
        method_options={"compactness": 30},
        connectivity=2,
        node_features=("color", "extremes", "centroid_pixels"),
        edge_features=("rag_boundary",),
    ),
    "dino": Recipe(
        n_segments=1200,
        method_options={"compactness": 12, "iterations": 10},
        node_features=("color", "centroid", "shape", _DINO),
        edge_features=("relative_length", "offset", "contrast", "gradient", f"distance:{_DINO}"),
        bands=3,
    ),
    "basins": Recipe(n_segments=1000, method="basins", node_features=(), edge_features=(), bands=3),
    "fast": refine_recipe("fast"),
    "accurate": refine_recipe("accurate"),
    "dmmss": Recipe(method="ssn", node_features=(), edge_features=()),
    "foreground": Recipe(grid_shape=(16, 16), node_features=(), edge_features=()),
}
