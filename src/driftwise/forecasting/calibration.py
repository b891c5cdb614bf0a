"""From scales to bands that hold their level, by what past bands missed.

Everything is learnt on each side apart, which gives skew, and from all assets together.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from driftwise.arrays import Floats
from driftwise.forecasting.scales import MEAN_SIZE
from driftwise.forecasting.trend import REACH
from driftwise.numerics.jit import kernel

BELOW, ABOVE = SIDES = range(2)
_ALARM_LEVEL, _ALARM_QUANTILE = (
    0.9,
    1.6,
)  # the band whose misses widen all the others, and its width in scales
_TAILS = np.linspace(4.0, 5.5, REACH)[:, None]  # Student's degrees of freedom by bars ahead, to start from
_PRIOR_BARS, _MOST_BARS = 200, 700  # the weight of that start, and the longest memory of a quantile
_HALF_A_MARKET = 3  # this many assets say half as much as very many, since they move together
_ALARM_GAIN, _ALARM_KEPT = 0.3, 0.5 ** (1 / 5)
_CHANCE_ALARM = 0.1  # what an ordinary week may raise, and which widens nothing

_RECORD_BARS = 200  # the memory of an asset's own record
_EVIDENCE = 2.5  # standard errors by which that must differ from the scales to overrule them
_SLACK = 0.07  # the scales' own error, which no length of history removes
_AHEAD = np.arange(1, REACH + 1)
_RECORD_VARIANCE = 0.6 * (2 * _AHEAD + 1 / _AHEAD) / 3  # of one error's size, as overlapping ones repeat it


class Calibration(NamedTuple):
    tails: Floats  # by level, the alarm's first: the chance of a miss on one side
    quantiles: Floats  # bars ahead by levels by sides, in scales
    steps: Floats  # bars ahead by levels: the change in a log quantile that moves that chance by 1
    misses: Floats  # of the present bar, shaped like the quantiles
    weight: Floats  # one entry: the bars behind the quantiles
    alarm: Floats  # by side, the log of the factor that recent misses ask for
    records: Floats  # assets by bars ahead: the mean size of errors over that expected
    corrections: Floats  # the factors that those clearly call for


def start_calibration(assets: int, levels: Sequence[float]) -> Calibration:
    tails = (1 - np.array([_ALARM_LEVEL, *levels])) / 2
    student = -stdtrit(_TAILS, tails)
    quantiles = np.repeat((_ALARM_QUANTILE * student / student[:, :1])[..., None], len(SIDES), axis=-1)
    return Calibration(
        tails=tails,
        quantiles=quantiles,
        steps=1 / np.maximum((tails - stdtr(_TAILS, -1.01 * student)) / 0.01, 0.02),
        misses=np.zeros(quantiles.shape),
        weight=np.full(1, float(_PRIOR_BARS)),
        alarm=np.zeros(len(SIDES)),
        records=np.ones((assets, REACH)),
        corrections=np.ones((assets, REACH)),
    )


@kernel
def count_misses(calibration: Calibration, errors: Floats) -> None:
    """Count one asset's errors that have just become known, by bars ahead, in the scales that its bands had."""
    quantiles, misses = calibration.quantiles, calibration.misses
    for h in range(REACH):
        side = BELOW if errors[h] < 0 else ABOVE
        for level in range(quantiles.shape[1]):
            misses[h, level, side] += abs(errors[h]) > quantiles[h, level, side]


@kernel
def recalibrate(calibration: Calibration, assets: int) -> None:
    """Once a bar's misses are counted for this many assets: move each quantile slowly, and the alarm fast."""
    tails, quantiles, steps, misses, weight, alarm, _, _ = calibration
    say = assets / (assets + _HALF_A_MARKET)
    weight[0] = min(weight[0] + say, _MOST_BARS)
    rate, share = say / weight[0], 1 / assets
    for side in (BELOW, ABOVE):
        alarm[side] *= _ALARM_KEPT
        for h in range(REACH):
            alarm[side] += _ALARM_GAIN * say * (share * misses[h, 0, side] - tails[0]) / REACH
            for level in range(len(tails)):
                excess = share * misses[h, level, side] - tails[level]
                quantiles[h, level, side] *= 1 + rate * steps[h, level] * excess
                misses[h, level, side] = 0.0


@kernel
def alarm_factor(calibration: Calibration, side: int) -> float:
    return math.exp(max(calibration.alarm[side] - _CHANCE_ALARM, 0.0))


@kernel
def keep_record(calibration: Calibration, i: int, errors: Floats, count: int) -> None:
    """Take asset i's errors in plain scales, which spread as a random walk's. Around a trend they hardly do."""
    records, corrections = calibration.records, calibration.corrections
    rate = max(2 / (count + 1), 1 / _RECORD_BARS)  # so that errors from before a trend was trusted fade soon
    for h in range(REACH):
        record = records[i, h] + rate * (min(abs(errors[h]) / MEAN_SIZE, 6.0) - records[i, h])
        records[i, h], corrections[i, h] = record, 1.0
        noise = _EVIDENCE**2 * (_RECORD_VARIANCE[h] * rate + _SLACK**2)
        if (record - 1) ** 2 > noise * record > 0:  # which bounds the squared log, and costs less
            excess = math.log(record)
            corrections[i, h] = math.exp(excess * max(0.0, 1 - (noise / excess**2) ** 2))
