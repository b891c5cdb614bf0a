"""Runs travel in batches of about the same duration, so that tiny runs do not drown in messages."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from time import perf_counter
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from driftwise import progress
from driftwise.analysis.overfitting import edges
from driftwise.arrays import Floats, Ints
from driftwise.backtesting.metrics import METRICS
from driftwise.backtesting.result import Result
from driftwise.backtesting.setup import Setup
from driftwise.engine.rules import Rules
from driftwise.engine.strategy import Strategy
from driftwise.errors import DriftwiseError

SECONDS_A_BATCH = 0.25
SLICES = 256  # a run keeps its log growth over this many spans of time: enough to choose and test a winner
WIDTH = len(METRICS) + SLICES


class Scenario(NamedTuple):
    dataset: str
    rules: Rules


class Run(NamedTuple):
    row: int
    scenario: Scenario
    strategy: Strategy


Outcome = Floats | str  # the metrics and then the slices, or what went wrong


@dataclass(eq=False)
class Dataset:
    """A market, with the benchmarks of the rules under which it was last run."""

    setup: Setup

    def __post_init__(self) -> None:
        self.market, self.warmup = self.setup.market, self.setup.warmup
        self.bounds: Ints = edges(len(self.market.periods) - self.warmup, SLICES)

    def under(self, rules: Rules) -> Setup:
        setup = self.setup  # read once, since a worker's threads share it
        if setup.rules != rules:
            setup = self.setup = replace(setup, rules=rules)
        return setup

    def backtest(self, strategy: Strategy, rules: Rules) -> Result:
        return Result.run(strategy, self.under(rules))

    def slices(self, result: Result) -> Floats:
        return np.asarray(np.add.reduceat(result.record.log_growth, self.bounds[:-1]))


class Done(NamedTuple):
    """The outcomes of a batch's first runs, and how long they took."""

    outcomes: list[Outcome]
    seconds: float


def run_batch(datasets: Mapping[str, Dataset], batch: list[Run]) -> Done:
    """Run until the batch ends or proves much slower than was expected. No failure stops it."""
    outcomes, began = [], perf_counter()
    # One thread in BLAS: the cores are taken, and sums must not depend on how many there are.
    with progress.listening(None), threadpool_limits(1):
        for run in batch:
            outcomes.append(_attempt(datasets[run.scenario.dataset], run))
            if perf_counter() - began > 2 * SECONDS_A_BATCH:
                break
    return Done(outcomes, perf_counter() - began)


def _attempt(dataset: Dataset, run: Run) -> Outcome:
    try:
        result = dataset.backtest(run.strategy, run.scenario.rules)
        return np.concatenate([list(result.figures.values()), dataset.slices(result)])
    except Exception as error:
        return str(error) if isinstance(error, DriftwiseError) else f"{type(error).__name__}: {error}"


class Backlog:
    """The runs that nobody has taken. Any thread may use it; `record` is called by one at a time."""

    def __init__(self, runs: Iterable[Run], record: Callable[[list[Run], list[Outcome]], None]) -> None:
        self._waiting, self._record = deque(runs), record
        self._size, self._lock, self._recording = 1, threading.Lock(), threading.Lock()
        self.unfinished = len(self._waiting)

    def __len__(self) -> int:
        return len(self._waiting)

    def take(self, workers: int) -> list[Run]:
        """The next batch, or an empty one. Batches shrink near the end, so that the workers finish together."""
        with self._lock:
            size = min(self._size, max(-(-len(self) // workers), self._size // 8), len(self))
            return [self._waiting.popleft() for _ in range(size)]

    def put_back(self, runs: list[Run]) -> None:
        with self._lock:
            self._waiting.extendleft(reversed(runs))

    def settle(self, batch: list[Run], done: Done) -> None:
        """Record what was run, and put back the rest."""
        count = len(done.outcomes)
        self.put_back(batch[count:])
        if count:
            fitting = count * SECONDS_A_BATCH / max(done.seconds, 1e-6)
            self._size = max(1, int(min(fitting, 8 * count)))
            with self._recording:
                self._record(batch[:count], done.outcomes)
                self.unfinished -= count
