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
from driftwise.cli.files import check_outputs, typed_arguments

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
        dw.write_report(subject, path, command=typed_command())
        logging.getLogger("driftwise").info("Wrote %s.", path)


def typed_command() -> str:
    quote = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return quote(["driftwise", *typed_arguments.get()])
