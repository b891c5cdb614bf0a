"""Moving averages of outer products, each kept as a few rows and a diagonal: rowsᵀ rows + diag(remainder).

Rotating two rows leaves their part of the sum unchanged. So each new vector is rotated against every row in turn,
and only what none of them takes up is cut down to its diagonal. The rows stay near the leading principal
components, in order. Time and memory are in proportion to rows × assets.

Over thousands of periods the weakest rows magnify a last bit, so all that feeds them must be `portable`.
"""

import math

import numpy as np

from driftwise.arrays import Bools, Floats
from driftwise.covariance.tuning import rates
from driftwise.numerics.jit import deferred, kernel
from driftwise.numerics.portable import exp
from driftwise.numerics.simplex import dot

HALF_LIVES, RANKS = (250, 40, 8), (24, 12, 6)
RATES, SKETCHES, ROWS = rates(*HALF_LIVES), len(RANKS), sum(RANKS)
FIRST_ROW = np.cumsum((0, *RANKS))

FIRST_CORRELATION, FIRST_PERIODS = (
    0.3,
    10.0,
)  # the guess before any return, and the periods that it counts for
DOWNSIDE = 0.6  # how much more the faster sketches weigh a crash, and how much less a rally


def start_sketches(assets: int) -> tuple[Floats, Floats]:
    """The rows of all the sketches, and their remainders."""
    rows = np.zeros((ROWS, assets))
    rows[FIRST_ROW[:-1]] = math.sqrt(FIRST_CORRELATION)
    return rows, np.full((SKETCHES, assets), 1.0 - FIRST_CORRELATION)


@kernel
def learn_sketches(
    rows: Floats,
    remainders: Floats,
    standardised: Floats,
    returns: Floats,
    periods: int,
    turbulence: float,
    market_move: float,
    vector: Floats,
) -> None:
    """Take in returns over their volatilities. Where `returns` is NaN that is a guess, and the remainder stands."""
    for s in range(SKETCHES):
        rate = max(RATES[s], 1.0 / (periods + 1.0 + FIRST_PERIODS))
        weight = 2.0 / (1.0 + turbulence)  # as under heavy tails
        if s > 0:
            weight *= 1.0 - DOWNSIDE * (1.0 - 2.0 / (exp(2.0 * market_move) + 1.0))  # tanh
        for i in range(len(vector)):
            vector[i] = math.sqrt(rate * weight) * standardised[i]
        absorb(rows[FIRST_ROW[s] : FIRST_ROW[s + 1]], 1.0 - rate, vector, periods)
        for i in range(len(vector)):
            if not math.isnan(returns[i]):
                remainders[s, i] += vector[i] ** 2 - rate * remainders[s, i]


@kernel
def absorb(rows: Floats, decay: float, vector: Floats, turn: int) -> None:
    """Add the outer product of `vector`, and leave in it what belongs to the remainder. `turn` counts the calls."""
    for k in range(len(rows)):
        _rotate(rows[k], math.sqrt(decay), vector)
    # That leaves the rows slightly oblique. Straightening one a call keeps up with it.
    straightened = turn % (len(rows) - 1)
    for k in range(straightened + 1, len(rows)):
        _rotate(rows[straightened], 1.0, rows[k])


@kernel
def _rotate(first: Floats, scale: float, second: Floats) -> None:
    """Scale the first vector, and turn both until they are orthogonal and it is the longer (one-sided Jacobi)."""
    gap = scale * scale * dot(first, first) - dot(second, second)
    overlap = 2.0 * scale * dot(first, second)
    radius = math.sqrt(gap * gap + overlap * overlap)
    if radius < 1e-100:
        return
    cosine = gap + radius if gap >= 0.0 else abs(overlap)
    sine = overlap if gap >= 0.0 else math.copysign(radius - gap, overlap)
    length = math.sqrt(cosine * cosine + sine * sine)
    cosine, sine = cosine / length, sine / length
    for i in range(len(first)):
        ours, theirs = scale * first[i], second[i]
        first[i], second[i] = cosine * ours + sine * theirs, cosine * theirs - sine * ours


@deferred
def start_newcomers(rows: Floats, remainders: Floats, counts: Floats, active: Bools, actives: int) -> None:
    """Until its first return an asset has the active assets' mean loadings, and their mean variance."""
    for s in range(SKETCHES):
        spread = 0.0
        for k in range(FIRST_ROW[s], FIRST_ROW[s + 1]):
            total = squares = 0.0
            for i in range(len(counts)):
                total += rows[k, i] if active[i] else 0.0
                squares += rows[k, i] ** 2 if active[i] else 0.0
            spread += max(squares - total**2 / actives, 0.0)
            for i in range(len(counts)):
                if counts[i] == 0:
                    rows[k, i] = total / actives
        for i in range(len(counts)):
            spread += remainders[s, i] if active[i] else 0.0
        for i in range(len(counts)):
            if counts[i] == 0:
                remainders[s, i] = spread / actives


@kernel
def keep_covariances(
    rows: Floats, remainders: Floats, before: Floats, after: Floats, active: Bools, actives: int
) -> None:
    """Undo a change of volatilities in the faster sketches, but for the whole market's. Overwrites `before`.

    So those remember covariances, and one asset's jump in volatility does not pass for a jump in its beta.
    """
    changes, common = before, 0.0
    for i in range(len(changes)):
        changes[i] = before[i] / after[i]
        common += changes[i] / actives if active[i] else 0.0
    for i in range(len(changes)):
        changes[i] = changes[i] / common if active[i] else 1.0
        for s in range(1, SKETCHES):
            remainders[s, i] *= changes[i] ** 2
    for k in range(FIRST_ROW[1], len(rows)):
        row = rows[k]
        for i in range(len(changes)):
            row[i] *= changes[i]
