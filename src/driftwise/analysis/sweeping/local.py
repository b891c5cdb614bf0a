"""Running on this machine's cores.

Python's share of a short backtest holds the GIL, so the other cores get processes. These take a second to start:
this process begins alone, and calls for them only once the sweep has proved long.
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
_POLL = 0.01


def run_locally(datasets: Mapping[str, Dataset], backlog: Backlog, jobs: int | None) -> None:
    jobs = jobs or loky.cpu_count()  # heeds affinity and a container's quota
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
                if all(feeder.done() for feeder in feeders) and not backlog:
                    break
        finally:
            over.set()


def _feed(datasets: Mapping[str, Dataset], backlog: Backlog, jobs: int, over: threading.Event) -> None:
    """Keep one helper process busy. If it dies or cannot be sent a run, the others take over."""
    if over.wait(SECONDS_ALONE) or not backlog:
        return
    # The timeout ends a helper whose parent was killed.
    process = loky.ProcessPoolExecutor(
        1, timeout=10, initializer=helper.start, initargs=(pickle.dumps(datasets),)
    )
    batch: list[Run] = []  # the first is empty, so that no run waits for the helper's imports
    try:
        while not over.is_set():
            future = process.submit(helper.run, batch)
            while not wait([future], 5 * _POLL).done:
                if over.is_set():
                    return
            backlog.settle(batch, future.result())
            while not (batch := backlog.take(jobs)) and not over.wait(_POLL):
                pass
    except (BrokenExecutor, pickle.PicklingError) as error:
        backlog.settle(batch, Done([], 0.0))
        cause = str(error).splitlines()[0]
        logging.getLogger("driftwise").warning("The sweep goes on with one process fewer: %s", cause)
    finally:
        process.shutdown(kill_workers=True)
