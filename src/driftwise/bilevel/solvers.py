"""Matrix-free solvers that work on NumPy arrays and on tensors, for one problem or a batch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from driftwise.errors import SolverError

Array = Any  # a NumPy array or a tensor, used only through the operators that they share

NOT_CONVEX = (
    "the inner problem is not convex, or is singular. Add a penalty on the parameters or bound it below with "
    "constraint=Box(...); for a network, use hypergradient='unrolled'"
)


def require(holds: Any, otherwise: str) -> None:
    """Raise unless `holds`, a flag or one flag a problem. The optimiser adds the round to the message."""
    if not holds.all():
        flags = np.ravel(holds.tolist())
        raise SolverError(otherwise if len(flags) == 1 else f"in problem {flags.argmin()}, {otherwise}")


def dot(a: Array, b: Array) -> Array:
    return (a * b).sum(-1)


def conjugate_gradient(times: Callable[[Array], Array], vector: Array, steps: int, tolerance: float) -> Array:
    """Solve H·x = vector from x = 0, until the residual is `tolerance` times as long as `vector`."""
    # At unit scale the squares below cannot underflow in single precision.
    scale = abs(vector).sum(-1)[..., None]
    residual = direction = vector / (scale + (scale == 0))
    solution = 0 * residual
    squared = dot(residual, residual)
    goal = tolerance**2 * squared
    for _ in range(steps):
        active = squared > goal
        if not active.any():
            break
        product = times(direction)
        curvature = dot(direction, product)
        require(~active | ~(curvature <= 0), NOT_CONVEX)
        # Problems that have converged take steps of 0, and never divide by 0.
        length = (active * squared / (active * curvature + ~active))[..., None]
        solution = solution + length * direction
        residual = residual - length * product
        previous, squared = squared, dot(residual, residual)
        direction = residual + (active * squared / (previous + ~active))[..., None] * direction
    return solution * scale


def solve_to_rounding(times: Callable[[Array], Array], vector: Array) -> Array:
    return conjugate_gradient(times, vector, 10 * vector.shape[-1], _precision(vector))


def newton(
    evaluate: Callable[[Array], tuple[Array, Array]], times: Callable[[Array, Array], Array], params: Array
) -> tuple[Array, Array]:
    """Minimise a convex loss to rounding error, by Newton steps that are halved until the gradient shrinks."""
    loss, gradient = evaluate(params)
    precision = _precision(params)
    goal = precision**2 * dot(gradient, gradient)
    for _ in range(100):
        squared = dot(gradient, gradient)
        step = solve_to_rounding(partial(times, params), gradient)
        for _ in range(20):
            trial = evaluate(params - step)[1]
            better = dot(trial, trial) < squared
            if (better | (dot(step, step) <= precision * dot(params, params))).all():
                break
            step = step - step * ~better[..., None] / 2
        step = step * better[..., None]
        params = params - step
        loss, gradient = evaluate(params)
        if (
            (dot(gradient, gradient) <= goal) | (dot(step, step) <= precision**2 * dot(params, params))
        ).all():
            break
    return params, loss


def _precision(array: Array) -> float:
    return 1e-12 if array.itemsize == 8 else 1e-6
