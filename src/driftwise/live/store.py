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
FORMAT_VERSION = 1  # raise it with any change to what is stored, go on reading the old, and add a fixture
APPLICATION_ID = int.from_bytes(b"drft")
LOCK_SECONDS = 30.0
SYNCHRONOUS = "EXTRA"  # a finished update survives a power cut
FIRST, LAST = -(2**63), 2**63 - 1

Shelf = Literal["head", "closes", "snapshots", "journal"]
Mode = Literal["read", "write", "create"]


class Store:
    """The records, inside one transaction."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path = path
        self._connection = connection

    def records(self, shelf: Shelf, first: int = FIRST, last: int = LAST) -> Iterator[tuple[int, bytes]]:
        """The records whose keys lie from `first` to `last`, in order."""
        query = f"SELECT key, body, checksum FROM {shelf} WHERE key BETWEEN ? AND ? ORDER BY key"
        for key, body, checksum in self._connection.execute(query, (first, last)):
            if not isinstance(body, bytes) or checksum != _checksum(key, body):
                raise damaged(self.path, f"a record of its {shelf} fails its checksum")
            yield key, body

    def records_before(self, shelf: Shelf, key: int, count: int) -> Iterator[tuple[int, bytes]]:
        query = f"SELECT min(key) FROM (SELECT key FROM {shelf} WHERE key < ? ORDER BY key DESC LIMIT ?)"
        (first,) = self._connection.execute(query, (key, count)).fetchone()
        return self.records(shelf, key if first is None else first, key - 1)

    def get(self, shelf: Shelf, key: int) -> bytes | None:
        return dict(self.records(shelf, key, key)).get(key)

    def key_up_to(self, shelf: Shelf, last: int) -> int | None:
        query = f"SELECT max(key) FROM {shelf} WHERE key <= ?"
        key: int | None = self._connection.execute(query, (last,)).fetchone()[0]
        return key

    def put(self, shelf: Shelf, records: Iterable[tuple[int, bytes]]) -> None:
        rows = ((key, body, _checksum(key, body)) for key, body in records)
        self._connection.executemany(f"INSERT OR REPLACE INTO {shelf} VALUES (?, ?, ?)", rows)

    def delete(self, shelf: Shelf, first: int = FIRST, last: int = LAST) -> None:
        self._connection.execute(f"DELETE FROM {shelf} WHERE key BETWEEN ? AND ?", (first, last))

    def verify(self) -> dict[str, int]:
        """Read the whole file. Returns the number of records on each shelf."""
        if self._connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise damaged(self.path, "its pages do not fit together")
        return {shelf: sum(1 for _ in self.records(shelf)) for shelf in get_args(Shelf)}


@contextmanager
def transaction(directory: Path, mode: Mode) -> Iterator[Store]:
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
            if mode == "create":
                _lay_out(connection, path)
            else:
                _check_format(connection, path)
            yield Store(path, connection)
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


def _checksum(key: int, body: bytes) -> int:
    return zlib.crc32(body, zlib.crc32(str(key).encode()))


def _lay_out(connection: sqlite3.Connection, path: Path) -> None:
    if path.stat().st_size:  # an init that was cut short leaves an empty file
        raise StateError(f"{path} already exists. Update that account, or choose another folder.")
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    for shelf in get_args(Shelf):
        connection.execute(f"CREATE TABLE {shelf} (key INTEGER PRIMARY KEY, body BLOB, checksum INTEGER)")


def _check_format(connection: sqlite3.Connection, path: Path) -> None:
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
