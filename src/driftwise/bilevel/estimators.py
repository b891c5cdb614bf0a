"""Linear models for scikit-learn and river, which tune their own penalties and memory as rows arrive.

Each few rows first score the model so far, which is a round of OBBO, and then join its sums of squares. Those sums
fade at a rate that is one of the hyperparameters, so a row costs the same however long the stream.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit, log_expit, softmax

from driftwise.arrays import Floats
from driftwise.bilevel.closed_form.regression import DenseRound, times
from driftwise.bilevel.methods import OBBO
from driftwise.bilevel.problem import ClosedForm, Round
from driftwise.bilevel.solvers import Array
from driftwise.domains import Box
from driftwise.errors import InputError, MissingExtraError

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise MissingExtraError("A self-tuning estimator", "sklearn") from error

_ROWS_A_ROUND, _MOST_ROUNDS_A_CALL = 5, 500
_ROWS_TO_TUNE = 500  # fit goes over a small table several times


class _Sums(NamedTuple):
    """XᵀWX and XᵀWy for each output, faded, and their derivatives in the log rate of fading. X starts with ones."""

    gram: Floats
    linear: Floats
    gram_slope: Floats
    linear_slope: Floats
    variances: Floats  # of the features, so that no penalty depends on their units

    def faded(self, by: Floats) -> "_Sums":
        kept, by = np.exp(-by)[:, None], by[:, None]
        return self._replace(
            gram=kept[..., None] * self.gram,
            linear=kept * self.linear,
            gram_slope=kept[..., None] * (self.gram_slope - by[..., None] * self.gram),
            linear_slope=kept * (self.linear_slope - by * self.linear),
        )

    def plus(self, x: Floats, weights: Floats, targets: Floats) -> "_Sums":
        gram = self.gram + (x.T * weights[:, None]) @ x
        return self._replace(gram=gram, linear=self.linear + (weights * targets) @ x)


def _named(hyper: Floats) -> tuple[Floats, Floats]:
    """The rate of fading a row, and the penalties: a shared one times each feature's own."""
    rate, shared, own = np.split(np.exp(hyper), [1, 2], -1)
    return rate[:, 0], shared * own


class _StreamRound(DenseRound):
    def __init__(self, hyper: Floats, sums: _Sums, validation: Any, logistic: bool) -> None:
        penalties = np.pad(_named(hyper)[1] * sums.variances, ((0, 0), (1, 0)), constant_values=1e-9)
        super().__init__(sums.gram, penalties, sums.linear, 0.0)
        self.hyper, self.sums, self.logistic = hyper, sums, logistic
        self.design, self.y_held = validation

    def outer(self, params: Array) -> tuple[Array, Array, Array]:
        scores, y = times(self.design, params), self.y_held
        errors = (expit(scores) if self.logistic else scores) - y
        losses = -log_expit((2 * y - 1) * scores) if self.logistic else errors**2 / 2
        return losses.sum(-1), errors @ self.design, np.zeros(self.hyper.shape)

    def mixed_times(self, params: Array, vector: Array) -> Array:
        by_rate = np.vecdot(vector, times(self.sums.gram_slope, params) - self.sums.linear_slope)
        by_penalty = (self.diagonal * params * vector)[:, 1:]
        return np.column_stack([by_rate, by_penalty.sum(-1), by_penalty])


class _Stream(ClosedForm):
    def __init__(self, logistic: bool) -> None:
        self.logistic = logistic

    def pose(self, hyper: Floats, train: Any, validation: Any) -> Round:
        return _StreamRound(hyper, train, validation, self.logistic)


class _SelfTuning(BaseEstimator):  # type: ignore[misc]
    _logistic = False

    def _learn(self, x: Floats, y: Floats, first: bool, in_order: bool) -> Self:
        """`y` has a row for each output."""
        if first:
            self._begin(x[0], 0 * y[:, 0] if self._logistic else y[:, 0])
        x, y = np.pad(x - self._origin, ((0, 0), (1, 0)), constant_values=1.0), y - self._level[:, None]
        if in_order:
            self._stream(x, y, fades=True)
        else:
            rng = np.random.default_rng(0)
            for _ in range(-(-_ROWS_TO_TUNE // len(x))):
                order = rng.permutation(len(x))
                self._stream(x[order], y[:, order], fades=False)
                self._forget()
            self._take_in(x, y, fades=False, newton_steps=10)
        rate, self.penalties_ = _named(self._optimizer.hyper)
        self.coef_, self.half_life_ = self._params[:, 1:], np.log(2) / rate
        self.intercept_ = self._params[:, 0] + self._level - self.coef_ @ self._origin
        return self

    def _stream(self, x: Floats, y: Floats, fades: bool) -> None:
        size = max(_ROWS_A_ROUND, -(-len(x) // _MOST_ROUNDS_A_CALL))
        for start in range(0, len(x), size):
            rows = slice(start, start + size)
            if self._rows > _ROWS_A_ROUND:
                self._optimizer.step(self._sums, (x[rows], y[:, rows]))
            self._take_in(x[rows], y[:, rows], fades)

    def _forget(self) -> None:
        """All rows, but not the hyperparameters."""
        features = len(self._origin)
        self._rows, self._totals = 0, np.zeros((2, features))
        self._params = np.zeros((len(self._level), 1 + features))
        square = self._params[..., None] * self._params[:, None]
        self._sums = _Sums(square, self._params, square, self._params, np.ones(features))

    def _begin(self, origin: Floats, level: Floats) -> None:
        # Sums of squares are taken about the first row, or data far from zero would cancel.
        self._origin, self._level = origin.copy(), level.copy()
        self._forget()
        start = np.r_[-5.0, np.zeros(1 + len(origin))]
        # A penalty far above these would have no gradient left to return by, once its feature became useful.
        bounds = Box(np.r_[-14.0, -10.0, start[2:] - 3], np.r_[-1.0, 6.0, start[2:] + 3])
        self._optimizer = OBBO(
            _Stream(self._logistic), hyper=start, batch=len(level), constraint=bounds, history=0
        )

    def _take_in(self, x: Floats, y: Floats, fades: bool, newton_steps: int = 3) -> None:
        hyper = self._optimizer.hyper
        self._rows += len(x)
        self._totals = self._totals + np.array([x, x**2]).sum(1)[:, 1:]
        means, squares = self._totals / self._rows
        past = self._sums.faded(fades * len(x) * _named(hyper)[0])
        past = past._replace(variances=np.where(squares > 0, squares - means**2, 1.0))
        for _ in range(newton_steps if self._logistic else 1):
            weights, targets = np.ones(y.shape), y
            if self._logistic:  # Newton's quadratic for the new rows, kept from asking for a move of over 4
                chances = expit(scores := times(x, self._params))
                weights = np.maximum(chances * (1 - chances), abs(y - chances) / 4) + 1e-9
                targets = scores + (y - chances) / weights
            self._sums = past.plus(x, weights, targets)
            self._params = _StreamRound(hyper, self._sums, (x, y), self._logistic).minimise(None)[0]

    def _scores(self, features: Any) -> Floats:
        check_is_fitted(self)
        scores: Floats = validate_data(self, features, reset=False) @ self.coef_.T + self.intercept_
        return scores


class SelfTuningRidge(RegressorMixin, _SelfTuning):  # type: ignore[misc]
    """Ridge regression that tunes a penalty for each feature, and how quickly it forgets.

    Attributes
    ----------
    coef_, intercept_
    penalties_ : ndarray
        On each standardised coefficient, in rows' worth of evidence.
    half_life_ : float
        The rows after which a row counts half.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Start afresh on rows that have no order, and forget none of them."""
        return self._fit(X, y, first=True, in_order=False)

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Learn from the next rows of a stream."""
        return self._fit(X, y, first=not hasattr(self, "coef_"), in_order=True)

    def predict(self, X: Any) -> Floats:
        return self._scores(X)

    def _fit(self, x: Any, y: Any, first: bool, in_order: bool) -> Self:
        x, y = validate_data(self, x, y, reset=first, dtype=np.float64, y_numeric=True)
        self._learn(x, y[None].astype(float), first, in_order)
        for name in ("coef_", "intercept_", "penalties_", "half_life_"):
            setattr(self, name, getattr(self, name)[0])
        return self


class SelfTuningLogistic(ClassifierMixin, _SelfTuning):  # type: ignore[misc]
    """Logistic regression, tuned as `SelfTuningRidge` is. Of many classes, each is set against the rest."""

    _logistic = True
    classes_: Any

    def fit(self, X: Any, y: Any) -> Self:
        """Start afresh on rows that have no order, and forget none of them."""
        return self._fit(X, y, None, first=True, in_order=False)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn from the next rows of a stream. Give `classes` in the first call, unless its rows show them all."""
        return self._fit(X, y, classes, first=not hasattr(self, "coef_"), in_order=True)

    def predict_proba(self, X: Any) -> Floats:
        scores = self._scores(X)
        chances: Floats = softmax(log_expit(scores if len(self.classes_) > 2 else scores * [-1, 1]), axis=1)
        return chances

    def predict(self, X: Any) -> Any:
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def _fit(self, x: Any, y: Any, classes: Any, first: bool, in_order: bool) -> Self:
        x, y = validate_data(self, x, y, reset=first, dtype=np.float64)
        check_classification_targets(y)
        known: Any = np.unique(y if classes is None else classes) if first else self.classes_
        if len(known) < 2 or not np.isin(y, known).all():
            raise InputError(
                f"The labels {np.unique(y).tolist()} must lie among more than one class, and the classes are "
                f"{known.tolist()}. Give them all in the first call: partial_fit(X, y, classes=[...])."
            )
        self.classes_ = known
        return self._learn(x, (y == known[len(known) == 2 :, None]).astype(float), first, in_order)
