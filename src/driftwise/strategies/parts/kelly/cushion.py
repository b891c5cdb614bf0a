"""The lead over equal weights. Only the wealth above a floor, a share of theirs, is put at risk."""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.loop import LARGEST_MOVE
from driftwise.engine.strategy import Period
from driftwise.numerics.jit import compiled, kernel
from driftwise.numerics.simplex import dot, normalise, total
from driftwise.strategies.parts.kelly.delay import DEPTH, NOT_KEPT, slot_of, spacing
from driftwise.strategies.parts.kelly.rows import copy

WORTHLESS = 1.0 / LARGEST_MOVE


class Cushion(NamedTuple):
    log_lead: Floats  # one entry: wealth over that of equal weights that pay no fees
    last_holdings: Floats
    ordered: Floats  # what each order left, in the ring of `delay`
    floor: float


def empty_cushion(assets: int, floor: float) -> Cushion:
    return Cushion(np.zeros(1), np.zeros(assets), np.zeros((DEPTH, assets)), floor)


@compiled
def _before_the_moves(period: Period, wanted: Floats) -> Floats:
    """The portfolio that the last order left. A total loss leaves no trace, so there the order is believed."""
    placed, lost = np.zeros(len(wanted)), 0.0
    for i in range(len(placed)):
        if period.relatives[i] > WORTHLESS:
            placed[i] = period.holdings[i] / period.relatives[i]
        else:
            lost += wanted[i]
    if normalise(placed) > 0.0:
        for i in range(len(placed)):
            placed[i] = placed[i] * max(1.0 - lost, 0.0) if period.relatives[i] > WORTHLESS else wanted[i]
    return placed


@compiled
def follow_lead(cushion: Cushion, period: Period, wanted: Floats) -> None:
    """Work the lead out from the holdings, since the rules of trading may have changed or dropped an order."""
    relatives, lag, placed = period.relatives, period.lag, _before_the_moves(period, wanted)
    if total(cushion.last_holdings) > 0.0:  # the first purchase is no bet: equal weights must be bought too
        for i in range(len(placed)):
            cushion.log_lead[0] -= period.fees[i] * abs(placed[i] - cushion.last_holdings[i])
    copy(period.holdings, cushion.last_holdings)
    normalise(cushion.last_holdings)

    newest, held = slot_of(period.age - 1, lag), slot_of(period.age - 1 - lag, lag)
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
