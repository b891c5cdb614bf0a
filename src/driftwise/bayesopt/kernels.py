"""The separable covariance k(t − t′) · k(x, x′), and the vector that holds its hyperparameters.

That vector holds logarithms: the noise variance; a variance, a length scale and a period for each Gabor
component; then a scale for each dimension of x, which is the reciprocal of the paper's length scale.
"""

import math

import numpy as np

from driftwise.arrays import Floats
from driftwise.numerics.jit import compiled, inlined, kernel

NOISE, VARIANCE, LENGTH, PERIOD = range(4)
NOISE_FLOOR = 1e-6  # of the responses' mean square; keeps the Gram matrix positive definite
REACH = 8.0  # length scales, beyond which a Gabor kernel is below 1.3e-14 and counts as zero


@kernel
def first_scale(components: int) -> int:
    return 1 + 3 * components


@compiled
def time_tables(hyper: Floats, components: int, longest_lag: int) -> Floats:
    """By lag: the time kernel in row 0, and its derivative by hyperparameter k in row k.

    The table ends where the kernel has died out. One component is the Gabor kernel; more are a spectral mixture.
    """
    reach = 0.0
    for component in range(components):
        reach = max(reach, REACH * math.exp(hyper[LENGTH + 3 * component]))
    tables = np.zeros((first_scale(components), int(min(reach, longest_lag)) + 1))
    for row in range(0, 3 * components, 3):
        variance = math.exp(hyper[row + VARIANCE])
        inverse_length = math.exp(-hyper[row + LENGTH])
        frequency = 2 * math.pi * math.exp(-hyper[row + PERIOD])
        turn, phase = complex(math.cos(frequency), math.sin(frequency)), 1.0 + 0.0j
        for lag in range(tables.shape[1]):
            square = (lag * inverse_length) ** 2
            envelope = variance * math.exp(-0.5 * square)
            tables[0, lag] += envelope * phase.real
            tables[row + VARIANCE, lag] = envelope * phase.real
            tables[row + LENGTH, lag] = envelope * phase.real * square
            tables[row + PERIOD, lag] = envelope * phase.imag * frequency * lag
            phase *= turn
    return tables


@kernel
def space_term(matern: bool, a: float, b: float) -> float:
    """One dimension's part of the sum, weighted by the scales, of which the space kernel is a function."""
    return (a - b) * (a - b) if matern else a * b


@inlined
def space_kernel(
    matern: bool, scales: Floats, block: int, a: Floats, i: int, b: Floats, j: int
) -> tuple[float, float]:
    """The linear or Matérn 5/2 kernel between the points a[i] and b[j], and its derivative by that sum."""
    weighted = 0.0
    for column in range(a.shape[1]):
        weighted += scales[block + column] * space_term(matern, a[i, column], b[j, column])
    if not matern:
        return weighted, 1.0
    distance = math.sqrt(5.0 * weighted)
    decay = math.exp(-distance)
    return (1.0 + distance + distance * distance / 3.0) * decay, -5.0 / 6.0 * (1.0 + distance) * decay
