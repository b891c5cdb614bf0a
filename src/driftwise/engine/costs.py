"""Every cost: its options, its rates by asset, and its formula. All that settles a trade goes through these.

The CLI imports this for its help, so it loads no numerical library: `ledger.py` compiles the formulas.
"""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any, NamedTuple

from driftwise.errors import InputError
from driftwise.parameters import Options, Parameter, parameter, read_pairs

if TYPE_CHECKING:
    from driftwise.arrays import Floats

_FEE = Parameter(0.0, low=0, below=1, kind=float)


class Costs(NamedTuple):
    """The rates in force. Positions, trades and charges are all shares of wealth."""

    fees: "Floats"
    """Trading x of an asset costs fees·|x|."""
    impact: "Floats"
    """It costs impact·|x|^1.5 more, at today's wealth. Infinite while that cannot be worked out."""
    impact_scale: float
    """0 if there is no impact."""
    borrow: float
    """The annual rate on short positions and borrowed money."""
    haircut: float
    cash: int
    """The position of CASH, or -1."""


class Charges(NamedTuple):
    """What was paid, by kind. Results and reports show a figure for each."""

    fees: float = 0.0
    impact: float = 0.0
    borrowing: float = 0.0


def _read_asset_fees(fees: Any) -> dict[str, float]:
    named = read_pairs(fees, "Write fees per asset as ASSET=FEE,ASSET=FEE")
    return {asset: _FEE.checked(fee, f"The fee of {asset}") for asset, fee in named.items()}


class CostRules(Options):
    """What trading costs. These are the only rules that move the benchmark."""

    _: KW_ONLY
    fee: float = parameter(
        0.0, "One-way fee per unit of value traded: 0.001 is 10 basis points.", low=0, below=1
    )
    asset_fees: str | dict[str, float] = parameter(
        "", "Fees that replace it for some assets, as ASSET=FEE,ASSET=FEE.", read=_read_asset_fees
    )
    impact: float = parameter(
        0.0,
        "Market impact: trading x in money costs impact × volatility × |x|^1.5 / √(money traded a bar) more. "
        "1 is usual. It needs volumes.",
        low=0,
    )
    capital: float = parameter(1e6, "The starting wealth in money. Results still start from 1.", above=0)
    borrow: float = parameter(
        0.0, "The annual fee on short positions, and the spread over interest on borrowed money.", low=0
    )
    delist_after: int = parameter(
        10, "Periods without a price after which a position is closed at its last price.", low=1
    )
    haircut: float = parameter(0.0, "The share of its value that such a sale loses.", low=0, high=1)

    def __post_init__(self) -> None:
        if hasattr(self.fee, "keys"):  # fees by asset; any that is not named pays the highest
            if self.asset_fees:
                raise InputError("Give fees by asset once: as fee, or as asset_fees.")
            object.__setattr__(self, "asset_fees", _read_asset_fees(self.fee))
            object.__setattr__(self, "fee", max(self.named_fees.values(), default=0.0))
        super().__post_init__()

    @property
    def named_fees(self) -> dict[str, float]:
        assert isinstance(self.asset_fees, dict)  # read in __post_init__
        return self.asset_fees

    def _costs(self, assets: Sequence[str], cash: int) -> Costs:
        import numpy as np

        named = self.named_fees
        fees = (
            np.array([named.get(each, self.fee) for each in assets])
            if named
            else np.full(len(assets), self.fee)
        )
        if cash >= 0:
            fees[cash] = 0.0
        scale = self.impact * math.sqrt(self.capital)
        return Costs(fees, np.zeros(len(assets)), scale, self.borrow, self.haircut, cash)


def update_rates(costs: Costs, illiquidity: "Floats", log_wealth: float) -> None:
    """Bring up to date the rates that depend on the market and on wealth."""
    if costs.impact_scale > 0.0:
        scale = costs.impact_scale * math.exp(0.5 * log_wealth)
        for i in range(len(illiquidity)):
            costs.impact[i] = scale * illiquidity[i] if illiquidity[i] < math.inf else math.inf


def trade_charges(costs: Costs, held: "Floats", target: "Floats", kept: float) -> tuple[Charges, float]:
    """For moving from `held` to `kept` × `target`, and the slope of their sum in `kept`. They must be convex."""
    fees, impact, slope = 0.0, 0.0, 0.0
    for i in range(len(held)):
        change = kept * target[i] - held[i]
        fee = costs.fees[i] if change > 0.0 else -costs.fees[i]
        fees += fee * change
        slope += fee * target[i]
    if costs.impact_scale > 0.0:
        for i in range(len(held)):
            change = kept * target[i] - held[i]
            rate = math.copysign(costs.impact[i] * math.sqrt(abs(change)), change)
            rate = rate if costs.impact[i] < math.inf else 0.0  # such an asset is not traded
            impact += rate * change
            slope += 1.5 * rate * target[i]
    return Charges(fees, impact, 0.0), slope


def holding_charges(costs: Costs, held: "Floats", years: float) -> Charges:
    """For keeping `held` that long. The proceeds of short sales count as cash."""
    shorts, invested = 0.0, 0.0
    if costs.borrow > 0.0:
        for i in range(len(held)):
            position = held[i] if i != costs.cash else 0.0
            shorts += max(-position, 0.0)
            invested += position
    borrowed = invested - 1.0 if invested > 1.0 + 1e-12 else 0.0
    return Charges(0.0, 0.0, costs.borrow * years * (shorts + borrowed))


def delisting_loss(costs: Costs, asset: int, position: float) -> float:
    """For closing a position in an asset that has left the market. A short one gains nothing by the haircut."""
    lost = costs.haircut * max(position, 0.0)
    return float(lost + costs.fees[asset] * (abs(position) - lost))
