"""How a helper process starts. This imports little, so that it takes effect at once."""

import logging
import os
import signal
import threading
import time
from multiprocessing import resource_tracker


def shield() -> None:
    """Keep Ctrl-C from the processes that this thread starts, even before they reach `start`."""
    if os.name == "posix":
        resource_tracker.ensure_running()  # now, since starting it lifts the block
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


def start() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and ends this process
    logging.getLogger("driftwise").disabled = True  # it would repeat the parent's warnings
    threading.Thread(target=_exit_with, args=(os.getppid(),), daemon=True).start()


def _exit_with(parent: int) -> None:
    """A helper whose parent was killed would wait for ever to hand in its results."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
