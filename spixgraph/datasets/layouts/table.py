"""A CSV file as rows, and its cells as numbers and lists of labels."""

import csv
import io
import math
import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path

from spixgraph.datasets.layouts.text import read_text
from spixgraph.datasets.naming import composed

DELIMITERS, _ROWS_TRIED = ",;\t|", 20
_MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none"))
_TRUTHS = dict.fromkeys(("1", "1.0", "true", "yes", "x"), True) | dict.fromkeys(("0", "0.0", "false", "no", ""), False)
_DECIMAL_COMMA = re.compile(r"[-+]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+)([eE][-+]?\d+)?")  # But 1,234 may be 1234.
SEPARATORS = re.compile(r"[;|,]")


def column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", composed(name).strip().casefold())


def read_table(path: Path, keys: Collection[str]) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header, which is the first row that has one of these columns, and the later rows with their lines."""
    text = read_text(path)
    try:
        for delimiter in DELIMITERS:
            reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
            rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
            for _, header in islice(rows, _ROWS_TRIED):
                if any(column_key(cell) in keys for cell in header):
                    return header, [(line, row) for line, row in rows if any(row) and row != header]
    except csv.Error as error:
        raise ValueError(f"{path} is not CSV at line {reader.line_num}: {error}. Close its quotes.") from None
    raise ValueError(
        f"{path} has no column {' or '.join(islice(keys, 3))}; it begins with {text.strip()[:80].splitlines()[:1]}. "
        "Give it a header, and name the column of the images with --column image=NAME."
    )


def has_decimal_commas(cells: Collection[str]) -> bool:
    return any(map(_DECIMAL_COMMA.fullmatch, cells))


def as_number(cell: str, column: str, decimal_commas: bool) -> float:
    if cell.lower() in _MISSING:
        return math.nan
    if decimal_commas and "." in cell:
        raise ValueError(f"{column} is {cell!r}, among numbers with decimal commas. Write them all in one way.")
    try:
        number = float((cell.replace(",", ".") if decimal_commas else cell).replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        number = math.inf
    if not math.isfinite(number):
        raise ValueError(f"{column} is {cell!r}. Write a plain number such as 1234.5, or nothing if it is unknown.")
    return number


def as_truth(cell: str, column: str) -> bool:
    if (truth := _TRUTHS.get(cell.lower().replace(",", "."))) is None:
        raise ValueError(f"{column} is {cell!r}. Write 1 if the image has that label, and 0 if not.")
    return truth


def as_labels(cell: str) -> tuple[str, ...]:
    """Labels between separators, or a list as pandas writes it."""
    is_list = cell.startswith("[") and cell.endswith("]")
    parts = (each.strip(" '\"" if is_list else None) for each in SEPARATORS.split(cell[1:-1] if is_list else cell))
    return tuple(sorted({composed(each) for each in parts if each}))
