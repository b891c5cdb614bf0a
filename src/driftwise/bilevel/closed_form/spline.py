"""A linear smoothing spline, scored on the bars that follow its window."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from driftwise.arrays import Floats
from driftwise.bilevel.checks import NOT_CONVEX, check_count, require
from driftwise.bilevel.closed_form.quadratic import QuadraticRound, inner_products
from driftwise.bilevel.closed_form.spline_design import Design, Sparse, spline_design
from driftwise.bilevel.problem import ClosedForm, Round
from driftwise.bilevel.solvers import Array
from driftwise.domains import Box
from driftwise.errors import InputError, unknown_choice
from driftwise.numerics import banded

_ORDERS = {"ridge": 0, "slope": 1, "curvature": 2}
_EXTENSIONS = ("line", "penalty")


class SmoothingSpline(ClosedForm):
    """Fits ½‖y − Xβ‖² + Σ λₖ‖Dₖβ‖², and scores half the squared error of its extrapolation.

    The training data are a window of evenly spaced values, and the validation data are the values that
    come next. `hyper` is each log λₖ, kept within ±20 by default. `params` is the spline at its knots.

    Parameters
    ----------
    penalties : str or sequence of str
        Any of "ridge" (the coefficients), "slope" (their first differences) and "curvature" (their second).
    spacing : int
        Bars from one knot to the next. A knot lies on the last training bar.
    extend : {"line", "penalty"}
        Extrapolate the last segment, or add knots without data that the penalties alone place. A slope
        penalty then damps the trend, and a ridge penalty pulls the forecast to zero.
    """

    constraint = Box(-20.0, 20.0)  # beyond these the fit no longer changes, and the solve loses its digits

    def __init__(
        self, penalties: str | Sequence[str] = "curvature", spacing: int = 1, extend: str = "line"
    ) -> None:
        self.penalties = (penalties,) if isinstance(penalties, str) else tuple(penalties)
        for name in self.penalties or (None,):
            if name not in _ORDERS:
                raise unknown_choice("penalty", name, _ORDERS)
        if extend not in _EXTENSIONS:
            raise unknown_choice("extend", extend, _EXTENSIONS)
        check_count("spacing", spacing)
        self.spacing, self.extend = spacing, extend

    def initial_hyper(self, hyper: Any) -> Floats:
        start, count = super().initial_hyper(hyper), len(self.penalties)
        if start.shape[-1] not in (1, count):
            raise InputError(
                f"hyper needs one log penalty for each of {self.penalties}, not {start.shape[-1]}."
            )
        return start + np.zeros(count)

    def pose(self, hyper: Floats, train: Any, validation: Any) -> Round:
        values, held = _series("training", train, hyper), _series("validation", validation, hyper)
        return _SplineRound(self._design(values, held.shape[-1]), hyper, values, held)

    def predict(self, hyper: Any, train: Any, horizon: int) -> tuple[Floats, Floats]:
        """Fit `train` at `hyper`, and return the fitted values and the next `horizon` values."""
        check_count("horizon", horizon)
        hyper = self.initial_hyper(hyper)
        if hyper.ndim == 1:
            hyper = hyper + np.zeros((*np.shape(train)[:-1], 1))
        values = _series("training", train, hyper)
        design = self._design(values, horizon)
        params = _SplineRound(design, hyper, values, values).minimise(None)[0]
        return _apply(design.basis, params), _apply(design.ahead, params)

    def names(self, size: int) -> list[str]:
        return [f"log_{name}" for name in self.penalties]

    def _design(self, values: Floats, horizon: int) -> Design:
        if values.shape[-1] < 2:
            raise InputError("A spline needs at least 2 training values.")
        orders = tuple(_ORDERS[name] for name in self.penalties)
        return spline_design(values.shape[-1], horizon, self.spacing, orders, self.extend == "penalty")


class _SplineRound(QuadraticRound):
    """Arrays have one problem a row, but Fortran order: the solver wants the problems side by side."""

    def __init__(self, design: Design, hyper: Floats, values: Floats, held: Floats) -> None:
        super().__init__(_apply(design.basis_t, values), 0.5 * inner_products(values, values))
        self.design, self.held, self.doubled = design, held, 2 * np.exp(hyper)
        self.weights = np.concatenate([np.ones_like(hyper[..., :1]), self.doubled], -1)

    def outer(self, params: Array) -> tuple[Array, Array, Array]:
        errors = _apply(self.design.ahead, params) - self.held
        by_params = _apply(self.design.ahead_t, errors)
        return 0.5 * inner_products(errors, errors), by_params, np.zeros(self.doubled.shape)

    def hessian_times(self, params: Array, vector: Array) -> Array:
        return sum(self.weights[..., [k]] * _apply(term, vector) for k, term in enumerate(self.design.terms))

    def mixed_times(self, params: Array, vector: Array) -> Array:
        products = [inner_products(vector, _apply(term, params)) for term in self.design.terms[1:]]
        return self.doubled * np.array(products).T

    def solve(self, params: Array, vector: Array) -> Array:
        solution = np.array(vector.T, order="C")
        banded.solve(self._factors, solution.reshape(len(solution), -1))
        return solution.T

    def safe_lr(self) -> Array:
        bounds = [abs(term).sum(1).max() for term in self.design.terms]
        return 1.0 / (self.weights @ bounds)[..., None]

    @cached_property
    def _factors(self) -> Floats:
        width, knots, terms = self.design.bands.shape
        bands: Floats = self.design.bands.reshape(-1, terms) @ self.weights.reshape(-1, terms).T
        bands = bands.reshape(width, knots, -1)
        if (failed := banded.factorise(bands)) >= 0:
            require(np.arange(bands.shape[-1]) != failed, NOT_CONVEX)
        return bands


def _apply(matrix: Sparse, rows: Floats) -> Floats:
    product: Floats = matrix @ rows.T
    return product.T


def _series(name: str, data: Any, hyper: Floats) -> Floats:
    values = np.asarray(data, dtype=np.float64)
    if not values.ndim or not values.size or values.shape[:-1] != hyper.shape[:-1]:
        wanted = f"({len(hyper)}, bars)" if hyper.ndim == 2 else "(bars,), unless you pass batch="
        raise InputError(f"The {name} values have shape {values.shape}, but must have shape {wanted}.")
    return values
