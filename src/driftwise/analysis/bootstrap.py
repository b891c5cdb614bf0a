"""The circular block bootstrap, studentised, and Hansen's test of superior predictive ability on top of it."""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from driftwise.analysis.threads import in_threads
from driftwise.arrays import Floats, Ints
from driftwise.backtesting.metrics import ROUNDING
from driftwise.numerics.jit import kernel

FEWEST_PERIODS = 30  # below this, too few blocks exist to resample
COLUMNS_A_CALL = 64  # keeps the block sums in cache, and lets Ctrl-C through
MEMORY = 20  # rows, of the recent size by which a lead is evened out
FLOOR = 0.1  # of a lead's mean square, added to that size so that idle spells do not count for much


class Resampled(NamedTuple):
    """The means of some columns with their standard errors, and the same in each resample (a row)."""

    mean: Floats
    error: Floats
    means: Floats
    errors: Floats

    def interval(self, tail: float) -> Floats:
        """Bootstrap-t bounds of each mean, low then high, that leave out `tail` on each side."""
        pivots = np.quantile((self.means - self.mean) / self.errors, [1 - tail, tail], axis=0)
        return np.asarray(self.mean - pivots * self.error)


class Bootstrap:
    """Resamples of `rows` rows in runs of `block`, which keep the dependence between nearby periods."""

    def __init__(self, rows: int, block: int, resamples: int = 2000, seed: int = 0) -> None:
        self.rows, self.block, self.seed = rows, block, seed
        self.starts = np.random.default_rng(seed).integers(rows, size=(resamples, round(rows / block)))

    def in_blocks_of(self, block: int) -> "Bootstrap":
        return Bootstrap(self.rows, block, len(self.starts), self.seed)

    def resample(self, values: Floats) -> Resampled:
        """Resample the means of `values`, which is rows by columns."""
        mean, blocks = values.mean(axis=0), self.starts.shape[1]
        centred = values - mean
        running = np.vstack([np.zeros_like(mean), centred, centred[: self.block - 1]]).cumsum(axis=0)
        block_means = np.ascontiguousarray(running[self.block :] - running[: -self.block]) / self.block
        totals, squares = np.zeros((2, len(self.starts), len(mean)))
        _add_blocks(block_means, self.starts, totals, squares)
        shifts = totals / blocks
        variance = np.square(block_means).mean(axis=0) / blocks
        variances = (squares / blocks - np.square(shifts)) / blocks
        # A resample can miss every period in which a column moves; it then has no spread of its own.
        variances = np.where(variances > 1e-12 * variance, variances, variance)
        error, errors = (np.sqrt(np.maximum(each, ROUNDING**2)) for each in (variance, variances))
        return Resampled(mean, error, mean + shifts, errors)

    def luck(self, leads: Floats, threads: int = 1) -> tuple[Floats, Floats]:
        """As `p_values`, for leads that must pass both as they are and `evened`."""
        alone, together = np.maximum(self.p_values(leads, threads), self.p_values(evened(leads), threads))
        return alone, together

    def p_values(self, leads: Floats, threads: int = 1) -> tuple[Floats, Floats]:
        """For each column, the p-value of "its mean is at most 0": alone, and allowing for all the columns.

        The least of the second is Hansen's consistent p-value. A column that is not finite has 1 for both.
        """
        usable = np.flatnonzero(np.isfinite(leads).all(axis=0))
        draws = len(self.starts)
        scores, alone = np.zeros(leads.shape[1]), np.ones(leads.shape[1])

        def highest_of(first: int) -> Floats:
            """Score some columns, and return the highest of their scores in each resample."""
            columns = usable[first : first + COLUMNS_A_CALL]
            mean, error, means, errors = self.resample(leads[:, columns])
            scores[columns] = score = np.where(np.abs(mean) > ROUNDING, mean / error, 0.0)
            alone[columns] = (1 + ((means - mean) / errors >= score).sum(axis=0)) / (1 + draws)
            # Hansen's step: a clear loser keeps its negative mean, so that it cannot mask a winner.
            centre = np.where(score > -math.sqrt(2 * math.log(math.log(self.rows))), mean, 0.0)
            return np.asarray(((means - centre) / errors).max(axis=1))

        parts = in_threads(highest_of, range(0, len(usable), COLUMNS_A_CALL), threads)
        highest = reduce(np.maximum, parts, np.full(draws, -np.inf))
        together = (1 + draws - np.searchsorted(np.sort(highest), scores)) / (1 + draws)
        alone[np.abs(scores) == 0] = 1.0
        return alone, np.where(scores > 0, together, 1.0)


@np.errstate(all="ignore")
def evened(leads: Floats) -> Floats:
    """Each row over the size of those before it.

    A rebalanced portfolio leads buy-and-hold most when prices come back to where they began, which is also when
    the two differ least. So a lucky lead has a small standard error, and passes a plain test twice as often as it
    should. Bets of one size have no such link (So and Shin, 1999).
    """
    squares = pd.DataFrame(np.square(leads))
    floor = FLOOR * squares.to_numpy().mean(axis=0)
    sizes = squares.ewm(alpha=1 / MEMORY).mean().shift(fill_value=0.0).to_numpy()
    return np.where(floor > ROUNDING**2, leads / np.sqrt(sizes + floor), leads)


def block_length(periods: int, rows: int) -> int:
    """The cube root of the number of periods, counted in rows, each of which may sum several periods."""
    return max(1, round(math.cbrt(periods) * rows / periods))


@kernel
def _add_blocks(blocks: Floats, starts: Ints, totals: Floats, squares: Floats) -> None:
    for draw in range(len(starts)):
        total, square = totals[draw], squares[draw]
        for start in starts[draw]:
            block = blocks[start]
            for column in range(len(block)):
                total[column] += block[column]
                square[column] += block[column] * block[column]
