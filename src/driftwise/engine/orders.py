"""From a strategy's weights to the portfolio that is traded: the lag, halts, the limit and the band."""

from typing import NamedTuple

import numpy as np

from driftwise.arrays import Bools, Floats, Ints
from driftwise.numerics.jit import kernel, vectorised
from driftwise.numerics.simplex import total

DUST = 1e-13  # a difference in weight that is only rounding


class Queue(NamedTuple):
    """Orders that wait out the lag: a ring of lag + 1 rows, in which close t owns row t mod (lag + 1)."""

    targets: Floats
    bases: Floats  # the holdings that a target was a change to
    placed: Bools


def empty_queue(lag: int, assets: int) -> Queue:
    return Queue(np.zeros((lag + 1, assets)), np.zeros((lag + 1, assets)), np.zeros(lag + 1, dtype=np.bool_))


@kernel
def copy_portfolio(weights: Floats, target: Floats) -> bool:
    """Copy `weights` to `target`. False if they are not finite and non-negative."""
    faults = 0
    for i in range(len(target)):
        faults += not (weights[i] >= -1e-9) & (weights[i] < np.inf)
        target[i] = max(weights[i], 0.0)
    return faults == 0


@kernel
def apply_order(target: Floats, basis: Floats, holdings: Floats, from_holdings: bool, result: Floats) -> None:
    """What an order asks for, given what is held when it fills. A sale of everything stays one."""
    for i in range(len(target)):
        drift = holdings[i] - basis[i] if from_holdings and target[i] > 0.0 else 0.0
        result[i] = max(target[i] + drift, 0.0)


@kernel
def expect_holdings(
    queue: Queue, clock: int, holdings: Floats, from_holdings: bool, expected: Floats
) -> None:
    """What will be held once the orders placed before close `clock` have filled, if prices stand still."""
    for i in range(len(holdings)):
        expected[i] = holdings[i]
    rows = len(queue.placed)
    for later in range(clock + 1, clock + rows):
        row = later % rows
        if queue.placed[row]:
            apply_order(queue.targets[row], queue.bases[row], expected, from_holdings, expected)


@kernel
def make_feasible(target: Floats, holdings: Floats, silence: Ints, limits: Floats, band: float) -> float:
    """Turn `target` into shares of the wealth that is free to trade, and return that wealth.

    Halted positions stay as they are. The answer is 0 where there is nothing to trade.
    """
    for i in range(len(target)):
        target[i] = target[i] if silence[i] == 0 else 0.0
    free, wanted = 1.0 - _halted_share(holdings, silence), total(target)
    if not (wanted > 1e-300 and free > DUST):
        return 0.0
    scale = 1.0 / wanted
    over = 0
    for i in range(len(target)):
        target[i] *= scale
        over += target[i] * free > limits[i]
    if over:
        _apply_limits(target, silence, limits, free)
    outside = 0
    for i in range(len(target)):
        outside += (silence[i] == 0) & (abs(target[i] * free - holdings[i]) > max(band, DUST))
    # The band neither keeps the first purchase waiting nor excuses a position over its limit.
    if not outside and band > 0.0:
        for i in range(len(target)):
            outside += (silence[i] == 0) & (holdings[i] > limits[i] + DUST)
        outside += total(holdings) == 0.0
    return free if outside else 0.0


@vectorised
def _halted_share(holdings: Floats, silence: Ints) -> float:
    share = 0.0
    for i in range(len(holdings)):
        position = holdings[i]
        share += position if silence[i] > 0 else 0.0
    return share


@kernel
def _apply_limits(target: Floats, silence: Ints, limits: Floats, free: float) -> None:
    """Pass what exceeds a limit to the other wanted assets pro rata, or to all others equally if none is."""
    for _ in range(len(target) + 1):
        excess, wanted, others = 0.0, 0.0, 0
        for i in range(len(target)):
            limit = limits[i] / free
            if target[i] >= limit:
                excess += target[i] - limit
                target[i] = limit
            elif silence[i] == 0:
                wanted += target[i]
                others += 1
        if excess <= DUST or others == 0:
            return
        for i in range(len(target)):
            if silence[i] == 0 and target[i] < limits[i] / free:
                target[i] += excess * (target[i] / wanted if wanted > 0.0 else 1.0 / others)
