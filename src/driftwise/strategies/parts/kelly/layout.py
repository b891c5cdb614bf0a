"""The names of gp-kelly's features, and what it knows of every asset at one close."""

from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats

# The features of a part share one prior scale.
PARTS = {
    "trend": 5,
    "extremes": 9,
    "volatility": 6,
    "market": 5,
    "ticks": 5,
    "factors": 2,
    "own": 3,
    "lead_lag": 2,
}
PART_OF = np.repeat(np.arange(len(PARTS)), list(PARTS.values()))
FEATURES = len(PART_OF)
TREND, EXTREMES, VOLATILITY, MARKET, TICKS, FACTORS, OWN, LEAD_LAG = (
    int(start) for start in np.searchsorted(PART_OF, range(len(PARTS)))
)

# Signals to which each asset has a slope of its own. The factors' moves come last.
OWN_MOVE, OWN_WEEK, OWN_TICK, MARKET_MOVE, FACTOR_MOVES = range(5)


class Snapshot(NamedTuple):
    """The model's inputs and outputs at one close. An asset with no price has zeros throughout."""

    features: Floats
    signals: Floats
    scales: Floats  # the typical size of a return in excess of the market's
    forecasts: Floats  # of that return, in units of its scale


def empty_snapshot(assets: int, factors: int, *leading: int) -> Snapshot:
    rows = [(FEATURES,), (FACTOR_MOVES + factors,), (), ()]
    return Snapshot(*(np.zeros((*leading, *each, assets)) for each in rows))
