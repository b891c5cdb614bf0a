"""Running on this machine's cores.

Python's share of a short backtest holds the GIL, so the other cores get processes. These take a second to start:
this process begins alone, and calls for them only once the sweep is known to be long.
"""

import logging
import pickle
import threading
from collections.abc import Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from multiprocessing import Pipe

import loky  # unlike multiprocessing, it needs no main guard, and sends classes defined in a notebook

from driftwise.analysis.sweeping import helper
from driftwise.analysis.sweeping.batches import Backlog, Dataset, Done, Run, run_batch

SECONDS_ALONE = 0.5
SURELY_LONG = 5000  # runs
_POLL = 0.01
_helpers_datasets: dict[str, Dataset] = {}  # filled only in a helper process


def run_locally(datasets: Mapping[str, Dataset], backlog: Backlog, jobs: int) -> None:
    over = threading.Event()
    with ThreadPoolExecutor(1) as thread:  # this one may be deep in a long run when a helper wants more
        try:
            helping = thread.submit(_use_helpers, datasets, backlog, min(jobs, len(backlog)) - 1, over)
            while backlog.unfinished:
                if batch := backlog.take(jobs):
                    backlog.settle(batch, run_batch(datasets, batch))
                elif wait([helping], _POLL).done:
                    helping.result()  # a fault there would otherwise leave this loop waiting for ever
        finally:
            over.set()


def _use_helpers(
    datasets: Mapping[str, Dataset], backlog: Backlog, helpers: int, over: threading.Event
) -> None:
    """If one dies or cannot be sent a run, the others start again without it."""
    over.wait(SECONDS_ALONE * (len(backlog) < SURELY_LONG))
    while helpers > 0 and backlog and not over.is_set():
        helper.block_interrupts()
        theirs, ours = Pipe(duplex=False)
        pool = loky.ProcessPoolExecutor(helpers, timeout=10, initializer=helper.start, initargs=(theirs,))
        try:
            _feed(pool, helpers, datasets, backlog, over)
        except (BrokenExecutor, pickle.PicklingError) as error:
            helpers, cause = helpers - 1, str(error).splitlines()[0]
            logging.getLogger("driftwise").warning("The sweep goes on with one process fewer: %s", cause)
        finally:
            pool.shutdown(kill_workers=True)
            theirs.close()
            ours.close()


def _feed(
    pool: Executor, helpers: int, datasets: Mapping[str, Dataset], backlog: Backlog, over: threading.Event
) -> None:
    """Keep a batch under way for each helper. The first are empty, so that no run waits for their imports."""
    flying: dict[Future[Done | None], list[Run]] = {
        pool.submit(_help, [], datasets): [] for _ in range(helpers)
    }

    def submit(batch: list[Run], data: Mapping[str, Dataset]) -> None:
        try:
            flying[pool.submit(_help, batch, data)] = batch
        except BrokenExecutor:
            backlog.put_back(batch)
            raise

    def fill() -> None:
        while len(flying) < helpers and (batch := backlog.take(helpers + 1)):
            submit(batch, {})

    try:
        while not over.wait(0 if flying else 5 * _POLL):
            for future in wait(flying, 5 * _POLL, FIRST_COMPLETED).done:
                done, batch = future.result(), flying.pop(future)
                if done is None:
                    submit(batch, datasets)
                    continue
                try:  # the helper gets its next batch first, so that it works while this one is saved
                    fill()
                finally:
                    backlog.settle(batch, done)
            fill()
    finally:
        for batch in flying.values():
            backlog.put_back(batch)


def _help(batch: list[Run], datasets: Mapping[str, Dataset]) -> Done | None:
    """Run a batch in a helper. None asks for the datasets: loky may have replaced the process that had them.

    They do not go to its initializer, since loky would block for ever on a helper that died while reading them.
    """
    _helpers_datasets.update(datasets)
    return run_batch(_helpers_datasets, batch) if _helpers_datasets else None
