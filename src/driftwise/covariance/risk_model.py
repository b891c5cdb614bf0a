"""The risk model for Python code, with named assets."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.covariance import model, volatility
from driftwise.covariance.factor_form import dense, variances
from driftwise.covariance.tuning import LEARNING_RATE
from driftwise.errors import InputError, unknown_choice
from driftwise.numerics.jit import Shortcuts
from driftwise.parameters import Options, method_takes, parameter

LARGEST_RETURN = 1e8


def lr_parameter() -> Any:
    return parameter(
        LEARNING_RATE, "The step size of OBBO on the risk model's settings. 0 fixes them.", low=0, high=0.1
    )


class RiskModelOptions(Options):
    assets: Sequence[str] = parameter(help="The assets' names, those that list later included.")
    lr: float = lr_parameter()


class RiskModel:
    """An online forecast of the covariance of the next period's returns. It is always positive definite.

    >>> model = RiskModel(["stocks", "bonds"])
    >>> model.update(np.random.default_rng(0).normal(0, [0.01, 0.002], (500, 2)))
    >>> model.update({"stocks": -0.01, "bonds": np.nan})
    >>> model.volatility.idxmax()
    'stocks'
    """

    @method_takes(RiskModelOptions)
    def __init__(self, options: RiskModelOptions) -> None:
        """Start with no returns seen."""
        if not pd.api.types.is_list_like(options.assets) or not len(assets := pd.Index(list(options.assets))):
            raise InputError(f"assets must be a list of one name or more; got {options.assets!r}.")
        if assets.has_duplicates:
            raise InputError(f"assets names {assets[assets.duplicated()][0]!r} twice.")
        self.assets = assets
        self.periods = 0
        self._state = model.start_risk(len(assets), options.lr)
        self._shortcuts = Shortcuts()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_shortcuts": Shortcuts()}  # machine code stays behind

    def __repr__(self) -> str:
        return f"<RiskModel of {len(self.assets):,} assets after {self.periods:,} periods>"

    def update(self, returns: Any) -> None:
        """Learn from one period's simple returns, NaN where there is no price, or from rows of several periods.

        A Series, dict or DataFrame is matched by name, and an asset that it leaves out has no price.
        """
        for row in self._rows(returns):
            self._shortcuts.call(model.update_risk, self, self._state, row)
            self.periods += 1

    def _rows(self, returns: Any) -> Floats:
        if isinstance(returns, Mapping):
            returns = pd.Series(returns, dtype=object)
        try:
            labelled = isinstance(returns, pd.Series | pd.DataFrame)
            values = returns.to_numpy() if labelled else returns
            if labelled and values.dtype == object:
                values = returns.to_numpy(np.float64, na_value=np.nan)
            rows = np.array(values, dtype=np.float64, order="C", ndmin=2)
        except (TypeError, ValueError) as error:
            raise InputError(f"returns must be numbers: {error}.") from None
        if labelled and not (names := returns.axes[-1]).equals(self.assets):
            rows = self._by_name(rows, names)
        if rows.shape[1:] != self.assets.shape:
            raise InputError(
                f"returns must hold a number for each of {len(self.assets)} assets; got the shape {np.shape(values)}."
            )
        if (wrong := (rows < -1.0) | (rows > LARGEST_RETURN)).any():
            raise InputError(
                f"The return of {self.assets[int(wrong.any(axis=0).argmax())]} is {rows.T[wrong.T][0]:g}. "
                "Returns are finite and at least -1, as in -0.02 for a fall of 2%."
            )
        return rows

    def _by_name(self, rows: Floats, names: pd.Index) -> Floats:
        columns = self.assets.get_indexer(names)
        if (columns < 0).any():
            raise unknown_choice("asset", names[int(columns.argmin())], map(str, self.assets))
        if names.has_duplicates:
            raise InputError(f"returns names {names[names.duplicated()][0]!r} twice.")
        ordered = np.full((len(rows), len(self.assets)), np.nan)
        ordered[:, columns] = rows
        return ordered

    @property
    def covariance(self) -> pd.DataFrame:
        """Assets by assets, for the next period. Where assets are many, use `loadings` and `specific`."""
        return pd.DataFrame(dense(self._state.covariance), self.assets, self.assets, copy=False)

    @property
    def volatility(self) -> pd.Series:
        """The standard deviation of each asset's next return."""
        return pd.Series(np.sqrt(variances(self._state.covariance)), self.assets)

    @property
    def loadings(self) -> pd.DataFrame:
        """Assets by factors. The covariance is `loadings @ loadings.T`, plus `specific` on the diagonal."""
        return pd.DataFrame(self._state.covariance.loadings.T, self.assets, copy=True)

    @property
    def specific(self) -> pd.Series:
        """The variance that the factors leave to each asset."""
        return pd.Series(self._state.covariance.specific, self.assets, copy=True)

    @property
    def settings(self) -> pd.Series:
        """What OBBO has tuned so far, by name."""
        values = np.r_[self._state.volatility.tuner.values, self._state.tuner.values]
        return pd.Series(values, [*volatility.SETTING_NAMES, *model.SETTING_NAMES])
