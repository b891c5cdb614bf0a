"""Prediction intervals from a forecaster's own past errors."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import stdtrit

from driftwise.arrays import Floats, Ints
from driftwise.forecasting.timing import with_later_bars


class _Blend(NamedTuple):
    """What the next errors' size is made of."""

    recent: float
    last: float
    fade: float  # the power of the bars ahead at which the last error's weight falls
    lasting: float = 0.1
    sell_off: float = 0.16  # a lone jump tends to be the end of the news, but two falls in a row are not


_DAILY = _Blend(recent=0.9, last=0.035, fade=1.0)
_INTRADAY = _Blend(recent=0.8, last=0.16, fade=0.3)  # news is digested in a day, which is many bars
_RECENT, _LASTING = 25, 250  # half-lives in bars
_TAILS = 6  # degrees of freedom of the errors' shape, until the past shows another
_SHAPE_PRIOR = 50  # past errors beyond the band at which their own quantile counts for half
_EVIDENCE = 2.5  # standard errors by which past errors must differ from the model to overrule it
_SLACK = 0.07  # the model's own error, which no length of history removes
_WARM_UP = 10


def half_widths(errors: Floats, places: Ints, level: float) -> Floats:
    """For each bar ahead, the half-width of the central interval that holds an error with chance `level`.

    `errors[t, h]` is the error of the forecast made at bar t for bar t + h + 1, or NaN if that is still to come.
    `places[t]` is that bar's place in its day.
    """
    first, horizon = errors[:-1, 0], errors.shape[1]
    pattern = _daily_pattern(first, with_later_bars(places, horizon)[1:])
    growth = np.sqrt(sliding_window_view(pattern[1:] ** 2, horizon).cumsum(1))  # √h, if all bars are alike
    sizes = (
        _volatilities(first / pattern[: len(first)], horizon, _INTRADAY if places.any() else _DAILY) * growth
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.abs(errors[_WARM_UP + 1 :]) / sizes[_WARM_UP:]
    ratios = np.where(np.isfinite(ratios), ratios, np.nan)
    correction = _correction(ratios)
    widths: Floats = sizes[-1] * correction * _quantile(ratios[:, 0] / correction[0], level, len(errors) - 1)
    return widths


def _daily_pattern(errors: Floats, places: Ints) -> Floats:
    """How large errors are at each of these places in the day. Those of `errors` come first."""
    parts = np.frexp(places)[1]  # the first bar, the second, the next two, the next four...
    sizes = np.minimum(np.abs(errors), 3 * np.quantile(np.abs(errors), 0.99))
    if not sizes.any():
        return np.ones(len(places))
    past, count = parts[: len(errors)], parts.max() + 1
    means = (np.bincount(past, sizes / sizes.mean(), count) + 2) / (np.bincount(past, minlength=count) + 2)
    pattern: Floats = means[parts]
    return pattern


def _volatilities(errors: Floats, horizon: int, blend: _Blend) -> Floats:
    """After each one-bar error, the expected size of such errors over each number of bars ahead."""
    # One jump says something of the next weeks and little of the next years, and a split says nothing.
    large = np.quantile(np.abs(errors), 0.9) or np.inf
    wide, narrow = errors.clip(-20 * large, 20 * large), errors.clip(-3 * large, 3 * large)
    recent = pd.Series(np.abs(wide)).ewm(halflife=_RECENT).mean().to_numpy()
    lasting = np.sqrt(2 / np.pi * pd.Series(narrow**2).ewm(halflife=_LASTING).mean().to_numpy())
    falls = np.maximum(-wide, 0)
    sell_off = np.sqrt(falls * np.append(0, falls[:-1]))
    usual = blend.recent * recent + blend.lasting * lasting + blend.sell_off * sell_off
    sizes: Floats = (
        usual[:, None] + blend.last * np.abs(wide)[:, None] / np.arange(1, horizon + 1) ** blend.fade
    )
    return sizes


def _correction(ratios: Floats) -> Floats:
    """For each bar ahead, the factor by which past errors have clearly differed from their expected size.

    The expected sizes grow as a random walk's. Around a trend, errors hardly grow at all.
    """
    ahead, counts = np.arange(1, ratios.shape[1] + 1), (~np.isnan(ratios)).sum(0)
    with np.errstate(divide="ignore", invalid="ignore"):
        excess = np.log(np.nansum(np.minimum(ratios, 6), axis=0) / counts)
        # Overlapping errors repeat one another.
        variance = 0.8 * (2 * ahead + 1 / ahead) / 3 / counts + _SLACK**2
        kept = excess * np.maximum(0, 1 - _EVIDENCE**2 * variance / excess**2)
    factors: Floats = np.exp(np.where(np.isfinite(kept), kept, 0))
    return factors


def _quantile(ratios: Floats, level: float, errors: int) -> float:
    """The quantile of an error's size over its mean size: Student's t, drawn toward the past errors' own."""
    freedom = _TAILS
    mean_size = math.sqrt(freedom / math.pi) * math.gamma((freedom - 1) / 2) / math.gamma(freedom / 2)
    # A volatility from few errors is itself in doubt.
    prior = stdtrit(freedom, (1 + level) / 2) / mean_size * (1 + 1.5 / errors)
    ratios = ratios[~np.isnan(ratios)]
    if not ratios.any():
        return float(prior)
    beyond = len(ratios) * min(level, 1 - level)
    own = np.quantile(ratios, level) / np.minimum(ratios, 6).mean()
    return float(prior + (own - prior) * beyond / (beyond + _SHAPE_PRIOR))
