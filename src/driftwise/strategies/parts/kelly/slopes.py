"""How each asset departs from the pooled model: its own slope on each signal, shrunk toward the common one."""

from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import total
from driftwise.strategies.parts.kelly.layout import FACTOR_MOVES, FEATURES, OWN, Snapshot

DECAY = 1.0 - 1.0 / 750.0
PRIOR_PERIODS = 250.0  # the prior on a departure is worth this many periods of data
GAIN = 15.0  # brings a departure's forecast to the size of the other features


class Slopes(NamedTuple):
    products: Floats  # decaying sums of signal × outcome
    squares: Floats  # and of signal²


def empty_slopes(assets: int, factors: int) -> Slopes:
    shape = (FACTOR_MOVES + factors, assets)
    return Slopes(np.zeros(shape), np.zeros(shape))


@kernel
def learn_slopes(slopes: Slopes, past: Snapshot, outcomes: Floats) -> None:
    products, squares = slopes
    for row in range(len(products)):
        for i in range(len(outcomes)):
            signal = past.signals[row, i] if past.scales[i] > 0.0 else 0.0
            products[row, i] = DECAY * products[row, i] + signal * outcomes[i]
            squares[row, i] = DECAY * squares[row, i] + signal * signal


@kernel
def write_departures(slopes: Slopes, coefficients: Floats, now: Snapshot, variances: Floats) -> None:
    """Write what the departures forecast as features, and the variance that they add to the pooled forecast."""
    products, squares = slopes
    for i in range(len(variances)):
        variances[i] = 0.0
        for feature in range(OWN, FEATURES):
            now.features[feature, i] = 0.0
    for row in range(len(products)):
        feature = OWN + min(row, FACTOR_MOVES)  # the factors share one
        common = total(products[row]) / (total(squares[row]) + PRIOR_PERIODS)
        for i in range(len(variances)):
            signal, variance = GAIN * now.signals[row, i], 1.0 / (squares[row, i] + PRIOR_PERIODS)
            now.features[feature, i] += signal * (products[row, i] - common * squares[row, i]) * variance
            variances[i] += (coefficients[feature] * signal) ** 2 * variance
