"""What a file cannot say about itself. The CLI imports this for its help, so it loads no numerical library."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from driftwise.errors import InputError
from driftwise.parameters import Options, parameter

Kind = Literal["prices", "relatives", "returns", "percent"]
DateOrder = Literal["dmy", "mdy", "ymd"]
Decimal = Literal["point", "comma"]


def _read_assets(assets: Any) -> str:
    try:
        quoted = ['"' + str(asset).replace('"', '""') + '"' for asset in assets]
    except TypeError:
        raise InputError("assets takes a list of names, or names joined by commas.") from None
    return assets if isinstance(assets, str) else ",".join(quoted)


def _read_signals(signals: Any) -> dict[str, Any] | None:
    """By name. A file is named by its stem, or as NAME=FILE."""
    if isinstance(signals, Mapping):
        return {str(name): source for name, source in signals.items()} or None
    files = signals if isinstance(signals, list | tuple) else [signals]
    if not all(isinstance(file, str | PathLike) for file in files):
        raise InputError("signals takes tables by name, as in signals={'score': frame}, or files.")
    named: dict[str, Any] = {}
    for file in map(str, files):
        name, equals, path = file.partition("=")
        if not equals or Path(file).exists():
            name, path = Path(file).name.partition(".")[0], file
        if name in named:
            raise InputError(f"Two signals are named {name!r}. Name each, as in --signals NAME=FILE.")
        named[name] = path
    return named or None


class ReadOptions(Options):
    """How to read market data."""

    _: KW_ONLY
    kind: Kind | None = parameter(
        None,
        "What the numbers are. A gain of 2% is 1.02 as relatives, 0.02 as returns and 2 as percent. "
        "The default is prices.",
    )
    assets: str | None = parameter(None, "Keep only these assets, in this order: A,B,C.", read=_read_assets)
    date_column: str | None = parameter(None, "The column that holds the dates.")
    asset_column: str | None = parameter(None, "The column of a long table that names each row's asset.")
    price_column: str | None = parameter(
        None,
        "The column to read where an asset has several. The default is the adjusted close, else the close.",
    )
    date_order: DateOrder | None = parameter(
        None, "The order of day, month and year in dates such as 01/02/2024."
    )
    decimal: Decimal | None = parameter(None, "The decimal mark in numbers such as 1,234.")
    sheet: str | None = parameter(
        None,
        "The sheet of a workbook, or the variable of a .mat file. The default is the first with numbers.",
    )
    signals: list[str] | Any = parameter(
        None,
        "A table of dates by assets that strategies may use: FILE or NAME=FILE, once for each signal. "
        "In Python, frames or files by name.",
        read=lambda signals: None if signals is None else _read_signals(signals),
    )
    volume: str | Any = parameter(None, "A table of dates by assets with the shares traded in each bar.")
    close_time: str | None = parameter(
        None,
        "When a daily bar closes, for signals that have a time of day: 16:00 by default. "
        "A zone may follow, as in '16:00 America/New_York'.",
    )


def option(name: str, value: str) -> str:
    """An option as a message names it, for the command line and for Python."""
    return f"--{name.replace('_', '-')} {value} ({name}={value!r} in Python)"
