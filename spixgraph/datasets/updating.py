"""Bring a store up to date with its sources and its recipe."""

import json
import time
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, islice
from typing import Any

from tqdm import tqdm

from spixgraph.core.fingerprint import digest
from spixgraph.core.values import widest
from spixgraph.datasets.encoder import Encoded, Encoder, Job
from spixgraph.datasets.samples import Sample, Source, mark
from spixgraph.datasets.schema import Schema
from spixgraph.datasets.store import BLOB_TABLES, FORMAT_VERSION, DamageError, Row, Store
from spixgraph.datasets.summary import Census
from spixgraph.datasets.workers import Outcome, Submit, encode_all
from spixgraph.graph.recipe_changes import SUPERPIXEL_FIELDS, recipe_changes
from spixgraph.io.files import failure_lines

_COMMIT_SECONDS, _VOTERS = 1.0, 5


@dataclass
class BuildReport:
    """What a build did.

    Attributes:
        built: Graphs made now: for new or changed sources, new features, or in place of damaged ones.
        kept: Graphs that were up to date.
        removed: Graphs whose source is gone, or no longer usable.
        failed: Why each source that has no graph has none, by its name.
        summary: The whole dataset's counts, splits and classes, and under "ignored" the labels that are no class.
        unused: Why each folder or label map that was rightly left out was, by its path. These are no failures.
        set_aside: Where the earlier file now is, if it was too damaged to update.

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


class Update:
    """One build. Nothing stored is touched until a first graph has succeeded under the new settings."""

    def __init__(self, store: Store, source: Source, encoder: Encoder, submit: Submit, workers: int, bar: tqdm) -> None:
        self.store, self.source, self.asked, self.bar = store, source, encoder, bar
        self.submit, self.workers = submit, workers
        self.settings = encoder.to_dict() | {"masks": source.has_truths}
        self.place = source.place(store.folder) if hasattr(source, "place") else None
        self.report, self.gone = BuildReport(), list[str]()
        self.replacing = self.changing = self.new_settings = False
        self.is_first_pass = False  # Over a store that this build has emptied, so nothing needs looking up.
        self.encoder, self.made = encoder, ""
        self.schema: Schema | None = None  # Once the images have settled it.
        self.same_graphs: Schema | None = None  # The stored schema, if only the `pre_transform` is new.
        self.committed = time.monotonic()

    def run(self, overwrite: bool, columns: Any = None) -> BuildReport:
        store = self.store
        self._compare(overwrite)
        while not self._encode_missing():
            self.report = BuildReport(removed=self.report.removed)
            self.is_first_pass = False
            self.bar.reset()
        if self.schema is None:  # Not one image was usable, so nothing takes the old dataset's place.
            if len(store) == 0:
                store.reset()
                store.set("failure", failure_lines(dict(islice(self.report.failed.items(), 3))))
                store.sql.commit()
            return self.report
        self._remove([*self.gone, *self.report.failed])
        census = Census(store.rows(), self.schema, self.asked.palette is None)
        report = self.report
        for name in census.failed:
            store.remove(name)
        report.failed |= census.failed
        report.summary = census.summary(self.source, self.asked)
        report.built = min(report.built, max(report.summary["graphs"] - report.kept, 0))
        for key, value in {"summary": report.summary, "order": census.order(), "sources": self.place}.items():
            store.set(key, value)
        store.set("columns", columns and dict(columns))
        store.sql.commit()
        return report

    def _compare(self, overwrite: bool) -> None:
        """Find what of the store still holds. Refuse to destroy the rest, unless `overwrite` allows it."""
        if (stored := len(self.store)) == 0:
            self.replacing = True
            return
        schema = Schema.from_dict(self.store.get("layout"))
        before, now = schema.resolved(self.store.get("settings")), schema.resolved(self.settings)
        changes = recipe_changes(before, ({"spacing": "ignored"} if "spacing" in before else {}) | now)
        other_sources = self._other_sources(stored)
        adds = all(_only_adds(key, before.get(key), now[key]) for key in changes)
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
        self.new_settings = bool(changes)
        self._follow(schema if self.asked.recipe.has_histogram else schema._replace(histogram_range=None))
        self.schema = None if changes else schema
        self.same_graphs = schema if changes.keys() <= {"pre_transform"} else None

    def _other_sources(self, stored: int) -> str | None:
        """Why the source cannot be the store's. Also finds the samples that are gone."""
        present = set(self.source.names())
        self.gone = [name for name in self.store.names() if name not in present]
        if len(self.gone) == stored:
            return "of other images: none of its names is among these"
        # Within its own folders anything may have changed. Any other source must look like a copy.
        if self.place is not None and self.place == self.store.get("sources"):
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
            if bounds and found.histogram_range and not schema.misfit(found):
                bounds = widest(bounds, found.histogram_range)
            if bounds in (None, schema.histogram_range):
                self._take(job, outcome)
        if bounds in (None, schema.histogram_range):
            return True
        self.same_graphs = None
        self._adopt(schema._replace(histogram_range=bounds))
        return False

    def _encode(self, jobs: Iterator[Job]) -> Iterable[tuple[Job, Outcome]]:
        return encode_all(self.encoder, jobs, self.submit, self.workers)

    def _settle_schema(self, first: list[tuple[Job, Outcome]]) -> list[Job]:
        """Most of the first images say what all must be like. Returns the jobs to do again."""
        schemas = [outcome.schema for _, outcome in first if isinstance(outcome, Encoded)]
        used = self.encoder.recipe.histogram_range
        if schemas:
            self._adopt(Schema.voted(schemas))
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

    def _jobs(self) -> Iterator[Job]:
        for sample in self.source:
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
        if isinstance(outcome, str):
            self.report.failed[sample.name] = outcome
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
        if self.replacing or self.new_settings:
            self.store.set("settings", self.settings)
            self.store.set("identity", uuid.uuid4().hex)
        self.store.set("summary", None)
        self.changing, self.replacing = True, False


def _only_adds(key: str, before: Any, now: Any) -> bool:
    """Whether this change of a setting keeps all that is stored."""
    if key in ("node_features", "edge_features"):
        return all(each in now for each in before)
    return key in ("pre_transform", "histogram_range") and before is None
