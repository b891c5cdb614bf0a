"""The rules of trading. The CLI imports this for its help, so it loads no numerical library."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

from driftwise.errors import InputError, unknown_choice
from driftwise.parameters import Options, Parameter, parameter

CASH = "CASH"
CALENDARS = {"weekly": "W", "monthly": "M"}

_FEE = Parameter(0.0, low=0, below=1, kind=float)


def _read_asset_fees(fees: Any) -> dict[str, float]:
    pairs = [each.rpartition("=")[::2] for each in fees.split(",") if each] if isinstance(fees, str) else fees
    try:
        named = {str(asset).strip(): fee for asset, fee in dict(() if pairs is None else pairs).items()}
    except (TypeError, ValueError):
        named = {"": fees}
    if "" in named:
        raise InputError(f"Write fees per asset as ASSET=FEE,ASSET=FEE; got {fees!r}.")
    return {asset: _FEE.checked(fee, f"The fee of {asset}") for asset, fee in named.items()}


def _read_rebalance(value: Any) -> int | str:
    text = str(value).lower()
    if text in CALENDARS:
        return text
    if text.isdecimal() and 1 <= int(text) < 2**63:
        return int(text)
    raise InputError(f"rebalance must be weekly, monthly or a whole number of at least 1; got {value!r}.")


class Rules(Options):
    """How weights become trades."""

    _: KW_ONLY
    fee: float = parameter(
        0.0, "One-way fee per unit of value traded: 0.001 is 10 basis points.", low=0, below=1
    )
    asset_fees: str | dict[str, float] = parameter(
        "", "Fees that replace it for some assets, as ASSET=FEE,ASSET=FEE.", read=_read_asset_fees
    )
    lag: int = parameter(0, "Closes between choosing weights and trading them.", low=0, high=1000)
    rebalance: int | str = parameter(
        1, "Choose weights every this many periods, or weekly or monthly.", read=_read_rebalance
    )
    band: float = parameter(
        0.0, "Trade only when some asset is further than this from its target weight.", low=0, below=1
    )
    max_weight: float = parameter(1.0, "The most that a trade leaves in one asset.", above=0, high=1)
    cash: bool = parameter(False, "Add an asset, CASH, that trades free of fees.")
    interest: float = parameter(
        0.0, "The annual rate that CASH earns: 0.03 is 3%. A rate other than 0 adds CASH.", above=-1, high=1
    )
    delist_after: int = parameter(
        10, "Periods without a price after which a position is sold at its last price.", low=1
    )
    haircut: float = parameter(0.0, "The share of its value that such a sale loses.", low=0, high=1)

    def __post_init__(self) -> None:
        if hasattr(self.fee, "keys"):  # fees by asset; any that is not named pays the highest
            object.__setattr__(self, "asset_fees", _read_asset_fees(self.fee))
            object.__setattr__(self, "fee", max(self.named_fees.values(), default=0.0))
        super().__post_init__()
        object.__setattr__(self, "cash", self.cash or self.interest != 0)

    @property
    def named_fees(self) -> dict[str, float]:
        assert isinstance(self.asset_fees, dict)  # read in __post_init__
        return self.asset_fees

    def fees_of(self, assets: Sequence[str]) -> list[float]:
        named = self.named_fees | ({CASH: 0.0} if self.cash else {})
        return [named.get(asset, self.fee) for asset in assets]

    def check_assets(self, assets: Sequence[str]) -> None:
        for asset in self.named_fees.keys() - set(assets):
            raise unknown_choice("asset in the fees", asset, assets)
