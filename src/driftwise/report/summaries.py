"""`write_summary`: strategies by datasets, as a table for a paper."""

import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from os import PathLike
from pathlib import Path

from driftwise.atomic import replacing
from driftwise.backtesting.run import Comparison
from driftwise.errors import InputError, unknown_choice
from driftwise.parameters import Options, parameter, takes
from driftwise.report.formats import METRIC_FORMATS, metric_name, metric_text

_BEST: dict[str, Callable[..., float]] = {
    **dict.fromkeys(
        ("wealth", "annual_growth", "sharpe", "sortino", "calmar", "alpha", "information_ratio"), max
    ),
    **dict.fromkeys(("volatility", "max_drawdown", "regret"), min),
}
_LATEX = {
    **{each: f"\\{each}" for each in "&%$#_{}"},
    **{each: f"{{{each}}}" for each in "[*"},  # which would be options of the line break before them
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
}


class _SummaryArguments(Options):
    comparison: Comparison = parameter(help="What `compare` returned, for one market or several.")
    path: str | PathLike[str] = parameter(help="A .tex file, for a booktabs table, or a .md file.")
    _: KW_ONLY
    metric: str = parameter("wealth", "A column of the comparison.")


@takes(_SummaryArguments)
def write_summary(given: _SummaryArguments) -> Path:
    """Write one metric as strategies by datasets. The best that could be traded is bold, where one can be best."""
    path, metric = check_summary(given.path, given.metric), given.metric
    if not isinstance(given.comparison, Comparison):
        raise InputError(
            f"write_summary takes what compare returned; got a {type(given.comparison).__name__}."
        )
    escape, bold, table = _FORMATS[path.suffix.lower()]
    markets, rows = given.comparison.by_market, dict[str, list[str]]()
    for comparison in markets.values():
        tradable = [label for label, run in comparison.results.items() if not run.strategy.hindsight]
        figures = comparison[metric]
        best = _BEST[metric](figures[tradable].dropna(), default=None) if metric in _BEST else None
        for label, value in figures.items():
            text = escape(metric_text(metric, value))
            name = f"{label} (middle seed)" if label in comparison.seeds else str(label)
            rows.setdefault(name, [escape(name)]).append(
                bold(text) if label in tradable and value == best else text
            )
    with replacing(path) as draft:
        draft.write_text(
            table([escape(each) for each in (metric_name(metric), *markets)], [*rows.values()]), "utf-8"
        )
    return path


def check_summary(path: str | PathLike[str], metric: str) -> Path:
    """Refuse what `write_summary` cannot write. Call it before long work."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in _FORMATS or path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write a table to {path}: name a .tex or .md file in a folder that exists.")
    if metric not in METRIC_FORMATS:
        raise unknown_choice("metric", metric, METRIC_FORMATS)
    return path


def _latex(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    head, *body = (" & ".join(row) + r" \\" for row in (headers, *rows))
    opening = rf"\begin{{tabular}}{{l{'r' * (len(headers) - 1)}}}"
    return "\n".join([opening, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])


def _markdown(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(headers) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (headers, rule, *rows))


def _latex_text(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX))


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", " ".join(text.split()))


_FORMATS = {
    ".tex": (_latex_text, r"\textbf{{{}}}".format, _latex),
    ".md": (_markdown_text, "**{}**".format, _markdown),
}
