"""L-BFGS for compiled callers, which SciPy's cannot serve. The caller evaluates the function in its own loop."""

from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import dot

MEMORY = 8
LONGEST_STEP = 1.0  # in any one coordinate
SUFFICIENT_DECREASE = 1e-4


class Curvature(NamedTuple):
    """A ring of recent steps and the changes of gradient along them."""

    steps: Floats
    changes: Floats
    reciprocals: Floats  # of step · change; 0 in an unused row
    shares: Floats
    taken: Ints  # one entry: the steps so far


def no_curvature(size: int) -> Curvature:
    steps, taken = np.zeros((MEMORY, size)), np.zeros(1, dtype=np.int64)
    return Curvature(steps, steps.copy(), np.zeros(MEMORY), np.zeros(MEMORY), taken)


@kernel
def remember(memory: Curvature, step: Floats, gradient: Floats, new_gradient: Floats) -> None:
    row = memory.taken[0] % MEMORY
    memory.taken[0] += 1
    for i in range(len(step)):
        memory.steps[row, i] = step[i]
        memory.changes[row, i] = new_gradient[i] - gradient[i]
    product = dot(memory.steps[row], memory.changes[row])
    memory.reciprocals[row] = (
        1.0 / product if product > 1e-12 else 0.0
    )  # keeps the estimate positive definite


@kernel
def next_step(memory: Curvature, gradient: Floats, inverse_diagonal: Floats, step: Floats) -> None:
    """The two-loop recursion, from a guess of the inverse Hessian's diagonal."""
    size, count = len(step), memory.taken[0]
    oldest = max(0, count - MEMORY)
    for i in range(size):
        step[i] = -gradient[i]
    for past in range(count - 1, oldest - 1, -1):
        row = past % MEMORY
        memory.shares[row] = memory.reciprocals[row] * dot(memory.steps[row], step)
        for i in range(size):
            step[i] -= memory.shares[row] * memory.changes[row, i]
    for i in range(size):
        step[i] *= inverse_diagonal[i]
    for past in range(oldest, count):
        row = past % MEMORY
        correction = memory.shares[row] - memory.reciprocals[row] * dot(memory.changes[row], step)
        for i in range(size):
            step[i] += correction * memory.steps[row, i]
    longest = LONGEST_STEP
    for i in range(size):
        longest = max(longest, abs(step[i]))
    for i in range(size):
        step[i] *= LONGEST_STEP / longest


@kernel
def backtrack(step: Floats, slope: float, rise: float) -> bool:
    """Whether the step, which changed the value by `rise`, was too long. If so it is shortened."""
    if rise <= SUFFICIENT_DECREASE * slope:
        return False
    parabola = -0.5 * slope / (rise - slope)
    share = parabola if parabola > 0.1 else 0.1  # also where the value was not finite
    for i in range(len(step)):
        step[i] *= share
    return True
