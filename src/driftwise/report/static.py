"""`write_figure`: what `.plot()` drew, redrawn by Matplotlib as a file for a paper. It needs no browser."""

import html
import textwrap
from collections.abc import Sequence
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from driftwise.atomic import replacing
from driftwise.errors import InputError, MissingExtraError
from driftwise.report import charts
from driftwise.text import inert

_WIDTH, _PIXELS_AN_INCH = 6.5, 125  # the width is that of a page's text, in inches
_DASHES = {None: "-", "solid": "-", "dash": "--", "dot": ":"}
_STYLE: Any = {
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "date.converter": "concise",
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}


def write_figure(figures: go.Figure | Sequence[go.Figure], path: str | PathLike[str]) -> Path:
    """Write a figure from `.plot()`, or several one above another, as .pdf, .svg or .png."""
    path = check_figure_path(path)
    figures = list(figures) if isinstance(figures, list | tuple) else [figures]
    if not figures or not all(isinstance(each, go.Figure) for each in figures):
        raise InputError("write_figure takes what .plot() returned, or a list of such.")
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    heights = [(each.layout.height or 450) / _PIXELS_AN_INCH for each in figures]
    with rc_context(_STYLE), replacing(path) as draft:
        sheet = Figure((_WIDTH, sum(heights)), dpi=300, layout="constrained")
        parts = sheet.subfigures(len(figures), squeeze=False, height_ratios=heights)
        for part, figure in zip(parts.ravel(), figures, strict=True):
            _draw(part, figure)
        sheet.savefig(draft)
    return path


def check_figure_path(path: str | PathLike[str]) -> Path:
    """Refuse what `write_figure` cannot write. Call it before long work."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".pdf", ".svg", ".png") or path.is_dir() or not path.parent.is_dir():
        raise InputError(
            f"Cannot write a figure to {path}: name a .pdf, .svg or .png file in a folder that exists."
        )
    if not find_spec("matplotlib"):
        raise MissingExtraError("A static figure", "figures")
    return path


def _draw(part: Any, figure: go.Figure) -> None:
    layout, traces = figure.layout, [each for each in figure.data if each.visible != "legendonly"]
    dataset = (layout.meta or {}).get("dataset")
    part.suptitle(_text(layout.title.text) + (f" on {_text(charts.literal(dataset))}" if dataset else ""))
    panels = list(dict.fromkeys((each.xaxis or "x", each.yaxis or "y") for each in traces))
    columns = len({layout[f"xaxis{x[1:]}"].domain for x, _ in panels})
    for number, (x, y) in enumerate(panels):
        axes = part.add_subplot(-(-len(panels) // columns), columns, number + 1)
        across, up = layout[f"xaxis{x[1:]}"], layout[f"yaxis{y[1:]}"]
        if len(panels) > 1 and number < len(layout.annotations):
            axes.set_title(_text(layout.annotations[number].text))
        own = [each for each in traces if (each.xaxis or "x", each.yaxis or "y") == (x, y)]
        for position, trace in enumerate(own):
            if trace.type == "heatmap":
                _heat_map(axes, trace, across)
            else:
                _scatter(axes, trace, own[position - 1], across, up)
        _label(axes.xaxis, axes.set_xscale, across)
        _label(axes.yaxis, axes.set_yscale, up)
        if up.range and up.type == "log":
            axes.set_ylim(np.power(10.0, up.range))
    if layout.showlegend and (lines := part.axes[0].get_legend_handles_labels())[0]:
        part.axes[0].legend(*lines, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _scatter(axes: Any, trace: go.Scatter, previous: go.Scatter, across: Any, up: Any) -> None:
    x, y = _places(trace.x, across), _places(trace.y, up)
    label = textwrap.fill(_text(trace.name), 24) if trace.showlegend is not False else None
    if trace.fill:
        axes.fill_between(x, previous.y, y, color=charts.BLUE, alpha=0.18, linewidth=0, label=label)
        return
    colour, symbol = trace.line.color or trace.marker.color, trace.marker.symbol or "circle"
    colour = colour if isinstance(colour, str) else None
    (line,) = axes.plot(
        x,
        y,
        color=colour,
        label=label,
        linestyle=_DASHES[trace.line.dash] if "lines" in trace.mode else "none",
        linewidth=0.6 * (2 if trace.line.width is None else trace.line.width),
        marker=("|" if symbol.startswith("line") else "o") if "markers" in trace.mode else None,
        markersize=0.5 * (trace.marker.size or 6),
        fillstyle="none" if symbol.endswith("open") else "full",
        zorder=3 + (trace.zorder or 0),
    )
    for name, bars in {"xerr": trace.error_x, "yerr": trace.error_y}.items():
        if bars.array is not None:
            reach = np.abs([bars.array if bars.arrayminus is None else bars.arrayminus, bars.array])
            axes.errorbar(x, y, fmt="none", color=line.get_color(), linewidth=0.8, **{name: reach})


def _heat_map(axes: Any, trace: go.Heatmap, across: Any) -> None:
    from matplotlib.colors import LinearSegmentedColormap

    z, by_name = np.asarray(trace.z, dtype=float), across.type == "category"
    colours = LinearSegmentedColormap.from_list("", list(trace.colorscale))
    x = np.arange(z.shape[1]) if by_name else _places(trace.x, across)
    cells = axes.pcolormesh(
        x, np.arange(len(z)), z, cmap=colours, vmin=trace.zmin, vmax=trace.zmax, rasterized=True
    )
    axes.set_yticks(range(len(z)), map(_text, trace.y))
    if by_name:
        step = -(-len(x) // 20)
        axes.set_xticks(x[::step], map(_text, trace.x[::step]))
    if trace.texttemplate:
        for (row, column), text in np.ndenumerate(np.asarray(trace.text)):
            axes.text(column, row, text, ha="center", va="center")
    if trace.showscale is not False:
        bar = axes.figure.colorbar(cells, ax=axes)
        if trace.colorbar.tickvals is not None:
            bar.set_ticks(trace.colorbar.tickvals, labels=trace.colorbar.ticktext)


def _places(values: Any, axis: Any) -> Any:
    if axis.type == "date":
        return pd.to_datetime(list(values), format="ISO8601")
    if axis.categoryarray is not None:
        return [axis.categoryarray.index(each) for each in values]
    return [_text(each) if isinstance(each, str) else each for each in values]


def _label(axis: Any, set_scale: Any, like: Any) -> None:
    from matplotlib.ticker import LogFormatter, PercentFormatter

    axis.set_label_text(_text(like.title.text))
    if like.categoryarray is not None:
        axis.set_ticks(range(len(like.categoryarray)), map(_text, like.ticktext))
        axis.set_view_interval(*like.range, ignore=True)
    elif like.type == "log":
        set_scale("log")
        sparse = LogFormatter(minor_thresholds=(2, 0.5))  # decides which ticks have room for a label
        axis.set_major_formatter("{x:,g}")
        sparse.set_axis(axis)
        sparse.set_locs()
        axis.set_minor_formatter(lambda value, _: f"{value:,g}" if sparse(value) else "")
    elif (like.tickformat or "").endswith("%"):
        axis.set_major_formatter(PercentFormatter(1))


def _text(text: object) -> str:
    """From Plotly's markup to Matplotlib's, which reads TeX between dollars."""
    return inert(html.unescape(str(text or "").replace("<br>", "\n"))).replace("$", r"\$")
