"""The `driftwise` program: finds the commands, and turns errors into one message."""

import errno
import gc
import logging
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, TextIO, cast

from cyclopts import App, CycloptsError, Parameter

from driftwise import progress
from driftwise.cli import commands
from driftwise.cli.bars import ProgressBars
from driftwise.cli.discovery import add_commands
from driftwise.cli.files import typed_arguments
from driftwise.cli.output import InertStream
from driftwise.errors import DriftwiseError
from driftwise.text import inert

BAD_INPUT = 2
INTERRUPTED = 130


class _Messages(logging.Handler):
    """Looks up standard error each time: a progress bar replaces it, to keep messages above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        print(inert(record.getMessage()), file=sys.stderr)


class _Outlasting:
    """A standard stream that outlasts its reader, such as `head`, so that the work is always finished."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or Path(os.devnull).open("w")  # noqa: SIM115

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Callable[..., object], *arguments: str) -> None:
        try:
            action(*arguments)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EBADF, errno.EINVAL):  # the last is how Windows says it
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())


def build_app() -> App:
    app = App(
        name="driftwise",
        help="Make decisions in markets that keep changing.",
        default_parameter=Parameter(negative=(), allow_leading_hyphen=False),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    add_commands(app, commands.__name__, commands.__path__)
    return app


def run() -> None:
    """The program's entry point."""
    # Searching the freshly imported libraries for garbage, as they load and at exit, costs more than most commands.
    gc.set_threshold(200_000)
    sys.excepthook = lambda *error: sys.stderr.write(inert("".join(traceback.format_exception(*error))))
    out, err = (cast(TextIO, _Outlasting(stream)) for stream in (sys.stdout, sys.stderr))
    # Windows would write a file or a pipe in a code page that has no Greek.
    cast(Any, out).reconfigure(encoding=None if out.isatty() else "utf-8", errors="backslashreplace")
    with redirect_stdout(out), redirect_stderr(err):
        status = main(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    typed_arguments.set(arguments)
    logger, handler = logging.getLogger("driftwise"), _Messages()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        bars = ProgressBars() if sys.stderr.isatty() else None
        with progress.listening(bars), redirect_stdout(cast(TextIO, InertStream(sys.stdout))):
            build_app()(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except (DriftwiseError, CycloptsError, OSError) as error:
        print(inert(f"Error: {error}"), file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED
    finally:
        logger.removeHandler(handler)
    return 0
