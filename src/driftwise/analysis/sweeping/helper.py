"""How a helper process starts. This imports little, so that it takes effect at once."""

import logging
import os
import signal
import threading
from contextlib import suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection


def block_interrupts() -> None:
    """Keep Ctrl-C from the processes that this thread starts, even before they reach `start`."""
    if os.name == "posix":
        resource_tracker.ensure_running()  # now, since starting it lifts the block
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


def start(from_parent: Connection) -> None:
    """`from_parent` is a pipe whose other end only the parent holds, so that any system closes it with the parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and ends this process
    logging.getLogger("driftwise").disabled = True  # it would repeat the parent's warnings
    threading.Thread(target=_exit_with, args=(from_parent,), daemon=True).start()


def _exit_with(parent: Connection) -> None:
    """A helper whose parent was killed would wait for ever to hand in its results."""
    with suppress(EOFError, OSError):
        parent.recv_bytes()
    os._exit(1)
