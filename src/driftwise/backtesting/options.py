"""The options of a backtest. The CLI imports this for its help, so it loads no numerical library."""

from dataclasses import KW_ONLY
from typing import Any

from driftwise.engine.rules import Rules
from driftwise.parameters import parameter
from driftwise.reading.options import ReadOptions


class TradingOptions(Rules):
    """The rules, the periods to trade, and what to measure them against."""

    _: KW_ONLY
    start: str | Any = parameter(None, "The first period to trade. Earlier rows teach, and earn nothing.")
    end: str | Any = parameter(None, "The last period to trade.")
    benchmark: str | Any = parameter(
        None, "What to measure against: an asset, a spec, or a series of prices. The default is buy-and-hold."
    )


class BacktestOptions(ReadOptions, TradingOptions):
    """All that `backtest` takes beside the strategy and the market."""
