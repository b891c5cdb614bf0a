"""The `driftwise` program: finds the commands, and turns errors into one message."""

import gc
import logging
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from driftwise import progress
from driftwise.cli import commands
from driftwise.cli.bars import ProgressBars
from driftwise.cli.discovery import add_commands
from driftwise.cli.files import typed_arguments
from driftwise.errors import DriftwiseError

BAD_INPUT = 2
INTERRUPTED = 130


class _Messages(logging.Handler):
    """Looks up standard error each time: a progress bar replaces it, to keep messages above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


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
        with progress.listening(ProgressBars() if sys.stderr.isatty() else None):
            build_app()(arguments, exit_on_error=False, print_error=False)
    except BrokenPipeError:  # a reader such as `head` has seen enough
        return 0
    except (DriftwiseError, CycloptsError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED
    finally:
        logger.removeHandler(handler)
    return 0
