"""Build a graph dataset, or bring it up to date with its sources."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any

from tqdm import tqdm

from spixgraph.datasets.folders import FolderSource
from spixgraph.datasets.records import Encoder, Layout, Record
from spixgraph.datasets.samples import IndexedSource, Sample, Source, mark
from spixgraph.datasets.store import Store, explained
from spixgraph.datasets.summary import summarise
from spixgraph.datasets.workers import Job, Outcome, Submit, encode_all, ray_workers, thread_workers
from spixgraph.graph.recipe import Recipe
from spixgraph.io.files import PathLike, failure_lines, sole_writer

_COMMIT_SECONDS, _VOTERS = 1.0, 5


@dataclass
class BuildReport:
    """What a build did.

    Attributes:
        built: Graphs made now, for new or changed sources.
        kept: Graphs that were up to date.
        removed: Graphs whose source is gone, or no longer usable.
        failed: Why each source that has no graph has none, by its name.
        summary: The whole dataset's counts, splits and classes.
    """

    built: int = 0
    kept: int = 0
    removed: int = 0
    failed: dict[str, str] = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)


class BuildError(ValueError):
    """Some sources have no graph. The dataset holds all the others, and `report` says which failed."""

    def __init__(self, report: BuildReport) -> None:
        super().__init__(f"{len(report.failed)} of the sources could not be used:{failure_lines(report.failed)}")
        self.report = report


def build(
    images: Any,
    output: PathLike,
    *,
    masks: PathLike | None = None,
    recipe: Recipe | None = None,
    ignore: int | None = None,
    half: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **options: Any,
) -> BuildReport:
    """Turn images into a graph dataset that `GraphFolder` opens. Running it again resumes or updates it.

    Args:
        images: A folder, any dataset with `len` and `[]`, or a dict of such datasets by split.
        output: The dataset's folder.
        masks: A folder of label maps, which give node classes and edge merge labels.
        recipe: How an image becomes a graph.
        ignore: The label in the label maps that means "unlabelled".
        half: Store `x` as float16 where it fits, which halves a dataset of backbone features.
        workers: How many images to work on at once.
        ray: The address of a running Ray cluster to work on, or "auto". It must see the same files.
        overwrite: Allow replacing a dataset that has another recipe or altogether other sources.
        progress: Show a progress bar.
        **options: Fields of the recipe, such as `n_segments` and `method`.

    Raises:
        BuildError: At the end, if any source could not be used.
    """
    recipe = (recipe or Recipe()).changed(**options)
    source = open_source(images, masks, recipe.volume)
    encoder = Encoder(recipe, ignore, half)
    return build_source(source, Path(output), encoder, workers, ray, overwrite, progress)


def open_source(images: Any, masks: PathLike | None = None, volume: bool = False, depth: bool = False) -> Source:
    if isinstance(images, str | os.PathLike):
        return FolderSource(images, masks, depth)
    if masks is not None:
        raise ValueError("masks= goes with a folder. A dataset's items give their own: (image, label map).")
    return IndexedSource(images, volume, depth)


def build_source(
    source: Source,
    folder: Path,
    encoder: Encoder,
    workers: int | None = None,
    ray: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> BuildReport:
    if len(source) == 0:
        raise ValueError("the source holds no images.")
    with (
        thread_workers(workers) if ray is None else ray_workers(ray, workers) as (submit, count),
        sole_writer(folder),
        explained(folder),
        closing(Store(folder, writable=True)) as store,
        tqdm(total=len(source), desc="graphs", unit="image", disable=not progress, mininterval=0.5) as bar,
    ):
        report = _Build(store, source, encoder, bar).run(submit, count, overwrite, folder)
    if report.failed:
        raise BuildError(report)
    return report


class _Build:
    def __init__(self, store: Store, source: Source, encoder: Encoder, bar: tqdm) -> None:
        self.store, self.source, self.encoder, self.bar = store, source, encoder, bar
        self.settings = {
            **encoder.recipe.to_dict(),
            "masks": source.has_truths,
            "ignore": encoder.ignore,
            "half": encoder.half,
        }
        self.report = BuildReport()
        self.layout: dict[str, Any] | None = None
        self.replacing = self.changing = False
        self.gone: list[str] = []
        self.committed = time.monotonic()

    def run(self, submit: Submit, workers: int, overwrite: bool, folder: Path) -> BuildReport:
        if conflict := self._conflict(folder):
            if not overwrite:
                raise ValueError(
                    f"{folder} holds a dataset {conflict}. Choose another folder, or replace that dataset "
                    "with --overwrite (overwrite=True)."
                )
            self.replacing = True
        if not self.replacing:
            self.layout = self.store.get("layout")
        while not self._update(submit, workers):
            self.report = BuildReport(removed=self.report.removed)
            self.bar.reset()
        if self.replacing:  # Not one image was usable, so nothing takes the old dataset's place.
            return self.report
        if self.gone:
            self._begin_changes()
        self.store.sql.commit()
        self.report.summary = summarise(self.store, self.source.class_names)
        self.store.set("summary", self.report.summary)
        self.store.set("sources", self._place(folder))
        self.store.sql.commit()
        return self.report

    def _conflict(self, folder: Path) -> str | None:
        """Why updating the store would destroy what it holds. Also finds the sources that are gone."""
        stored = self.store.value("SELECT count(*) FROM sample")
        if stored == 0:
            self.replacing = True
            return None
        before = self.store.get("settings")
        changes = [f"{key} {before.get(key)} -> {now}" for key, now in self.settings.items() if before.get(key) != now]
        if changes:
            return f"with another recipe ({'; '.join(changes)})"
        present = set(self.source.names())
        self.gone = [name for name in self.store.names() if name not in present]
        if len(self.gone) == stored:
            return "of other images: none of its names is among these"
        # Within its own folders anything may have changed. Any other source must look like a copy.
        place = self._place(folder)
        if place is not None and place == self.store.get("sources"):
            return None
        alike = accumulate(map(self._looks_stored, self.source))
        return None if any(2 * count >= stored for count in alike) else "of other images or masks than most of these"

    def _place(self, folder: Path) -> dict[str, str] | None:
        return self.source.place(folder) if isinstance(self.source, FolderSource) else None

    def _looks_stored(self, sample: Sample) -> bool:
        try:
            return mark(self.store.stamp_of(sample.name) or "") == mark(sample.stamp())
        except (OSError, ValueError):
            return False

    def _update(self, submit: Submit, workers: int) -> bool:
        """Build what is missing. False if a colour image turned up among grey ones, and all must start again."""
        jobs = self._jobs()
        while self.layout is None:
            # One image goes alone, so that libraries and weights load in one thread.
            if not (first := list(encode_all(self.encoder, islice(jobs, 1), submit, workers))):
                return True
            first += encode_all(self.encoder, islice(jobs, _VOTERS - 1), submit, workers)
            jobs = chain(self._settle_layout(first), jobs)
        encoder = self.encoder
        if self.layout["bands"] == 3:
            encoder = replace(encoder, recipe=replace(encoder.recipe, bands=3))
        for job, outcome in encode_all(encoder, jobs, submit, workers):
            if isinstance(outcome, Record) and (self.layout["bands"], outcome.layout.bands) == (1, 3):
                self._begin_changes()
                self.store.clear()
                self.layout = None
                self.encoder = replace(encoder, recipe=replace(encoder.recipe, bands=3))
                return False
            self._take(job, outcome)
        return True

    def _settle_layout(self, first: list[tuple[Job, Outcome]]) -> list[Job]:
        """Most of the first images say how many bands all must have. Returns the jobs to do again."""
        bands = [outcome.layout.bands for _, outcome in first if isinstance(outcome, Record)]
        usual = max(bands, key=bands.count, default=None)
        again = []
        for job, outcome in first:
            if isinstance(outcome, Record) and outcome.layout.bands != usual:
                again.append(job)
            else:
                self._take(job, outcome)
        return again

    def _jobs(self) -> Iterator[Job]:
        for sample in self.source:
            try:
                stamp = f"{sample.stamp()} {sample.split} {sample.graph_class!r}"
            except (OSError, ValueError) as error:
                self._take((sample, ""), str(error))
                continue
            if not self.replacing and stamp == self.store.stamp_of(sample.name):
                self.report.kept += 1
                self.bar.update()
            else:
                yield sample, stamp

    def _take(self, job: Job, outcome: Outcome) -> None:
        (sample, stamp), store = job, self.store
        if isinstance(outcome, Record) and self.layout is not None:
            outcome = _misfit(self.layout, _as_json(outcome.layout)) or outcome
        if not self.replacing and store.stamp_of(sample.name) is not None:
            self._begin_changes()
            store.remove(sample.name)
            self.report.removed += isinstance(outcome, str)
        if isinstance(outcome, str):
            self.report.failed[sample.name] = outcome
        else:
            self._begin_changes()
            if self.layout is None:
                self.layout = _as_json(outcome.layout)
                store.set("layout", self.layout)
            store.add(sample, stamp, outcome)
            self.report.built += 1
        self.bar.update()
        if time.monotonic() - self.committed > _COMMIT_SECONDS:
            store.sql.commit()
            self.committed = time.monotonic()

    def _begin_changes(self) -> None:
        """Mark the store unfinished, in the same transaction as its first change."""
        if self.changing:
            return
        self.store.set("summary", None)
        if self.replacing:
            self.store.clear()
            self.store.set("settings", self.settings)
            self.store.set("identity", uuid.uuid4().hex)
        else:
            for name in self.gone:
                self.store.remove(name)
            self.report.removed = len(self.gone)
        self.changing, self.replacing = True, False


def _as_json(layout: Layout) -> dict[str, Any]:
    return {
        "bands": layout.bands,
        "node_columns": list(layout.columns.node),
        "edge_columns": list(layout.columns.edge),
        "has_truths": layout.has_truths,
        "eight_bit": layout.eight_bit,
    }


def _misfit(expected: dict[str, Any], found: dict[str, Any]) -> str | None:
    key = next((key for key in expected if key != "eight_bit" and found[key] != expected[key]), None)
    return key and f"its {key} ({found[key]}) differ from those of the other images ({expected[key]})."
