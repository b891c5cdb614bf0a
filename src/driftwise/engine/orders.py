"""From a strategy's weights to the portfolio that is traded: the lag, halts, limits and the band."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftwise.arrays import Bools, Floats
from driftwise.engine.limits import DUST, Limits, breaks, keep_limits
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import normalise, total

GRACE = 5  # closes for which a rebalance waits for an asset that has no price


class Queue(NamedTuple):
    """Orders that wait out the lag: a ring of lag + 1 rows, in which close t owns row t mod (lag + 1)."""

    targets: Floats
    bases: Floats  # the holdings that a target was a change to
    illiquidity: Floats  # as known when it was chosen
    placed: Bools
    unplaced: Bools  # one entry: whether the newest target still waits for a close that is due
    overdue: NDArray[np.int8]  # by asset: for how many more closes a blocked rebalance waits for it
    from_holdings: bool
    as_given: bool


def empty_queue(lag: int, assets: int, from_holdings: bool, as_given: bool) -> Queue:
    targets, bases, illiquidity = (np.zeros((lag + 1, assets)) for _ in range(3))
    flags = np.zeros(lag + 1, np.bool_), np.zeros(1, np.bool_)
    return Queue(targets, bases, illiquidity, *flags, np.zeros(assets, np.int8), from_holdings, as_given)


@kernel
def copy_weights(weights: Floats, short: bool, target: Floats) -> bool:
    """Copy `weights` to `target`. False if they are not finite, or are negative without `short`."""
    faults, least = 0, -math.inf if short else 0.0
    for i in range(len(target)):
        faults += not (weights[i] >= least - 1e-9) & (abs(weights[i]) < math.inf)
        target[i] = max(weights[i], least)
    return faults == 0


@kernel
def any_short(weights: Floats) -> bool:
    count = 0
    for i in range(len(weights)):
        count += weights[i] < 0.0
    return count > 0


@kernel
def is_no_order(weights: Floats) -> bool:
    """How weights that are taken as given say that there is nothing new."""
    count = 0
    for i in range(len(weights)):
        count += math.isnan(weights[i])
    return count == len(weights)


@kernel
def place(queue: Queue, row: int, weights: Floats, short: bool, due: bool) -> bool:
    """Put `weights` in their row, as an order if one is `due`. False if they are no portfolio."""
    target = queue.targets[row]
    if queue.as_given and is_no_order(weights):
        copy_weights(queue.targets[row - 1], True, target)
    elif not copy_weights(weights, short, target):
        return False
    elif queue.as_given or (short and any_short(target)):
        queue.unplaced[0] = True
    else:
        size = total(target)
        queue.unplaced[0] = size > 0.0
        if abs(size - 1.0) > DUST:
            normalise(target)
    queue.placed[row] = due and queue.unplaced[0]
    queue.unplaced[0] &= not due
    return True


@kernel
def apply_order(queue: Queue, row: int, holdings: Floats, result: Floats) -> None:
    """What an order asks for, given what is held when it fills. A sale of everything stays one."""
    target, basis = queue.targets[row], queue.bases[row]
    if not queue.from_holdings:
        for i in range(len(target)):
            result[i] = target[i]
        return
    for i in range(len(target)):
        moved = target[i] + (holdings[i] - basis[i])
        result[i] = moved if (target[i] != 0.0) & ((moved > 0.0) == (target[i] > 0.0)) else 0.0


@kernel
def stays_due(queue: Queue, placed: bool, order: Floats, holdings: Floats, tradable: Bools) -> bool:
    """Whether an earlier rebalance still waits for an asset. Notes those that this one will wait for."""
    overdue, waiting = queue.overdue, False
    for i in range(len(order)):
        waiting |= overdue[i] > 0
    for i in range(len(order) if waiting or not _all(tradable) else 0):
        blocked = (not tradable[i]) & ((order[i] != 0.0) | (holdings[i] != 0.0))
        overdue[i] = (GRACE if placed else max(overdue[i] - 1, 0)) if blocked else 0
    return waiting


@kernel
def make_feasible(
    limits: Limits, cash: int, as_given: bool, order: Floats, holdings: Floats, tradable: Bools
) -> float:
    """Turn `order` into shares of wealth, 0 where untradable. Returns the wealth that pays, or 0 for no trade.

    Weights are scaled to fill what halted positions leave, unless they are taken as given or sell short.
    """
    as_given = as_given or (limits.short and any_short(order))
    free = 1.0 - _set_untradable(order, tradable, holdings, 0.0)
    if not as_given:
        wanted = total(order)
        if not (wanted > 1e-300 and free > DUST):
            return 0.0
        scale = free / wanted
        for i in range(len(order)):
            order[i] *= scale
    if as_given or limits.binding:
        if as_given and cash >= 0:
            order[cash] = 0.0
        _set_untradable(order, tradable, holdings, 1.0)
        keep_limits(limits, order, tradable, cash)
        if cash >= 0 and abs(1.0 - total(order)) > DUST:
            order[cash] += 1.0 - total(order)
        _set_untradable(order, tradable, holdings, 0.0)
    return 1.0 if as_given else free


@kernel
def worth_trading(
    limits: Limits, cash: int, band: float, order: Floats, holdings: Floats, tradable: Bools
) -> bool:
    """The band keeps no first purchase waiting, and excuses no broken limit."""
    if _any_further(max(band, DUST), order, holdings, tradable):
        return True
    excused = band == 0.0 or not (total(holdings) == 0.0 or breaks(limits, holdings, tradable, cash))
    return not excused and _any_further(DUST, order, holdings, tradable)


@kernel
def _any_further(distance: float, order: Floats, holdings: Floats, tradable: Bools) -> bool:
    for i in range(len(order)):  # noqa: SIM110
        if tradable[i] and abs(order[i] - holdings[i]) > distance:
            return True
    return False


@kernel
def _all(tradable: Bools) -> bool:
    result = True
    for i in range(len(tradable)):
        result &= tradable[i]
    return result


@kernel
def _set_untradable(order: Floats, tradable: Bools, holdings: Floats, share: float) -> float:
    """Set their entries to this share of what is held. Returns what is held."""
    held = 0.0
    for i in range(0 if _all(tradable) else len(order)):
        if not tradable[i]:
            order[i] = share * holdings[i]
            held += holdings[i]
    return held
