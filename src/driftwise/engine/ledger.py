"""The one accounting routine. Positions are shares of wealth, and what they leave of 1 is uninvested."""

from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.numerics.jit import kernel, vectorised
from driftwise.numerics.simplex import total


class Ledger(NamedTuple):
    holdings: Floats
    silence: Ints  # periods since each asset had a price
    log_wealth: Floats  # one entry
    clock: Ints  # one entry: the periods that have closed


def empty_ledger(assets: int) -> Ledger:
    return Ledger(
        np.zeros(assets), np.zeros(assets, dtype=np.int64), np.zeros(1), np.zeros(1, dtype=np.int64)
    )


@vectorised
def wealth_after_fees(holdings: Floats, silence: Ints, target: Floats, free: float, fees: Floats) -> float:
    """Solve s = free − Σ fee·|holding − s·target|. It is piecewise linear, so Newton's method ends exactly."""
    share = free
    for _ in range(len(target) + 2):
        constant, slope = 0.0, 0.0
        for i in range(len(target)):
            fee = fees[i] if silence[i] == 0 else 0.0
            signed_fee = fee if share * target[i] > holdings[i] else -fee
            constant += signed_fee * holdings[i]
            slope += signed_fee * target[i]
        solution = (free + constant) / (1.0 + slope)
        if solution >= share:
            break
        share = solution
    return share


@kernel
def trade(
    holdings: Floats, silence: Ints, target: Floats, free: float, fees: Floats, cash: int
) -> tuple[float, float]:
    """Split the `free` part of wealth as `target` says. Returns the shares of wealth traded and paid in fees."""
    share = wealth_after_fees(holdings, silence, target, free, fees)
    paid = free - share
    scale = 1.0 / (1.0 - paid)
    traded = 0.0
    for i in range(len(target)):
        position = share * target[i] if silence[i] == 0 else holdings[i]
        traded += abs(position - holdings[i]) if i != cash else 0.0
        holdings[i] = position * scale
    return traded, paid


@kernel
def revalue(holdings: Floats, silence: Ints, moves: Floats) -> tuple[float, bool]:
    """Apply a period's price moves. Returns the growth of wealth, and whether any price was missing or zero."""
    invested, troubled = total(holdings), 0
    for i in range(len(moves)):
        quoted = moves[i] >= 0.0
        troubled += not moves[i] > 0.0
        silence[i] = 0 if moves[i] > 0.0 else silence[i] + 1
        holdings[i] *= moves[i] if quoted else 1.0
    worth = total(holdings)
    # Rounding must not pass for uninvested wealth: it would survive a total loss.
    growth = worth if invested > 1.0 - 1e-12 else worth + (1.0 - invested)
    scale = 1.0 / growth if growth > 0.0 else 0.0
    for i in range(len(moves)):
        holdings[i] *= scale
    return growth, troubled > 0


@kernel
def delist(
    holdings: Floats, silence: Ints, moves: Floats, fees: Floats, after: int, haircut: float, sold: Floats
) -> tuple[float, bool]:
    """Sell the assets that have been silent for too long, and drop those whose price is zero.

    Each one's share of wealth goes to `sold`, which is NaN for the others.
    Returns the share of wealth that survives, and whether any asset has left.
    """
    lost, any_left = 0.0, False
    for i in range(len(moves)):
        if moves[i] == 0.0:
            silence[i] = max(silence[i], after)
        sold[i] = np.nan
        if silence[i] == after:
            any_left = True
            sold[i] = holdings[i]
            lost += holdings[i] * (1.0 - (1.0 - haircut) * (1.0 - fees[i]))
            holdings[i] = 0.0
    if lost > 1.0 - 1e-12:
        lost = 1.0
    for i in range(len(moves)):
        holdings[i] = holdings[i] / (1.0 - lost) if lost < 1.0 else 0.0
    return 1.0 - lost, any_left
