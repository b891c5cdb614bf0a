"""What the forecast's misses say about the next period. An asset's surprise is the part of its return that all the
other assets' returns did not explain, in standard deviations.
"""

import math

import numpy as np

from driftwise.arrays import Bools, Floats
from driftwise.covariance.factor_form import add_multiple
from driftwise.covariance.tuning import rates
from driftwise.numerics.jit import kernel

CLIP = 4.0  # in standard deviations, of what enters an average
MEAN_SIZE = 0.75  # of a return with unit variance and a market's tails

HALF_LIVES = (3, 30)
RATES = rates(*HALF_LIVES)

# Each signal is a fast or a slow average of one of three pieces of news, whose mean is near 0.
NEWS = ("surprises", "market's size of move", "market's move")
NEWS_OF_SIGNAL = np.repeat(np.arange(len(NEWS)), 2)
SIGNAL_HALF_LIVES = (2, 20, 4, 25, 3, 20)
SIGNAL_RATES, SIGNALS = rates(*SIGNAL_HALF_LIVES), len(SIGNAL_HALF_LIVES)

# Companies report on about the same days of each quarter, so a daily shock tends to recur after these lags.
_QUARTERS = ((63, 3, 0.25), (126, 3, 0.2), (189, 3, 0.15), (252, 2, 0.4))  # the lag, its slack and its weight
LAGS = np.concatenate([np.arange(lag - slack, lag + slack + 1) for lag, slack, _ in _QUARTERS])
LAG_WEIGHTS = np.concatenate(
    [np.full(2 * slack + 1, weight / (2 * slack + 1)) for _, slack, weight in _QUARTERS]
)
SHOCK, LARGEST_SHOCK = 4.0, 20.0  # a squared surprise counts from the first, and for at most the second


@kernel
def learn_surprises(
    shocks: Floats,
    unexplained: Floats,
    solved: Floats,
    precisions: Floats,
    counts: Floats,
    active: Bools,
    periods: int,
) -> tuple[float, float]:
    """From Σ⁻¹r and the diagonal of Σ⁻¹, with returns in volatilities. Sums the surprises' sizes and squares.

    `unexplained` has a row for each half-life, and then the variance that earlier shocks bring back next period.
    """
    sizes = squares = 0.0
    latest, recurring = shocks[periods % len(shocks)], unexplained[len(RATES)]
    for i in range(len(solved)):
        latest[i] = recurring[i] = 0.0
        if active[i]:
            square = solved[i] ** 2 / precisions[i]
            latest[i] = min(max(square - SHOCK, 0.0), LARGEST_SHOCK)
            square = min(square, CLIP**2)
            sizes, squares = sizes + math.sqrt(square), squares + square
            for d in range(len(RATES)):
                rate = max(RATES[d], 1.0 / (counts[i] + 2.0))
                unexplained[d, i] += rate * (square / precisions[i] - unexplained[d, i])
    for k in range(len(LAGS)):
        add_multiple(recurring, LAG_WEIGHTS[k], shocks[(periods + 1 - LAGS[k]) % len(shocks)])
    for i in range(len(solved)):
        recurring[i] *= unexplained[len(RATES) - 1, i]
    return sizes, squares


@kernel
def learn_signals(
    signals: Floats, size: float, standardised: Floats, leading: Floats, active: Bools
) -> float:
    """From the mean size of the surprises, and the move of the leading factor. Returns the assets' mean move."""
    total = count = along = length = 0.0
    for i in range(len(active)):
        if active[i]:
            total, count = total + standardised[i], count + 1.0
            along, length = along + standardised[i] * leading[i], length + leading[i] ** 2
    market = min(abs(along) / (length + 1e-12), 2.0 * CLIP)
    news = (size / MEAN_SIZE - 1.0, market / MEAN_SIZE - 1.0, total / count)
    for s in range(SIGNALS):
        signals[s] += SIGNAL_RATES[s] * (news[NEWS_OF_SIGNAL[s]] - signals[s])
    return total / count
