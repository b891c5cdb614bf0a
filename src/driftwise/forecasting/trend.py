"""The default trend: the spline under slope and curvature penalties, as a recursion, with OBBO tuning both.

Those penalties describe a slope that decays and is disturbed, seen through noise. So the spline's end is what a
Kalman filter gives, and a bar costs a few operations in place of a banded solve.

A bar's *claim* is three numbers in log prices: the curve's level less the price, its next step, and the share of
each step that the following one keeps.
"""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.bilevel.kernels import obbo_update
from driftwise.numerics.jit import kernel

LEVEL, STEP, DAMPING = CLAIM = range(3)
REACH = 10  # the bars ahead on which past forecasts are scored
LOG_PENALTIES = (-10.0, 14.0)  # from interpolation to a straight line
# A stiff, lasting trend. A spline that starts flat has no gradient toward one.
FIRST_LOG_PENALTIES = {"ridge": -5.0, "slope": -5.0, "curvature": 7.0}
WINDOW, DECAY = 5, 0.95  # OBBO's. Adagrad's steps would die out on a long stream.

_PENALTIES = ("slope", "curvature")
_NUDGE = 0.01  # a shadow filter runs this far along each log penalty, which gives the hypergradient
_FILTERS = 1 + len(_PENALTIES)


class _Filters(NamedTuple):
    """Each array has one row a series."""

    log_penalties: Floats
    moments: Floats  # by filter: level, slope, the level's variance, their covariance, the slope's variance
    claims: Floats  # a ring of the last REACH bars, by filter
    moves: Floats  # a ring of the last REACH bars
    counts: Ints
    stored: Floats
    squares: Floats


class DampedTrend:
    names = _PENALTIES

    def __init__(self, series: int, lr: float) -> None:
        self._lr, size = float(lr), len(_PENALTIES)
        self.log_penalties = np.tile([FIRST_LOG_PENALTIES[name] for name in _PENALTIES], (series, 1))
        self._memory = (
            np.tile([0.0, 0.0, 1.0, 0.0, 1.0], (series, _FILTERS, 1)),
            np.zeros((series, REACH, _FILTERS, len(CLAIM))),
            np.zeros((series, REACH)),
            np.zeros(series, np.int64),
            np.zeros((series, WINDOW, size)),
            np.zeros((series, size)),
        )

    def extend(self, moves: Floats) -> Floats:
        """The claims after each of these log moves, which are bars by series and NaN where there is no price."""
        claims = np.zeros((*moves.shape, len(CLAIM)))
        lower, upper = (np.full(len(_PENALTIES), bound) for bound in LOG_PENALTIES)
        filters = _Filters(self.log_penalties, *self._memory)
        _extend(filters, moves, self._lr, lower, upper, np.zeros(len(_PENALTIES)), claims)
        return claims


@kernel
def _extend(
    filters: _Filters, moves: Floats, lr: float, lower: Floats, upper: Floats, gradient: Floats, out: Floats
) -> None:
    log_penalties, moments, claims, past, counts, stored, squares = filters
    for i in range(moves.shape[1]):
        for t in range(len(moves)):
            if math.isnan(moves[t, i]):
                continue
            slot = counts[i] % REACH
            past[i, slot] = moves[t, i]
            if counts[i] >= 2 * REACH:
                loss = _loss(claims[i, slot, 0], past[i], slot)
                for k in range(len(gradient)):
                    gradient[k] = (_loss(claims[i, slot, k + 1], past[i], slot) - loss) / _NUDGE
                rounds = counts[i] - 2 * REACH
                obbo_update(
                    log_penalties[i], gradient, stored[i], squares[i], rounds, lr, DECAY, np.inf, lower, upper
                )
            slope, curvature = math.exp(log_penalties[i, 0]), math.exp(log_penalties[i, 1])
            _filter(moments[i, 0], moves[t, i], slope, curvature, claims[i, slot, 0])
            _filter(moments[i, 1], moves[t, i], slope * math.exp(_NUDGE), curvature, claims[i, slot, 1])
            _filter(moments[i, 2], moves[t, i], slope, curvature * math.exp(_NUDGE), claims[i, slot, 2])
            for k in range(out.shape[2]):
                out[t, i, k] = claims[i, slot, 0, k]
            counts[i] += 1


@kernel
def _loss(claim: Floats, moves: Floats, newest: int) -> float:
    """The squared error of a claim on the ring of moves that followed it."""
    error, step, loss = claim[LEVEL], claim[STEP], 0.0
    for ahead in range(1, REACH + 1):
        error += step - moves[(newest + ahead) % REACH]
        step *= claim[DAMPING]
        loss += error * error
    return float(loss)


@kernel
def _filter(moments: Floats, move: float, on_slope: float, on_curvature: float, claim: Floats) -> None:
    """One step of Kalman's filter, in units of the noise's variance."""
    half = on_slope / on_curvature / 2
    damping = 1 / (1 + half + math.sqrt(half * (2 + half)))
    slope = damping * moments[1]
    slope_variance = damping * damping * moments[4] + damping / (2 * on_curvature)
    covariance = damping * moments[3] + slope_variance
    level_variance = moments[2] + damping * moments[3] + covariance
    surprise, share = move - moments[0] - slope, 1 / (1 + level_variance)
    moments[0] = -share * surprise
    moments[1] = slope + share * covariance * surprise
    moments[2] = share * level_variance
    moments[3] = share * covariance
    moments[4] = slope_variance - share * covariance * covariance
    claim[LEVEL], claim[STEP], claim[DAMPING] = moments[0], damping * moments[1], damping
