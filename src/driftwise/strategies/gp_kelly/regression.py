"""The Gaussian process in weight space, a Bayesian regression pooled over assets, and OBBO on its priors and memory.

Outcomes have noise of variance 1. Symmetric matrices are packed as in `numerics.skyline`. OBBO's inner problem is
the regression, and its outer loss half the squared error on a period that the regression has not yet seen.
"""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.bilevel.kernels import obbo_update
from driftwise.covariance.factor_form import add_multiple
from driftwise.numerics.jit import compiled, kernel, vectorised
from driftwise.numerics.simplex import dot
from driftwise.numerics.skyline import Skyline, factorise, solve_lower, solve_upper
from driftwise.strategies.gp_kelly.features import FEATURES, PART_OF, PARTS, copy

FIRST = np.zeros(FEATURES, dtype=np.int64)
ORIGIN = np.cumsum(np.arange(FEATURES))
ENTRIES = FEATURES * (FEATURES + 1) // 2


class NormalEquations(NamedTuple):
    """All that the regression needs of its data."""

    gram: Floats  # sums of feature × feature
    cross: Floats  # sums of feature × outcome


class Regression(NamedTuple):
    moments: NormalEquations
    by_decay: NormalEquations  # their derivatives with respect to the decay
    precisions: Floats  # of the prior
    factor: Floats  # Cholesky factor of the posterior precision
    coefficients: Floats  # the posterior mean
    shape: Skyline


def empty_posterior() -> Regression:
    moments, by_decay = (NormalEquations(np.zeros(ENTRIES), np.zeros(FEATURES)) for _ in range(2))
    shape = Skyline(FIRST.copy(), ORIGIN.copy(), ENTRIES)
    return Regression(moments, by_decay, np.zeros(FEATURES), np.zeros(ENTRIES), np.zeros(FEATURES), shape)


@vectorised
def _row_product(features: Floats, row: int, vector: Floats) -> float:
    result = 0.0
    for i in range(len(vector)):
        result += features[row, i] * vector[i]
    return result


@kernel
def correlate(features: Floats, outcomes: Floats, cross: Floats) -> None:
    for row in range(len(cross)):
        cross[row] = _row_product(features, row, outcomes)


@compiled
def moments_of(features: Floats, outcomes: Floats) -> NormalEquations:
    gram, cross = np.empty(ENTRIES), np.empty(FEATURES)
    for row in range(FEATURES):
        correlate(features, features[row], gram[ORIGIN[row] : ORIGIN[row] + row + 1])
    correlate(features, outcomes, cross)
    return NormalEquations(gram, cross)


@kernel
def _decay_into(sums: Floats, by_decay: Floats, new: Floats, decay: float) -> None:
    for k in range(len(sums)):
        by_decay[k] = decay * by_decay[k] + sums[k]
        sums[k] = decay * sums[k] + new[k]


@kernel
def absorb(posterior: Regression, new: NormalEquations, decay: float) -> None:
    _decay_into(posterior.moments.gram, posterior.by_decay.gram, new.gram, decay)
    _decay_into(posterior.moments.cross, posterior.by_decay.cross, new.cross, decay)


@kernel
def refit(posterior: Regression, log_scales: Floats) -> None:
    """Condition on the moments, under a prior with one standard deviation for each part's coefficients."""
    copy(posterior.moments.gram, posterior.factor)
    for row in range(FEATURES):
        posterior.precisions[row] = math.exp(-2.0 * log_scales[PART_OF[row]])
        posterior.factor[ORIGIN[row] + row] += posterior.precisions[row]
    factorise(posterior.shape, posterior.factor)
    copy(posterior.moments.cross, posterior.coefficients)
    solve(posterior, posterior.coefficients)


@kernel
def solve(posterior: Regression, vector: Floats) -> None:
    """Multiply by the posterior covariance, in place."""
    solve_lower(posterior.shape, posterior.factor, vector, 0)
    solve_upper(posterior.shape, posterior.factor, vector)


@kernel
def predict(coefficients: Floats, features: Floats, means: Floats) -> None:
    for i in range(len(means)):
        means[i] = 0.0
    for row in range(FEATURES):
        add_multiple(means, coefficients[row], features[row])


@compiled
def add_variances(posterior: Regression, features: Floats, variances: Floats) -> None:
    """Add each asset's posterior variance, |L⁻¹z|², solving for all assets at once."""
    whitened = np.empty((FEATURES, len(variances)))
    for row in range(FEATURES):
        solution = whitened[row]
        copy(features[row], solution)
        for earlier in range(row):
            entry = posterior.factor[ORIGIN[row] + earlier]
            for i in range(len(variances)):
                solution[i] -= entry * whitened[earlier, i]
        reciprocal = posterior.factor[ORIGIN[row] + row]
        for i in range(len(variances)):
            solution[i] *= reciprocal
            variances[i] += solution[i] * solution[i]


SCALE_RANGE, MEMORY_RANGE = (0.001, 0.2), (200.0, 20_000.0)
WINDOW = 10
METRIC_DECAY = 0.998  # Adagrad's steps would die out, and markets keep changing


class PriorTuner(NamedTuple):
    hyper: Floats  # logarithms: a prior scale for each part, then the memory
    stored: Floats
    squares: Floats
    rounds: Ints  # one entry
    lower: Floats
    upper: Floats
    lr: float


def new_tuner(scale: float, memory: float, lr: float) -> PriorTuner:
    pairs = [(scale, memory), *zip(SCALE_RANGE, MEMORY_RANGE, strict=True)]
    hyper, lower, upper = (np.log([first] * len(PARTS) + [last]) for first, last in pairs)
    stored, rounds = np.zeros((WINDOW, len(hyper))), np.zeros(1, dtype=np.int64)
    return PriorTuner(hyper, stored, np.zeros(len(hyper)), rounds, lower, upper, lr)


@kernel
def decay_of(hyper: Floats) -> float:
    return 1.0 - math.exp(-hyper[-1])


@compiled
def _residual(moments: NormalEquations, coefficients: Floats) -> Floats:
    """cross − gram × coefficients."""
    residual = np.empty(FEATURES)
    for row in range(FEATURES):
        entries = moments.gram[ORIGIN[row] : ORIGIN[row] + row + 1]
        residual[row] = moments.cross[row] - dot(entries, coefficients)
        for earlier in range(row):
            residual[earlier] -= entries[earlier] * coefficients[row]
    return residual


@compiled
def hypergradient(posterior: Regression, hyper: Floats, unseen: NormalEquations) -> Floats:
    """The exact gradient of the outer loss, by implicit differentiation of the normal equations."""
    coefficients, gradient = posterior.coefficients, np.zeros(len(hyper))
    descent = _residual(unseen, coefficients)
    solve(posterior, descent)
    for row in range(FEATURES):
        gradient[PART_OF[row]] -= 2.0 * descent[row] * posterior.precisions[row] * coefficients[row]
    gradient[-1] = -dot(descent, _residual(posterior.by_decay, coefficients)) * math.exp(-hyper[-1])
    return gradient


@compiled
def tune(tuner: PriorTuner, posterior: Regression, unseen: NormalEquations) -> None:
    hyper, stored, squares, rounds, lower, upper, lr = tuner
    estimate = hypergradient(posterior, hyper, unseen)
    obbo_update(hyper, estimate, stored, squares, rounds[0], lr, METRIC_DECAY, np.inf, lower, upper)
    rounds[0] += 1
