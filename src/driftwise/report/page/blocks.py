"""What a page is made of. All text is plain: the template escapes it."""

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from driftwise.report import charts

MOST_ROWS = 60

Columns = dict[str, tuple[str, Callable[[Any], str]]]


@dataclass(frozen=True)
class Table:
    """The first `words` columns are text, and the others figures. `more` counts the rows left out."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int = 1
    note: str = ""
    more: int = 0
    folded: bool = False

    @classmethod
    def of(
        cls,
        title: str,
        frame: pd.DataFrame,
        columns: Mapping[str, tuple[str, Callable[[Any], str]]],
        **details: Any,
    ) -> "Table":
        """`columns` gives the header and the format of each column of `frame` that is shown."""
        rows = [
            ["-" if pd.isna(row[key]) else write(row[key]) for key, (_, write) in columns.items()]
            for row in frame.head(MOST_ROWS).to_dict("records")
        ]
        return cls(
            title, [header for header, _ in columns.values()], rows, more=len(frame) - len(rows), **details
        )


@dataclass(frozen=True)
class Chart:
    """A figure whose title and note have moved out to the page, where they can wrap."""

    title: str
    note: str
    height: int
    json: str

    @classmethod
    def of(cls, figure: go.Figure) -> "Chart":
        layout = figure.layout
        title, note = (
            html.unescape((text or "").replace("<br>", " "))
            for text in (layout.title.text, layout.title.subtitle.text)
        )
        height = layout.height - layout.margin.t + 28 if layout.height else 420
        layout.title, layout.template = None, charts.TEMPLATE
        figure.update_layout(height=height, margin={"t": 28, "b": 45, "l": 55, "r": 20})
        return cls(title, note, height, figure.to_json())  # with < and > escaped, so it cannot end a script


@dataclass(frozen=True)
class Choice:
    """Charts by name, of which the reader sees one at a time."""

    charts: Mapping[str, Chart]

    @classmethod
    def of(cls, figures: Iterable[tuple[str, go.Figure]]) -> "Choice":
        return cls({name: Chart.of(figure) for name, figure in figures})


@dataclass(frozen=True)
class Code:
    title: str
    text: str


Block = str | Table | Chart | Choice | Code


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    dataset: str = ""  # set where a page has several


@dataclass(frozen=True)
class Verdict:
    text: str
    about: str = ""
    significant: bool = False


@dataclass
class Page:
    title: str
    setting: str
    verdicts: list[Verdict]
    sections: list[Section] = field(default_factory=list)
