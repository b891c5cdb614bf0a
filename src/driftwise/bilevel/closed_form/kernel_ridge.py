"""Kernel ridge regression with a Gaussian kernel."""

from typing import Any

import numpy as np

from driftwise.arrays import Floats
from driftwise.bilevel.closed_form.dense import DenseRound, regression_data, regression_round, times
from driftwise.bilevel.closed_form.quadratic import inner_products
from driftwise.bilevel.problem import ClosedForm, Round
from driftwise.bilevel.solvers import Array
from driftwise.errors import InputError


class KernelRidge(ClosedForm):
    """Fits ½‖y − Kβ‖² + λβᵀKβ with k(x, z) = exp(−‖x − z‖²/2ℓ²), and scores half the squared error.

    The data are pairs (X, y). `hyper` is (log λ, log ℓ), and `params` has one weight a training row. The
    inner loss reported is ½βᵀ(K + 2λI)β − yᵀβ, which has the same minimiser and is far better conditioned.
    """

    def initial_hyper(self, hyper: Any) -> Floats:
        start = super().initial_hyper([0.0, 0.0] if hyper is None else hyper)
        if start.shape[-1] != 2:
            raise InputError("KernelRidge's hyper is a pair: the logarithms of the penalty and length scale.")
        return start

    def pose(self, hyper: Floats, train: Any, validation: Any) -> Round:
        return _KernelRound(hyper, *regression_round(train, validation, hyper))

    def predict(self, hyper: Any, train: Any, features: Any) -> Floats:
        """Fit on `train` at `hyper`, and predict the targets of `features`."""
        hyper = self.initial_hyper(hyper)
        held = regression_data("new", (features, np.zeros(np.shape(features)[:-1])), hyper.shape[:-1])
        task = _KernelRound(hyper, *regression_round(train, held, hyper))
        predictions: Floats = times(task.cross, task.minimise(None)[0])
        return predictions

    def names(self, size: int) -> list[str]:
        return ["log_penalty", "log_length_scale"]


class _KernelRound(DenseRound):
    def __init__(self, hyper: Floats, x: Floats, y: Floats, x_held: Floats, y_held: Floats) -> None:
        gram, self.gram_slope = _kernel(x, x, hyper)
        self.cross, self.cross_slope = _kernel(x_held, x, hyper)
        super().__init__(gram, 2 * np.exp(hyper[..., :1]), y, 0.0)
        self.y_held = y_held

    def outer(self, params: Array) -> tuple[Array, Array, Array]:
        errors = times(self.cross, params) - self.y_held
        by_scale = inner_products(errors, times(self.cross_slope, params))
        by_hyper = np.stack([np.zeros_like(by_scale), by_scale], -1)
        return 0.5 * inner_products(errors, errors), times(self.cross.mT, errors), by_hyper

    def mixed_times(self, params: Array, vector: Array) -> Array:
        products = self.diagonal * params, times(self.gram_slope, params)
        return np.stack([inner_products(vector, product) for product in products], -1)


def _kernel(a: Floats, b: Floats, hyper: Floats) -> tuple[Floats, Floats]:
    """The kernel matrix, and its derivative in the log length scale."""
    centre = b.mean(-2, keepdims=True)  # or the squares below cancel for data far from the origin
    a, b = a - centre, b - centre
    squared = np.maximum((a**2).sum(-1)[..., None] + (b**2).sum(-1)[..., None, :] - 2 * a @ b.mT, 0.0)
    scaled = squared * np.exp(-2 * hyper[..., 1:, None])
    kernel = np.exp(-0.5 * scaled)
    return kernel, kernel * scaled
