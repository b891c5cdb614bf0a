"""Progress bars on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from time import monotonic
from typing import TYPE_CHECKING

from driftwise.progress import Advance
from driftwise.text import inert

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET_SECONDS = 0.3


class ProgressBars:
    """Shows the outermost task once it has proved long, since those inside it would only flicker.

    A task with no total will never advance, so it is shown at once.
    """

    @cached_property
    def _bars(self) -> "Progress":
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
        return Progress(
            *columns, TimeElapsedColumn(), console=Console(stderr=True), transient=True, redirect_stdout=False
        )

    @contextmanager
    def __call__(self, description: str, total: int | None) -> Iterator[Advance]:
        bars, opened = self._bars, monotonic()
        if bars.tasks and total is not None:
            yield lambda steps: None
            return
        task = bars.add_task(inert(description), total=total)

        def advance(steps: int) -> None:
            bars.advance(task, steps)
            if monotonic() - opened > QUIET_SECONDS:
                bars.start()

        try:
            if total is None:
                bars.start()
            yield advance
        finally:
            bars.remove_task(task)
            if not bars.tasks and bars.live.is_started:
                bars.stop()
