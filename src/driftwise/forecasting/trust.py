"""How far to follow a trend away from the last price: only as far as its past claims have earned."""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.covariance.tuning import rates
from driftwise.forecasting.trend import CLAIM, DAMPING, LEVEL, REACH, STEP
from driftwise.numerics.jit import kernel

_KEPT = 1 - rates(25, 200)  # a strong trend shows soon, and a faint one slowly
_DOUBT = 2.5  # the t-statistic at which trust begins. It is complete one higher.
_JUMP, _DOUBT_AFTER_JUMP = (
    3,
    2,
)  # from this many volatilities doubt grows, since the news may have ended the trend
_OVERLAP = 3  # neighbouring claims share their outcomes, so about three count as one
_LARGEST_NOISE = 4.2  # mean distances from the curve: beyond it, the price has moved for good
_USUAL_OVER = 50  # bars
_AGREEMENT, _CLAIMED, _SQUARES = _VOTES = range(3)


class Trust(NamedTuple):
    """Each array has one row a series."""

    shares: Floats  # of the latest claim's level and step that were believed
    votes: Floats  # by level and step, then by memory
    claims: Floats  # a ring of the last REACH bars
    moves: Floats  # a ring of the last REACH bars
    distance: Floats  # the usual one, from the price to the curve
    variance: Floats  # of the moves
    counts: Ints


def start_trust(series: int) -> Trust:
    return Trust(
        shares=np.zeros((series, 2)),
        votes=np.zeros((series, 2, len(_KEPT), len(_VOTES))),
        claims=np.zeros((series, REACH, len(CLAIM))),
        moves=np.zeros((series, REACH)),
        distance=np.zeros(series),
        variance=np.zeros(series),
        counts=np.zeros(series, np.int64),
    )


@kernel
def discount(trust: Trust, moves: Floats, claims: Floats) -> None:
    """Cut each of these bars' claims, in place, to what the claims before it have earned."""
    shares, votes, past_claims, past_moves, distance, variance, counts = trust
    for i in range(moves.shape[1]):
        for t in range(len(moves)):
            move, claim, slot = moves[t, i], claims[t, i], counts[i] % REACH
            if math.isnan(move):
                continue
            past_moves[i, slot] = move
            if counts[i] >= 2 * REACH:
                for part in (LEVEL, STEP):
                    _vote(votes[i], part, past_claims[i, slot], past_moves[i], slot)
            counts[i] += 1
            rate, limit = 1 / min(counts[i], _USUAL_OVER), _LARGEST_NOISE * distance[i]
            size = abs(move) / (math.sqrt(variance[i]) + 1e-12)
            doubt = _DOUBT + _DOUBT_AFTER_JUMP * _ramp(size - _JUMP)
            variance[i] += rate * (move * move - variance[i])
            distance[i] += rate * (min(abs(claim[LEVEL]), limit or np.inf) - distance[i])
            claim[LEVEL] *= _ramp(2 - abs(claim[LEVEL]) / (limit + 1e-300))
            for k in range(len(claim)):
                past_claims[i, slot, k] = claim[k]
            for part in (LEVEL, STEP):
                shares[i, part] = _earned(votes[i, part], doubt)
                claim[part] *= shares[i, part]


@kernel
def _vote(votes: Floats, part: int, claim: Floats, moves: Floats, newest: int) -> None:
    """Score one part of a claim on what the other part, as far as it is believed, left unexplained."""
    other = _earned(votes[STEP if part == LEVEL else LEVEL], _DOUBT)
    outcome, trend, step = 0.0, 0.0, claim[STEP]
    agreement, claimed, size = 0.0, 0.0, 1e-24
    for ahead in range(1, REACH + 1):
        outcome += moves[(newest + ahead) % REACH]
        trend += step
        step *= claim[DAMPING]
        own = claim[LEVEL] if part == LEVEL else trend
        left, weight = outcome - other * (claim[LEVEL] + trend - own), 1 / ahead
        agreement += weight * own * left
        claimed += weight * own * own
        size += weight * (
            own * own + left * left
        )  # so a claim has one vote at most, and a crash earns no trust
    for memory, kept in enumerate(_KEPT):
        sums = votes[part, memory]
        sums[_AGREEMENT] = kept * sums[_AGREEMENT] + agreement / size
        sums[_CLAIMED] = kept * sums[_CLAIMED] + claimed / size
        sums[_SQUARES] = kept * kept * sums[_SQUARES] + (agreement / size) ** 2


@kernel
def _earned(votes: Floats, doubt: float) -> float:
    """The slope of outcomes on claims, within [0, 1], and cut to 0 unless it is clearly positive."""
    best = 0.0
    for memory in range(len(votes)):
        agreement, noise = votes[memory, _AGREEMENT], _OVERLAP * votes[memory, _SQUARES]
        if agreement > 0 and agreement**2 > doubt**2 * noise:
            slope = min(1.0, agreement / votes[memory, _CLAIMED])
            best = max(best, slope * _ramp(agreement / math.sqrt(noise) - doubt))
    return best


@kernel
def _ramp(value: float) -> float:
    return min(max(value, 0.0), 1.0)
