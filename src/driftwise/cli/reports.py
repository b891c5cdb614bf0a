"""The `--report` option."""

import logging
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import driftwise as dw
from driftwise.cli.files import check_outputs

if TYPE_CHECKING:
    from driftwise.report.page.write import Subject


def check_report(path: Path | None, others: Iterable[str | Path | None]) -> None:
    """Refuse, before any work, a report that cannot be written or that is one of the command's other files."""
    if path:
        from driftwise.report.page.write import check_report_path

        check_outputs(others, [check_report_path(path)])


def save_report(subject: "Subject", path: Path | None) -> None:
    if path:
        sys.stdout.flush()  # the results can be read while the report is made
        dw.write_report(subject, path, command=_command())
        logging.getLogger("driftwise").info("Wrote %s.", path)


def _command() -> str | None:
    """The command as this system's shell reads it. None if another program called `main`."""
    words = ["driftwise", *sys.argv[1:]]
    if not any(word.partition("=")[0] == "--report" for word in words):
        return None
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
