"""Shares work on arrays among threads, which NumPy and the kernels allow by releasing the GIL."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")


def in_threads(job: Callable[[int], T], items: Sequence[int], threads: int) -> Iterator[T]:
    """`map`, in order. Ctrl-C drops the jobs that have not begun."""
    if min(threads, len(items)) < 2:
        yield from map(job, items)
        return
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        yield from pool.map(job, items)
