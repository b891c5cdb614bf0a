import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from driftwise.engine.states import State, carry_over
from driftwise.engine.strategy import Effort, Period, Strategy
from driftwise.errors import InputError, StrategyError
from driftwise.markets.calendar import date_text, labels_of
from driftwise.parameters import parameter
from driftwise.strategies import load_own


def _read_estimator(given: Any) -> Any:
    estimator = load_own(given) if isinstance(given, str) else given
    if isinstance(estimator, type) or not (
        estimator is None or hasattr(estimator, "fit") or callable(estimator)
    ):
        raise InputError(
            f"refit takes an estimator object with fit and weights_, or a function; got {given!r}."
        )
    return estimator


def _write_estimator(estimator: Any) -> str:
    return str(getattr(estimator, "__name__", None) or " ".join(repr(estimator).split()))


class Refit(Strategy):
    """A skfolio estimator, or a function, fitted again and again to a trailing window of returns.

    It is given a DataFrame of the simple returns of the assets that were listed throughout the window, with 0
    for a halt, and without CASH. A function returns weights in the columns' order, or by name, which may give CASH
    some. Nothing is held before the first fit.
    """

    needs_input = True
    as_given = True  # so that zeros sell everything. Long weights are scaled here

    estimator: Any = parameter(
        None,
        "An object with fit and weights_, or a function. In a spec, FILE.py:NAME.",
        read=_read_estimator,
        write=_write_estimator,
    )
    window: int = parameter(252, "The periods of returns that each fit sees.", low=1, high=1_000_000)
    every: int = parameter(21, "Periods between fits.", low=1)

    def init(self, assets: Sequence[str]) -> State:
        return State(
            weights=np.zeros(len(assets)),
            assets=list(assets),
            returns=np.full((self.window, len(assets)), np.nan),  # a ring, as is `stamps`
            stamps=np.zeros(self.window, np.int64),
        )

    def step(self, state: State, period: Period) -> None:
        returns = state.returns[period.age % self.window]
        returns[:] = period.relatives - 1.0
        if period.costs.cash >= 0:  # whatever weighs by risk would put everything in it
            returns[period.costs.cash] = np.nan
        state.stamps[period.age % self.window] = period.feed.stamp
        if period.age < self.window or (period.age - self.window) % self.every:
            return
        rows = np.arange(period.age + 1, period.age + 1 + self.window) % self.window
        index = labels_of(state.stamps[rows], isinstance(period.time, pd.Timestamp))
        window = pd.DataFrame(state.returns[rows], index, state.assets).dropna(axis="columns")
        if window.empty:
            return
        try:
            state.weights = self._fit(window)
        except Exception as error:
            raise StrategyError(f"{self.spec} failed at {date_text(period.time)}: {error}") from error

    def _fit(self, window: pd.DataFrame) -> pd.Series:
        if hasattr(self.estimator, "fit"):
            fitted = copy.deepcopy(self.estimator)  # so that no fit sees another's, or another run's
            fitted.fit(window)
            weights = fitted.weights_
        else:
            weights = self.estimator(window)
        named = isinstance(weights, pd.Series | dict)
        weights = pd.Series(weights, None if named else window.columns, float)
        if weights.index.dtype.kind == "i":  # positions among the window's assets, which are not all
            weights.index = window.columns[weights.index]
        # Solvers leave weights a little off zero, which would pass for short sales.
        weights = weights.mask(weights.abs() < 1e-6 * weights.abs().max(), 0.0)
        if not np.isfinite(weights).all():
            raise ValueError("its weights are not finite.")
        return weights / weights.sum() if weights.min() >= 0 and weights.any() else weights

    def resize(self, state: State, old: Sequence[str], new: Sequence[str]) -> State:
        returns = carry_over(state.returns, np.full((self.window, len(new)), np.nan), old, new)
        weights = carry_over(state.weights, np.zeros(len(new)), old, new)
        return State(weights=weights, assets=list(new), returns=returns, stamps=state.stamps)

    def check_market(self, assets: Sequence[str], periods: int) -> None:
        if self.estimator is None:
            raise InputError("refit needs an estimator: Refit(estimator), or refit:estimator=FILE.py:NAME.")
        if periods < self.window:
            raise InputError(
                f"refit: the window of {self.window} is longer than the market's {periods} periods."
            )

    def effort(self, assets: int, periods: int) -> Effort:
        return Effort(24 * self.window * assets, advice="Raise every, or use a shorter window.")
