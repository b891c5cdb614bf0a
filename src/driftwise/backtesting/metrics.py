"""Figures that describe a result. One that is undefined, such as a flat market's Sharpe ratio, is NaN."""

import math

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.costs import Charges
from driftwise.engine.trader import Record

ROUNDING = 1e-13  # a return or a spread of returns below this is only the noise of arithmetic
COSTS = tuple(f"cost_{kind}" for kind in Charges._fields)
METRICS = (
    *("wealth", "annual_growth", "volatility", "sharpe", "sortino", "calmar", "max_drawdown"),
    *("turnover", "break_even_fee", "regret", "alpha", "beta", "alpha_t", "alpha_p"),
    *("tracking_error", "information_ratio", "in_cash", *COSTS, "capacity"),
)


@np.errstate(all="ignore")
def performance(record: Record, excess: Floats, benchmark: Floats, year: float) -> dict[str, float]:
    """The METRICS that need only the record, and its and the benchmark's returns over the risk-free rate."""
    periods = len(excess)
    mean, spread = _moments(excess)
    active, tracking = _moments(excess - benchmark)
    downside = _denoised(np.sqrt(np.square(np.minimum(excess, 0.0)).sum() / periods))
    growth = np.expm1(record.log_growth.sum() * year / periods)
    drawdown = _denoised(-np.expm1(log_drawdowns(record.log_growth).min()))
    alpha, beta, alpha_t, alpha_p = _regress(excess, benchmark)
    return {
        "annual_growth": growth,
        "volatility": spread * math.sqrt(year),
        "sharpe": _ratio(mean, spread) * math.sqrt(year),
        "sortino": _ratio(mean, downside) * math.sqrt(year),
        "calmar": _ratio(growth, drawdown),
        "max_drawdown": drawdown,
        "turnover": record.turnover.sum() / periods,
        "alpha": alpha * year,
        "beta": beta,
        "alpha_t": alpha_t,
        "alpha_p": alpha_p,
        "tracking_error": tracking * math.sqrt(year),
        "information_ratio": _ratio(active, tracking) * math.sqrt(year),
        **{key: paid.sum() * year / periods for key, paid in zip(COSTS, record.charges, strict=True)},
    }


def _moments(returns: Floats) -> tuple[float, float]:
    mean = returns.sum() / len(returns)
    return mean, _denoised(np.sqrt(np.square(returns - mean).sum() / (len(returns) - 1)))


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
