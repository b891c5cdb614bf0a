"""Comparing a hypergradient with finite differences."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.errors import InputError

_MOST_DIRECTIONS = 10


class HypergradientCheck(NamedTuple):
    """Slopes of the outer loss along unit `directions` of the flattened hyperparameters, one direction a row.

    They are the coordinates if there are at most ten, and otherwise the estimate's own and nine at random.
    """

    error: float  # the length of the difference, as a share of that of the longer
    estimated: Floats
    differenced: Floats
    directions: Floats
    exact: bool  # whether the differences are at the inner minimiser, and not after the inner steps


def compare(
    gradient: Floats, score: Callable[[Floats], Floats], hyper: Floats, precision: float, exact: bool
) -> HypergradientCheck:
    size = hyper.shape[-1]
    if size <= _MOST_DIRECTIONS:
        directions = np.stack([unit + 0 * hyper for unit in np.eye(size)])
    else:
        directions = np.random.default_rng(0).normal(size=(_MOST_DIRECTIONS, *hyper.shape))
        directions[0] = np.where(gradient.any(-1, keepdims=True), gradient, directions[0])
        directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
    estimated = np.vecdot(directions, gradient)
    for step in precision ** (1 / 3) * np.array([1, 10]):
        above, below = np.array([[score(hyper + sign * step * d) for d in directions] for sign in (1, -1)])
        differenced = (above - below) / (2 * step)
        gap, *lengths = np.linalg.norm([estimated - differenced, estimated, differenced], axis=1)
        clear = np.all(np.maximum(*lengths) * step >= 2 * precision * np.linalg.norm(above, axis=0))
        if clear:
            break
    if not clear and precision > 1e-9:
        raise InputError("hyper moves the outer loss by no more than rounding does. Check in float64.")
    error = np.max(gap / (np.maximum(*lengths) + np.finfo(float).tiny))
    return HypergradientCheck(float(error), estimated, differenced, directions, exact)
