"""Results on standard output, as JSON or as tables."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from textwrap import fill
from typing import Any, TextIO

from driftwise.text import inert


class InertStream:
    """Makes all that is printed inert. Rich writes its own codes past it, so what Rich is given must be inert."""

    def __init__(self, stream: TextIO) -> None:
        self.rich_proxied_file = stream

    def write(self, text: str) -> int:
        return self.rich_proxied_file.write(inert(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.rich_proxied_file, name)


def print_json(document: Any) -> None:
    print(json.dumps(_plain(document), indent=2, allow_nan=False))


def print_text(text: str) -> None:
    """Print paragraphs, wrapped to the terminal if there is one."""
    from rich.console import Console

    console = Console()
    console.print(inert(text), markup=False, highlight=False, emoji=False, soft_wrap=not console.is_terminal)


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], title: str = "", text: int = 1
) -> None:
    """Print rows whose first `text` columns are words, and whose others are figures. No cell is markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    console = Console()
    cells = [[f"{cell:.4g}" if isinstance(cell, float) else inert(str(cell)) for cell in row] for row in rows]
    headers = [inert(header) for header in headers]
    if not console.is_terminal:
        console.width = 200  # a pipe has no edge to wrap at
    # Before a name or a figure is broken, the figures' headers give way, and then the gaps.
    if _width(headers, cells) > console.width:
        headers = [*headers[:text], *(fill(header, 8, break_long_words=False) for header in headers[text:])]
    tight = text < len(headers) and _width(headers, cells) > console.width
    columns = [
        Column(Text(header), justify="left" if position < text else "right", overflow="fold")
        for position, header in enumerate(headers)
    ]
    table = Table(
        *columns, box=box.SIMPLE_HEAD, padding=(0, 0 if tight else 1), pad_edge=False, collapse_padding=True
    )
    for row in cells:
        table.add_row(*map(Text, row))
    if title:
        console.print(Text(inert(title), style="bold"))
    console.print(table)


def _width(headers: Sequence[str], cells: list[list[str]]) -> int:
    columns = zip_longest(headers, *cells, fillvalue="")
    return 1 + sum(2 + max(len(line) for cell in column for line in cell.split("\n")) for column in columns)


def _plain(value: Any) -> Any:
    """JSON has no NaN, infinity, dates or NumPy values: they become null, text and Python values."""
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
