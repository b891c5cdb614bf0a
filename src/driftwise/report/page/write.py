"""`write_report`: a result as one HTML file that works offline."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from driftwise.analysis.sweeping.table import Sweep
from driftwise.atomic import replacing
from driftwise.backtesting.result import Result
from driftwise.backtesting.run import Comparison
from driftwise.errors import InputError
from driftwise.forecasting.result import Study
from driftwise.live.account import LiveAccount
from driftwise.report.page.accounts import account_page
from driftwise.report.page.backtests import backtest_page
from driftwise.report.page.blocks import Page
from driftwise.report.page.studies import study_page
from driftwise.report.page.sweeps import sweep_page

Subject = Result | Comparison | Sequence[Result | Comparison] | Sweep | Study | LiveAccount


def write_report(
    subject: Subject, path: str | PathLike[str], *, rerun_seconds: float = 30.0, command: str | None = None
) -> Path:
    """Write a report as one HTML file, which appears whole or not at all, and return its path.

    Parameters
    ----------
    subject
        What `backtest`, `compare`, `sweep` or `study` returned, or a list of comparisons, one for each market.
    path
        A file that ends in .html.
    rerun_seconds
        The most time to spend on backtests with other lags and seeds, and without the best asset. The page
        names what was left out.
    command
        The command line that made `subject`, to be shown beside the Python call.
    """
    path = check_report_path(path)
    if not rerun_seconds >= 0:
        raise InputError(f"rerun_seconds must be at least 0; got {rerun_seconds!r}.")
    text = _render(_page(subject, command, min(rerun_seconds, 1e9)))
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")
    return path


def check_report_path(path: str | PathLike[str]) -> Path:
    """Refuse a path that `write_report` cannot write. Call it before long work."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write a report to {path}: name an .html file in a folder that exists.")
    return path


def _page(subject: Subject, command: str | None, seconds: float) -> Page:
    if isinstance(subject, Sweep):
        return sweep_page(subject, command, seconds)
    if isinstance(subject, LiveAccount):
        return account_page(subject)
    if isinstance(subject, Study):
        return study_page(subject, command)
    subjects: list[Any] = list(subject) if isinstance(subject, list | tuple) else [subject]
    if not subjects or not all(isinstance(each, Result | Comparison) for each in subjects):
        raise InputError(
            "write_report takes what backtest, compare, sweep or study returned, or a list of comparisons; "
            f"got a {type(subject).__name__}."
        )
    return backtest_page(subjects, command, seconds)


def _render(page: Page) -> str:
    environment = Environment(
        loader=PackageLoader("driftwise.report.page", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.get_template("page.html").render(page=page, plotly=get_plotlyjs())
