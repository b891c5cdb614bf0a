"""How much a portfolio may lose over a horizon, by filtered historical simulation.

Each past outcome of today's weights is divided by the volatility that was forecast for it, and multiplied by
today's forecast. Student's t stands in for the history that is lacking.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from driftwise.arrays import Floats
from driftwise.covariance.factor_form import FactorForm, portfolio_variance
from driftwise.covariance.model import WARM_UP, start_risk, update_risk

PERSISTENCE = 0.975  # of a variance's distance from its usual level, from one period to the next
USUAL_HALF_LIFE = 500
FREEDOM, PRIOR_OUTCOMES = 5, 100  # of Student's t, and how many independent outcomes it counts for
WILDEST = 15.0  # in volatilities; a stale price that wakes up is no guide

EDGES = np.r_[
    0.0, np.geomspace(1e-8, 1.0, 4000)
]  # of slices of probability, which are finest among the losses
PRIOR = stdtrit(FREEDOM, (EDGES[1:] + EDGES[:-1]) / 2) * np.sqrt(1 - 2 / FREEDOM)


class Tail(NamedTuple):
    volatility: float
    value_at_risk: float
    expected_shortfall: float


def forecast_path(returns: Floats, weights: Floats) -> tuple[Floats, FactorForm]:
    """The variance forecast at each close for the weights that then had prices, and the last covariance."""
    state, variances = start_risk(len(weights)), np.empty(len(returns) + 1)
    covariance = state.covariance
    for period, row in enumerate(returns):
        variances[period] = portfolio_variance(covariance, np.where(np.isnan(row), 0.0, weights))
        update_risk(state, row)
    variances[-1] = portfolio_variance(covariance, weights)
    return variances, covariance


def held_returns(returns: Floats, weights: Floats, horizon: int) -> Floats:
    """Of buying the weights at each close and holding them for the horizon. An asset with no price stands still."""
    growth = np.log1p(np.nan_to_num(returns).clip(-1 + 1e-15)).cumsum(axis=0)
    growth = np.vstack([np.zeros(len(weights)), growth])
    return np.asarray(np.expm1(growth[horizon:] - growth[:-horizon]) @ weights)


def tail(outcomes: Floats, variances: Floats, weights: Floats, horizon: int, level: float) -> Tail:
    """From `held_returns` and `forecast_path`."""
    priced = pd.Series(variances).where(variances > 0)
    usual = priced.ewm(halflife=USUAL_HALF_LIFE).mean().to_numpy()
    lasting = (1 - PERSISTENCE**horizon) / (1 - PERSISTENCE)
    volatilities = np.sqrt(lasting * priced.to_numpy() + (horizon - lasting) * usual)

    # Long positions cannot lose more than their value, so their outcomes are scaled as logarithms.
    value = weights.sum() if (weights >= 0).all() else None
    if value:
        outcomes = value * np.log1p((outcomes / value).clip(-1 + 1e-15))
    past = (outcomes / volatilities[: len(outcomes)])[WARM_UP:]
    past = past[~np.isnan(past)].clip(-WILDEST, WILDEST)
    past -= (1 - 1 / horizon) * past.mean() if len(past) else 0.0  # a long drift is no promise

    moves = np.r_[past, PRIOR] * volatilities[-1]
    chances = np.r_[np.full(len(past), 1 / horizon), PRIOR_OUTCOMES * np.diff(EDGES)]
    order = moves.argsort()
    losses = -(value * np.expm1(moves[order] / value) if value else moves[order])
    reached = np.minimum(chances[order].cumsum() / chances.sum(), 1 - level)
    shortfall = np.diff(reached, prepend=0.0) @ losses / (1 - level)
    return Tail(float(volatilities[-1]), float(losses[reached.argmax()]), float(shortfall))
