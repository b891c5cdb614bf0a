"""Ridge regression."""

from typing import Any

import numpy as np

from driftwise.arrays import Floats
from driftwise.bilevel.closed_form.dense import DenseRound, regression_round, times
from driftwise.bilevel.closed_form.quadratic import inner_products
from driftwise.bilevel.problem import ClosedForm, Round
from driftwise.bilevel.solvers import Array
from driftwise.errors import InputError


class Ridge(ClosedForm):
    """Fits ½‖y − Xβ‖² + Σ λⱼβⱼ², and scores ½‖y − Xβ‖² on the validation data.

    The data are pairs (X, y). `hyper` is log λ: one number, or one for each feature. `params` is β.
    """

    def pose(self, hyper: Floats, train: Any, validation: Any) -> Round:
        data = regression_round(train, validation, hyper)
        if hyper.shape[-1] not in (1, features := data[0].shape[-1]):
            raise InputError(f"Ridge takes 1 penalty or one a feature ({features}), not {hyper.shape[-1]}.")
        return _RidgeRound(hyper, *data)

    def names(self, size: int) -> list[str]:
        return ["log_penalty"] if size == 1 else [f"log_penalty[{i}]" for i in range(size)]


class _RidgeRound(DenseRound):
    def __init__(self, hyper: Floats, x: Floats, y: Floats, x_held: Floats, y_held: Floats) -> None:
        super().__init__(x.mT @ x, 2 * np.exp(hyper), times(x.mT, y), 0.5 * inner_products(y, y))
        self.hyper, self.train, self.validation = hyper, (x, y), (x_held, y_held)

    def outer(self, params: Array) -> tuple[Array, Array, Array]:
        x, y = self.validation
        errors = times(x, params) - y
        return 0.5 * inner_products(errors, errors), times(x.mT, errors), np.zeros(self.hyper.shape)

    def mixed_times(self, params: Array, vector: Array) -> Array:
        each = self.diagonal * params * vector
        return each if self.hyper.shape[-1] > 1 else each.sum(-1, keepdims=True)

    def sample(self, size: int, rng: np.random.Generator) -> Round:
        def rows(x: Floats, y: Floats) -> tuple[Floats, Floats]:
            picked = rng.choice(y.shape[-1], min(size, y.shape[-1]), replace=False)
            scale = np.sqrt(y.shape[-1] / len(picked))  # keeps the sums of squares unbiased
            return scale * x[..., picked, :], scale * y[..., picked]

        return _RidgeRound(self.hyper, *rows(*self.train), *rows(*self.validation))
