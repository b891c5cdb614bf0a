"""Matrix-free solvers that work on NumPy arrays and on tensors, for one problem or a batch."""

from collections.abc import Callable
from functools import partial
from typing import Any

from driftwise.bilevel.checks import NOT_CONVEX, require

Array = Any  # a NumPy array or a tensor, used only through the operators that they share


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


def newton(
    evaluate: Callable[[Array], tuple[Array, Array]], times: Callable[[Array, Array], Array], params: Array
) -> tuple[Array, Array]:
    """Minimise a convex loss to rounding error, by Newton steps that are halved until the gradient shrinks."""
    loss, gradient = evaluate(params)
    goal = 1e-24 * dot(gradient, gradient)
    for _ in range(100):
        squared = dot(gradient, gradient)
        step = conjugate_gradient(partial(times, params), gradient, 10 * params.shape[-1], 1e-7)
        for _ in range(20):
            trial = evaluate(params - step)[1]
            better = dot(trial, trial) < squared
            if (better | (squared <= goal)).all():
                break
            step = step - step * ~better[..., None] / 2
        step = step * better[..., None]
        params = params - step
        loss, gradient = evaluate(params)
        if ((dot(gradient, gradient) <= goal) | (dot(step, step) <= 1e-14 * dot(params, params))).all():
            break
    return params, loss
