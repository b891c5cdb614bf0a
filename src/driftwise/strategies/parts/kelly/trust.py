"""Two limits on the bet: the evidence that the forecasts work, and the lead that there is to lose."""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.strategy import Period
from driftwise.numerics.jit import compiled, kernel
from driftwise.numerics.simplex import dot, normalise, total
from driftwise.strategies.parts.kelly.delay import DEPTH, NOT_KEPT, slot_of, spacing
from driftwise.strategies.parts.kelly.rows import copy

DECAY, RECENT_DECAY = 1.0 - 1.0 / 1000.0, 1.0 - 1.0 / 250.0
CALIBRATION_PRECISION = 4.0  # of a prior under which forecasts come true in full


class Evidence(NamedTuple):
    sums: Floats  # decaying, of the periods' scores and of their squares
    recent: Floats  # sums that decay faster, of forecast × outcome and of forecast²
    hurdle: float


class Cushion(NamedTuple):
    log_lead: Floats  # one entry: wealth over that of equal weights that pay no fees
    last_holdings: Floats
    ordered: Floats  # what each order left, in the ring of `delay`
    floor: float


def empty_cushion(assets: int, floor: float) -> Cushion:
    return Cushion(np.zeros(1), np.zeros(assets), np.zeros((DEPTH, assets)), floor)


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


@compiled
def follow_lead(cushion: Cushion, period: Period) -> None:
    """Work the lead out from the holdings, since the rules of trading may have changed or dropped an order."""
    relatives, lag = period.relatives, period.lag
    placed, paid = np.empty(len(relatives)), 0.0
    for i in range(len(placed)):
        placed[i] = period.holdings[i] / relatives[i]
    if normalise(placed) > 0.0 and total(cushion.last_holdings) > 0.0:  # equal weights must be bought too
        for i in range(len(placed)):
            paid += period.fees[i] * abs(placed[i] - cushion.last_holdings[i])
    cushion.log_lead[0] -= paid
    copy(period.holdings, cushion.last_holdings)
    normalise(cushion.last_holdings)

    newest, held = slot_of(period.number - 1, lag), slot_of(period.number - 1 - lag, lag)
    if newest != NOT_KEPT:
        copy(placed, cushion.ordered[newest])
    if held != NOT_KEPT and total(cushion.ordered[held]) > 0.0:
        growth = dot(cushion.ordered[held], relatives) / total(cushion.ordered[held])
        cushion.log_lead[0] += spacing(lag) * math.log(growth * len(relatives) / total(relatives))


@kernel
def spare_share(cushion: Cushion) -> float:
    """The share of wealth that lies above the floor."""
    if cushion.floor == 0.0:
        return 1.0
    return max(1.0 - cushion.floor * math.exp(-cushion.log_lead[0]), 0.0)
