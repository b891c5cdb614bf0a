"""`write_report`: a result as one HTML file that works offline."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY
from functools import cache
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
from driftwise.forecasting.study.result import Study
from driftwise.live.account import LiveAccount
from driftwise.parameters import Options, parameter, takes
from driftwise.report.page.accounts import account_page
from driftwise.report.page.backtests import backtest_page
from driftwise.report.page.blocks import Page
from driftwise.report.page.studies import study_page
from driftwise.report.page.sweeps import sweep_page

Subject = Result | Comparison | Sequence[Result | Comparison] | Sweep | Study | LiveAccount


class _ReportArguments(Options):
    subject: Subject = parameter(
        help="What `backtest`, `compare`, `sweep` or `study` returned, a list of comparisons, or a live account."
    )
    path: str | PathLike[str] = parameter(help="A file that ends in .html.")
    _: KW_ONLY
    reruns: int = parameter(
        3,
        "How many of each market's richest strategies to rerun at other lags, and without their best asset.",
        low=0,
    )
    command: str | None = parameter(None, "The command line that made `subject`, to be shown on the page.")


@takes(_ReportArguments)
def write_report(given: _ReportArguments) -> Path:
    """Write a report as one HTML file, which appears whole or not at all, and return its path."""
    path = check_report_path(given.path)
    return write_page(_page(given), path)


def write_page(page: Page, path: Path) -> Path:
    environment = Environment(
        loader=PackageLoader("driftwise.report.page", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    text = environment.get_template("page.html").render(page=page, plotly=_plotly())
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")
    return path


def check_report_path(path: str | PathLike[str]) -> Path:
    """Refuse a path that `write_report` cannot write. Call it before long work."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write a report to {path}: name an .html file in a folder that exists.")
    return path


def _page(given: _ReportArguments) -> Page:
    subject = given.subject
    if isinstance(subject, Sweep):
        return sweep_page(subject, given.command)
    if isinstance(subject, LiveAccount):
        return account_page(subject)
    if isinstance(subject, Study):
        return study_page(subject, given.command)
    subjects: list[Any] = list(subject) if isinstance(subject, list | tuple) else [subject]
    if not subjects or not all(isinstance(each, Result | Comparison) for each in subjects):
        raise InputError(
            "write_report takes what backtest, compare, sweep or study returned, or a list of comparisons; "
            f"got a {type(subject).__name__}."
        )
    by_market = [[each] if isinstance(each, Result) else each.by_market.values() for each in subjects]
    return backtest_page([each for markets in by_market for each in markets], given.command, given.reruns)


@cache
def _plotly() -> str:
    """Plotly, with no address that it could reach for uploads or maps. Those at w3.org only name XML dialects."""
    code = re.sub(r"""(["'`])https?://(?!www\.w3\.org/)[\w.-]*""", r"\1about:blank", get_plotlyjs())
    return re.sub(r"https?://(?!www\.w3\.org/)", "", code)  # in notices and messages, which stay readable
