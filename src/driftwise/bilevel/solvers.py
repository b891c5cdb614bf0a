"""Matrix-free solvers that work on NumPy arrays and on tensors, for one problem or a batch."""

import sys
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


def library(array: Array) -> Any:
    """NumPy or PyTorch, for the functions that both have."""
    return sys.modules[type(array).__module__.partition(".")[0]]


def like(array: Array, values: Any) -> Array:
    """A copy of `values` in the library, precision and device of `array`."""
    return library(array).asarray(values, dtype=array.dtype, device=array.device, copy=True)


def ratio(top: Array, bottom: Array) -> Array:
    """`top` over `bottom`, or 0 where that is 0."""
    return top / (bottom + (bottom == 0)) * (bottom != 0)


def length(vector: Array) -> Array:
    """The Euclidean length, as a column."""
    return dot(vector, vector)[..., None] ** 0.5


def dot(a: Array, b: Array) -> Array:
    return (a * b).sum(-1)


def conjugate_gradient(
    times: Callable[[Array], Array], vector: Array, steps: int, tolerance: float, exact: bool = False
) -> Array:
    """Solve H·x = vector from x = 0, until the residual is `tolerance` times as long as `vector`.

    Negative curvature ends the solve where it stands, or is refused if the solve must be `exact`.
    """
    # At unit scale the squares below cannot underflow in single precision.
    scale = abs(vector).sum(-1)[..., None]
    residual = direction = vector / (scale + (scale == 0))
    solution = 0 * residual
    squared = dot(residual, residual)
    goal = tolerance**2 * squared
    going = squared > goal
    for step in range(steps):
        active = going & (squared > goal)
        if not active.any():
            break
        product = times(direction)
        curvature = dot(direction, product)
        concave = active & (curvature <= 0)
        require(~(concave & exact), NOT_CONVEX)
        if not step:  # with nothing to show yet, go downhill by the size of the curvature
            solution = ratio(concave * squared, -curvature)[..., None] * direction
        going, active = going & ~concave, active & ~concave
        # Problems that have converged take steps of 0, and never divide by 0.
        size = (active * squared / (active * curvature + ~active))[..., None]
        solution = solution + size * direction
        residual = residual - size * product
        previous, squared = squared, dot(residual, residual)
        direction = residual + (active * squared / (previous + ~active))[..., None] * direction
    return solution * scale


def least_residual(
    times: Callable[[Array], Array], vector: Array, scale: Array, guesses: list[Array], steps: int
) -> Array:
    """The x of least residual in H·x = vector, among the `guesses` and `steps` more directions.

    `scale` stands for the inverse of H's diagonal. A direction of negative curvature gives way to a plain step,
    and ends the solve.
    """
    solution, residual, going = 0 * vector, vector, length(vector) > 0
    tried: list[tuple[Array, Array, Array]] = []
    goal = 1e-8 * dot(vector, scale * vector)[..., None]
    for guess in [*guesses, *[None] * steps]:
        direction = scale * residual if guess is None else guess
        product = times(direction)
        convex = dot(direction, product)[..., None] > 0
        if guess is None:
            solution, going = solution + (going & ~convex) * direction, going & convex
        whole = dot(product, scale * product)[..., None]
        for earlier, its_product, measure in tried:
            overlap = dot(product, measure)[..., None]
            direction, product = direction - overlap * earlier, product - overlap * its_product
        squared = dot(product, scale * product)[..., None]
        measure = ratio(going & convex & (squared > 1e-9 * whole), squared) * scale * product
        tried.append((direction, product, measure))
        share = dot(residual, measure)[..., None]
        solution, residual = solution + share * direction, residual - share * product
        going = going & (dot(residual, scale * residual)[..., None] > goal)
        if not going.any():
            break
    return solution


def solve_to_rounding(times: Callable[[Array], Array], vector: Array) -> Array:
    return conjugate_gradient(times, vector, 10 * vector.shape[-1], precision(vector), exact=True)


def newton(
    evaluate: Callable[[Array], tuple[Array, Array]], times: Callable[[Array, Array], Array], params: Array
) -> tuple[Array, Array]:
    """Minimise a convex loss to rounding error, by Newton steps that are halved until the gradient shrinks."""
    loss, gradient = evaluate(params)
    small = precision(params)
    goal = small**2 * dot(gradient, gradient)
    for _ in range(100):
        squared = dot(gradient, gradient)
        step = solve_to_rounding(partial(times, params), gradient)
        for _ in range(20):
            trial = evaluate(params - step)[1]
            better = dot(trial, trial) < squared
            if (better | (dot(step, step) <= small * dot(params, params))).all():
                break
            step = step - step * ~better[..., None] / 2
        step = step * better[..., None]
        params = params - step
        loss, gradient = evaluate(params)
        if ((dot(gradient, gradient) <= goal) | (dot(step, step) <= small**2 * dot(params, params))).all():
            break
    return params, loss


def precision(array: Array) -> float:
    return 1e-12 if array.itemsize == 8 else 1e-6
