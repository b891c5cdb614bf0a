"""What a helper process runs. It imports little, so that starting one does not hold up the sweep."""

import logging
import pickle
import signal
from functools import cache
from typing import Any

_received: list[bytes] = []


def start(datasets: bytes) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and ends this process
    logging.getLogger("driftwise").disabled = True
    _received.append(datasets)


def run(batch: list[Any]) -> Any:
    from driftwise.analysis.sweeping.batches import run_batch

    return run_batch(_datasets(), batch)


@cache
def _datasets() -> Any:
    return pickle.loads(_received.pop())
