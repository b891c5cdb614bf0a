"""What a file cannot say about itself, and the most that is read. The CLI's help needs this, so it loads no NumPy."""

import csv
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from driftwise.errors import DataError, InputError
from driftwise.parameters import Options, parameter

Kind = Literal["prices", "relatives", "returns", "percent"]
DateOrder = Literal["dmy", "mdy", "ymd"]
Decimal = Literal["point", "comma"]
Splits = Literal["apply", "real"]
BUNDLED: dict[str, Kind] = {
    "us-stocks": "prices",
    "etfs": "returns",
    **dict.fromkeys(("djia", "msci", "sp500", "tse", "nyse-o", "nyse-n"), "relatives"),
}
LIMITS = {"bytes": 2**30, "rows": 20_000_000, "columns": 100_000, "assets": 20_000, "cells": 100_000_000}


def _joined(items: Any) -> str:
    """Names or numbers as one text with commas, which is how the command line gives them."""
    if isinstance(items, str) or not isinstance(items, Iterable):
        return str(items)
    return ",".join('"' + str(item).replace('"', '""') + '"' for item in items)


def listed(text: str | None) -> list[str]:
    items = next(csv.reader([" ".join((text or "").splitlines())], skipinitialspace=True))
    return list(filter(None, map(str.strip, items)))


def _named(signals: Any) -> dict[str, Any] | None:
    """By name. A file is named by its stem, or as NAME=FILE."""
    if signals is None or isinstance(signals, Mapping):
        return {str(name): source for name, source in (signals or {}).items()} or None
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
        None, "Prices by default. A gain of 2% is 1.02 as relatives, 0.02 as returns and 2 as percent."
    )
    assets: str | None = parameter(None, "Keep only these assets, in this order: A,B,C.", read=_joined)
    date_column: str | None = parameter(None, "The column that holds the dates.")
    asset_column: str | None = parameter(None, "The column of a long table that names each row's asset.")
    price_column: str | None = parameter(None, "The column to read in place of the adjusted close or close.")
    date_order: DateOrder | None = parameter(None, "The order of day, month and year, as in 01/02/2024.")
    decimal: Decimal | None = parameter(None, "The decimal mark in numbers such as 1,234.")
    missing: str | None = parameter(None, "More marks that mean no price: 0,-999,closed.", read=_joined)
    encoding: str | None = parameter(None, "The encoding of a text file, such as cp1250.")
    sheet: str | None = parameter(None, "The sheet of a workbook, or the variable of a .mat file.")
    splits: Splits | None = parameter(None, "Adjust for moves that are plainly splits, or take them as real.")
    signals: list[str] | Any = parameter(
        None, "Tables of dates by assets for strategies: FILE or NAME=FILE. In Python, a dict.", read=_named
    )
    volume: str | Any = parameter(None, "A table of dates by assets with the shares traded in each bar.")
    close_time: str | None = parameter(None, "When daily bars close, for signals: '16:00 America/New_York'.")


class PlainOptions(ReadOptions):
    """How to read numbers that are not prices."""

    column: str | None = parameter(None, "The column to read where an asset has several.")


def option(name: str, value: str) -> str:
    """An option as a message names it, for the command line and for Python."""
    return f"--{name.replace('_', '-')} {value} ({name}={value!r} in Python)"


def check_limits(source: str, **counts: int) -> None:
    """Refuse `source`, before it is held in memory, if any count is past its limit."""
    for what, count in ({"cells": counts.get("rows", 0) * counts.get("columns", 0)} | counts).items():
        if count > LIMITS[what]:
            limit = f"{LIMITS[what]:,} {what}{' once decompressed' if what == 'bytes' else ''}"
            raise DataError(f"{source} is past the limit of {limit}. Use fewer assets or fewer dates.")


def check_repeats(source: str, size: int, cells: int) -> None:
    """Refuse a small file whose text takes `size` bytes once each cell has its own copy."""
    if size > 2**26 + 64 * cells:
        raise DataError(f"{source} repeats long text that would take {size // 10**6:,} MB. Leave that out.")
