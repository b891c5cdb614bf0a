"""The risk of some weights or holdings, from the market's last close on."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.covariance.factor_form import risk_shares, variances
from driftwise.covariance.model import WARM_UP
from driftwise.covariance.tails import forecast_path, held_returns, tail
from driftwise.engine.loop import LARGEST_MOVE
from driftwise.engine.rules import CASH
from driftwise.errors import DataError, InputError, unknown_choice
from driftwise.exposure.options import RiskOptions
from driftwise.live.holdings import read_holdings
from driftwise.markets.calendar import date_text
from driftwise.markets.market import Market
from driftwise.parameters import Parameter, parameter, read_pairs, takes
from driftwise.reading.loading import read
from driftwise.reading.options import ReadOptions

WORST_SHOWN = 5
MOST_LEVERAGE = 20.0  # more is taken for percentages, or for money
STALE = 10  # periods without a price, after which an asset's value and risk are unknown

_WEIGHT = Parameter(None, kind=float)


@dataclass(frozen=True, eq=False, repr=False)
class Risk:
    """Losses are positive shares of wealth, over the horizon.

    Attributes
    ----------
    volatility, annual_volatility
        The standard deviation of the return over the horizon, and today's as a yearly rate.
    value_at_risk, expected_shortfall
        The loss that is passed with a chance of 1 − level, and the mean loss when it is.
    assets
        For each asset held: its weight, its annual volatility, and its share of the portfolio's variance.
    worst
        The worst past periods for these weights, and how much of the positions had prices then.
    value
        The wealth in money, or None. Where it is known, the tables and `summary` show money too.
    """

    as_of: Any
    horizon: int
    level: float
    volatility: float
    annual_volatility: float
    value_at_risk: float
    expected_shortfall: float
    assets: pd.DataFrame
    worst: pd.DataFrame
    value: float | None

    def __repr__(self) -> str:
        return (
            f"<Risk over {self.horizon} period(s) from {date_text(self.as_of)}: volatility {self.volatility:.2%}, "
            f"{100 * self.level:g}% value at risk {self.value_at_risk:.2%}, "
            f"expected shortfall {self.expected_shortfall:.2%}>"
        )

    def summary(self) -> pd.DataFrame:
        names = ["volatility", "value_at_risk", "expected_shortfall"]
        table = pd.DataFrame({"share": [getattr(self, name) for name in names]}, names)
        return table.assign(money=table["share"] * self.value) if self.value else table


class _RiskArguments(ReadOptions, RiskOptions):
    market: Any = parameter(help="Whatever `load` takes.")
    weights: Any = parameter(None, "Shares of wealth by asset, as a Series or dict. The rest is cash.")


@takes(_RiskArguments)
def risk(given: _RiskArguments) -> Risk:
    """Forecast what a portfolio may lose after the market's last close.

    >>> import driftwise as dw
    >>> market = dw.load("djia")
    >>> week = dw.risk(market, dict.fromkeys(market.assets, 1 / 30), horizon=5)
    >>> 0 < week.volatility < week.value_at_risk < week.expected_shortfall
    True
    """
    market, horizon = read(given.market, ReadOptions.of(given)), given.horizon
    named, value = _positions(market, given)
    held = _history(market, list(named), horizon)
    weights = np.array(list(named.values()))
    returns = np.array(held.relatives.clip(upper=LARGEST_MOVE) - 1, order="C")

    path, covariance = forecast_path(returns, weights)
    outcomes = held_returns(returns, weights, horizon)
    losses = tail(outcomes, path, weights, horizon, given.level)
    per_year = held.periods_per_year
    assets = pd.DataFrame(
        {
            "weight": weights,
            "volatility": np.sqrt(variances(covariance) * per_year),
            "risk_share": risk_shares(covariance, weights),
        },
        pd.Index(held.assets, name="asset"),
    ).sort_values("risk_share", ascending=False)
    worst = _worst_periods(held, weights, outcomes, horizon)
    return Risk(
        as_of=market.closes[-1],
        horizon=horizon,
        level=given.level,
        annual_volatility=float(np.sqrt(path[-1] * per_year)),
        assets=assets.assign(money=assets["weight"] * value) if value else assets,
        worst=worst.assign(money=worst["loss"] * value) if value else worst,
        value=value,
        **losses._asdict(),
    )


def _positions(market: Market, given: _RiskArguments) -> tuple[dict[str, float], float | None]:
    """The weights other than cash and zeros, in the market's order, and the wealth in money."""
    if (given.weights is None) == (given.holdings is None):
        raise InputError("Give either weights or holdings.")
    if given.capital is not None if given.weights is None else given.cash is not None:
        raise InputError("capital goes with weights, and cash with holdings.")
    weights, value = (
        _held(market, given) if given.weights is None else (_weights(market, given.weights), given.capital)
    )
    risky = {asset: weights[asset] for asset in market.assets if weights.get(asset)}
    if not risky:
        raise InputError("Nothing is held but cash, so there is no risk to measure.")
    return risky, value


def _weights(market: Market, given: Any) -> dict[str, float]:
    if isinstance(given, pd.Series) and given.index.has_duplicates:
        raise InputError(f"The weights name {given.index[given.index.duplicated()][0]} twice.")
    named = read_pairs(given, "Give weights by asset, as a Series, a dict or ASSET=WEIGHT,ASSET=WEIGHT")
    if unknown := sorted(named.keys() - {*market.assets, CASH}):
        raise unknown_choice("asset", unknown[0], market.assets)
    weights = {asset: _WEIGHT.checked(weight, f"The weight of {asset}") for asset, weight in named.items()}
    if (gross := sum(map(abs, weights.values()))) > MOST_LEVERAGE:
        raise InputError(
            f"The weights' sizes sum to {gross:g}. They are shares of wealth, as in 0.25 for 25%."
        )
    return weights


def _held(market: Market, given: _RiskArguments) -> tuple[dict[str, float], float]:
    """Holdings are valued at the last close. Their own prices serve where the market has only returns."""
    holdings = read_holdings(given.holdings, given.cash, market.assets, given.decimal)
    prices = (
        holdings.prices if market.quoted_prices is None else market.prices.ffill().iloc[-1].dropna().to_dict()
    )
    shares = {asset: count for asset, count in holdings.shares.items() if count}
    if unpriced := sorted(shares.keys() - prices.keys()):
        raise DataError(
            f"{market.name} has no price for {unpriced[0]}. Add prices to the holdings, or give weights."
        )
    money = {asset: count * prices[asset] for asset, count in shares.items()}
    value = sum(money.values()) + holdings.cash
    if not value > 0:
        raise InputError(f"The holdings and cash are worth {value:,.2f}, so there are no shares of wealth.")
    return {asset: amount / value for asset, amount in money.items()}, value


def _history(market: Market, assets: list[str], horizon: int) -> Market:
    """Of the assets held, so that no other column of the file moves the answer."""
    recent = pd.DataFrame(market.moves[-STALE:], columns=list(market.assets))[assets].ffill().iloc[-1]
    if len(gone := recent.index[~(recent > 0)]):
        raise DataError(
            f"{gone[0]} is worthless or has no price in the last {STALE} rows, so its risk is unknown. Leave it out."
        )
    held = market.select(assets)
    if len(held.periods) < (needed := max(WARM_UP, 2 * horizon)):
        raise DataError(
            f"A horizon of {horizon} needs {needed} periods of prices, and there are {len(held.periods)}."
        )
    if young := [str(asset) for asset, count in held.relatives.count().items() if count < WARM_UP]:
        logging.getLogger("driftwise").warning(
            "Too few prices to measure %s, so their risk leans on that of the other holdings.",
            ", ".join(young[:10]),
        )
    return held


def _worst_periods(held: Market, weights: Floats, outcomes: Floats, horizon: int) -> pd.DataFrame:
    """No two overlap."""
    left, starts = outcomes.copy(), list[int]()
    while len(starts) < WORST_SHOWN and left.min() < 0:
        starts.append(start := int(left.argmin()))
        left[max(start - horizon + 1, 0) : start + horizon] = 0
    first, listed = np.array(starts, dtype=int), np.logical_or.accumulate(held.moves > 0)
    return pd.DataFrame(
        {
            "start": held.closes[first],
            "end": held.closes[first + horizon],
            "loss": -outcomes[first],
            "priced": listed[first] @ np.abs(weights) / np.abs(weights).sum(),
        }
    )
