"""The MAP hyperparameters of ABO's Gaussian process under log-normal priors, refitted from their last values."""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.bayesopt.gp import NOISE, SCALES, Conditioned, Observations, condition, loss_gradient
from driftwise.numerics.jit import compiled, kernel
from driftwise.numerics.lbfgs import Curvature, backtrack, next_step, remember
from driftwise.numerics.simplex import dot

TOLERANCE = 1e-3  # stop once a step promises a smaller gain in log posterior


class Prior(NamedTuple):
    """Independent normal priors on the logarithms of the hyperparameters."""

    centre: Floats
    width: float


@kernel
def standardise(responses: Floats) -> float:
    """Divide by the root mean square, so that the priors suit any unit. Returns that divisor."""
    unit = math.sqrt(dot(responses, responses) / len(responses))
    if not unit > 0.0:
        return 1.0
    for i in range(len(responses)):
        responses[i] /= unit
    return unit


@compiled
def refit(
    data: Observations, hyper: Floats, prior: Prior, memory: Curvature, iterations: int, now: int
) -> Conditioned:
    """Move `hyper` toward the MAP estimate by at most `iterations` steps of L-BFGS, and condition on it.

    `memory` may come from the last refit: one new observation hardly changes the curvature.
    """
    size = len(hyper)
    fit = condition(data, hyper, now)
    if not math.isfinite(fit.loss):  # the new observations make the last estimate singular
        for i in range(size):
            hyper[i] = prior.centre[i]
        fit = condition(data, hyper, now)
    gradient = _map_gradient(data, hyper, fit, prior)
    inverse_diagonal = _inverse_curvature(data, size, prior.width)
    step, trial = np.empty(size), np.empty(size)
    for iteration in range(iterations):
        value = fit.loss + _prior_loss(hyper, prior)
        next_step(memory, gradient, inverse_diagonal, step)
        too_long, trial_fit = True, fit
        while too_long:
            slope = dot(gradient, step)
            if not slope < -TOLERANCE:
                return fit
            for i in range(size):
                trial[i] = hyper[i] + step[i]
            trial_fit = condition(data, trial, now)
            too_long = backtrack(step, slope, trial_fit.loss + _prior_loss(trial, prior) - value)
        for i in range(size):
            hyper[i] = trial[i]
        fit = trial_fit
        if iteration + 1 < iterations:
            previous, gradient = gradient, _map_gradient(data, hyper, fit, prior)
            remember(memory, step, previous, gradient)
    return fit


@kernel
def _prior_loss(hyper: Floats, prior: Prior) -> float:
    loss = 0.0
    for i in range(len(hyper)):
        loss += 0.5 * ((hyper[i] - prior.centre[i]) / prior.width) ** 2
    return loss


@compiled
def _map_gradient(data: Observations, hyper: Floats, fit: Conditioned, prior: Prior) -> Floats:
    gradient = loss_gradient(data, hyper, fit)
    for i in range(len(hyper)):
        gradient[i] += (hyper[i] - prior.centre[i]) / prior.width**2
    return gradient


@compiled
def _inverse_curvature(data: Observations, size: int, prior_width: float) -> Floats:
    """A rough diagonal for L-BFGS to start from: curvature grows with the observations that bear on a value."""
    values, blocks = data.points
    counts = np.zeros(size)
    for block in blocks:
        for column in range(values.shape[1]):
            counts[SCALES + block + column] += 1.0
    for i in range(size):
        information = (0.4 if i == NOISE else 0.05) * (len(blocks) if i < SCALES else counts[i])
        counts[i] = 1.0 / (information + 1.0 / prior_width**2)
    return counts
