"""What all figures share: the look, safe text, and thinning of long series."""

import html
import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from driftwise.analysis.lineup import Lineup
from driftwise.arrays import Floats
from driftwise.errors import unknown_choice
from driftwise.markets.calendar import date_text

INK, GREY, PALE, BLUE, RED = "#1c2330", "#7b8494", "#c5cbd6", "#1f63c6", "#cf3f2e"
COLOURS = (BLUE, "#e8830c", "#12946b", RED, "#8a4fc7", "#14a5c4", "#d4569b", "#8c6239", "#93a312", "#3b3f9e")
BLUES = ((0.0, "#f7f9fc"), (0.35, "#8db6ea"), (1.0, "#0d3c85"))
RED_TO_BLUE = ((0.0, "#d6604d"), (0.5, "#fafafa"), (1.0, "#4387d6"))
WIDEST_WEALTH = 1e250  # leaves room for an axis's padding below the largest float
_LONGEST_LABEL = 36
_AXIS = {
    "gridcolor": "#eceef2",
    "zerolinecolor": PALE,
    "automargin": True,
    "ticklabelstandoff": 4,
    "title": {"standoff": 10},
}
TEMPLATE = go.layout.Template(
    layout={
        "font": {"family": "system-ui, Helvetica, Arial, sans-serif", "size": 13, "color": INK},
        "title": {"x": 0.01, "xref": "container", "subtitle": {"font": {"color": GREY}}},
        "colorway": COLOURS,
        "modebar": {"remove": ["sendChartToCloud"]},
        "hoverlabel": {"namelength": -1},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
)

Style = dict[str, Any]  # of a Plotly line, and its `zorder`
OURS: Style = {"color": BLUE, "width": 2, "zorder": 1}
THEIRS: Style = {"color": INK, "width": 1.5}


def literal(text: object) -> str:
    """Text that Plotly shows as it is. It would otherwise read tags, TeX between dollars, and %{fields}."""
    return html.escape(str(text), quote=False).replace("$", "&#36;").replace("%{", "&#37;{")


def label(text: object) -> str:
    """`literal`, with the middle of a long name cut so that it leaves room for the plot."""
    whole, half = str(text), _LONGEST_LABEL // 2
    return literal(whole if len(whole) <= _LONGEST_LABEL else f"{whole[:half]}…{whole[-half:]}")


def finish(traces: Any, title: str, note: str = "", height: int = 420, **layout: Any) -> go.Figure:
    """A figure in the common look. `title` and `note` are plain text."""
    lines = [literal(line) for line in textwrap.wrap(note, 120, break_on_hyphens=False)]
    top = 88 + 16 * len(lines)
    return go.Figure(traces).update_layout(
        layout,
        template=TEMPLATE,
        title={
            "text": literal(title),
            "subtitle": {"text": "<br>".join(lines)},
            "y": 1 - 24 / (height + top),
        },
        height=height + top,
        margin={"t": top, "b": 45, "l": 55, "r": 20},
    )


def draw(figures: Mapping[str, Callable[..., go.Figure]], kind: str, *args: Any, **options: Any) -> go.Figure:
    if kind not in figures:
        raise unknown_choice("figure", kind, figures)
    accepted = list(inspect.signature(figures[kind]).parameters.values())[len(args) :]
    names = [each.name for each in accepted]
    if (unknown := options.keys() - names) and all(each.kind != each.VAR_KEYWORD for each in accepted):
        raise unknown_choice(f"option of the {kind} figure", min(unknown), names)
    return figures[kind](*args, **options)


def styles(lineup: Lineup) -> dict[str, Style]:
    """Each run's line, richest first. The winner lies on top, and past ten strategies the poorer are pale."""
    runs, benchmark = lineup.ranked, lineup.benchmark_label
    rivals = [name for name, run in runs.items() if name != benchmark and not run.strategy.hindsight]
    colours = dict(zip(rivals, COLOURS, strict=False))

    def style(name: str) -> Style:
        if name == benchmark:
            return {"color": INK, "width": 1.5, "zorder": 1}
        if runs[name].strategy.hindsight:
            return {"color": GREY, "width": 1.2, "dash": "dot" if name.startswith("best") else "dash"}
        if name == rivals[0]:
            return {"color": BLUE, "width": 2.2, "zorder": 2}
        return (
            {"color": colours[name], "width": 1.3}
            if name in colours
            else {"color": PALE, "width": 1, "zorder": -1}
        )

    return {name: style(name) for name in runs}


def line(name: object, x: Any, y: Any, style: Style, **details: Any) -> go.Scatter:
    stroke = dict(style)
    details = {"mode": "lines" if len(y) > 1 else "markers", "zorder": stroke.pop("zorder", 0)} | details
    hover = "%{meta}<br>%{x}: <b>%{y}</b><extra></extra>"
    return go.Scatter(
        x=x, y=y, name=label(name), meta=literal(name), line=stroke, hovertemplate=hover, **details
    )


def drawable(wealth: Any) -> Floats:
    """Wealth, with a gap where a log axis has no place for it."""
    values = np.asarray(wealth, dtype=float)
    return np.where((values > 1 / WIDEST_WEALTH) & (values < WIDEST_WEALTH), values, np.nan)


def compact(values: Any) -> Any:
    """In half the bytes, and with a gap for what is out of range."""
    values = np.asarray(values, dtype=float)
    return np.ascontiguousarray(np.where(np.abs(values) < 1e38, values, np.nan), dtype=np.float32)


def log_axis(values: Any) -> dict[str, Any]:
    """Over one to three decades Plotly would label every digit, and the labels would overlap."""
    logs = pd.Series(np.log10(drawable(values)).ravel())
    step = "D2" if 0.75 < logs.max() - logs.min() < 3.5 else None
    return {"type": "log", "tickformat": ",~g", "hoverformat": ",.4~g", "dtick": step}


def wealth_chart(
    traces: list[go.Scatter], title: str, note: str, xaxis: dict[str, Any], height: int = 360
) -> go.Figure:
    """Lines of wealth on a log scale."""
    yaxis = log_axis(np.concatenate([np.asarray(trace.y, dtype=float) for trace in traces]))
    return finish(traces, title, note, height, xaxis=xaxis, yaxis=yaxis, showlegend=True)


def off_scale(wealth: Any) -> str:
    """The sentence that explains the gaps which `drawable` leaves, if there are any."""
    gaps = np.isnan(drawable(wealth)) & ~np.isnan(np.asarray(wealth, dtype=float))
    return " Wealth of 0, or beyond 1e±250, is not drawn." if gaps.any() else ""


def rows_axis(names: Iterable[object]) -> dict[str, Any]:
    """An axis with a row for each name, from the top down. Its values are the names made `literal`."""
    rows = list(names)
    values = [literal(name) for name in rows]
    return {
        "type": "category",
        "categoryarray": values,
        "tickvals": values,
        "ticktext": [label(name) for name in rows],
        "range": [len(rows) - 0.5, -0.5],
        "ticklabelstandoff": 6,
    }


def sampled(table: pd.DataFrame, most: int) -> tuple[pd.DataFrame, str]:
    """At most `most` evenly spaced rows, of which one is the last, and a sentence that says so."""
    step = -(-len(table) // most)
    return table.iloc[(len(table) - 1) % step :: step], f" One period in {step} is drawn." if step > 1 else ""


def times(labels: pd.Index) -> Any:
    return [date_text(each) for each in labels] if isinstance(labels, pd.DatetimeIndex) else labels.to_numpy()


def time_axis(labels: pd.Index) -> dict[str, Any]:
    if isinstance(labels, pd.DatetimeIndex):
        return {"type": "date"}
    return {"title": "Period", "zeroline": False, "tickformat": ",d", "dtick": 1 if len(labels) < 9 else None}
