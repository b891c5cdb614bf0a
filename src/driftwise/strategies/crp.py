from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.strategy import Period, Strategy
from driftwise.errors import InputError, unknown_choice
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import normalise, uniform
from driftwise.parameters import Parameter, parameter

Target = tuple[tuple[str, float], ...]

_WEIGHT = Parameter(0.0, low=0, kind=float)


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
        raise InputError("crp: at least one weight must be above 0.")
    return checked


def _write_target(target: Target) -> str:
    return "+".join(f"{quote(asset, safe='')}:{str(weight).replace('e+', 'e')}" for asset, weight in target)


class CrpState(NamedTuple):
    weights: Floats


class CRP(Strategy):
    """Constant rebalanced portfolio: return to the same weights every period."""

    weights: Any = parameter(
        (),
        "Weights by name, as A:0.6+B:0.4, scaled to sum 1. Equal if none.",
        read=_read_target,
        write=_write_target,
    )

    def init(self, assets: Sequence[str]) -> CrpState:
        if not self.weights:
            return CrpState(uniform(len(assets)))
        named = dict(self.weights)
        weights = np.array([named.get(asset, 0.0) for asset in assets])
        normalise(weights)
        return CrpState(weights)

    @staticmethod
    @kernel
    def step(state: CrpState, period: Period) -> None:
        pass

    def resize(self, state: CrpState, old: Sequence[str], new: Sequence[str]) -> CrpState:
        return self.init(new)

    def check_market(self, assets: Sequence[str], periods: int) -> None:
        for asset in dict(self.weights).keys() - set(assets):
            raise unknown_choice("asset in crp's weights", asset, assets)
