"""Running on a Dask cluster."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any
from uuid import uuid4

from driftwise.analysis.sweeping.batches import Backlog, Dataset, Done, Run, run_batch
from driftwise.analysis.sweeping.store import code_digest
from driftwise.errors import DriftwiseError, InputError, MissingExtraError

try:
    import distributed
except ImportError:
    raise MissingExtraError("A sweep on a Dask cluster", "cluster") from None

SECONDS_TO_CONNECT = 10


class _Datasets(distributed.WorkerPlugin):
    """As a plugin the data is sent once, and the scheduler hands it to every worker, even one that joins later.

    Scattered data would die with the workers that hold it.
    """

    def __init__(self, datasets: Mapping[str, Dataset]) -> None:
        self.datasets, self.digest = datasets, code_digest()


def run_on_cluster(datasets: Mapping[str, Dataset], backlog: Backlog, scheduler: Any) -> None:
    """`scheduler` is an address, a client or a cluster. A client that is given stays open."""
    with ExitStack() as stack:
        client = scheduler
        if not isinstance(scheduler, distributed.Client):
            stack.enter_context(_without_tracebacks())
            client = stack.enter_context(_connect(scheduler))
        name = f"driftwise-{uuid4().hex}"
        stack.callback(_forget, client, name)
        try:
            client.register_plugin(_Datasets(datasets), name=name)
            _feed(client, name, backlog)
        except ModuleNotFoundError as error:
            raise DriftwiseError(
                f"The cluster lacks {error.name}. Install it on the scheduler and workers."
            ) from error
        except (
            OSError,
            distributed.client.FutureCancelledError,
            distributed.client.ClosedClientError,
        ) as error:
            raise DriftwiseError(
                "The connection to the scheduler was lost. Sweep again to resume."
            ) from error


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """Dask logs one when we close a client that is trying to reconnect. Our own error says all there is."""

    def is_plain(record: logging.LogRecord) -> bool:
        return not record.exc_info

    logger = logging.getLogger("distributed.client")
    logger.addFilter(is_plain)
    try:
        yield
    finally:
        logger.removeFilter(is_plain)


def _connect(scheduler: Any) -> Any:
    if not isinstance(scheduler, str) and not hasattr(scheduler, "scheduler_address"):
        raise InputError(f"scheduler takes an address, a Dask client or a cluster; got {scheduler!r}.")
    try:
        return distributed.Client(scheduler, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler!r}. Start one with `dask scheduler`, and give the address "
            "that it prints, such as tcp://127.0.0.1:8786."
        ) from error


def _forget(client: Any, name: str) -> None:
    if client.status == "running":
        with suppress(OSError):  # the scheduler may be gone before the client knows
            client.unregister_worker_plugin(name)


def _feed(client: Any, name: str, backlog: Backlog) -> None:
    """Keep two batches a thread under way. Dask itself reruns those of a worker that dies."""
    flying: dict[Any, list[Run]] = {}
    landed: SimpleQueue[Any] = SimpleQueue()

    def submit(batch: list[Run]) -> None:
        future = client.submit(_sweep_batch, name, _Opaque(batch), pure=False)
        flying[future] = batch
        future.add_done_callback(landed.put)

    had_workers = True
    try:
        while backlog.unfinished:
            slots = 2 * sum(client.nthreads().values())
            if had_workers and not slots:
                logging.getLogger("driftwise").warning(
                    "Waiting for workers. Start one with `dask worker ADDRESS`."
                )
            had_workers = bool(slots)
            # One at least, so that a cluster that scales itself sees work.
            while len(flying) < max(slots, 1) and (batch := backlog.take(max(slots, 1))):
                submit(batch)
            try:
                arrivals = [landed.get(timeout=1), *(landed.get() for _ in range(landed.qsize()))]
            except Empty:
                continue
            for future in arrivals:
                batch = flying.pop(future)
                try:
                    backlog.settle(batch, future.result())
                except distributed.KilledWorker:
                    if len(batch) == 1:
                        backlog.settle(batch, Done(["This run killed every worker that tried it."], 1.0))
                    else:
                        submit(batch[: len(batch) // 2])
                        submit(batch[len(batch) // 2 :])
    finally:
        if client.status == "running":
            client.cancel(list(flying))


class _Opaque:
    """Keeps Dask from searching every run for futures."""

    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs


def _sweep_batch(name: str, batch: _Opaque) -> Done:
    worker = distributed.get_worker()
    plugin: Any = worker.plugins[name]
    if plugin.digest != code_digest():
        raise DriftwiseError(
            f"The worker at {worker.address} has other versions of driftwise, NumPy or Numba than this machine. "
            "Install the same ones, and restart it."
        )
    return run_batch(plugin.datasets, batch.runs)
