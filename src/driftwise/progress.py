"""Lets long work report progress without knowing who listens. Nobody does, outside the CLI."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
Listener = Callable[[str, int | None], AbstractContextManager[Advance]]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def task(description: str, total: int | None) -> AbstractContextManager[Advance]:
    """Open a task of `total` steps, if that is known. Call what it yields with each number of steps done."""
    listener = _listener.get()
    return listener(description, total) if listener else nullcontext(lambda steps: None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send the tasks opened in this block, on this thread, to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
