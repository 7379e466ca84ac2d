"""What all the graphs of a dataset agree on."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import compress
from typing import Any, NamedTuple

from spixgraph.core.values import Bounds, ValueRange, as_bounds, widest
from spixgraph.datasets.palettes import Palette
from spixgraph.graph.columns import Columns


class Schema(NamedTuple):
    """A dataset's, or the one that a single sample would have alone.

    Attributes:
        columns, recipe_columns: After the recipe's `pre_transform`, and before it.
        eight_bit: Images are brought to 8 bits. Otherwise `values` are those of the first images.
        histogram_range: What the bins must cover, if the recipe has a histogram.
    """

    bands: int
    columns: Columns
    recipe_columns: Columns
    has_truths: bool
    eight_bit: bool
    values: ValueRange | None = None
    histogram_range: Bounds | None = None
    palette: Palette | None = None

    @classmethod
    def voted(cls, schemas: Sequence["Schema"], sets_range: Sequence[bool]) -> "Schema":
        """That of most of these samples. Those with `sets_range` give the histogram's range, if any fits."""
        votes = Counter((each.bands, each.eight_bit) for each in schemas)
        usual = max(votes, key=lambda kind: (votes[kind], kind[1]))
        alike = [each for each in schemas if (each.bands, each.eight_bit) == usual]
        values = [each.values for each in alike if each.values and not each.eight_bit]
        setters = [each for each in compress(schemas, sets_range) if each in alike]
        ranges = [each.histogram_range for each in setters or alike if each.histogram_range]
        return alike[0]._replace(
            values=ValueRange.usual(values) if values else None,
            histogram_range=reduce(widest, ranges) if ranges else None,
        )

    def misfit(self, found: "Schema") -> str | None:
        """Why a sample cannot join the dataset."""
        if found[:4] != self[:4]:
            ours, theirs = self.to_dict(), found.to_dict()
            key = next(key for key in ours if ours[key] != theirs[key])
            return f"its {key} ({theirs[key]}) differ from those of the other images ({ours[key]})."
        return self.values.mismatch(found.values) if self.values and found.values else None

    def resolved(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """A recorded recipe, with what it leaves to the images filled in."""
        bounds = self.histogram_range and [list(each) for each in self.histogram_range]
        found = {"bands": self.bands, "eight_bit": self.eight_bit, "histogram_range": bounds}
        return {**settings, **{key: settings.get(key) or value for key, value in found.items()}}

    def to_dict(self) -> dict[str, Any]:
        return {
            "bands": self.bands,
            "node_columns": list(self.columns.node),
            "edge_columns": list(self.columns.edge),
            "recipe_columns": [list(self.recipe_columns.node), list(self.recipe_columns.edge)],
            **{key: getattr(self, key) for key in self._fields[3:]},
        }

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> "Schema":
        columns = Columns(tuple(record["node_columns"]), tuple(record["edge_columns"]))
        if "recipe_columns" not in record:  # Format 1, whose bins covered 0..1 for all images.
            binned = any(name.startswith("histogram_") for name in (*columns.node, *columns.edge))
            bounds = ((0.0, 1.0),) if binned else None
            return cls(record["bands"], columns, columns, record["has_truths"], record["eight_bit"], None, bounds)
        return cls(
            record["bands"],
            columns,
            Columns(*map(tuple, record["recipe_columns"])),
            record["has_truths"],
            record["eight_bit"],
            record["values"] and ValueRange(*record["values"]),
            record["histogram_range"] and as_bounds(record["histogram_range"]),
            record["palette"],
        )
