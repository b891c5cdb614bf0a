"""What depends on the dates: when weights are chosen, and what cash earns."""

from dataclasses import replace

import numpy as np
import pandas as pd

from driftwise.arrays import Bools
from driftwise.engine.rules import CALENDARS, CASH, Rules
from driftwise.errors import InputError
from driftwise.markets.market import Market


def due_closes(rules: Rules, closes: pd.Index, first: int) -> Bools:
    """Whether weights are chosen at each close. `first` counts from the start of trading to `closes[0]`.

    A week's or month's close is its first, because its last is known only afterwards.
    """
    counts = np.arange(first, first + len(closes))
    if isinstance(rules.rebalance, int):
        return np.asarray((counts >= 0) & (counts % rules.rebalance == 0))
    if not isinstance(closes, pd.DatetimeIndex):
        raise InputError(
            f"Rebalancing {rules.rebalance} needs dates, and the data has none. Give a number of periods."
        )
    spans = closes.to_period(CALENDARS[rules.rebalance]).astype(np.int64).to_numpy()
    return np.asarray((counts == 0) | ((counts > 0) & (np.diff(spans, prepend=spans[0]) != 0)))


def with_cash(market: Market, rules: Rules) -> Market:
    """The market as it is traded: with CASH as its last asset, if the rules ask for it."""
    if not rules.cash:
        return market
    if CASH in market.assets:
        raise InputError(
            f"The data already has an asset named {CASH}. Rename it, or leave out cash and interest."
        )
    if isinstance(market.closes, pd.DatetimeIndex):
        years = np.diff(market.closes.to_numpy()) / np.timedelta64(1, "D") / 365.25
    else:
        years = np.full(len(market.periods), 1 / market.periods_per_year)
    moves = np.column_stack([market.moves, np.r_[1.0, np.exp(np.log1p(rules.interest) * years)]])
    return replace(market, moves=moves, assets=(*market.assets, CASH), quoted_prices=None)
