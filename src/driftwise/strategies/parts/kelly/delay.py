"""Snapshots wait here for the period that an order placed at their close would first be held in.

The ring has a fixed depth. Under a longer lag it keeps evenly spaced closes, and the model learns from those.
"""

from driftwise.arrays import Floats
from driftwise.numerics.jit import kernel
from driftwise.strategies.parts.kelly.layout import Snapshot
from driftwise.strategies.parts.kelly.rows import copy

DEPTH = 6
NOT_KEPT = -1


@kernel
def spacing(lag: int) -> int:
    return lag // DEPTH + 1


@kernel
def slot_of(close: int, lag: int) -> int:
    if close < 1 or close % spacing(lag):
        return NOT_KEPT
    return close // spacing(lag) % min(lag + 1, DEPTH)


@kernel
def _copy_rows(source: Floats, target: Floats) -> None:
    for row in range(len(target)):
        copy(source[row], target[row])


@kernel
def keep(now: Snapshot, ring: Snapshot, slot: int) -> None:
    _copy_rows(now.features, ring.features[slot])
    _copy_rows(now.signals, ring.signals[slot])
    copy(now.scales, ring.scales[slot])
    copy(now.forecasts, ring.forecasts[slot])
