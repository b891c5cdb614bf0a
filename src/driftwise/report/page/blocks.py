"""What a page is made of. All text is plain: the template escapes it. `write_page` makes the file."""

import html
import zlib
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from driftwise.markets.calendar import date_text
from driftwise.report import charts

MOST_ROWS = 60

Columns = dict[str, tuple[str, Callable[[Any], str]]]


@dataclass(frozen=True)
class TextTable:
    """The first `words` columns are text, and the others figures. `more` counts the rows left out."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int = 1
    note: str = ""
    more: int = 0
    folded: bool = False
    benchmark: str | None = None  # the first cell of the row to set apart
    signed: bool = False  # whether to colour figures that start with + or -

    @classmethod
    def of(
        cls,
        title: str,
        frame: pd.DataFrame,
        columns: Mapping[str, tuple[str, Callable[[Any], str]]],
        most: int | None = MOST_ROWS,
        **details: Any,
    ) -> "TextTable":
        """`columns` gives the header and the format of each column of `frame` that is shown."""
        rows = [
            ["-" if pd.isna(row[key]) else write(row[key]) for key, (_, write) in columns.items()]
            for row in frame.iloc[:most].to_dict("records")
        ]
        return cls(
            title, [header for header, _ in columns.values()], rows, more=len(frame) - len(rows), **details
        )


class LegendEntry(NamedTuple):
    name: str
    trace: int
    colour: str
    shape: str  # a dash pattern, a marker's symbol, or "band"
    shown: bool


@dataclass(frozen=True)
class Chart:
    """A figure whose title, note and legend have moved out to the page, where they can wrap."""

    title: str
    note: str
    legend: Sequence[LegendEntry]
    height: int
    json: str

    @classmethod
    def of(cls, figure: go.Figure) -> "Chart":
        layout = figure.layout
        title, note = (
            html.unescape((text or "").replace("<br>", " "))
            for text in (layout.title.text, layout.title.subtitle.text)
        )
        legend = [] if layout.showlegend is False else _legend(figure)
        height = layout.height - layout.margin.t + 24 if layout.height else 380
        layout.title, layout.template = None, charts.TEMPLATE
        figure.update_layout(height=height, showlegend=False, margin={"t": 24, "b": 30, "l": 30, "r": 24})
        return cls(title, note, legend, height, figure.to_json())  # < and > are escaped, so it ends no script


def _legend(figure: go.Figure) -> list[LegendEntry]:
    entries = []
    for number, trace in enumerate(figure.data):
        if trace.type == "scatter" and trace.name and trace.showlegend is not False and len(trace.x):
            if trace.fillcolor:
                colour, shape = trace.fillcolor, "band"
            elif trace.mode == "markers":
                colour, shape = trace.marker.color or trace.line.color, trace.marker.symbol or "circle"
            else:
                colour, shape = trace.line.color, trace.line.dash or "solid"
            colour = colour or charts.COLOURS[number % len(charts.COLOURS)]
            name = html.unescape(trace.meta or trace.name)
            entries.append(LegendEntry(name, number, colour, shape, trace.visible != "legendonly"))
    return entries


@dataclass(frozen=True)
class Menu:
    """Blocks by name, of which the reader sees one at a time. Menus that share a name move together."""

    options: Mapping[str, Sequence["Block"]]

    @classmethod
    def of_figures(cls, figures: Mapping[str, go.Figure]) -> "Menu":
        return cls({name: [Chart.of(figure)] for name, figure in figures.items()})


class KeyFigure(NamedTuple):
    name: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class KeyFigures:
    title: str
    figures: Sequence[KeyFigure]


@dataclass(frozen=True)
class WeightsByDate:
    """Lets the reader look up any row of a table of weights, to 0.01%."""

    title: str
    note: str
    dates: Sequence[str]
    assets: Sequence[str]
    packed: str  # basis points, asset after asset, as deflated 32-bit numbers

    @classmethod
    def of(cls, title: str, note: str, weights: pd.DataFrame) -> "WeightsByDate":
        points = np.rint(weights.to_numpy().T.clip(-2e5, 2e5) * 1e4).astype("<i4")
        packed = b64encode(zlib.compress(points.tobytes())).decode()
        return cls(title, note, list(map(date_text, weights.index)), list(weights.columns), packed)


@dataclass(frozen=True)
class Code:
    title: str
    text: str


Block = str | TextTable | Chart | Menu | KeyFigures | WeightsByDate | Code


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]  # with none, it is left out
    dataset: str = ""  # set where a page has several


@dataclass(frozen=True)
class Verdict:
    text: str
    about: str = ""
    significant: bool = False  # which colours it


@dataclass
class Page:
    title: str
    setting: str
    verdicts: list[Verdict]
    sections: list[Section] = field(default_factory=list)
