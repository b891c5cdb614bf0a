"""Figures that describe a result. One that is undefined, such as a flat market's Sharpe ratio, is NaN."""

import math
from typing import TYPE_CHECKING

import numpy as np

from driftwise.arrays import Floats
from driftwise.backtesting.break_even import break_even_fee

if TYPE_CHECKING:
    from driftwise.backtesting.result import Result

ROUNDING = 1e-13  # a return or a spread of returns below this is only the noise of arithmetic
METRICS = (
    *("wealth", "annual_growth", "volatility", "sharpe", "sortino", "calmar", "max_drawdown"),
    *("turnover", "break_even_fee", "regret", "alpha", "beta", "alpha_t", "alpha_p"),
)


@np.errstate(all="ignore")
def summarise(result: "Result") -> dict[str, float]:
    """The value of each of METRICS."""
    record, year = result.record, result.periods_per_year
    periods = len(record.log_growth)
    excess = result.excess_returns
    mean = excess.sum() / periods
    centred, losses = excess - mean, np.minimum(excess, 0.0)
    spread = _denoised(np.sqrt(np.square(centred).sum() / (periods - 1)))
    downside = _denoised(np.sqrt(np.square(losses).sum() / periods))
    growth = np.expm1(result.log_wealth * year / periods)
    drawdown = _denoised(-np.expm1(log_drawdowns(record.log_growth).min()))
    alpha, beta, alpha_t, alpha_p = _regress(excess, result.buy_and_hold.excess_returns)
    figures = (
        result.wealth,
        growth,
        spread * math.sqrt(year),
        _ratio(mean, spread) * math.sqrt(year),
        _ratio(mean, downside) * math.sqrt(year),
        _ratio(growth, drawdown),
        drawdown,
        record.turnover.sum() / periods,
        break_even_fee(result),
        result.benchmark("bcrp").log_wealth - result.log_wealth,
        *(alpha * year, beta, alpha_t, alpha_p),
    )
    return dict(zip(METRICS, map(float, figures), strict=True))


def simple_returns(log_growth: Floats) -> Floats:
    """Each period's return. It is 0 once everything is lost."""
    returns = np.expm1(log_growth)
    worst = log_growth.argmin()
    if log_growth[worst] == -np.inf:
        returns[worst + 1 :] = 0.0
    return returns


def log_drawdowns(log_growth: Floats) -> Floats:
    """The logarithm of wealth over its highest earlier value, the starting wealth included."""
    path = log_growth.cumsum()
    return np.asarray(path - np.maximum.accumulate(np.maximum(path, 0.0)))


def _regress(returns: Floats, market: Floats) -> tuple[float, float, float, float]:
    """Least-squares intercept and slope, and the t statistic and one-sided p-value of the intercept."""
    from scipy.special import stdtr

    periods = len(returns)
    mean, market_mean = returns.sum() / periods, market.sum() / periods
    centred = market - market_mean
    squares = np.square(centred).sum()
    if not ROUNDING**2 * periods < squares < np.inf:
        return math.nan, math.nan, math.nan, math.nan
    beta = (centred * returns).sum() / squares
    alpha = _denoised(mean - beta * market_mean)
    residuals = returns - mean - beta * centred
    noise = _denoised(np.sqrt(np.square(residuals).sum() / (periods - 2))) if periods > 2 else math.nan
    t = _ratio(alpha, noise * np.sqrt(1 / periods + market_mean**2 / squares))
    return alpha, beta, t, stdtr(periods - 2, -t)


def _denoised(value: float) -> float:
    return 0.0 if abs(value) < ROUNDING else value


def _ratio(reward: float, risk: float) -> float:
    return reward / risk if 0.0 < risk < math.inf else math.nan
