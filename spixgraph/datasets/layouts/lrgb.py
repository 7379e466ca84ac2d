"""SBD and COCO with the three splits of the Long Range Graph Benchmark."""

from dataclasses import replace

from spixgraph.core.fingerprint import digest
from spixgraph.datasets.layouts import coco, sbd
from spixgraph.datasets.layouts.catalog import Catalog, Request

_COCO_VAL_SHARE = 5000 / 118287


def read(request: Request) -> Catalog:
    """The splits have LRGB's sizes. Its own random choice of images is not in the downloads."""
    is_sbd = sbd.recognise(request.tree())
    catalog = (sbd if is_sbd else coco).read(request)
    train, val = (_shuffled(catalog, split) for split in ("train", "val"))
    if is_sbd:
        moved = dict.fromkeys(val[len(val) // 2 :], "test")
    else:
        moved = dict.fromkeys(val, "test") | dict.fromkeys(train[: round(len(train) * _COCO_VAL_SHARE)], "val")
    catalog.samples |= {name: replace(catalog.samples[name], split=split) for name, split in moved.items()}
    catalog.conventions = catalog.conventions._replace(layout="lrgb")
    return catalog


def _shuffled(catalog: Catalog, split: str) -> list[str]:
    """In an order that is the same on every machine, whichever folder was passed."""
    return sorted((each.name for each in catalog if each.split == split), key=lambda name: digest(name.split("/")[-1]))
