"""A market as the loop reads it: with cash, with the closes at which weights are due, and with what costs need."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from driftwise.arrays import Bools, Floats, Ints
from driftwise.engine.rules import CALENDARS, CASH, Rules
from driftwise.errors import DataError, InputError, unknown_choice
from driftwise.markets.calendar import date_text
from driftwise.markets.market import Market

_UNUSED = np.empty((0, 0))


class Tape(NamedTuple):
    """Rows are closes. Strategies never see it."""

    moves: Floats
    to_open: Floats  # empty unless orders fill at the open
    money_traded: Floats  # empty unless there is impact
    fields: Floats  # closes by fields by assets
    due: Bools  # whether weights are chosen at each close
    years: Floats  # by period
    stamps: Ints


def tape_of(market: Market, rules: Rules, fields: Sequence[str], first: int) -> Tape:
    """`market` has its cash already, and `first` counts from the start of trading to its first close."""
    for name in fields:
        if name not in market.field_values:
            raise unknown_choice("field", name, market.field_values)
    stacked = np.empty((len(market.moves), len(fields), len(market.assets)))
    for row, name in enumerate(fields):
        stacked[:, row] = market.field_values[name]
    tables = (
        market.moves,
        to_open(market, rules, max(-first, 0)) if rules.fill == "open" else _UNUSED,
        _money_traded(market) if rules.impact else _UNUSED,
        stacked,
    )
    moves, opens, money, stacked = (_plain(each, np.float64) for each in tables)
    due = due_closes(rules, market.closes, first)
    return Tape(
        moves, opens, money, stacked, due, _plain(market.years, np.float64), _plain(market.stamps, np.int64)
    )


def _plain(array: Any, kind: type) -> Any:
    """In the one form that the compiled loop takes."""
    return array if array.flags.carray and array.dtype == kind else np.array(array, kind, order="C")


def with_cash(market: Market, rules: Rules) -> Market:
    """The market as it is traded: with CASH as its last asset, if the rules ask for it."""
    if not rules.cash:
        return market
    if CASH in market.assets:
        raise InputError(
            f"The data already has an asset named {CASH}. Rename it, or leave out cash and interest."
        )
    return market.with_asset(CASH, np.r_[1.0, np.exp(np.log1p(rules.interest) * market.years)])


def due_closes(rules: Rules, closes: pd.Index, first: int) -> Bools:
    """A week's or month's close is its first, because its last is known only afterwards."""
    counts = np.arange(first, first + len(closes))
    if isinstance(rules.rebalance, int):
        return np.asarray((counts >= 0) & (counts % rules.rebalance == 0))
    if not isinstance(closes, pd.DatetimeIndex):
        raise InputError(
            f"Rebalancing {rules.rebalance} needs dates, and the data has none. Give a number of periods."
        )
    spans = closes.to_period(CALENDARS[rules.rebalance]).astype(np.int64).to_numpy()
    return np.asarray((counts == 0) | ((counts > 0) & (np.diff(spans, prepend=spans[0]) != 0)))


def to_open(market: Market, rules: Rules, warmup: int) -> Floats:
    """Each open over the last price before it, or NaN where there is none. Cash earns overnight."""
    moves, closes = market.moves, market.quoted_prices
    if "open" not in market.field_values or closes is None:
        raise DataError(f"Filling at the open needs opening prices, and {market.name} has none.")
    with np.errstate(divide="ignore", invalid="ignore"):
        last = closes / moves
        for row, column in np.argwhere(moves == 0):  # a total loss tells nothing of the price before it
            earlier = closes[:row, column]
            last[row, column] = np.r_[np.nan, earlier[earlier > 0]][-1]
        ratios = market.field_values["open"] / last
    if rules.cash:
        ratios[:, -1] = moves[:, -1]
    ratios[~((ratios > 0) & (ratios < np.inf))] = np.nan
    priced = moves > 0
    lacking = priced & np.isnan(ratios)
    if lacking.any():
        ratios[lacking] = moves[lacking]
        lacking[1:] &= np.logical_or.accumulate(priced[:-1])  # nothing is traded before its first close
        lacking[: warmup + 1] = False
    if lacking.any():
        row, column = np.argwhere(lacking)[0]
        raise DataError(
            f"{market.assets[column]} has a close but no open at {date_text(market.closes[row])}, so no order "
            "could fill there. Add the open, leave the asset out, or fill at the close."
        )
    return ratios


def check_volumes(market: Market) -> None:
    lacking = (market.moves > 0).any(axis=0) & ~(_money_traded(market) > 0).any(axis=0)
    if lacking.any():
        names = ", ".join(np.array(market.assets)[lacking][:10])
        raise DataError(
            f"impact needs volumes, and there are none for {names}. Add them, or leave those out."
        )


def _money_traded(market: Market) -> Floats:
    if "volume" not in market.field_values or market.quoted_prices is None:
        raise DataError(
            f"impact needs prices and volumes, and {market.name} lacks them. "
            "Read a file of bars, or give --volume FILE (volume=... in Python)."
        )
    return market.money_traded
