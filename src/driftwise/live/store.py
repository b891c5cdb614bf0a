"""An account's file: numbered records with checksums, in SQLite, which supplies the lock and atomic writes."""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from time import monotonic
from typing import Any, Literal, get_args

from driftwise.errors import StateError

FILE_NAME = "account.db"
FORMAT_VERSION = 2  # raise it with any change to what is stored, extend migration.py, and add a fixture
APPLICATION_ID = int.from_bytes(b"drft")
LOCK_SECONDS = 30.0
SYNCHRONOUS = "EXTRA"  # a finished update survives a power cut
FIRST, LAST = -(2**63), 2**63 - 1

PART_BYTES, MOST_PARTS = 2**29, 16  # SQLite takes at most 1 GB in a record

TableName = Literal["head", "closes", "snapshots", "journal", "download", "model", "marks", "fills"]
Mode = Literal["read", "write", "create"]


class AccountFile:
    """The records, inside one transaction."""

    def __init__(self, path: Path, connection: sqlite3.Connection, version: int) -> None:
        self.path, self.version = path, version
        self._connection = connection

    def records(self, table: TableName, first: int = FIRST, last: int = LAST) -> Iterator[tuple[int, bytes]]:
        """The records whose keys lie from `first` to `last`, in order."""
        query = f"SELECT key, body, checksum FROM {table} WHERE key BETWEEN ? AND ? ORDER BY key"
        for key, body, checksum in self._connection.execute(query, (first, last)):
            if not isinstance(body, bytes) or checksum != _checksum(key, body):
                raise damaged(self.path, f"a record of its {table} fails its checksum")
            yield key, body

    def records_before(self, table: TableName, key: int, count: int) -> Iterator[tuple[int, bytes]]:
        query = f"SELECT min(key) FROM (SELECT key FROM {table} WHERE key < ? ORDER BY key DESC LIMIT ?)"
        (first,) = self._connection.execute(query, (key, count)).fetchone()
        return self.records(table, key if first is None else first, key - 1)

    def get(self, table: TableName, key: int) -> bytes | None:
        return dict(self.records(table, key, key)).get(key)

    def key_up_to(self, table: TableName, last: int) -> int | None:
        query = f"SELECT max(key) FROM {table} WHERE key <= ?"
        key: int | None = self._connection.execute(query, (last,)).fetchone()[0]
        return key

    def key_from(self, table: TableName, first: int) -> int | None:
        query = f"SELECT min(key) FROM {table} WHERE key >= ?"
        key: int | None = self._connection.execute(query, (first,)).fetchone()[0]
        return key

    def put(self, table: TableName, records: Iterable[tuple[int, bytes]]) -> None:
        rows = ((key, body, _checksum(key, body)) for key, body in records)
        self._connection.executemany(f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?)", rows)

    def delete(self, table: TableName, first: int = FIRST, last: int = LAST) -> None:
        self._connection.execute(f"DELETE FROM {table} WHERE key BETWEEN ? AND ?", (first, last))

    def put_large(self, table: TableName, key: int, body: bytes) -> None:
        """Keep a body of any size, in parts. Its table holds only such bodies."""
        starts = enumerate(range(0, len(body), PART_BYTES))
        if len(body) > PART_BYTES * MOST_PARTS:
            raise StateError(
                f"{self.path} cannot hold {len(body) / 1e9:.1f} GB in its {table}. Use fewer assets."
            )
        self.delete_large(table, key, key)
        self.put(table, ((key * MOST_PARTS + part, body[at : at + PART_BYTES]) for part, at in starts))

    def get_large(self, table: TableName, key: int) -> bytes:
        return b"".join(body for _, body in self.records(table, *_parts(key, key)))

    def large_key_up_to(self, table: TableName, last: int) -> int | None:
        key = self.key_up_to(table, _parts(last, last)[1])
        return None if key is None else key // MOST_PARTS

    def delete_large(self, table: TableName, first: int = FIRST, last: int = LAST) -> None:
        self.delete(table, *_parts(first, last))

    def lay_out(self) -> None:
        """Add the tables that today's format has and this file lacks."""
        self._connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        self._connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        for table in get_args(TableName):
            self._connection.execute(
                f"CREATE TABLE IF NOT EXISTS {table} (key INTEGER PRIMARY KEY, body BLOB, checksum INTEGER)"
            )
        self.version = FORMAT_VERSION

    def verify(self) -> dict[str, int]:
        """Read the whole file. Returns the number of records in each table."""
        if self._connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise damaged(self.path, "its pages do not fit together")
        return {table: sum(1 for _ in self.records(table)) for table in get_args(TableName)}


@contextmanager
def transaction(directory: Path, mode: Mode) -> Iterator[AccountFile]:
    """All that the block writes is kept, or none of it. One writer runs at a time."""
    path = directory / FILE_NAME
    if mode == "create":
        directory.mkdir(parents=True, exist_ok=True)
    elif not path.is_file():
        raise StateError(f"There is no account in {directory}. Make one with `driftwise live init`.")
    try:
        # Closing without a commit rolls back.
        with closing(sqlite3.connect(path, timeout=0.2, isolation_level=None)) as connection:
            _patiently(connection, f"PRAGMA synchronous = {SYNCHRONOUS}")
            connection.execute("PRAGMA fullfsync = ON")  # macOS does not flush without it
            _patiently(connection, "BEGIN" if mode == "read" else "BEGIN IMMEDIATE")
            file = AccountFile(path, connection, 0 if mode == "create" else _version(connection, path))
            if mode == "create":
                if path.stat().st_size:  # an init that was cut short leaves an empty file
                    raise StateError(f"{path} already exists. Update that account, or choose another folder.")
                file.lay_out()
            yield file
            _patiently(connection, "COMMIT")
    except (sqlite3.Error, _Undecodable) as error:
        raise _explained(error, path) from error


def damaged(path: Path, cause: object) -> StateError:
    return StateError(
        f"{path} is damaged: {cause}. It has been left as it is. "
        "Restore it from a backup, or run `driftwise live init` in another folder."
    )


class _Undecodable(Exception):
    """sqlite3 could not decode SQLite's own message, which quotes a damaged schema."""


def _parts(first: int, last: int) -> tuple[int, int]:
    return max(first * MOST_PARTS, FIRST), min((last + 1) * MOST_PARTS - 1, LAST)


def _checksum(key: int, body: bytes) -> int:
    return zlib.crc32(body, zlib.crc32(str(key).encode()))


def _version(connection: sqlite3.Connection, path: Path) -> int:
    (version,) = _patiently(connection, "PRAGMA user_version")
    if not path.stat().st_size:
        raise StateError(
            f"{path} is empty: it is damaged, or init was cut short. Restore it, or run init again."
        )
    if _patiently(connection, "PRAGMA application_id") != (APPLICATION_ID,) or version < 1:
        raise damaged(path, "it is not an account of driftwise")
    if version > FORMAT_VERSION:
        raise StateError(
            f"{path} has format version {version}, from a newer release; this one reads up to "
            f"{FORMAT_VERSION}. It has been left as it is. Upgrade driftwise."
        )
    return int(version)


def _patiently(connection: sqlite3.Connection, statement: str) -> Any:
    """Wait for the lock in short spells, since SQLite's own wait cannot hear Ctrl-C."""
    deadline = monotonic() + LOCK_SECONDS
    while True:
        try:
            return connection.execute(statement).fetchone()
        except UnicodeDecodeError as error:
            raise _Undecodable("its tables are garbled") from error
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or monotonic() > deadline:
                raise


def _code(error: Exception) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _explained(error: Exception, path: Path) -> StateError:
    if _code(error) == sqlite3.SQLITE_BUSY:
        return StateError(f"{path} is locked by another update. Run again once that has finished.")
    if _code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        return StateError(f"Cannot write to {path}: {error}. The account is whole. Is the disk full?")
    if _code(error) in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM):
        return StateError(f"Cannot use {path}: {error}. Check the permissions of the file and its folder.")
    return damaged(path, error)
