"""Keeps a report's reruns within a time, however slow its strategies are."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TypeVar

from driftwise import progress

T = TypeVar("T")

_SHARE = 1 / 3  # of the time left, for any one job, so that a slow one does not starve the rest
_SECONDS_TO_JUDGE = 0.25


class _TooSlowError(Exception):
    pass


class Patience:
    """A number of seconds to spend. Long work reports its progress, and is stopped through that report."""

    def __init__(self, seconds: float) -> None:
        self.left = seconds

    @contextmanager
    def share(self, parts: int) -> Iterator["Patience"]:
        """One of so many equal parts of the time left. What it does not spend comes back."""
        part = Patience(self.left / parts)
        self.left -= part.left
        yield part
        self.left += part.left

    def attempt(self, job: Callable[[], T]) -> T | None:
        """What `job` returns, or None as soon as its pace shows that it would take too long."""
        if self.left <= 0:
            return None
        began = monotonic()
        deadline = began + self.left * _SHARE

        @contextmanager
        def watch(_: str, total: int) -> Iterator[progress.Advance]:
            opened, done = monotonic(), 0

            def advance(steps: int) -> None:
                nonlocal done
                now, done = monotonic(), done + steps
                judged = done > 0 and now - opened > _SECONDS_TO_JUDGE
                # At twice the pace so far, since steps differ in cost.
                needed = (now - opened) * (total - done) / (2 * done) if judged else 0.0
                if done < total and now + needed > deadline:
                    raise _TooSlowError

            yield advance

        try:
            with progress.listening(watch):
                return job()
        except _TooSlowError:
            return None
        finally:
            self.left -= monotonic() - began


def left_out(what: str, names: list[str]) -> list[str]:
    """The note for the strategies whose reruns were given up, if there are any."""
    fix = "In Python, .plot() has no time limit, and write_report takes a longer one as rerun_seconds."
    return [f"{what}: there was no time to rerun {', '.join(names)}. {fix}"] if names else []
