from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.rules import CASH
from driftwise.engine.strategy import Period, Strategy
from driftwise.errors import InputError, unknown_choice
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import normalise, uniform
from driftwise.parameters import Parameter, parameter

Target = tuple[tuple[str, float], ...]

_WEIGHT = Parameter(0.0, kind=float)


def _read_target(target: Any) -> Target:
    if isinstance(target, str):
        pairs = [part.rpartition(":") for part in target.split("+") if part]
        target = [(unquote(asset.strip()), weight) for asset, _, weight in pairs]
    try:
        named = dict(() if target is None else target)
    except (TypeError, ValueError):
        named = {"": target}
    weights = {str(asset): weight for asset, weight in named.items()}
    if "" in weights:
        raise InputError(
            "crp: weights must name their assets, as {'A': 0.6, 'B': 0.4} or weights=A:0.6+B:0.4."
        )
    checked = tuple(
        (asset, _WEIGHT.checked(weight, f"crp: the weight of {asset}")) for asset, weight in weights.items()
    )
    if checked and not any(weight for _, weight in checked):
        raise InputError("crp: at least one weight must not be 0.")
    return checked


def _write_target(target: Target) -> str:
    return "+".join(f"{quote(asset, safe='')}:{str(weight).replace('e+', 'e')}" for asset, weight in target)


class CrpState(NamedTuple):
    weights: Floats
    given: Floats  # before any scaling
    cash: bool  # whether CASH is cash, rather than a stock with that ticker


class CRP(Strategy):
    """Constant rebalanced portfolio: return to the same weights every period."""

    weights: Any = parameter(
        (),
        "Weights by name, as A:0.6+B:0.4. Equal if none. Scaled to sum 1, unless cash can take the rest.",
        read=_read_target,
        write=_write_target,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["sells_short"] = any(weight < 0 for _, weight in self.weights)

    def init(self, assets: Sequence[str]) -> CrpState:
        named = dict(self.weights)
        given = np.array([named.get(asset, 0.0) for asset in assets]) if named else uniform(len(assets))
        return self._scaled(given, -1)

    def begin(self, state: CrpState, period: Period) -> CrpState:
        return self._scaled(state.given, period.costs.cash)

    def _scaled(self, given: Floats, cash: int) -> CrpState:
        weights = given.copy()
        if self.weights and not self.sells_short:  # else they are taken as given
            if cash >= 0 and sum(weight for _, weight in self.weights) <= 1 + 1e-9:
                weights[cash] += max(1 - weights.sum(), 0.0)
            normalise(weights)
        return CrpState(weights, given, cash >= 0)

    @staticmethod
    @kernel
    def step(state: CrpState, period: Period) -> None:
        pass

    def resize(self, state: CrpState, old: Sequence[str], new: Sequence[str]) -> CrpState:
        return self._scaled(self.init(new).given, new.index(CASH) if state.cash else -1)

    def check_market(self, assets: Sequence[str], periods: int) -> None:
        if unknown := sorted(dict(self.weights).keys() - set(assets)):
            raise unknown_choice("asset in crp's weights", unknown[0], assets)
