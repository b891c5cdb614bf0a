"""OBBO on the prior scales and the memory.

The inner problem is the regression, solved exactly. The outer loss is half its squared error on a period that
it has not yet seen. The hyperparameters are logarithms: a prior scale for each part, then the memory.
"""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.bilevel.kernels import obbo_update
from driftwise.numerics.jit import compiled, kernel
from driftwise.numerics.simplex import dot
from driftwise.strategies.parts.kelly.layout import FEATURES, PART_OF, PARTS
from driftwise.strategies.parts.kelly.posterior import ORIGIN, Moments, Posterior, solve

SCALE_RANGE, MEMORY_RANGE = (0.001, 0.2), (200.0, 20_000.0)
WINDOW = 10
METRIC_DECAY = 0.998  # Adagrad's steps would die out, and markets keep changing


class Tuner(NamedTuple):
    hyper: Floats
    stored: Floats
    squares: Floats
    rounds: Ints  # one entry
    lower: Floats
    upper: Floats
    lr: float


def new_tuner(scale: float, memory: float, lr: float) -> Tuner:
    pairs = [(scale, memory), *zip(SCALE_RANGE, MEMORY_RANGE, strict=True)]
    hyper, lower, upper = (np.log([first] * len(PARTS) + [last]) for first, last in pairs)
    stored, rounds = np.zeros((WINDOW, len(hyper))), np.zeros(1, dtype=np.int64)
    return Tuner(hyper, stored, np.zeros(len(hyper)), rounds, lower, upper, lr)


@kernel
def decay_of(hyper: Floats) -> float:
    return 1.0 - math.exp(-hyper[-1])


@compiled
def _residual(moments: Moments, coefficients: Floats) -> Floats:
    """cross − gram × coefficients."""
    residual = np.empty(FEATURES)
    for row in range(FEATURES):
        entries = moments.gram[ORIGIN[row] : ORIGIN[row] + row + 1]
        residual[row] = moments.cross[row] - dot(entries, coefficients)
        for earlier in range(row):
            residual[earlier] -= entries[earlier] * coefficients[row]
    return residual


@compiled
def hypergradient(posterior: Posterior, hyper: Floats, unseen: Moments) -> Floats:
    """The exact gradient of the outer loss, by implicit differentiation of the normal equations."""
    coefficients, gradient = posterior.coefficients, np.zeros(len(hyper))
    descent = _residual(unseen, coefficients)
    solve(posterior, descent)
    for row in range(FEATURES):
        gradient[PART_OF[row]] -= 2.0 * descent[row] * posterior.precisions[row] * coefficients[row]
    gradient[-1] = -dot(descent, _residual(posterior.by_decay, coefficients)) * math.exp(-hyper[-1])
    return gradient


@compiled
def tune(tuner: Tuner, posterior: Posterior, unseen: Moments) -> None:
    hyper, stored, squares, rounds, lower, upper, lr = tuner
    estimate = hypergradient(posterior, hyper, unseen)
    obbo_update(hyper, estimate, stored, squares, rounds[0], lr, METRIC_DECAY, np.inf, lower, upper)
    rounds[0] += 1
