"""Reading what a user holds, and at what prices."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from driftwise.engine.rules import CASH
from driftwise.errors import DataError, InputError, unknown_choice
from driftwise.live.matching import known_names
from driftwise.reading import names
from driftwise.reading.files import read_table
from driftwise.reading.table import Table, from_pandas

_ASSET = ("asset", *names.TICKER, *names.ASSET)
_SHARES = ("shares", "quantity", "qty", "qtyquantity", "numberofshares", "sharesheld", "units", "position")
_PRICE = ("price", "lastprice", "currentprice", "marketprice", "last", "close")


class Holdings(NamedTuple):
    shares: dict[str, float]
    prices: dict[str, float]  # those that the user gave
    cash: float


def read_holdings(
    holdings: Any, cash: float | None, prices: Any, assets: Sequence[str], decimal: Any
) -> Holdings:
    shares: dict[str, float] = {}
    quotes: dict[str, float] = {}
    known = list(dict.fromkeys([*assets, CASH]))
    if holdings is not None:
        table = _table(holdings, "The holdings", _SHARES)
        shares = _amounts(table, _column(table, _SHARES), known, decimal, strict=True)
        if (column := table.find(*_PRICE)) is not None:
            quotes = _amounts(table, column, known, decimal, strict=False)
    if prices is not None:
        table = _table(prices, "The prices", _PRICE)
        quotes |= _amounts(table, _column(table, _PRICE), known, decimal, strict=False)
    if CASH in shares and CASH not in assets:
        if cash is not None:
            raise InputError(f"The cash is given twice, as an option and in the row {CASH}. Leave one out.")
        if quotes.get(CASH, 1) != 1:  # as in CASH,12,500
            raise InputError(
                f"The row {CASH} has a price of {quotes[CASH]:g}. Leave that empty, and write the amount "
                "without a thousands mark."
            )
        cash = shares.pop(CASH)
    return Holdings(shares, quotes, cash or 0.0)


def _table(source: Any, title: str, aliases: Sequence[str]) -> Table:
    if isinstance(source, str | os.PathLike):
        table = read_table(source, expected=[*_ASSET, *aliases], optional=_PRICE)
        return replace(table, names=["asset", aliases[0]]) if table.names == ["", ""] else table
    if isinstance(source, Mapping | pd.Series):
        source = pd.DataFrame(list(source.items()), columns=["asset", aliases[0]])
    if not isinstance(source, pd.DataFrame):
        raise InputError(f"{title} must be a file, a DataFrame, or numbers by asset; got {source!r}.")
    return from_pandas(source, title)


def _column(table: Table, aliases: Sequence[str]) -> int:
    column = table.find(*aliases)
    if column is None:
        raise DataError(
            f"{table.source} has no column named {aliases[0]} or the like. "
            "Start it with a header such as asset,shares,price, and separate every row's cells in the same way."
        )
    return column


def _amounts(table: Table, column: int, known: Sequence[str], decimal: Any, strict: bool) -> dict[str, float]:
    """A column by asset. Shares are `strict`: all must be there and known. Prices may be empty or spare."""
    unnamed = table.find(*_ASSET) is None and not table.names[0]  # a frame's index
    asset_column = 0 if unnamed else _column(table, _ASSET)
    given, values = table.text(asset_column), table.numbers(column, decimal).tolist()
    assets, amounts = set(known), {}
    for row, (asset, value) in enumerate(zip(known_names(given, known), values, strict=True)):
        if asset not in assets:
            footer = row == len(table) - 1 and names.key(asset) in ("total", "totals", "accounttotal", "sum")
            if strict and value != 0 and not footer:
                raise DataError(
                    f"{table.error(row, asset_column, str(unknown_choice('asset', asset, known)))} "
                    "Leave out what the account does not manage."
                )
        elif asset in amounts:
            raise table.error(row, asset_column, f"{asset} is listed twice. Give it one row.")
        elif strict and not value >= 0:
            raise table.error(row, column, f"the holding of {asset} must be a number, 0 or more.")
        elif not strict and value <= 0:
            raise table.error(row, column, f"the price of {asset} must be above 0, or empty.")
        elif not math.isnan(value):
            amounts[asset] = value
    return amounts
