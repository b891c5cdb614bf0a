"""Strategies' states, and how they follow a change in the set of assets."""

from collections.abc import Sequence
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from driftwise.errors import StrategyError


class State(SimpleNamespace):
    """The state of a strategy written in plain Python: any attributes, among them `weights`."""


def conform_weights(name: str, assets: Sequence[str], state: Any) -> None:
    """Compiled code checks no bounds and takes one type, so weights from Python code are checked here."""
    if not hasattr(state, "weights"):
        raise StrategyError(f"{name}: init and resize must return a State(weights=...).")
    weights = state.weights
    if type(weights) is np.ndarray and weights.shape == (len(assets),):
        if not isinstance(state, tuple):
            state.weights = weights.astype(np.float64)
        return
    if isinstance(state.weights, pd.Series):
        state.weights = _in_order(name, assets, state.weights)
    if np.shape(state.weights) != (len(assets),):
        raise StrategyError(f"{name}: state.weights must hold one number for each of {len(assets)} assets.")
    if not isinstance(state, tuple):
        state.weights = np.array(state.weights, dtype=np.float64)


def _in_order(name: str, assets: Sequence[str], weights: pd.Series) -> pd.Series:
    """A Series is matched by its labels, which are names or positions, since sorting it moves its values."""
    labels = pd.RangeIndex(len(assets)) if weights.index.dtype.kind == "i" else pd.Index(assets)
    if weights.index.has_duplicates or not weights.index.isin(labels).all():
        raise StrategyError(f"{name}: state.weights must name only listed assets, each once.")
    return weights.reindex(labels, fill_value=0.0)


def carry_over(state: Any, fresh: Any, old: Sequence[str], new: Sequence[str]) -> Any:
    """Keep what `state` has learnt about the assets that stay, and take the others' entries from `fresh`.

    An axis runs over assets if its length is that of `old` in `state` and that of `new` in `fresh`.
    An array whose name ends in "weights" holds portfolios along its last axis, and is rescaled to stay so.
    """
    kept = _staying(tuple(old), tuple(new))

    def carried(name: str, value: Any, initial: Any) -> Any:
        if isinstance(value, SimpleNamespace):
            initials = vars(initial)
            return type(value)(
                **{key: carried(key, each, initials.get(key)) for key, each in vars(value).items()}
            )
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return type(value)(*map(carried, value._fields, value, initial))
        if not isinstance(value, np.ndarray):
            return value
        initial = np.asarray(initial)  # Python code may start from a list, or from None
        sizes = enumerate(zip(value.shape, initial.shape, strict=False))
        axes = [axis for axis, pair in sizes if pair == (len(old), len(new))]
        if not axes:
            return value
        for axis in axes if len(kept) < len(old) else ():
            value = value.take(kept, axis)
        if initial.shape != tuple(
            len(new) if axis in axes else size for axis, size in enumerate(value.shape)
        ):
            raise StrategyError(
                f"state.{name} has changed shape since init, so it cannot follow a listing or a delisting. "
                "Keep its shape fixed, or define resize."
            )
        corner = tuple(map(slice, value.shape))
        result = np.array(initial, dtype=value.dtype)
        result[corner] = _rescaled(value, initial[corner]) if name.endswith("weights") else value
        return result

    return carried("", state, fresh)


@lru_cache(maxsize=1)
def _staying(old: tuple[str, ...], new: tuple[str, ...]) -> NDArray[np.intp]:
    """The positions in `old`. Every state and portfolio of a run asks in turn."""
    return np.flatnonzero(np.fromiter(map(set(new).__contains__, old), bool, len(old)))


def _rescaled(portfolios: NDArray[Any], initial: NDArray[Any]) -> NDArray[Any]:
    """Scale portfolios to the share that `initial` gives these assets. One with nothing left starts again."""
    totals = portfolios.sum(axis=-1, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(totals > 0, portfolios / totals * initial.sum(axis=-1, keepdims=True), initial)
