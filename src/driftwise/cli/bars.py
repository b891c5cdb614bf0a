"""Progress bars on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from driftwise.progress import Advance

QUIET_SECONDS = 0.3


class ProgressBars:
    """Shows the outermost task, once it has proved long. The tasks inside it would only flicker."""

    def __init__(self) -> None:
        self.busy = False

    @contextmanager
    def __call__(self, description: str, total: int) -> Iterator[Advance]:
        if self.busy:
            yield lambda steps: None
            return
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
        task = bar.add_task(escape(description), total=total)
        opened = monotonic()

        def advance(steps: int) -> None:
            bar.advance(task, steps)
            if monotonic() - opened > QUIET_SECONDS:
                bar.start()

        self.busy = True
        try:
            yield advance
        finally:
            self.busy = False
            bar.stop()
