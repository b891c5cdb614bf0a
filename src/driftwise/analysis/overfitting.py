"""Two measures of how much of a winner's showing comes from having tried many things."""

import math
from statistics import NormalDist

import numpy as np

from driftwise.analysis.threads import in_threads
from driftwise.arrays import Floats, Ints
from driftwise.backtesting.metrics import ROUNDING
from driftwise.numerics.jit import kernel

_NORMAL = NormalDist()
_CELLS_A_PASS = 250_000


@np.errstate(all="ignore")
def deflated_sharpe(returns: Floats) -> Floats:
    """For each column, the confidence that its Sharpe ratio beats the best that as many idle trials would show.

    After Bailey and López de Prado (2014). With one column it is the probabilistic Sharpe ratio against 0.
    """
    rows, trials = returns.shape
    centred = returns - returns.mean(axis=0)
    # einsum makes no array of powers, which is most of the cost in a large sweep.
    variance, third, fourth = (
        np.einsum(",".join(["ij"] * power) + "->j", *[centred] * power) / rows for power in (2, 3, 4)
    )
    variance[variance < ROUNDING**2] = np.nan
    sharpe = returns.mean(axis=0) / np.sqrt(variance * rows / (rows - 1))
    skewness = third / variance**1.5
    kurtosis = fourth / variance**2
    known = sharpe[np.isfinite(sharpe)]
    hurdle = known.std(ddof=1) * expected_maximum(trials) if len(known) > 1 else 0.0
    error = np.sqrt((1 - skewness * sharpe + (kurtosis - 1) / 4 * sharpe**2) / (rows - 1))
    return np.array([_NORMAL.cdf(score) for score in (sharpe - hurdle) / error])


def expected_maximum(trials: int) -> float:
    """Roughly the mean of the largest of several standard normal draws."""
    near, far = (_NORMAL.inv_cdf(1 - 1 / count) for count in (trials, trials * math.e))
    return (1 - np.euler_gamma) * near + np.euler_gamma * far


def overfitting_probability(log_growth: Floats, parts: int = 16, threads: int = 1) -> float:
    """How often the column that grows most in half of the `parts` is below the median in the other half.

    Combinatorially symmetric cross-validation (Bailey, Borwein, López de Prado and Zhu, 2017), over every
    choice of half. A winner that lands on the median counts as half.
    """
    rows, trials = log_growth.shape
    if trials < 2 or rows < parts:
        return math.nan
    # Ruin stays the worst outcome without making NaN of 0 × ∞. Rounding lets equal columns tie.
    sums = np.add.reduceat(log_growth, edges(rows, parts)[:-1]).clip(-1e4, 1e4)
    sums = np.ascontiguousarray(np.round(sums * 2.0**32))
    choices = np.arange(2 ** (parts - 1))  # those without the last part; the rest are their complements
    halves = ((choices[np.bitwise_count(choices) == parts // 2, None] >> np.arange(parts)) & 1).astype(float)
    whole, step = sums.sum(axis=0), 8 + _CELLS_A_PASS // trials

    def failures(first: int) -> float:
        one = halves[first : first + step] @ sums
        other = whole - one
        return _failures(one, other) + _failures(other, one)

    return sum(in_threads(failures, range(0, len(halves), step), threads)) / (2 * len(halves))


@kernel
def _failures(inside: Floats, outside: Floats) -> float:
    """In how many rows the column that is highest `inside` is below the median `outside`."""
    failures = 0.0
    for row in range(len(inside)):
        before, after = inside[row], outside[row]
        highest, winner, net_above = -np.inf, 0.0, 0
        for column in range(len(before)):
            if before[column] > highest:
                highest, winner = before[column], after[column]
        for column in range(len(after)):
            net_above += int(after[column] > winner) - int(after[column] < winner)
        failures += 1.0 if net_above > 0 else 0.5 if net_above == 0 else 0.0
    return failures


def edges(rows: int, parts: int) -> Ints:
    """The bounds of `parts` runs of rows, as equal as can be, or of single rows if there are too few."""
    parts = min(parts, rows)
    return np.arange(parts + 1) * rows // parts
