"""`backtest`: from a spec and some data to a result."""

import re
from dataclasses import fields, replace
from typing import Any

import pandas as pd

from driftwise.backtesting.result import Result
from driftwise.engine.rules import Rules
from driftwise.engine.strategy import Strategy
from driftwise.errors import InputError, unknown_choice
from driftwise.markets.market import Market
from driftwise.reading.loading import load
from driftwise.reading.options import ReadOptions
from driftwise.strategies import as_strategy

_RULES = [each.name for each in fields(Rules)]
_READING = [each.name for each in fields(ReadOptions)]


def backtest(strategy: str | Strategy, market: Any, **options: Any) -> Result:
    """Run one strategy over a market.

    Parameters
    ----------
    strategy
        A spec, such as "olmar:window=5", or a strategy object.
    market
        Whatever `load` takes.
    **options
        The fields of `Rules` (`fee`, `lag`, ...), the options of `load` (`kind`, ...), and `start` and `end`:
        the first and last periods to trade. The strategy learns from earlier rows, but buys nothing in them.
    """
    return Result.run(as_strategy(strategy), *prepare(market, **options))


def prepare(market: Any, start: Any = None, end: Any = None, **options: Any) -> tuple[Market, Rules, int]:
    """The market up to `end`, the rules, and the number of warm-up periods, from the options of `backtest`."""
    for key in options.keys() - {*_RULES, *_READING}:
        raise unknown_choice("option", key, [*_RULES, "start", "end", *_READING])
    rules = Rules(**{key: value for key, value in options.items() if key in _RULES})
    loaded = load(market, **{key: value for key, value in options.items() if key in _READING})
    if start is None and end is None:
        return loaded, rules, 0
    periods = loaded.periods
    first, stop, _ = periods.slice_indexer(_label(start, periods), _label(end, periods)).indices(len(periods))
    if first >= stop:
        raise InputError(
            f"No period lies between start and end. The data runs from {periods[0]} to {periods[-1]}."
        )
    return closes_up_to(loaded, stop), rules, first


def closes_up_to(market: Market, periods: int) -> Market:
    """The market's first `periods` periods."""
    rows = slice(periods + 1)
    prices = None if market.quoted_prices is None else market.quoted_prices[rows]
    return replace(market, moves=market.moves[rows], closes=market.closes[rows], quoted_prices=prices)


def _label(bound: Any, periods: pd.Index) -> Any:
    """A bound as pandas slices by it. Text stays text, so that an `end` of "2021-03" takes in all of March."""
    if bound is None:
        return None
    text = str(bound)
    if not isinstance(periods, pd.DatetimeIndex):
        if text.isdecimal():
            return int(text)
        raise InputError(f"The data has no dates, so start and end are period numbers from 1; got {text!r}.")
    if re.match(r"\d{4}($|-)", text):
        year = min(max(int(text[:4]), pd.Timestamp.min.year + 1), pd.Timestamp.max.year - 1)
        if year != int(text[:4]):  # such as 9999-12-31 for "no end", which pandas cannot slice by
            return str(year)
        parsed = pd.to_datetime(text, format="ISO8601", errors="coerce")
        if not pd.isna(parsed) and parsed.tzinfo is None:
            return text
    raise InputError(f"Write start and end as 2021-03-31, 2021-03 or 2021, with no time zone; got {text!r}.")
