"""The field's standard layouts. Each has a reader, and is recognised by the files that define it."""

from spixgraph.datasets.layouts.opening import LAYOUTS, open_layout

__all__ = ["LAYOUTS", "open_layout"]
