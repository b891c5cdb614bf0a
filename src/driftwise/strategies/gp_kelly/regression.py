"""The Gaussian process in weight space, a Bayesian regression pooled over assets, and OBBO on its prior scales.

Outcomes have noise of variance 1. Symmetric matrices are packed as in `numerics.skyline`. OBBO's inner problem is
the regression. Its outer loss is minus the log of the marginal likelihood, which scores every remembered period by
a forecast from the others before it. One period's error alone is so noisy that the scales would wander.
"""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.bilevel.kernels import obbo_update
from driftwise.covariance.factor_form import add_multiple
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import dot
from driftwise.numerics.skyline import Skyline, factorise, solve_lower, solve_upper
from driftwise.strategies.gp_kelly.features import copy

SCALE_RANGE = 0.001, 0.2
ROUND = 5  # periods from one refit, and one round of OBBO, to the next
METRIC_DECAY = 0.998  # Adagrad's steps would die out, and markets keep changing
CALM_PERIODS = 20.0  # what the guess that assets' errors are independent counts for


class Regression(NamedTuple):
    gram: Floats  # decaying sums of feature × feature
    cross: Floats  # of feature × outcome
    scatter: Floats  # and of the square of a period's feature × error
    parts: Ints  # of each feature
    expected: Floats  # the prior's mean
    precisions: Floats  # and its precisions
    factor: Floats  # Cholesky factor of the posterior precision
    coefficients: Floats  # the posterior mean
    column: Floats  # room for one of its inverse factor
    shape: Skyline
    decay: float


def empty_regression(parts: Ints, expected: Floats, memory: float) -> Regression:
    size = len(parts)
    shape = Skyline(np.zeros(size, np.int64), np.cumsum(np.arange(size)), size * (size + 1) // 2)
    (gram, factor), (cross, scatter, precisions, mean, column) = (
        np.zeros((2, shape.entries)),
        np.zeros((5, size)),
    )
    return Regression(
        gram, cross, scatter, parts, expected, precisions, factor, mean, column, shape, 1.0 - 1.0 / memory
    )


@kernel
def absorb(regression: Regression, features: Floats, outcomes: Floats, forecasts: Floats) -> None:
    origin, decay = regression.shape.origin, regression.decay
    for row in range(len(features)):
        sums = regression.gram[origin[row] :]
        for column in range(row + 1):
            sums[column] = decay * sums[column] + dot(features[row], features[column])
        cross = dot(features[row], outcomes)
        regression.cross[row] = decay * regression.cross[row] + cross
        regression.scatter[row] = (
            decay * regression.scatter[row] + (cross - dot(features[row], forecasts)) ** 2
        )


@kernel
def refit(regression: Regression, log_scales: Floats) -> None:
    """Condition on the sums, under a prior with one standard deviation for each part's coefficients."""
    gram, cross, _, parts, _, precisions, factor, coefficients, _, shape, _ = regression
    copy(gram, factor)
    for row in range(len(parts)):
        precisions[row] = math.exp(-2.0 * log_scales[parts[row]])
        factor[shape.origin[row] + row] += precisions[row]
    factorise(shape, factor)
    solve(regression, cross, 1.0, coefficients)


@kernel
def solve(regression: Regression, cross: Floats, periods: float, out: Floats) -> None:
    """The posterior mean, for outcomes whose sums with the features are `cross`, expecting `periods` of the edge."""
    shape, factor = regression.shape, regression.factor
    for row in range(len(out)):
        out[row] = cross[row] + regression.precisions[row] * regression.expected[row] * periods
    solve_lower(shape, factor, out, np.int64(0))  # type: ignore[arg-type]  # a literal would compile it again
    solve_upper(shape, factor, out)


@kernel
def predict(coefficients: Floats, features: Floats, means: Floats) -> None:
    for i in range(len(means)):
        means[i] = 0.0
    for row in range(len(features)):
        add_multiple(means, coefficients[row], features[row])


def posterior_variances(regression: Regression, features: Floats) -> Floats:
    """Of each asset's forecast: |L⁻¹z|²."""
    lower = np.zeros((len(features), len(features)))
    lower[np.tril_indices_from(lower)] = regression.factor
    np.fill_diagonal(lower, 1.0 / np.where(lower.diagonal() > 0, lower.diagonal(), 1.0))
    return np.asarray(np.square(np.linalg.solve(lower, features)).sum(axis=0))


class PriorTuner(NamedTuple):
    log_scales: Floats  # by part
    first: Floats
    pulls: Floats  # the precision of a prior on each, around its first value
    gradient: Floats
    stored: Floats
    squares: Floats
    rounds: Ints  # one entry
    lower: Floats
    upper: Floats
    lr: float


def new_tuner(scales: Floats, pulls: Floats, lr: float) -> PriorTuner:
    first, size = np.log(np.clip(scales, *SCALE_RANGE)), len(scales)
    lower, upper = (np.full(size, math.log(end)) for end in SCALE_RANGE)
    return PriorTuner(
        first.copy(),
        first,
        pulls,
        np.zeros(size),
        np.zeros((1, size)),
        np.zeros(size),
        np.zeros(1, np.int64),
        lower,
        upper,
        lr,
    )


@kernel
def hypergradient(regression: Regression, assets: int, gradient: Floats) -> None:
    """Add the outer loss's slope in each log scale: 1 − E[(coefficient − expected)²] / scale², summed by part.

    Where assets err together along a feature, its coefficient is noisier than the model thinks, and counts for less.
    """
    gram, _, scatter, part_of, expected, precisions, factor, coefficients, column, shape, _ = regression
    calm = CALM_PERIODS * assets
    for row in range(len(part_of)):
        if gram[shape.origin[row] + row] == 0.0:
            continue  # its slope is only rounding, which OBBO would scale up to a full step
        rest = column[row:]
        for k in range(len(rest)):
            rest[k] = k == 0
        solve_lower(shape, factor, rest, row)
        dispersion = (scatter[row] + calm) / (gram[shape.origin[row] + row] + calm)
        gradient[part_of[row]] += (
            1.0 - ((coefficients[row] - expected[row]) ** 2 / dispersion + dot(rest, rest)) * precisions[row]
        )


@kernel
def tune(tuner: PriorTuner, regression: Regression, assets: int) -> None:
    log_scales, first, pulls, gradient, stored, squares, rounds, lower, upper, lr = tuner
    for part in range(len(first)):
        gradient[part] = pulls[part] * (log_scales[part] - first[part])
    hypergradient(regression, assets, gradient)
    obbo_update(
        log_scales, gradient, stored, squares, rounds[0], ROUND * lr, METRIC_DECAY, np.inf, lower, upper
    )
    rounds[0] += 1
