"""Telling a restated return from a vendor's rounding."""

import numpy as np

from driftwise.arrays import Bools, Floats
from driftwise.live.rows import Rows

NOISE = 2e-5  # what prices with six significant digits can do to a return
TICKS = (1e-5, 1e-4, 1e-3, 1e-2)


def differ(stored: Rows, read: Rows) -> Bools:
    """Where two versions of the same closes disagree by more than the rounding of their prices explains."""
    distance = np.abs(stored.moves - read.moves) - NOISE * stored.moves
    suspect = distance > 0
    slack = sum(_rounding(each.moves[suspect], each.prices[suspect]) for each in (stored, read))
    changed: Bools = np.isnan(stored.moves) != np.isnan(read.moves)
    changed[suspect] = distance[suspect] > slack
    return changed


def _rounding(moves: Floats, prices: Floats) -> Floats:
    """How far each move can be off, if both its prices were rounded to the decimals that they show."""
    with np.errstate(divide="ignore", invalid="ignore"):
        pair = np.array([prices, prices / moves])
        tick = np.zeros(len(moves))
        for size in TICKS:
            tick[(np.abs(pair / size - np.round(pair / size)) < 1e-4).all(axis=0)] = size
        return np.where(tick > 0, tick / 2 * (1 + moves) / pair[1], 0.0)
