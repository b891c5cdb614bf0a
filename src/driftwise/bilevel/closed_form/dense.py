"""What ridge and kernel ridge share: an inner loss that is quadratic, with a dense Hessian."""

from functools import cached_property
from typing import Any

import numpy as np

from driftwise.arrays import Floats
from driftwise.bilevel.checks import NOT_CONVEX
from driftwise.bilevel.closed_form.quadratic import QuadraticRound
from driftwise.bilevel.solvers import Array
from driftwise.errors import InputError, SolverError


def regression_data(name: str, data: Any, batch: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Features and targets. A batch may share either."""
    try:
        features, targets = (np.asarray(part, dtype=np.float64) for part in data)
    except (TypeError, ValueError):
        raise InputError(f"The {name} data must be a pair of numeric arrays: (features, targets).") from None
    if (
        features.ndim < 2
        or not features.size
        or features.shape[:-2] not in ((), batch)
        or targets.shape not in (features.shape[-2:-1], (*batch, features.shape[-2]))
    ):
        lead = f"{batch[0]}, " if batch else ""
        raise InputError(
            f"The {name} features and targets must have shapes ({lead}rows, columns) and ({lead}rows), not "
            f"{features.shape} and {targets.shape}.{'' if batch else ' For many problems, pass batch=.'}"
        )
    return features, targets


def regression_round(train: Any, validation: Any, hyper: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    x, y = regression_data("training", train, hyper.shape[:-1])
    x_held, y_held = regression_data("validation", validation, hyper.shape[:-1])
    if x.shape[-1] != x_held.shape[-1]:
        raise InputError(
            f"The training data have {x.shape[-1]} features, but validation has {x_held.shape[-1]}."
        )
    return x, y, x_held, y_held


def times(matrix: Floats, vector: Floats) -> Array:
    return (matrix @ vector[..., None])[..., 0]


class DenseRound(QuadraticRound):
    """The Hessian is `gram` plus the diagonal matrix of `diagonal`."""

    def __init__(self, gram: Floats, diagonal: Floats, linear: Floats, constant: Array) -> None:
        size = gram.shape[-1]
        super().__init__(linear + np.zeros((*diagonal.shape[:-1], size)), constant)
        self.gram, self.diagonal = gram, diagonal

    def hessian_times(self, params: Array, vector: Array) -> Array:
        return times(self.gram, vector) + self.diagonal * vector

    def solve(self, params: Array, vector: Array) -> Array:
        try:
            return np.linalg.solve(self._hessian, vector[..., None])[..., 0]
        except np.linalg.LinAlgError:
            raise SolverError(NOT_CONVEX) from None

    def safe_lr(self) -> Array:
        # Gershgorin's bound on the largest eigenvalue.
        return 1.0 / (np.abs(self.gram).sum(-1) + self.diagonal).max(-1, keepdims=True)

    @cached_property
    def _hessian(self) -> Floats:
        return self.gram + self.diagonal[..., None] * np.eye(self.gram.shape[-1])
