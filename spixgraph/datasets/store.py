"""The SQLite file that holds a graph dataset. `docs/formats.md` describes it.

SQLite's transactions keep it whole through a kill or a full disk, and checksums show any later damage.
"""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from xxhash import xxh3_64_digest as checksum

from spixgraph.datasets.records import Record

FILE = "graphs.sqlite"
FORMAT_VERSION = 2
BLOB_TABLES = ("graph", "pixels", "overlaps", "added", "instances")
_APPLICATION = int.from_bytes(b"SPXG")
_PART_BYTES = 1 << 28  # SQLite takes no value above 1 GB.
_COLUMNS = "name, stamp, split, class, nodes, edges, annotators, moments, labels"
_TABLES = {
    "meta": "key TEXT PRIMARY KEY, json TEXT NOT NULL, checksum BLOB NOT NULL",
    "sample": "id INTEGER PRIMARY KEY AUTOINCREMENT, name BLOB NOT NULL UNIQUE, stamp TEXT NOT NULL, split TEXT, "
    "class TEXT NOT NULL, nodes INTEGER NOT NULL, edges INTEGER NOT NULL, annotators INTEGER NOT NULL, "
    "moments BLOB NOT NULL, labels BLOB NOT NULL, made TEXT NOT NULL, details TEXT NOT NULL, "
    "blob_checksums BLOB NOT NULL, checksum BLOB NOT NULL",
    **dict.fromkeys(BLOB_TABLES, "id INTEGER PRIMARY KEY, data BLOB NOT NULL"),
    "part": "id INTEGER NOT NULL, kind TEXT NOT NULL, number INTEGER NOT NULL, data BLOB NOT NULL, "
    "PRIMARY KEY (id, kind, number)",
}
_SCHEMA = [f"CREATE TABLE {table} ({columns})" for table, columns in _TABLES.items()]


class DamageError(ValueError):
    """The file is not as it was written."""


class Row(NamedTuple):
    name: str
    stamp: str
    split: str | None
    graph_class: str  # As JSON.
    made: str  # Digests of the settings behind the superpixels, the graph, and all of it.
    record: Record


def is_store(folder: Any) -> bool:
    return isinstance(folder, str | Path) and (Path(folder) / FILE).is_file()


def _encode_name(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")  # Not every file name is valid UTF-8.


def _decode_name(name: Any) -> str:
    return name.decode("utf-8", "surrogateescape") if isinstance(name, bytes) else str(name)


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turn SQLite's errors into ones that name the dataset and the way out."""
    try:
        yield
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:  # The second, if a message quotes damaged bytes.
        if not _is_damage(error):
            raise OSError(
                f"cannot use {folder / FILE}: {error}. If the disk is full, make room and run the same build "
                "again; it goes on from where it stopped."
            ) from error
        raise damaged(folder, error) from error


def _is_damage(error: Exception) -> bool:
    # Of the operational errors, a missing table has the plain code.
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)
    return not isinstance(error, sqlite3.OperationalError) or code == sqlite3.SQLITE_ERROR


class Store:
    """One connection, for one thread."""

    def __init__(self, folder: Path, writable: bool = False) -> None:
        if not writable and not is_store(folder):
            raise FileNotFoundError(f"{folder} holds no graph dataset. Make one with `spixgraph build`.")
        # Readers get write access too, where it is allowed, to undo what a killed build left half done.
        self.folder, self.sql = folder, sqlite3.connect(folder.absolute() / FILE, 60, check_same_thread=False)
        try:
            self.sql.text_factory = partial(str, encoding="utf-8", errors="replace")  # Leaves damage to the checksums.
            self.sql.execute("PRAGMA trusted_schema = OFF")
            if self.value("SELECT count(*) FROM sqlite_master") == 0:
                if not writable:
                    raise unfinished(folder)
                self.sql.execute("PRAGMA page_size = 16384")
                self.reset()
                self.sql.commit()
            if self.value("PRAGMA application_id") != _APPLICATION:
                raise ValueError(f"{folder / FILE} is not a spixgraph dataset, or its header is damaged.")
            self.version: int = self.value("PRAGMA user_version")
            if not 1 <= self.version <= FORMAT_VERSION:
                raise ValueError(
                    f"{folder} has dataset format {self.version}, and this release reads 1 to {FORMAT_VERSION}. "
                    "Upgrade spixgraph."
                )
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.sql.close()

    def value(self, query: str, *parameters: Any) -> Any:
        rows = self.sql.execute(query, parameters).fetchall()
        return rows[0][0] if rows else None

    def get(self, key: str) -> Any:
        query = f"SELECT json, {'NULL' if self.version == 1 else 'checksum'} FROM meta WHERE key = ?"
        for text, expected in self.sql.execute(query, [key]).fetchall():
            with suppress(ValueError, TypeError):
                if self.version == 1 or expected == checksum(f"{key} {text}".encode()):
                    return json.loads(text)
            raise damaged(self.folder, f"its {key} has changed")
        return None

    def set(self, key: str, value: Any) -> None:
        text = json.dumps(value)
        self.sql.execute("REPLACE INTO meta VALUES (?, ?, ?)", (key, text, checksum(f"{key} {text}".encode())))

    def __len__(self) -> int:
        return self.value("SELECT count(*) FROM sample")

    def ids(self, split: str | None = None) -> list[int]:
        """In the order of the names."""
        rows = self.sql.execute("SELECT id FROM sample WHERE ?1 IS NULL OR split = ?1 ORDER BY name", [split])
        return [row[0] for row in rows]

    def id_of(self, name: str) -> int | None:
        return self.value("SELECT id FROM sample WHERE name = ?", _encode_name(name))

    def stamp_of(self, name: str) -> str | None:
        return self.value("SELECT stamp FROM sample WHERE name = ?", _encode_name(name))

    def names(self) -> Iterator[str]:
        return (_decode_name(name) for (name,) in self.sql.execute("SELECT name FROM sample ORDER BY name"))

    def rows(self) -> Iterator[tuple[int, Row]]:
        """Each id and its row without blobs, in the order of the names."""
        for found in self.sql.execute(f"SELECT id, {self._columns} FROM sample ORDER BY name"):
            yield found[0], self._checked(found[0], found[1:], ())

    def read(self, row_id: int, tables: tuple[str, ...] = ()) -> Row | None:
        """A row with those of its blobs that are in `tables`, all checked."""
        try:
            found = self.sql.execute(_query(self._columns, tables), [row_id]).fetchall()
            return self._checked(row_id, found[0], tables) if found else None
        except sqlite3.DatabaseError as error:
            if not _is_damage(error):
                raise
            name = self.value("SELECT name FROM sample WHERE id = ?", row_id)
            raise damaged_graph(self.folder, _decode_name(name), error) from error

    @property
    def _columns(self) -> str:
        return f"{_COLUMNS}, " + (
            "'', '', NULL, NULL" if self.version == 1 else "made, details, blob_checksums, checksum"
        )

    def _checked(self, row_id: int, found: Sequence[Any], tables: tuple[str, ...]) -> Row:
        name, stamp, split, graph_class, nodes, edges, annotators, moments, labels, made, details, sums = found[:12]
        blobs = {table: blob for table, blob in zip(tables, found[13:], strict=True) if blob is not None}
        if self.version > 1:
            try:
                intact = found[12] == _row_checksum(found[:12])
                for table in tables if intact else ():
                    start = 8 * BLOB_TABLES.index(table)
                    if checksum(blobs.get(table, b"")) != sums[start : start + 8]:
                        query = "SELECT data FROM part WHERE id = ? AND kind = ? ORDER BY number"
                        rest = (data for (data,) in self.sql.execute(query, (row_id, table)))
                        blobs[table] = b"".join([blobs.get(table, b""), *rest])
                        intact &= checksum(blobs[table]) == sums[start : start + 8]
            except TypeError:
                intact = False
            if not intact:
                raise damaged_graph(self.folder, _decode_name(name), "it does not fit its checksum")
        record = Record(nodes, edges, annotators, moments, labels, json.loads(details) if details else {}, blobs)
        return Row(_decode_name(name), stamp, split, graph_class, made, record)

    def add(self, row: Row) -> None:
        record = row.record
        sums = b"".join([checksum(record.blobs.get(table, b"")) for table in BLOB_TABLES])
        details = json.dumps(record.details) if record.details else ""
        values = _encode_name(row.name), *row[1:4], *record[:5], row.made, details, sums
        query = "INSERT INTO sample VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        row_id = self.sql.execute(query, (*values, _row_checksum(values))).lastrowid
        for table, blob in record.blobs.items():
            self.sql.execute(f"INSERT INTO {table} VALUES (?, ?)", (row_id, blob[:_PART_BYTES]))
            for number, start in enumerate(range(_PART_BYTES, len(blob), _PART_BYTES), 1):
                part = row_id, table, number, blob[start : start + _PART_BYTES]
                self.sql.execute("INSERT INTO part VALUES (?, ?, ?, ?)", part)

    def remove(self, name: str) -> bool:
        """Whether there was such a sample."""
        if (row_id := self.id_of(name)) is not None:
            for table in ("sample", *BLOB_TABLES, "part"):
                self.sql.execute(f"DELETE FROM {table} WHERE id = ?", (row_id,))
        return row_id is not None

    def reset(self) -> None:
        """Empty, and in the current format. Ids go on counting, so that open readers notice."""
        if not self.sql.in_transaction:
            self.sql.execute("BEGIN")
        is_new = self.value("SELECT count(*) FROM sqlite_master") == 0
        last_id = None if is_new else self.value("SELECT max(seq) FROM sqlite_sequence")
        for statement in (*(f"DROP TABLE IF EXISTS {table}" for table in _TABLES), *_SCHEMA):
            self.sql.execute(statement)
        self.sql.execute("INSERT INTO sqlite_sequence VALUES ('sample', ?)", [last_id or 0])
        self.sql.execute(f"PRAGMA application_id = {_APPLICATION}")
        self.sql.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        self.version = FORMAT_VERSION

    def check_structure(self) -> None:
        """Refuse damage that replacing single graphs cannot mend."""
        if (verdict := self.value("PRAGMA integrity_check(1)")) != "ok":
            raise damaged(self.folder, verdict)
        if self.version > 1 and not {sql for (sql,) in self.sql.execute("SELECT sql FROM sqlite_master")} >= {*_SCHEMA}:
            raise damaged(self.folder, "its tables have changed")
        for (key,) in self.sql.execute("SELECT key FROM meta").fetchall():
            self.get(key)


@cache
def _query(columns: str, tables: tuple[str, ...]) -> str:
    blobs = "".join(f", (SELECT data FROM {table} WHERE id = ?1)" for table in tables)
    return f"SELECT {columns}{blobs} FROM sample WHERE id = ?1"


def _row_checksum(values: Sequence[Any]) -> bytes:
    name, stamp, split, graph_class, nodes, edges, annotators, moments, labels, made, details, sums = values
    text = f"{stamp}\0{split}\0{graph_class}\0{nodes}\0{edges}\0{annotators}\0{made}\0{details}"
    return checksum(b"\0".join((name, text.encode(), moments, labels, sums)))


def order_checksum(ids: list[int]) -> str:
    return checksum(",".join(map(str, ids)).encode()).hex()


def damaged(folder: Path, cause: Any) -> DamageError:
    return DamageError(f"{folder / FILE} is damaged: {cause}. Run the same build again; it mends it.")


def damaged_graph(folder: Path, name: str, cause: Any) -> DamageError:
    return DamageError(f"the graph of {name} in {folder} is damaged: {cause}. Run the same build again; it mends it.")


def unfinished(folder: Path) -> ValueError:
    return ValueError(
        f"the build of {folder} has not finished. Run the same build again; it resumes. "
        "To give up an added feature or transform, run the earlier build."
    )
