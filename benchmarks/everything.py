"""Time every feature beside its fastest peer, or a stated baseline, from a thumbnail to 12 megapixels.

It needs no dataset: the inputs come from scikit-image's sample photographs, which nothing was tuned on.
"""

import argparse
import math
import re
import time
import warnings
from collections.abc import Callable
from typing import Any

from cases import commands, graphs, images
from cases.case import Case

_SLOWER, _STEEPER = 0.9, 1.5  # Beyond the noise between runs.


def seconds(sides: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """The best of a few turns each, or of two if they take seconds. The first pays for fresh memory."""
    best = dict.fromkeys(sides, math.inf)
    for turn in range(20):
        for side, run in sides.items():
            if turn < 2 or (turn + 1) * best[side] < 1:
                start = time.perf_counter()
                run()
                best[side] = min(best[side], time.perf_counter() - start)
    return best


def expected(rows: list[dict[str, float]], side: str, growth: float) -> float:
    """The smallest input's time stands for the fixed cost."""
    return rows[0][side] + (rows[-1].get(side, math.inf) - rows[0][side]) * growth


def measure(case: Case, sizes: dict[str, Any], patience: float) -> list[dict[str, float]]:
    """A side drops out where the size before says that it would take longer than `patience`."""
    rows: list[dict[str, float]] = []
    for place, given in enumerate(sizes.values()):
        growth = given.size / list(sizes.values())[place - 1].size
        wanted = [side for side in ("ours", "peer") if place < 2 or expected(rows, side, growth) < patience]
        sides = dict(zip(("ours", "peer"), case.prepare(given), strict=True)) if "ours" in wanted else {}
        rows.append(seconds({side: run for side, run in sides.items() if side in wanted}))
    return rows


def cell(row: dict[str, float]) -> str:
    if not row:
        return ""
    ours = row["ours"]
    text = f"{ours:.2g} s" if ours >= 0.9995 else f"{1000 * ours:.{2 if ours < 0.01 else 3}g} ms"
    ratio = row.get("peer", 0) / ours
    return f"{text}, {ratio:.{0 if ratio >= 10 else 1}f}x" if ratio else text


def table(cases: list[Case], sizes: dict[str, Any], patience: float) -> list[str]:
    """Prints the rows, and returns the gaps. The last size is ten times the one before."""
    print(f"\n| | Beside | {' | '.join(sizes)} | Growth |\n{'|---' * (len(sizes) + 3)}|")
    gaps = []
    for case in cases:
        rows = measure(case, sizes, patience)
        growth = rows[-1]["ours"] / rows[-2]["ours"] if rows[-1] else None
        print(
            f"| {case.name} | {case.peer} | {' | '.join(map(cell, rows))} | {growth or 0:.0f} |".replace(" 0 |", " |")
        )
        for size, row in zip(sizes, rows, strict=True):
            if row.get("peer", math.inf) < _SLOWER * row.get("ours", 0):
                gaps.append(f"{case.name} is slower than {case.peer}: {size}")
        if growth and growth > 10 * _STEEPER:
            gaps.append(f"{case.name} takes {growth:.0f} times as long at ten times the size")
    return gaps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="A regular expression for the rows to time.")
    parser.add_argument("--patience", type=float, default=6, help="The most seconds for one call.")
    given, gaps = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for part in (images, graphs, commands):
        if chosen := [case for case in part.CASES if re.search(given.only, case.name)]:
            gaps += table(chosen, part.sizes(), given.patience)
    if re.search(given.only, "first use"):
        commands.first_use()
    print("", *gaps or ["No gaps."], sep="\n")


if __name__ == "__main__":
    main()
