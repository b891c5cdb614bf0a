"""Running on this machine's cores.

Python's share of a short backtest holds the GIL, so the other cores get processes. These take a second to start:
this process begins alone, and calls for them only once the sweep is known to be long.
"""

import logging
import pickle
import threading
from collections.abc import Mapping
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor, wait

import loky  # unlike multiprocessing, it needs no main guard, and sends classes defined in a notebook

from driftwise.analysis.sweeping import helper
from driftwise.analysis.sweeping.batches import Backlog, Dataset, Done, Run, run_batch

SECONDS_ALONE = 0.5
SURELY_LONG = 5000  # runs
_POLL = 0.01
_helpers_datasets: dict[str, Dataset] = {}  # filled only in a helper process


def run_locally(datasets: Mapping[str, Dataset], backlog: Backlog, jobs: int) -> None:
    helpers, over = min(jobs, len(backlog)) - 1, threading.Event()
    with ThreadPoolExecutor(max(helpers, 1)) as threads:
        try:
            feeders = [threads.submit(_feed, datasets, backlog, jobs, over) for _ in range(helpers)]
            while backlog.unfinished:
                if batch := backlog.take(jobs):
                    backlog.settle(batch, run_batch(datasets, batch))
                    continue
                for feeder in wait(feeders, _POLL).done:
                    feeder.result()  # a fault there would otherwise leave this loop waiting for ever
        finally:
            over.set()


def _feed(datasets: Mapping[str, Dataset], backlog: Backlog, jobs: int, over: threading.Event) -> None:
    """Keep one helper process busy. If it dies or cannot be sent a run, the others take over."""
    if over.wait(SECONDS_ALONE * (len(backlog) < SURELY_LONG)) or not backlog:
        return
    helper.shield()
    process = loky.ProcessPoolExecutor(1, timeout=10, initializer=helper.start)
    batch: list[Run] = []  # the first is empty, so that no run waits for the helper's imports
    try:
        future = process.submit(_help, batch, datasets)
        while not over.wait(0 if batch else 5 * _POLL):
            if not wait([future], 5 * _POLL).done:
                continue
            if (done := future.result()) is None:
                future = process.submit(_help, batch, datasets)
                continue
            finished, batch = batch, backlog.take(jobs)
            try:  # the helper gets its next batch first, so that it works while this one is saved
                future = process.submit(_help, batch, {})
            finally:
                backlog.settle(finished, done)
    except (BrokenExecutor, pickle.PicklingError) as error:
        backlog.settle(batch, Done([], 0.0))
        cause = str(error).splitlines()[0]
        logging.getLogger("driftwise").warning("The sweep goes on with one process fewer: %s", cause)
    finally:
        process.shutdown(kill_workers=True)


def _help(batch: list[Run], datasets: Mapping[str, Dataset]) -> Done | None:
    """Run a batch in a helper. None asks for the datasets: loky may have replaced the process that had them.

    They do not go to its initializer, since loky would block for ever on a helper that died while reading them.
    """
    _helpers_datasets.update(datasets)
    return run_batch(_helpers_datasets, batch) if _helpers_datasets else None
