"""The accounting. Positions are shares of wealth, and what they leave of 1 is uninvested, or borrowed."""

from typing import NamedTuple

import numpy as np

from driftwise.arrays import Bools, Floats, Ints
from driftwise.engine import costs as formulas
from driftwise.engine.costs import Charges, Costs
from driftwise.numerics.jit import deferred, kernel, vectorised
from driftwise.numerics.simplex import total

update_rates = kernel(formulas.update_rates)
trade_charges = kernel(formulas.trade_charges)  # as fast as vectorised, and the same on every processor
holding_charges = vectorised(formulas.holding_charges)
delisting_loss = kernel(formulas.delisting_loss)

NO_CHARGES = Charges()
ROUNDING = 1e-12


class Ledger(NamedTuple):
    holdings: Floats
    unpriced: Ints  # periods since each asset had a price
    log_wealth: Floats  # one entry
    clock: Ints  # one entry: the periods that have closed


def empty_ledger(assets: int) -> Ledger:
    return Ledger(np.zeros(assets), np.zeros(assets, np.int64), np.zeros(1), np.zeros(1, np.int64))


@kernel
def paid(charges: Charges) -> float:
    result = 0.0
    for charge in charges:
        result += charge
    return result


@kernel
def settle(costs: Costs, held: Floats, target: Floats, free: float) -> tuple[float, Charges]:
    """The one routine that settles a trade: moving from `held` to k × `target`. Returns k and the charges.

    The charges come out of the `free` part of wealth, so k solves free·k = free − charges(k). That is convex, so
    Newton's method falls to it from 1. If the charges exceed all that is free, k is 0.
    """
    kept = 1.0
    while True:
        charges, slope = trade_charges(costs, held, target, kept)
        shortfall = paid(charges) - free * (1.0 - kept)
        lower = max(kept - shortfall / (free + slope), 0.0) if free + slope > 0.0 else 0.0
        if not (shortfall > 0.0 and lower < kept - 2e-16):
            return kept, charges
        kept = lower


@kernel
def trade(
    costs: Costs, holdings: Floats, tradable: Bools, held: Floats, target: Floats, free: float
) -> tuple[float, Charges]:
    """Move the tradable positions, `held`, to `target`. Returns the share of wealth traded, and the charges."""
    kept, charges = settle(costs, held, target, free)
    scale = 1.0 / (1.0 - paid(charges)) if paid(charges) < 1.0 else 0.0
    for i in range(len(target)):
        position = kept * target[i]
        held[i] = abs(position - held[i])
        holdings[i] = (position if tradable[i] else holdings[i]) * scale
    if costs.cash >= 0:
        held[costs.cash] = 0.0
    return total(held), charges


@kernel
def revalue(holdings: Floats, moves: Floats, charge: float) -> float:
    """Apply price moves, of which NaN is none, and take `charge` from cash. Returns the growth of wealth."""
    uninvested = 1.0 - total(holdings)
    for i in range(len(moves)):
        holdings[i] *= moves[i] if moves[i] >= 0.0 else 1.0
    # Rounding must not pass for uninvested wealth: it would survive a total loss.
    growth = max(total(holdings) + (uninvested if abs(uninvested) > ROUNDING else 0.0) - charge, 0.0)
    scale = 1.0 / growth if growth > 0.0 else 0.0
    for i in range(len(moves)):
        holdings[i] *= scale
    return growth


@kernel
def count_unpriced(unpriced: Ints, moves: Floats) -> int:
    """Returns how many assets have no price now, or one of zero."""
    count = 0
    for i in range(len(moves)):
        count += not moves[i] > 0.0
        unpriced[i] = 0 if moves[i] > 0.0 else unpriced[i] + 1
    return count


@deferred
def delist(
    costs: Costs, holdings: Floats, unpriced: Ints, moves: Floats, after: int, sold: Floats
) -> tuple[float, bool]:
    """Close the positions that have had no price for too long, and drop those whose price is zero.

    Each one's share of wealth goes to `sold`, which is NaN for the others.
    Returns the share of wealth that survives, and whether any asset has left.
    """
    lost, any_left = 0.0, False
    for i in range(len(moves)):
        if moves[i] == 0.0:
            unpriced[i] = max(unpriced[i], after)
        sold[i] = np.nan
        if unpriced[i] == after:
            any_left = True
            sold[i] = holdings[i]
            lost += delisting_loss(costs, i, holdings[i])
            holdings[i] = 0.0
    survives = 1.0 - lost if lost < 1.0 - ROUNDING else 0.0
    for i in range(len(moves)):
        holdings[i] = holdings[i] / survives if survives > 0.0 else 0.0
    return survives, any_left
