"""The record of the forecasts on periods that the model had not seen, and how far it lets them be believed."""

import math
from typing import NamedTuple

from driftwise.arrays import Floats
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import dot

DECAY, RECENT_DECAY = 1.0 - 1.0 / 1000.0, 1.0 - 1.0 / 250.0
CALIBRATION_PRECISION = 4.0  # of a prior under which forecasts come true in full


class Evidence(NamedTuple):
    sums: Floats  # decaying, of the periods' scores and of their squares
    recent: Floats  # sums that decay faster, of forecast × outcome and of forecast²
    hurdle: float


@kernel
def score(evidence: Evidence, forecasts: Floats, outcomes: Floats) -> None:
    """A period is one observation, however many assets it has, since their errors are not independent."""
    product, square = dot(forecasts, outcomes), dot(forecasts, forecasts)
    evidence.recent[0] = RECENT_DECAY * evidence.recent[0] + product
    evidence.recent[1] = RECENT_DECAY * evidence.recent[1] + square
    gain = product / math.sqrt(square) if square > 1e-24 else 0.0
    evidence.sums[0] = DECAY * evidence.sums[0] + gain
    evidence.sums[1] = DECAY * DECAY * evidence.sums[1] + gain * gain


@kernel
def t_statistic(evidence: Evidence) -> float:
    return evidence.sums[0] / math.sqrt(evidence.sums[1]) if evidence.sums[1] > 0.0 else 0.0


@kernel
def calibration(evidence: Evidence) -> float:
    """The share of recent forecasts that came true. It falls within months when an edge dies."""
    slope = (evidence.recent[0] + CALIBRATION_PRECISION) / (evidence.recent[1] + CALIBRATION_PRECISION)
    return float(min(max(slope, 0.0), 1.0))


@kernel
def trust(evidence: Evidence) -> float:
    """0 up to the hurdle, and nearer to 1 the further it is cleared."""
    statistic = t_statistic(evidence)
    if evidence.hurdle == 0.0:
        return 1.0
    return 1.0 - (evidence.hurdle / statistic) ** 2 if statistic > evidence.hurdle else 0.0
