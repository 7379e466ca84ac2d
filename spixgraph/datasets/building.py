"""Build a graph dataset, or bring it up to date with its sources."""

import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal, Protocol, Unpack

from tqdm import tqdm

from spixgraph.core.overlap import Ignore, ignored_labels
from spixgraph.datasets.encoder import Encoder
from spixgraph.datasets.indexed import IndexedSource
from spixgraph.datasets.labels import as_label_names, as_remap
from spixgraph.datasets.layouts import open_layout
from spixgraph.datasets.rows import ColumnNames
from spixgraph.datasets.samples import Reading, Source
from spixgraph.datasets.store import FILE, DamageError, Store, explained
from spixgraph.datasets.updating import BuildReport, Update
from spixgraph.datasets.workers import ray_workers, thread_workers
from spixgraph.graph.recipe import Recipe
from spixgraph.graph.recipe_fields import RecipeFields, lists_fields
from spixgraph.io.files import PathLike, failure_lines, sole_writer


class Indexable(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


Images = PathLike | Indexable | Mapping[str, Indexable]
_UNFINISHED = (
    "\nThe addition is unfinished, and no graph was deleted. To open the dataset again, run the earlier build, which "
    "needs no overwrite. Or mend the addition, or take these images out of the source."
)


class BuildError(ValueError):
    """`build` raises this at its end if some sources have no graph. The dataset holds all the others.

    If an added feature or transform fails on stored graphs, they are kept and the addition stays unfinished.

    Attributes:
        report: The build's `BuildReport`. Its `failed` gives the reason for each such source, by its name.

    Example:
        >>> import tempfile
        >>> from pathlib import Path
        >>> import spixgraph as sg
        >>> with tempfile.TemporaryDirectory() as images, tempfile.TemporaryDirectory() as output:
        ...     sg.write_labels(f"{images}/good.png", [[0, 255], [0, 255]])
        ...     Path(images, "empty.png").touch()
        ...     try:
        ...         sg.datasets.build(images, output, progress=False)
        ...     except sg.datasets.BuildError as error:
        ...         print(error.report.built, list(error.report.failed))
        1 ['empty.png']
    """

    def __init__(self, report: BuildReport) -> None:
        text = f"{len(report.failed)} of the sources could not be used:{failure_lines(report.failed)}"
        super().__init__(text + _UNFINISHED * report.unfinished)
        self.report = report


@lists_fields(RecipeFields.__annotations__)
def build(
    images: Images,
    output: PathLike,
    *,
    masks: PathLike | None = None,
    layout: str | None = None,
    columns: ColumnNames | None = None,
    recipe: Recipe | None = None,
    ignore: Ignore = None,
    remap: Mapping[int, int] | None = None,
    class_names: Mapping[int, str] | Sequence[str] | None = None,
    binarize: bool = False,
    palette: Literal["indices", "colors"] | None = None,
    half: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **fields: Unpack[RecipeFields],
) -> BuildReport:
    """Turn images into a graph dataset that `GraphFolder` opens.

    Running it again resumes, updates or mends the dataset. Further features or a `pre_transform` are added to it
    without cutting the superpixels again.

    Args:
        images: A folder as a dataset unpacks, a CSV manifest, a COCO file, any dataset with `len` and `[]`, or a dict
            of such datasets by split. An item is an image, a pair with its class or label map, or a dict.
        output: The dataset's folder.
        masks: A folder of label maps, which give node classes and edge merge labels. For georeferenced
            images, also a vector file.
        layout: How the source is laid out, such as "voc", "coco" or "folders". By default its files tell.
        columns: The column of a manifest or key of a row for each role, where it has another name. The roles are
            "image", "mask", "instances", "label", "labels", "numbers", "split" and "name".
        recipe: How an image becomes a graph.
        ignore: The label that means "unlabelled", or a list of them. A layout's own void label is
            ignored too, and so by default is 255 where it stands beside class numbers. `[]` ignores none.
        remap: New labels for old ones, as in `{7: 0, 8: 1}`. It comes first, so `ignore` names new labels.
        class_names: The names of the masks' classes, from label 0 or by their labels.
        binarize: Cut each label map at half of its range, for binary masks that were blurred or saved as JPEG.
        palette: Whether the "indices" or the "colors" of palette masks are their labels. By default the indices,
            and a mask whose palette contradicts the others' fails.
        half: Store `x` as float16 where it fits, which halves a dataset of backbone features.
        workers: How many images to work on at once.
        ray: The address of a running Ray cluster to work on, or "auto". It must see the same files.
        overwrite: Allow replacing a dataset that has another recipe or altogether other sources.
        progress: Show a progress bar.
        **fields: Those are fields of `Recipe`, and default to the values in `recipe`.

    Returns:
        How many graphs were built, kept and removed, and a summary of the dataset.

    Raises:
        BuildError: At the end, if any source could not be used.

    Example:
        >>> import tempfile
        >>> import spixgraph as sg
        >>> from skimage import data
        >>> image = data.coffee()[::4, ::4]
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sg.datasets.build({"train": [image], "test": [image]}, folder, progress=False).summary["splits"]
        {'test': 1, 'train': 1}
    """
    recipe = (recipe or Recipe()).changed(**fields)
    encoder = Encoder(
        recipe, ignored_labels(ignore), half, binarize, palette, as_remap(remap), as_label_names(class_names)
    )
    source = open_source(images, masks, encoder.reading, layout=layout, columns=columns)
    encoder = encoder.following(source.conventions)
    return build_source(source, Path(output), encoder, workers, ray, overwrite, progress, columns)


def open_source(
    images: Any,
    masks: PathLike | None,
    reading: Reading,
    depth: bool = False,
    layout: str | None = None,
    columns: ColumnNames | None = None,
) -> Source:
    if isinstance(images, str | os.PathLike):
        return open_layout(images, masks, layout=layout, columns=columns, depth=depth)
    if masks is not None or layout is not None:
        raise ValueError("masks= and layout= go with a folder. A dataset's items give their own: (image, label map).")
    return IndexedSource(images, reading, depth, columns)


def build_source(
    source: Source,
    folder: Path,
    encoder: Encoder,
    workers: int | None = None,
    ray: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
    columns: ColumnNames | None = None,
) -> BuildReport:
    if len(source) == 0:
        raise ValueError("the source holds no images.")
    with (
        thread_workers(workers) if ray is None else ray_workers(ray, workers) as (submit, count),
        sole_writer(folder),
        explained(folder),
        _sound_store(folder) as (store, set_aside),
        tqdm(total=len(source), desc="graphs", unit="image", disable=not progress, mininterval=0.5) as bar,
    ):
        report = Update(store, source, encoder, submit, count, bar).run(overwrite, columns)
    report.set_aside, report.unused = set_aside, source.unused | report.unused
    if report.failed:
        raise BuildError(report)
    return report


@contextmanager
def _sound_store(folder: Path) -> Iterator[tuple[Store, str | None]]:
    """The folder's store. A file whose structure is damaged is renamed, since it may hold what no source does."""
    set_aside = None
    try:
        with explained(folder), closing(Store(folder, writable=True)) as store:
            store.check_structure()
    except DamageError:
        set_aside = str((folder / FILE).rename(folder / f"damaged-{uuid.uuid4().hex[:8]}.sqlite"))
    with closing(Store(folder, writable=True)) as store:
        yield store, set_aside
