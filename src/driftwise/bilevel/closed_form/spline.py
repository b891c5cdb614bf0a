"""A linear smoothing spline, scored on the bars that follow its window."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from driftwise.arrays import Floats
from driftwise.bilevel.closed_form.quadratic import QuadraticRound, inner_products
from driftwise.bilevel.problem import ClosedForm, Round
from driftwise.bilevel.solvers import NOT_CONVEX, Array, require
from driftwise.domains import Box
from driftwise.errors import InputError, unknown_choice
from driftwise.numerics import banded
from driftwise.numerics.jit import compiled
from driftwise.parameters import Options, Parameter, parameter

_ORDERS = {"ridge": 0, "slope": 1, "curvature": 2}
Sparse = Any


class _SplineMatrices(NamedTuple):
    basis: Sparse  # coefficients to training bars
    basis_t: Sparse
    ahead: Sparse  # coefficients to the bars that are scored
    ahead_t: Sparse
    terms: list[Sparse]  # XᵀX, then each penalty's DᵀD
    bands: Floats  # the same in banded form, along the last axis


def _penalties(given: str | Sequence[str]) -> tuple[str, ...]:
    names = (given,) if isinstance(given, str) else tuple(given)
    if not names or not _ORDERS.keys() >= set(names):
        raise unknown_choice("penalty", next((n for n in names if n not in _ORDERS), None), _ORDERS)
    return names


class SmoothingSpline(ClosedForm, Options):
    """Fits ½‖y − Xβ‖² + Σ λₖ‖Dₖβ‖², and scores half the squared error of its extrapolation.

    The training data are a window of evenly spaced values, and the validation data are the values that
    come next. `hyper` is each log λₖ, kept within ±20 by default. `params` is the spline at its knots.
    """

    penalties: str | Sequence[str] = parameter(
        "curvature",
        'Any of "ridge" (the coefficients), "slope" (their first differences) and "curvature" (their second).',
        read=_penalties,
    )
    spacing: int = parameter(
        1, "Bars from one knot to the next. A knot lies on the last training bar.", low=1
    )
    extend: Literal["line", "penalty"] = parameter(
        "line",
        "Extrapolate the last segment, or add knots without data that the penalties alone place. A slope "
        "penalty then damps the trend, and a ridge penalty pulls the forecast to zero.",
    )
    validation: Literal["after", "leave-one-out"] = parameter(
        "after",
        "Score the values after the training values, which tunes a forecast. Or score each training value by the fit "
        "to all the others, which tunes a smoother; then pass None for the validation data.",
    )

    constraint = Box(-20.0, 20.0)  # beyond these the fit no longer changes, and the solve loses its digits

    def initial_hyper(self, hyper: Any) -> Floats:
        start, count = super().initial_hyper(hyper), len(self.penalties)
        if start.shape[-1] not in (1, count):
            raise InputError(
                f"hyper needs one log penalty for each of {self.penalties}, not {start.shape[-1]}."
            )
        return start + np.zeros(count)

    def pose(self, hyper: Floats, train: Any, validation: Any) -> Round:
        values = _series("training", train, hyper)
        if self.validation == "after":
            held = _series("validation", validation, hyper)
            return _SplineRound(self._design(values.shape[-1], held.shape[-1]), hyper, values, held)
        if validation is not None or values.shape[-1] < 3:
            raise InputError(
                "Leaving one out needs at least 3 training values, and None for the validation data."
            )
        return _LeaveOneOutRound(self._design(values.shape[-1], 0), hyper, values, values)

    def predict(self, hyper: Any, train: Any, horizon: int) -> tuple[Floats, Floats]:
        """Fit `train` at `hyper`, and return the fitted values and the next `horizon` values."""
        horizon = Parameter(1, kind=int, low=1).checked(horizon, "horizon")
        hyper = self.initial_hyper(hyper)
        if hyper.ndim == 1:
            hyper = hyper + np.zeros((*np.shape(train)[:-1], 1))
        values = _series("training", train, hyper)
        design = self._design(values.shape[-1], horizon)
        params = _SplineRound(design, hyper, values, values).minimise(None)[0]
        return _apply(design.basis, params), _apply(design.ahead, params)

    def names(self, size: int) -> list[str]:
        return [f"log_{name}" for name in self.penalties]

    def _design(self, bars: int, horizon: int) -> _SplineMatrices:
        if bars < 2:
            raise InputError("A spline needs at least 2 training values.")
        orders = tuple(_ORDERS[name] for name in self.penalties)
        return _matrices(bars, horizon, self.spacing, orders, self.extend == "penalty")


class _SplineRound(QuadraticRound):
    """Arrays have one problem a row, but Fortran order: the solver wants the problems side by side."""

    def __init__(self, design: _SplineMatrices, hyper: Floats, values: Floats, held: Floats) -> None:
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


class _LeaveOneOutRound(_SplineRound):
    """A value's error in the fit without it is its residual, over one minus its leverage."""

    def outer(self, params: Array) -> tuple[Array, Array, Array]:
        spare = 1 - self._leverages(np.zeros(1))
        errors = (_apply(self.design.basis, params) - self.held) / spare
        nudges = 1e-4 * np.eye(self.doubled.shape[-1])
        slopes = [(self._leverages(nudge) - self._leverages(-nudge)) / 2e-4 for nudge in nudges]
        by_hyper = np.array([inner_products(errors**2 / spare, slope) for slope in slopes]).T
        return 0.5 * inner_products(errors, errors), _apply(self.design.basis_t, errors / spare), by_hyper

    def _leverages(self, nudge: Floats) -> Floats:
        """The diagonal of XH⁻¹Xᵀ, at nudged log penalties. A row of X has at most two entries, side by side."""
        nudged = _SplineRound(self.design, np.log(self.doubled / 2) + nudge, self.held, self.held)
        inverse, basis = _inverse_bands(nudged._factors), self.design.basis
        leverages = (basis * basis) @ inverse[0] + 2 * (basis[:, 1:] * basis[:, :-1]) @ inverse[1, 1:]
        return np.reshape(leverages.T, self.held.shape)


@compiled
def _inverse_bands(factors: Floats) -> Floats:
    """The entries of each inverse that lie within the band, by Takahashi's recurrence."""
    width, size, systems = factors.shape
    inverse = np.zeros(factors.shape)
    for s in range(systems):
        for i in range(size - 1, -1, -1):
            reach = min(width, size - i)
            for j in range(reach - 1, -1, -1):
                entry = factors[0, i, s] if j == 0 else 0.0
                for k in range(1, reach):
                    entry -= factors[k, i + k, s] * inverse[abs(j - k), i + max(j, k), s]
                inverse[j, i + j, s] = entry
    return inverse


def _apply(matrix: Sparse, rows: Floats) -> Floats:
    product: Floats = matrix @ rows.T
    return product.T


def _series(name: str, data: Any, hyper: Floats) -> Floats:
    values = np.asarray(data, dtype=np.float64)
    if not values.ndim or not values.size or values.shape[:-1] != hyper.shape[:-1]:
        wanted = f"({len(hyper)}, bars)" if hyper.ndim == 2 else "(bars,), unless you pass batch="
        raise InputError(f"The {name} values have shape {values.shape}, but must have shape {wanted}.")
    return values


@lru_cache(maxsize=32)
def _matrices(
    bars: int, horizon: int, spacing: int, orders: tuple[int, ...], continued: bool
) -> _SplineMatrices:
    """Knots lie every `spacing` bars back from the last training bar, and if `continued` after it too."""
    last = -(-(bars - 1) // spacing)
    knots = last + 1 + (-(-horizon // spacing) if continued else 0)
    positions = last + np.arange(1 - bars, horizon + 1) / spacing
    # Past the last knot the weights leave [0, 1], which extends the last segment as a line.
    left = np.clip(np.floor(positions).astype(int), 0, knots - 2)
    weights = np.column_stack([1 - (positions - left), positions - left]).ravel()
    columns = np.column_stack([left, left + 1]).ravel()
    rows = sparse.csr_array((weights, columns, np.arange(0, len(weights) + 1, 2)), shape=(len(left), knots))
    rows.eliminate_zeros()
    basis, ahead = rows[:bars], rows[bars:]
    differences = [sparse.eye_array(knots, format="csr")]
    for _ in range(max(orders)):
        differences.append(differences[-1][1:] - differences[-1][:-1])
    terms = [(matrix.T @ matrix).tocsr() for matrix in [basis, *(differences[order] for order in orders)]]
    bands = np.zeros((min(max(1, *orders) + 1, knots), knots, len(terms)))
    for offset, band in enumerate(bands):
        band[offset:] = np.column_stack([term.diagonal(offset) for term in terms])
    return _SplineMatrices(basis, basis.T.tocsr(), ahead, ahead.T.tocsr(), terms, bands)
