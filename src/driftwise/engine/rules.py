"""The rules of trading. The CLI imports this for its help, so it loads no numerical library."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from os import PathLike
from typing import Any, Literal

from driftwise.engine.costs import CostRules, Costs
from driftwise.errors import InputError
from driftwise.parameters import Parameter, parameter, read_pairs

CASH = "CASH"
CALENDARS = {"weekly": "W", "monthly": "M", "quarterly": "Q", "yearly": "Y"}

Range = tuple[float | None, float | None]  # the least and the most weight

_WEIGHT = Parameter(None, kind=float, optional=True)


def _read_rebalance(value: Any) -> int | str:
    text = str(value).lower()
    if text in CALENDARS:
        return text
    try:
        return int(Parameter(1, low=1, kind=int).checked(value, "rebalance"))
    except InputError:
        raise InputError(
            f"rebalance must be {', '.join(CALENDARS)} or a whole number of at least 1; got {value!r}."
        ) from None


def _read_limits(limits: Any) -> dict[str, Range]:
    form = "Write limits as NAME=LEAST:MOST or NAME=MOST, joined by commas"
    ranges = {}
    for name, given in read_pairs(limits, form).items():
        ends = [end.strip() or None for end in given.split(":")] if isinstance(given, str) else given
        ends = list(ends) if isinstance(ends, tuple | list) else [ends]
        if len(ends) not in (1, 2):
            raise InputError(f"{form}; got {given!r} for {name}.")
        least, most = (_WEIGHT.checked(end, f"A limit of {name}") for end in [None, *ends][-2:])
        ranges[name] = least, most
    return ranges


def _read_groups(groups: Any) -> dict[str, str]:
    if isinstance(groups, PathLike) or (isinstance(groups, str) and groups and "=" not in groups):
        from driftwise.reading.groups import read_groups

        return read_groups(groups)
    named = read_pairs(groups, "Give groups as a file of asset and group, or as ASSET=GROUP,ASSET=GROUP")
    if not all(isinstance(group, str | int) for group in named.values()):
        raise InputError("groups maps each asset to the name of its group, as {'AAPL': 'tech'}.")
    return {asset: str(group).strip() for asset, group in named.items()}


class Rules(CostRules):
    """How weights become trades."""

    _: KW_ONLY
    lag: int = parameter(0, "Closes between choosing weights and trading them.", low=0, high=1000)
    fill: Literal["close", "open"] = parameter("close", "Trade at that close, or at the open after it.")
    rebalance: int | str = parameter(
        1, f"Choose weights every this many periods, or {', '.join(CALENDARS)}.", read=_read_rebalance
    )
    band: float = parameter(
        0.0, "Trade only when some asset is further than this from its target weight.", low=0, below=1
    )
    max_weight: float = parameter(
        1.0, "The most that a trade leaves in one asset, long or short. 1 is no limit.", above=0, high=1
    )
    min_weight: float | None = parameter(None, "The least that a trade leaves in each asset.")
    limits: str | dict[str, Range] = parameter(
        "",
        "The least and most weight of some assets or groups, as AAPL=0.01:0.1,tech=0.4.",
        read=_read_limits,
    )
    groups: str | dict[str, str] = parameter(
        "", "Each asset's group, for limits: a file of asset and group, or ASSET=GROUP,...", read=_read_groups
    )
    short: bool = parameter(False, "Allow negative weights.")
    leverage: float | None = parameter(
        None, "The most that a trade leaves in longs plus shorts. The default is 1, or 2 with short.", above=0
    )
    volatility: float | None = parameter(
        None,
        "Scale the weights, within leverage, to this forecast annual volatility: 0.1 is 10%. The rest is cash.",
        above=0,
        high=3,
    )
    cash: bool = parameter(False, "Add an asset, CASH, that trades free of costs.")
    interest: float = parameter(
        0.0, "The annual rate that CASH earns: 0.03 is 3%. A rate other than 0 adds CASH.", above=-1, high=1
    )
    risk_free: float | None = parameter(
        None,
        "The annual rate that ratios and alpha are measured over. The default is interest.",
        above=-1,
        high=1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "cash", self.cash or self.interest != 0)

    @property
    def named_limits(self) -> dict[str, Range]:
        assert isinstance(self.limits, dict)  # read in __post_init__
        return self.limits

    @property
    def named_groups(self) -> dict[str, str]:
        assert isinstance(self.groups, dict)
        return self.groups

    @property
    def most_leverage(self) -> float:
        return self.leverage or (2.0 if self.short else 1.0)

    @property
    def asset_range(self) -> tuple[float, float]:
        """The least and the most weight of an asset that `limits` does not name."""
        most = self.max_weight if self.max_weight < 1 else math.inf
        least = -most if self.short else 0.0
        return least if self.min_weight is None else self.min_weight, most

    def with_fee(self, fee: float) -> "Rules":
        """With one fee for every asset."""
        rules = Rules.of(self)
        vars(rules).update(fee=fee, asset_fees={})
        return rules

    def costs_of(self, assets: Sequence[str]) -> Costs:
        return self._costs(assets, assets.index(CASH) if self.cash and CASH in assets else -1)
