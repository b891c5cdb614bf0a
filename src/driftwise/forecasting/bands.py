"""Prediction intervals from a forecaster's own past errors."""

import math

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from driftwise.arrays import Floats

_RECENT, _LASTING = 8, 250  # half-lives in bars
_RECENT_SHARE, _FADE = 0.72, 0.15  # of the volatility one bar ahead, and the power at which that falls
_TILT = 1 / 3  # a fall raises volatility twice as much as a rise
_EXTRA_BARS = 0.35  # of variance: the nearest bars have the heaviest tails
_TAILS = 6  # degrees of freedom of the errors' shape, until the past shows another
_SHAPE_PRIOR = 50  # past errors beyond the band at which their own quantile counts for half
_EVIDENCE = 2.5  # standard errors by which past errors must differ from the model to overrule it
_SLACK = 0.07  # the model's own error, which no length of history removes
_WARM_UP = 10


def half_widths(errors: Floats, level: float) -> Floats:
    """For each bar ahead, the half-width of the central interval that holds an error with chance `level`.

    `errors[t, h]` is the error of the forecast made at bar t for bar t + h + 1, or NaN if that is still to come.
    """
    sizes = _expected_sizes(errors[:-1, 0], errors.shape[1])
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.abs(errors[_WARM_UP + 1 :]) / sizes[_WARM_UP:]
    ratios = np.where(np.isfinite(ratios), ratios, np.nan)
    correction = _correction(ratios)
    widths: Floats = sizes[-1] * correction * _quantile(ratios[:, 0] / correction[0], level, len(errors) - 1)
    return widths


def _expected_sizes(errors: Floats, horizon: int) -> Floats:
    """After each one-bar error, the expected size of the errors at each bar ahead."""
    # One jump says something of the next weeks and little of the next years, and a split says nothing.
    large = np.quantile(np.abs(errors), 0.9) or np.inf
    wide, narrow = errors.clip(-20 * large, 20 * large), errors.clip(-3 * large, 3 * large)
    recent = pd.Series(np.abs(wide) - _TILT * wide).ewm(halflife=_RECENT).mean().to_numpy()
    lasting = np.sqrt(2 / np.pi * pd.Series(narrow**2).ewm(halflife=_LASTING).mean().to_numpy())
    ahead = np.arange(1, horizon + 1)
    share = _RECENT_SHARE * ahead**-_FADE
    return (np.outer(recent, share) + np.outer(lasting, 1 - share)) * np.sqrt(ahead + _EXTRA_BARS)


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
