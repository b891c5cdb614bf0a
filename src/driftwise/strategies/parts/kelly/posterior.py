"""The Gaussian process in weight space: a Bayesian regression on the features, pooled over assets, that forgets.

Outcomes have noise of variance 1. Symmetric matrices are packed as in `numerics.skyline`.
"""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.numerics.jit import compiled, kernel, vectorised
from driftwise.numerics.skyline import Skyline, factorise, solve_lower, solve_upper
from driftwise.strategies.parts.kelly.layout import FEATURES, PART_OF
from driftwise.strategies.parts.kelly.rows import add_multiple, copy

FIRST = np.zeros(FEATURES, dtype=np.int64)
ORIGIN = np.cumsum(np.arange(FEATURES))
ENTRIES = FEATURES * (FEATURES + 1) // 2


class Moments(NamedTuple):
    """All that the regression needs of its data."""

    gram: Floats  # sums of feature × feature
    cross: Floats  # sums of feature × outcome


class Posterior(NamedTuple):
    moments: Moments
    by_decay: Moments  # their derivatives with respect to the decay
    precisions: Floats  # of the prior
    factor: Floats  # Cholesky factor of the posterior precision
    coefficients: Floats  # the posterior mean
    shape: Skyline


def empty_posterior() -> Posterior:
    moments, by_decay = (Moments(np.zeros(ENTRIES), np.zeros(FEATURES)) for _ in range(2))
    shape = Skyline(FIRST.copy(), ORIGIN.copy(), ENTRIES)
    return Posterior(moments, by_decay, np.zeros(FEATURES), np.zeros(ENTRIES), np.zeros(FEATURES), shape)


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
def moments_of(features: Floats, outcomes: Floats) -> Moments:
    gram, cross = np.empty(ENTRIES), np.empty(FEATURES)
    for row in range(FEATURES):
        correlate(features, features[row], gram[ORIGIN[row] : ORIGIN[row] + row + 1])
    correlate(features, outcomes, cross)
    return Moments(gram, cross)


@kernel
def _decay_into(sums: Floats, by_decay: Floats, new: Floats, decay: float) -> None:
    for k in range(len(sums)):
        by_decay[k] = decay * by_decay[k] + sums[k]
        sums[k] = decay * sums[k] + new[k]


@kernel
def absorb(posterior: Posterior, new: Moments, decay: float) -> None:
    _decay_into(posterior.moments.gram, posterior.by_decay.gram, new.gram, decay)
    _decay_into(posterior.moments.cross, posterior.by_decay.cross, new.cross, decay)


@kernel
def refit(posterior: Posterior, log_scales: Floats) -> None:
    """Condition on the moments, under a prior with one standard deviation for each part's coefficients."""
    copy(posterior.moments.gram, posterior.factor)
    for row in range(FEATURES):
        posterior.precisions[row] = math.exp(-2.0 * log_scales[PART_OF[row]])
        posterior.factor[ORIGIN[row] + row] += posterior.precisions[row]
    factorise(posterior.shape, posterior.factor)
    copy(posterior.moments.cross, posterior.coefficients)
    solve(posterior, posterior.coefficients)


@kernel
def solve(posterior: Posterior, vector: Floats) -> None:
    """Multiply by the posterior covariance, in place."""
    solve_lower(posterior.shape, posterior.factor, vector, 0)
    solve_upper(posterior.shape, posterior.factor, vector)


@kernel
def predict(coefficients: Floats, features: Floats, means: Floats) -> None:
    for i in range(len(means)):
        means[i] = 0.0
    for row in range(FEATURES):
        add_multiple(coefficients[row], features[row], means)


@compiled
def add_variances(posterior: Posterior, features: Floats, variances: Floats) -> None:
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
