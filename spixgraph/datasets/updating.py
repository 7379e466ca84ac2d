"""Bring a store up to date with its sources and its recipe."""

import copy
import json
import time
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple

from tqdm import tqdm

from spixgraph.core.fingerprint import describe, digest
from spixgraph.core.values import widest
from spixgraph.datasets.encoder import Encoded, Encoder, Job
from spixgraph.datasets.samples import Sample, Source, mark
from spixgraph.datasets.schema import Schema
from spixgraph.datasets.store import BLOB_TABLES, FORMAT_VERSION, DamageError, Row, Store
from spixgraph.datasets.summary import Census
from spixgraph.datasets.workers import Outcome, Submit, Unused, encode_all
from spixgraph.graph.recipe_changes import SUPERPIXEL_FIELDS, recipe_changes
from spixgraph.io.files import failure_lines

_COMMIT_SECONDS, _VOTERS = 1.0, 5
_HELD_OUT = ("val", "test")


@dataclass
class BuildReport:
    """What a build did.

    Attributes:
        built: Graphs made now: for new or changed sources, new features, or in place of damaged ones.
        kept: Graphs that were up to date.
        removed: Graphs whose source is gone, or no longer usable.
        failed: Why each source that has no graph has none, by its name.
        summary: The whole dataset's counts, splits and classes, and under "ignored" the labels that are no class.
        unused: Why each folder, label map or empty tile was rightly left out, by its path. These are no failures.
        set_aside: Where the earlier file now is, if it was too damaged to update.
        unfinished: An addition failed on stored graphs. They are kept, and the dataset waits for another build.

    Example:
        >>> import tempfile
        >>> import spixgraph as sg
        >>> from skimage import data
        >>> image = data.coffee()[::4, ::4]
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     report = sg.datasets.build([image], folder, progress=False)
        >>> report.built, report.summary["graphs"]
        (1, 1)
    """

    built: int = 0
    kept: int = 0
    removed: int = 0
    failed: dict[str, str] = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)
    unused: dict[str, str] = field(default_factory=dict)
    set_aside: str | None = None
    unfinished: bool = False


class _Comparison(NamedTuple):
    schema: Schema
    before: dict[str, Any]
    changes: dict[str, str]
    adds: bool  # The changes keep all that is stored.


class Update:
    """One build. Nothing stored is touched until a first graph has succeeded under the new settings."""

    def __init__(self, store: Store, source: Source, encoder: Encoder, submit: Submit, workers: int, bar: tqdm) -> None:
        self.store, self.source, self.asked, self.bar = store, source, encoder, bar
        self.submit, self.workers = submit, workers
        self.settings = encoder.to_dict() | {"masks": source.has_truths}
        self.paths = source.paths(store.folder) if hasattr(source, "paths") else None
        self.report, self.gone = BuildReport(), list[str]()
        self.replacing = self.changing = self.new_settings = False
        self.is_addition = False  # To the last finished build, whose graphs must then outlive any failure.
        self.spared = set[str]()  # The stored graphs on which the addition failed.
        self.has_training = False  # Some sample is not held out. Known before the first job of one that is.
        self.is_first_pass = False  # Over a store that this build has emptied, so nothing needs looking up.
        self.encoder, self.made = encoder, ""
        self.schema: Schema | None = None  # Once the images have settled it.
        self.same_graphs: Schema | None = None  # The stored schema, if only the `pre_transform` is new.
        self.committed = time.monotonic()

    def run(self, overwrite: bool, columns: Any = None) -> BuildReport:
        store = self.store
        self._compare(overwrite)
        is_new = self.replacing
        while not self._encode_missing():
            self.report = BuildReport(removed=self.report.removed)
            self.is_first_pass, self.spared = False, set()
            self.bar.reset()
        if self.spared:
            store.sql.commit()
            self.report.unfinished = store.get("summary") is None
            return self.report
        if self.schema is None:  # Not one image was usable, so nothing takes the old dataset's place.
            self.report.failed |= self.report.unused
            if len(store) == 0:
                store.reset()
                store.set("failure", failure_lines(dict(islice(self.report.failed.items(), 3))))
                store.sql.commit()
            return self.report
        self._remove([*self.gone, *self.report.failed, *self.report.unused])
        census = Census(store.rows(), self.schema, self.asked.palette is None)
        if doubt := census.doubt(self.asked):
            if is_new:  # The answer changes the settings, which would otherwise need `overwrite`.
                store.reset()
                store.sql.commit()
            raise ValueError(doubt)
        report = self.report
        for name in census.failed:
            store.remove(name)
        report.failed |= census.failed
        report.summary = census.summary(self.source, self.asked)
        report.built = min(report.built, max(report.summary["graphs"] - report.kept, 0))
        for key, value in {"summary": report.summary, "order": census.order(), "sources": self.paths}.items():
            store.set(key, value)
        store.set("columns", columns and dict(columns))
        store.set("earlier", None)
        store.sql.commit()
        return report

    def _compare(self, overwrite: bool) -> None:
        """Find what of the store still holds. Refuse to destroy the rest, unless `overwrite` allows it."""
        if (stored := len(self.store)) == 0:
            self.replacing = True
            return
        schema, before, changes, adds = self._changes_since(self._stored_state())
        self.is_addition, turns_back = adds and bool(changes), False
        if earlier := self.store.get("earlier"):  # A change is unfinished. It can be resumed, or given up.
            since = self._changes_since(earlier)
            self.is_addition, turns_back = since.adds and bool(since.changes), bool(changes)
            if turns_back:
                schema, before, changes, adds = since
        other_sources = self._other_sources(stored)
        conflict = other_sources if adds else f"with another recipe ({'; '.join(changes.values())})"
        if conflict and not overwrite:
            raise ValueError(
                f"{self.store.folder} holds a dataset {conflict}. Choose another folder, or replace that dataset "
                "with --overwrite (overwrite=True)."
            )
        # Graphs of an earlier format have no checksums, and their files may have been decoded otherwise.
        if other_sources or changes.keys() & {*SUPERPIXEL_FIELDS, "masks"} or self.store.version < FORMAT_VERSION:
            self.replacing, self.gone = True, []
            return
        if "spacing" not in before:  # Its graphs ignore their files' spacing, and so must any that join them.
            self.asked = replace(self.asked, recipe=replace(self.asked.recipe, file_spacing="ignore"))
            self.settings.pop("spacing", None)
        if before.get("shared_scale"):  # Likewise.
            self.asked = replace(self.asked, recipe=replace(self.asked.recipe, shared_scale=True))
            self.settings["shared_scale"] = True
        self.new_settings = bool(changes) or turns_back
        self._follow(schema if self.asked.recipe.has_histogram else schema._replace(histogram_range=None))
        self.schema = None if changes else schema
        self.same_graphs = schema if changes.keys() <= {"pre_transform"} else None
        if turns_back and not changes:
            self._adopt(schema)

    def _stored_state(self) -> dict[str, Any]:
        return {key: self.store.get(key) for key in ("settings", "layout")}

    def _changes_since(self, state: dict[str, Any]) -> _Comparison:
        schema = Schema.from_dict(state["layout"])
        before, now = schema.resolved(state["settings"]), schema.resolved(self.settings)
        changes = recipe_changes(before, ({"spacing": "ignored"} if "spacing" in before else {}) | now)
        now["pre_transform"] = self.asked.recipe.pre_transform
        return _Comparison(
            schema, before, changes, all(_only_adds(key, before.get(key), now.get(key)) for key in changes)
        )

    def _other_sources(self, stored: int) -> str | None:
        """Why the source cannot be the store's. Also finds the samples that are gone."""
        present = set(self.source.names())
        self.gone = [name for name in self.store.names() if name not in present]
        if len(self.gone) == stored:
            return "of other images: none of its names is among these"
        # Within its own folders anything may have changed. Any other source must look like a copy.
        if self.paths is not None and self.paths == self.store.get("sources"):
            return None
        alike = accumulate(map(self._looks_stored, self.source))
        return None if any(2 * count >= stored for count in alike) else "of other images or masks than most of these"

    def _looks_stored(self, sample: Sample) -> bool:
        try:
            return mark(str(self.store.stamp_of(sample.name))) == mark(sample.stamp())
        except (OSError, ValueError):
            return False

    def _follow(self, schema: Schema) -> None:
        """Encode the images as this schema asks."""
        recipe, settings = self.asked.recipe, schema.resolved(self.settings)
        bands = recipe.bands or (3 if schema.bands == 3 else None)  # A colour image may still follow grey ones.
        found = {key: settings[key] for key in ("eight_bit", "histogram_range")}
        self.encoder = replace(self.asked, recipe=replace(recipe, bands=bands, **found))
        superpixels = [*(settings[key] for key in SUPERPIXEL_FIELDS if key in settings), settings["versions"]["method"]]
        settings["labels"] = self.source.conventions.label_names  # A new class can change the others' numbers.
        self.made = " ".join(map(digest, (superpixels, settings | {"pre_transform": None}, settings)))

    def _encode_missing(self) -> bool:
        """False if an image asks for another schema, and the graphs must be made again."""
        jobs = self._jobs()
        while self.schema is None:
            # One image goes alone, so that libraries and weights load in one thread.
            if not (first := list(self._encode(islice(jobs, 1)))):
                return True
            first += self._encode(islice(jobs, _VOTERS - 1))
            jobs = chain(self._settle_schema(first), jobs)
        schema = self.schema
        bounds = None if self.asked.recipe.histogram_range else schema.histogram_range
        for job, outcome in self._encode(jobs):
            found = outcome.schema if isinstance(outcome, Encoded) else schema
            if (schema.bands, found.bands) == (1, 3):
                self._follow(schema._replace(bands=3))
                self.schema = self.same_graphs = None
                return False
            if bounds and found.histogram_range and self._sets_range(job) and not schema.misfit(found):
                bounds = widest(bounds, found.histogram_range)
            if bounds in (None, schema.histogram_range):
                self._take(job, outcome)
        if bounds in (None, schema.histogram_range):
            return True
        self.same_graphs = None
        self._adopt(schema._replace(histogram_range=bounds))
        return False

    def _sets_range(self, job: Job) -> bool:
        """The values of val and test must not shape what a model learns from."""
        return not (self.has_training and job.sample.split in _HELD_OUT)

    def _encode(self, jobs: Iterator[Job]) -> Iterable[tuple[Job, Outcome]]:
        return encode_all(self.encoder, jobs, self.submit, self.workers)

    def _settle_schema(self, first: list[tuple[Job, Outcome]]) -> list[Job]:
        """Most of the first images say what all must be like. Returns the jobs to do again."""
        schemas = [(outcome.schema, self._sets_range(job)) for job, outcome in first if isinstance(outcome, Encoded)]
        used = self.encoder.recipe.histogram_range
        if schemas:
            self._adopt(Schema.voted(*zip(*schemas, strict=True)))
        again = []
        for job, outcome in first:
            if (usual := self.schema) and isinstance(outcome, Encoded):
                own, bounds = outcome.schema, self.encoder.recipe.histogram_range
                if (own.bands, own.eight_bit, used or own.histogram_range) != (usual.bands, usual.eight_bit, bounds):
                    again.append(job._replace(schema=None))
                    continue
            self._take(job, outcome)
        return again

    def _adopt(self, schema: Schema) -> None:
        self._begin_changes()
        self.schema = schema
        self._follow(schema)
        self.store.set("layout", schema.to_dict())

    def _samples(self) -> Iterator[Sample]:
        """Those that set a histogram's range come first."""
        if not self.asked.recipe.has_histogram or self.asked.recipe.histogram_range:
            yield from self.source
            return
        has_held_out = False
        for sample in self.source:
            if sample.split in _HELD_OUT:
                has_held_out = True
            else:
                self.has_training = True
                yield sample
        if has_held_out:
            yield from (sample for sample in self.source if sample.split in _HELD_OUT)

    def _jobs(self) -> Iterator[Job]:
        for sample in self._samples():
            try:
                job = Job(sample, f"{sample.stamp()} {sample.split} {sample.graph_class!r}")
            except (OSError, ValueError) as error:
                self._take(Job(sample, ""), str(error))
                continue
            row = self._stored(sample.name)
            if row is None or row.stamp != job.stamp:
                yield job
            elif row.made == self.made:
                self.report.kept += 1
                self.bar.update()
            else:
                superpixels, graph, _ = (a == b for a, b in zip(row.made.split(), self.made.split(), strict=True))
                yield (
                    job._replace(earlier=row.record, schema=self.same_graphs if graph else None) if superpixels else job
                )

    def _stored(self, name: str) -> Row | None:
        try:
            row_id = None if self.replacing or self.is_first_pass else self.store.id_of(name)
            return None if row_id is None else self.store.read(row_id, BLOB_TABLES)
        except DamageError:
            return None

    def _take(self, job: Job, outcome: Outcome) -> None:
        sample = job.sample
        if isinstance(outcome, Encoded) and self.schema is not None:
            outcome = self.schema.misfit(outcome.schema) or outcome
        if isinstance(outcome, Unused):
            self.report.unused[sample.name] = str(outcome)
        elif isinstance(outcome, str):
            self.report.failed[sample.name] = outcome
            if self.is_addition and job.earlier is not None:
                self.spared.add(sample.name)
        else:
            self._begin_changes()
            if not self.is_first_pass:
                self.store.remove(sample.name)
            graph_class = json.dumps(sample.graph_class)
            self.store.add(Row(sample.name, job.stamp, sample.split, graph_class, self.made, outcome.record))
            self.report.built += 1
        self.bar.update()
        if time.monotonic() - self.committed > _COMMIT_SECONDS:
            self.store.sql.commit()
            self.committed = time.monotonic()

    def _remove(self, names: Iterable[str]) -> None:
        for name in names:
            if self.store.id_of(name) is not None:
                self._begin_changes()
                self.report.removed += self.store.remove(name)

    def _begin_changes(self) -> None:
        """Mark the store unfinished, in the same transaction as its first change."""
        if self.changing:
            return
        if self.replacing:
            self.store.reset()
            self.is_first_pass = True
        elif self.new_settings and self.store.get("summary") is not None:
            self.store.set("earlier", self._stored_state())
        if self.replacing or self.new_settings:
            self.store.set("settings", self.settings)
            self.store.set("identity", uuid.uuid4().hex)
        self.store.set("summary", None)
        self.changing, self.replacing = True, False


def _only_adds(key: str, before: Any, now: Any) -> bool:
    """Whether this change of a setting keeps all that is stored."""
    if key in ("node_features", "edge_features"):
        return all(each in now for each in before)
    if key == "pre_transform":
        return before is None or before in map(describe, _beginnings(now))
    return key == "histogram_range" and before is None


def _beginnings(transform: Any) -> Iterator[Any]:
    """The transforms that a `Compose` goes on from."""
    steps = getattr(transform, "transforms", None)
    if type(transform).__name__ == "Compose" and steps:
        yield steps[0]
        for count in range(1, len(steps)):
            shorter = copy.copy(transform)
            shorter.transforms = steps[:count]
            yield shorter
