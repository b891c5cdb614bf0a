"""Ridge and kernel ridge regression, whose inner losses are quadratic with a dense Hessian."""

from functools import cached_property
from typing import Any

import numpy as np

from driftwise.arrays import Floats
from driftwise.bilevel.closed_form.quadratic import QuadraticRound, inner_products
from driftwise.bilevel.problem import ClosedForm, Round
from driftwise.bilevel.solvers import NOT_CONVEX, Array
from driftwise.errors import InputError, SolverError
from driftwise.parameters import Options, parameter


class Ridge(ClosedForm, Options):
    """Fits ½‖y − Xβ − b‖² + Σ λⱼβⱼ², and scores ½‖y − Xβ − b‖² on the validation data.

    The data are pairs (X, y). `hyper` is log λ: one number, or one for each feature. `params` is β, and b is what
    makes the mean training error zero.
    """

    intercept: bool = parameter(True, "Fit b, without a penalty. Otherwise it is 0.")

    def pose(self, hyper: Floats, train: Any, validation: Any) -> Round:
        x, y, x_held, y_held = _regression_round(train, validation, hyper)
        if hyper.shape[-1] not in (1, x.shape[-1]):
            raise InputError(
                f"Ridge takes 1 penalty or one a feature ({x.shape[-1]}), not {hyper.shape[-1]}."
            )
        if not self.intercept:
            return _RidgeRound(hyper, x, y, x_held, y_held)
        centre, level = x.mean(-2, keepdims=True), y.mean(-1, keepdims=True)
        return _RidgeRound(hyper, x - centre, y - level, x_held - centre, y_held - level)

    def predict(self, hyper: Any, train: Any, features: Any) -> Floats:
        """Fit on `train` at `hyper`, and predict the targets of `features`."""
        return _predictions(self, hyper, train, features)

    def names(self, size: int) -> list[str]:
        return ["log_penalty"] if size == 1 else [f"log_penalty[{i}]" for i in range(size)]


class DenseRound(QuadraticRound):
    """The Hessian is `gram` plus the diagonal matrix of `diagonal`."""

    design: Floats  # from the parameters to the validation rows
    y_held: Floats

    def __init__(self, gram: Floats, diagonal: Floats, linear: Floats, constant: Array) -> None:
        size = gram.shape[-1]
        super().__init__(linear + np.zeros((*diagonal.shape[:-1], size)), constant)
        self.gram, self.diagonal = gram, diagonal

    def errors(self, params: Array) -> Array:
        return times(self.design, params) - self.y_held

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


class _RidgeRound(DenseRound):
    def __init__(self, hyper: Floats, x: Floats, y: Floats, x_held: Floats, y_held: Floats) -> None:
        super().__init__(x.mT @ x, 2 * np.exp(hyper), times(x.mT, y), 0.5 * inner_products(y, y))
        self.hyper, self.train, self.design, self.y_held = hyper, (x, y), x_held, y_held

    def outer(self, params: Array) -> tuple[Array, Array, Array]:
        errors = self.errors(params)
        return 0.5 * inner_products(errors, errors), times(self.design.mT, errors), np.zeros(self.hyper.shape)

    def mixed_times(self, params: Array, vector: Array) -> Array:
        each = self.diagonal * params * vector
        return each if self.hyper.shape[-1] > 1 else each.sum(-1, keepdims=True)

    def sample(self, size: int, rng: np.random.Generator) -> Round:
        def rows(x: Floats, y: Floats) -> tuple[Floats, Floats]:
            picked = rng.choice(y.shape[-1], min(size, y.shape[-1]), replace=False)
            scale = np.sqrt(y.shape[-1] / len(picked))  # keeps the sums of squares unbiased
            return scale * x[..., picked, :], scale * y[..., picked]

        return _RidgeRound(self.hyper, *rows(*self.train), *rows(self.design, self.y_held))


class KernelRidge(ClosedForm, Options):
    """Fits ½‖y − b − Kβ‖² + λβᵀKβ with k(x, z) = exp(−‖x − z‖²/2ℓ²), and scores half the squared error.

    The data are pairs (X, y). `hyper` is (log λ, log ℓ), and `params` has one weight a training row. The
    inner loss reported is ½βᵀ(K + 2λI)β − yᵀβ, which has the same minimiser and is far better conditioned.
    """

    intercept: bool = parameter(True, "Let b be the mean training target. Otherwise it is 0.")

    def initial_hyper(self, hyper: Any) -> Floats:
        start = super().initial_hyper([0.0, 0.0] if hyper is None else hyper)
        if start.shape[-1] != 2:
            raise InputError("KernelRidge's hyper is a pair: the logarithms of the penalty and length scale.")
        return start

    def suited(self, hyper: Floats, train: Any) -> Floats:
        """The length scale starts at the rows' spread, if that is far from 1."""
        spread = np.linalg.norm(_regression_data("training", train, hyper.shape[:-1])[0].std(-2), axis=-1)
        far = (spread > 5) | ((spread > 0) & (spread < 0.2))
        moved: Floats = hyper + np.log(np.where(far, spread, 1.0))[..., None] * [0, 1]
        return moved

    def pose(self, hyper: Floats, train: Any, validation: Any) -> Round:
        x, y, x_held, y_held = _regression_round(train, validation, hyper)
        level = y.mean(-1, keepdims=True) if self.intercept else 0.0
        return _KernelRound(hyper, x, y - level, x_held, y_held - level)

    def predict(self, hyper: Any, train: Any, features: Any) -> Floats:
        """Fit on `train` at `hyper`, and predict the targets of `features`."""
        return _predictions(self, hyper, train, features)

    def names(self, size: int) -> list[str]:
        return ["log_penalty", "log_length_scale"]


class _KernelRound(DenseRound):
    def __init__(self, hyper: Floats, x: Floats, y: Floats, x_held: Floats, y_held: Floats) -> None:
        gram, self.gram_slope = _kernel(x, x, hyper)
        self.design, self.design_slope = _kernel(x_held, x, hyper)
        super().__init__(gram, 2 * np.exp(hyper[..., :1]), y, 0.0)
        self.y_held = y_held

    def outer(self, params: Array) -> tuple[Array, Array, Array]:
        errors = self.errors(params)
        by_scale = inner_products(errors, times(self.design_slope, params))
        by_hyper = np.stack([np.zeros_like(by_scale), by_scale], -1)
        return 0.5 * inner_products(errors, errors), times(self.design.mT, errors), by_hyper

    def mixed_times(self, params: Array, vector: Array) -> Array:
        products = self.diagonal * params, times(self.gram_slope, params)
        return np.stack([inner_products(vector, product) for product in products], -1)


def _predictions(problem: ClosedForm, hyper: Any, train: Any, features: Any) -> Floats:
    """They are the errors on targets of zero."""
    zeros = np.zeros(np.shape(features)[:-1])
    task: Any = problem.pose(problem.initial_hyper(hyper), train, (features, zeros))
    predictions: Floats = task.errors(task.minimise(None)[0])
    return predictions


def _kernel(a: Floats, b: Floats, hyper: Floats) -> tuple[Floats, Floats]:
    """The kernel matrix, and its derivative in the log length scale."""
    centre = b.mean(-2, keepdims=True)  # or the squares below cancel for data far from the origin
    a, b = a - centre, b - centre
    squared = np.maximum((a**2).sum(-1)[..., None] + (b**2).sum(-1)[..., None, :] - 2 * a @ b.mT, 0.0)
    scaled = squared * np.exp(-2 * hyper[..., 1:, None])
    kernel = np.exp(-0.5 * scaled)
    return kernel, kernel * scaled


def _regression_data(name: str, data: Any, batch: tuple[int, ...]) -> tuple[Floats, Floats]:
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


def _regression_round(train: Any, validation: Any, hyper: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    x, y = _regression_data("training", train, hyper.shape[:-1])
    x_held, y_held = _regression_data("validation", validation, hyper.shape[:-1])
    if x.shape[-1] != x_held.shape[-1]:
        raise InputError(
            f"The training data have {x.shape[-1]} features, but validation has {x_held.shape[-1]}."
        )
    return x, y, x_held, y_held


def times(matrix: Floats, vector: Floats) -> Array:
    return (matrix @ vector[..., None])[..., 0]
