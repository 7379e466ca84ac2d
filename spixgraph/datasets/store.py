"""The SQLite file that holds a graph dataset. `docs/formats.md` describes it.

SQLite's transactions are what keeps it whole through a kill or a full disk.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spixgraph.datasets.records import Record
from spixgraph.datasets.samples import Sample

FILE = "graphs.sqlite"
FORMAT_VERSION = 1
_APPLICATION = int.from_bytes(b"SPXG")
_BLOB_TABLES = ("graph", "pixels", "overlaps")
_SCHEMA = f"""
PRAGMA page_size = 16384;
BEGIN;
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE meta (key TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE sample (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name BLOB NOT NULL UNIQUE, stamp TEXT NOT NULL, split TEXT,
    class TEXT NOT NULL, nodes INTEGER NOT NULL, edges INTEGER NOT NULL, annotators INTEGER NOT NULL,
    moments BLOB NOT NULL, labels BLOB NOT NULL
);
{"".join(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, data BLOB NOT NULL);" for table in _BLOB_TABLES)}
COMMIT;
"""


def is_store(folder: Any) -> bool:
    return isinstance(folder, str | Path) and (Path(folder) / FILE).is_file()


def encode_name(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")  # Not every file name is valid UTF-8.


def decode_name(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turn SQLite's errors into ones that name the dataset and the way out."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        # Of the operational errors, a missing table has the plain code, and text that is not UTF-8 has none.
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)
        if not isinstance(error, sqlite3.OperationalError) or code == sqlite3.SQLITE_ERROR:
            raise damaged(folder, error) from error
        raise OSError(
            f"cannot use {folder / FILE}: {error}. If the disk is full, make room and run the same build "
            "again; it goes on from where it stopped."
        ) from error


class Store:
    """One connection, for one thread."""

    def __init__(self, folder: Path, writable: bool = False) -> None:
        if not writable and not is_store(folder):
            raise FileNotFoundError(f"{folder} holds no graph dataset. Make one with `spixgraph build`.")
        # Readers ask for write access too, where it is allowed, to undo what a killed build left half done.
        address = f"{(folder / FILE).absolute().as_uri()}?mode={'rwc' if writable else 'rw'}"
        self.sql = sqlite3.connect(address, uri=True, timeout=60, check_same_thread=False)
        self.sql.execute("PRAGMA trusted_schema = OFF")
        if self.value("SELECT count(*) FROM sqlite_master") == 0:
            if not writable:
                raise unfinished(folder)
            self.sql.executescript(_SCHEMA)
        if self.value("PRAGMA application_id") != _APPLICATION:
            raise ValueError(f"{folder / FILE} is not a spixgraph dataset.")
        if (version := self.value("PRAGMA user_version")) != FORMAT_VERSION:
            raise ValueError(
                f"{folder} has dataset format {version}, and this release reads {FORMAT_VERSION}. Upgrade spixgraph."
            )

    def close(self) -> None:
        self.sql.close()

    def value(self, query: str, *parameters: Any) -> Any:
        try:
            rows = self.sql.execute(query, parameters).fetchall()
        except UnicodeDecodeError as error:  # SQLite's message quotes the damaged bytes.
            raise sqlite3.DataError("its schema is not text") from error
        return rows[0][0] if rows else None

    def get(self, key: str) -> Any:
        try:
            return json.loads(self.value("SELECT json FROM meta WHERE key = ?", key) or "null")
        except ValueError as error:
            raise sqlite3.DataError(f"its {key} is not JSON") from error

    def set(self, key: str, value: Any) -> None:
        self.sql.execute("REPLACE INTO meta VALUES (?, ?)", (key, json.dumps(value)))

    def stamp_of(self, name: str) -> str | None:
        return self.value("SELECT stamp FROM sample WHERE name = ?", encode_name(name))

    def names(self) -> Iterator[str]:
        return (decode_name(name) for (name,) in self.sql.execute("SELECT name FROM sample ORDER BY name"))

    def add(self, sample: Sample, stamp: str, record: Record) -> None:
        row = encode_name(sample.name), stamp, sample.split, json.dumps(sample.graph_class), *record[1:6]
        row_id = self.sql.execute("INSERT INTO sample VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid
        for table in _BLOB_TABLES:
            if (blob := getattr(record, table)) is not None:
                self.sql.execute(f"INSERT INTO {table} VALUES (?, ?)", (row_id, blob))

    def remove(self, name: str) -> None:
        row_id = self.value("SELECT id FROM sample WHERE name = ?", encode_name(name))
        for table in ("sample", *_BLOB_TABLES):
            self.sql.execute(f"DELETE FROM {table} WHERE id = ?", (row_id,))

    def clear(self) -> None:
        for table in ("sample", *_BLOB_TABLES):
            self.sql.execute(f"DELETE FROM {table}")


def damaged(folder: Path, cause: Any) -> ValueError:
    return ValueError(f"{folder / FILE} is damaged: {cause}. Build it again in a new folder.")


def unfinished(folder: Path) -> ValueError:
    return ValueError(f"the build of {folder} has not finished. Run the same build again; it resumes.")
