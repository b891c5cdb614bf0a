"""Finished runs, kept under a digest of all that decides them. SQLite makes a write whole or absent."""

import hashlib
import logging
import sqlite3
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import groupby
from operator import itemgetter
from os import PathLike
from pathlib import Path

import numba
import numpy as np
import platformdirs

from driftwise.analysis.sweeping.batches import Dataset, Scenario
from driftwise.arrays import Floats
from driftwise.engine.strategy import Strategy
from driftwise.errors import InputError
from driftwise.markets.market import Market
from driftwise.sources import source_digest
from driftwise.strategies import all_names

DAYS_KEPT = 30  # in the cache; a folder that the user names is never pruned


@cache
def code_digest() -> str:
    """Changes with any source that a run can depend on."""
    strategies = (f"driftwise.strategies.{name.replace('-', '_')}" for name in all_names())
    return f"{np.__version__} {numba.__version__} {source_digest(Dataset.__module__, *strategies)}"


def is_built_in(value: object) -> bool:
    """Whether no code of the user's is in `value`. What such code depends on is unknown, so it is never kept."""
    if isinstance(value, Strategy):
        return type(value).__module__.startswith("driftwise.") and all(map(is_built_in, vars(value).values()))
    return (
        all(map(is_built_in, value))
        if isinstance(value, tuple)
        else isinstance(value, int | float | str | None)
    )


class RunStore:
    """`folder` is a path, True for the user's cache, or False to keep nothing. Trouble with it is only a warning."""

    def __init__(self, folder: bool | str | PathLike[str], datasets: Mapping[str, Dataset]) -> None:
        self._connection: sqlite3.Connection | None = None
        if folder is False:
            return
        if not isinstance(folder, bool | str | PathLike):
            raise InputError(f"store takes a folder, True or False; got {folder!r}.")
        home = Path(platformdirs.user_cache_path("driftwise") if isinstance(folder, bool) else folder)
        self._path = home.expanduser() / "sweeps.sqlite"
        if folder is not True and self._path.parent.is_file():
            raise InputError(f"store takes a folder, and {home} is a file.")
        self._digests = {name: _data_digest(dataset) for name, dataset in datasets.items()}
        with self._guarded():
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._connection = sqlite3.connect(self._path, timeout=10, check_same_thread=False)
            self._connection.executescript(
                """
                PRAGMA page_size = 32768;
                PRAGMA auto_vacuum = FULL;
                CREATE TABLE IF NOT EXISTS runs (scenario, spec, saved, figures, PRIMARY KEY (scenario, spec));
                CREATE INDEX IF NOT EXISTS by_age ON runs (saved);
                """
            )
            if folder is True:
                with self._connection as connection:
                    connection.execute("DELETE FROM runs WHERE saved < ?", [time.time() - DAYS_KEPT * 86400])

    def read(self, scenario: Scenario, specs: Sequence[str]) -> list[Floats | None]:
        """The outcome that is kept for each spec, or None."""
        with self._guarded():
            if self._connection:
                query, key = "SELECT figures FROM runs WHERE scenario = ? AND spec = ?", self._key(scenario)
                with self._connection as connection:
                    connection.execute("BEGIN")  # one lock for all the queries
                    rows = [connection.execute(query, [key, spec]).fetchone() for spec in specs]
                return [None if row is None else np.frombuffer(row[0], "<f8") for row in rows]
        return [None] * len(specs)

    def write(self, runs: Iterable[tuple[Scenario, str, Floats]]) -> None:
        if self._connection:
            now, rows = time.time(), []
            for scenario, alike in groupby(runs, itemgetter(0)):
                key = self._key(scenario)
                rows += [(key, spec, now, figures.astype("<f8").tobytes()) for _, spec, figures in alike]
            with self._guarded(), self._connection as connection:
                connection.executemany("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?)", rows)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _key(self, scenario: Scenario) -> bytes:
        text = f"{code_digest()} {self._digests[scenario.dataset]} {scenario.rules!r}"
        return hashlib.sha256(text.encode()).digest()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.DatabaseError) as error:
            logging.getLogger("driftwise").warning(
                "Cannot keep runs in %s (%s), so this sweep cannot be resumed. "
                "Name another store, or delete sweeps.sqlite if it is damaged.",
                self._path,
                error,
            )
            self.close()


def _data_digest(dataset: Dataset) -> str:
    benchmark = dataset.setup.benchmark
    if isinstance(benchmark, Market):
        against = benchmark.digest
    else:  # what a user's own benchmark depends on is unknown, so no later sweep may find these runs
        against = benchmark.spec if is_built_in(benchmark) else uuid.uuid4().hex
    return f"{dataset.market.digest} {dataset.market.closes.dtype} {dataset.warmup} {against}"
