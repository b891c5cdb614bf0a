"""All that a backtest is, but for the strategy: the market, the rules, the range and the benchmark."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from driftwise.backtesting.options import BacktestOptions
from driftwise.engine.costs import CostRules
from driftwise.engine.rules import CASH, Rules
from driftwise.engine.strategy import Strategy
from driftwise.errors import DataError, InputError, unknown_choice
from driftwise.markets.calendar import date_text
from driftwise.markets.market import Market
from driftwise.reading.loading import read, with_origin
from driftwise.reading.options import ReadOptions
from driftwise.reading.signals import first_closes
from driftwise.strategies import all_names, as_strategy
from driftwise.strategies.bah import BAH

BUY_AND_HOLD = BAH()


@dataclass(frozen=True, eq=False)
class Setup:
    market: Market
    rules: Rules
    warmup: int = 0  # periods that strategies learn from before anything is bought
    benchmark: Strategy | Market = BUY_AND_HOLD  # a Market is one series, on the same closes
    yardsticks: dict[str, Any] = field(default_factory=dict, init=False, repr=False)  # their runs, made once

    @classmethod
    def of(cls, source: Any, options: BacktestOptions) -> Self:
        market = read(source, ReadOptions.of(options))
        first, stop = _traded_range(market.periods, options.start, options.end)
        market = market if stop == len(market.periods) else market.rows(0, stop + 1)
        benchmark = _read_benchmark(options.benchmark, market, first)
        if isinstance(benchmark, Market):
            benchmark = with_origin(benchmark, options.benchmark, ReadOptions())
        return cls(market, Rules.of(options), first, benchmark)

    def __reduce__(self) -> tuple[Any, ...]:
        return Setup, (self.market, self.rules, self.warmup, self.benchmark)

    @cached_property
    def costs_only(self) -> "Setup":
        """Where benchmarks run, so that no option but the costs moves them."""
        costs = CostRules.of(self.rules).changed()
        if self.rules.cash and self.rules.named_fees:
            costs["asset_fees"] = {name: fee for name, fee in self.rules.named_fees.items() if name != CASH}
        return Setup(self.market, Rules(**costs), self.warmup)

    @property
    def benchmark_label(self) -> str:
        """As tables name it."""
        return self.benchmark.name if isinstance(self.benchmark, Market) else self.benchmark.label

    @property
    def benchmark_name(self) -> str:
        """As sentences name it."""
        return "buy-and-hold" if self.benchmark == BUY_AND_HOLD else self.benchmark_label

    def without(self, asset: str) -> "Setup":
        """The same over the same dates, in a market that lacks `asset`."""
        market, rules = self.market, self.rules
        rest = market.select([each for each in market.assets if each != asset])
        kept = (np.delete(market.moves, market.assets.index(asset), axis=1) >= 0).sum(axis=1) > 0
        if kept[self.warmup :].sum() < 2:
            raise DataError(f"{market.name} has no period without {asset}.")
        fees = {name: fee for name, fee in rules.named_fees.items() if name != asset}
        limits = {name: ends for name, ends in rules.named_limits.items() if name != asset}
        benchmark = self.benchmark
        if isinstance(benchmark, Market):
            benchmark = _series(benchmark.prices.to_numpy()[kept, 0], benchmark.name, rest)
        return Setup(
            rest, replace(rules, asset_fees=fees, limits=limits), int(kept[: self.warmup].sum()), benchmark
        )


def _traded_range(periods: pd.Index, start: Any, end: Any) -> tuple[int, int]:
    if start is None and end is None:
        return 0, len(periods)
    first, stop, _ = periods.slice_indexer(_label(start, periods), _label(end, periods)).indices(len(periods))
    if first >= stop:
        raise InputError(
            f"No period lies between start and end. The data runs from {periods[0]} to {periods[-1]}."
        )
    return first, stop


def _read_benchmark(given: Any, market: Market, warmup: int) -> Strategy | Market:
    if given is None:
        return BUY_AND_HOLD
    if isinstance(given, str) and given in market.assets:
        return _followed(market.prices[given].dropna(), given, market, warmup)
    if isinstance(given, Strategy) or (
        isinstance(given, str) and not Path(given[:255]).expanduser().exists()
    ):
        if isinstance(given, str) and ":" not in given and given.lower() not in all_names():
            raise unknown_choice(
                "asset, strategy or file for the benchmark", given, [*market.assets, *all_names()]
            )
        return as_strategy(given)
    series = read(given, ReadOptions())
    if len(series.assets) != 1:
        raise DataError(f"A benchmark is one series of prices, and {series.name} has {len(series.assets)}.")
    name = Path(given).name if isinstance(given, str | PathLike) else getattr(given, "name", None)
    return _followed(
        series.prices.iloc[:, 0], name if isinstance(name, str) else "the benchmark", market, warmup
    )


def _followed(prices: pd.Series, name: str, market: Market, warmup: int) -> Market:
    """A series at the market's closes. It must cover the traded ones, but for a few days' holiday at either end."""
    closes, known = market.closes, first_closes(prices.index, market)
    slack = min(5, (len(closes) - warmup) // 10)
    if (
        not len(known)
        or known[0] > warmup + slack
        or (known[-1] < len(closes) - 1 - slack and prices.iloc[-1])
    ):
        has = " to ".join(map(date_text, prices.index[[0, -1]])) if len(known) else "no prices"
        raise DataError(
            f"The benchmark {name} has {has}, and trading runs from {date_text(closes[warmup])} to "
            f"{date_text(closes[-1])}. Give a longer series, or set start and end."
        )
    latest = np.searchsorted(known, np.arange(len(closes)), "right") - 1
    return _series(prices.to_numpy()[latest.clip(0)], name, market)


@np.errstate(invalid="ignore")
def _series(prices: Any, name: str, market: Market) -> Market:
    return Market(np.append(1.0, prices[1:] / prices[:-1])[:, None], market.closes, (name,), name)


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
