"""What an account answers."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from driftwise.engine.rules import CASH
from driftwise.live.head import Head, Question
from driftwise.live.rows import label


class Correction(NamedTuple):
    """A past return that a download has changed. NaN is no price."""

    close: Any
    asset: str
    old: float
    new: float
    applied: bool = True


@dataclass(frozen=True, eq=False)
class Decision:
    """Where an account stands.

    Attributes
    ----------
    strategy
        Its spec, when the account was made.
    close
        The date or number of the last close seen.
    weights
        What the model holds in the coming period: the backtest's `next_weights`.
    wealth, since
        The model's wealth, from 1 at the close at which the account opened, and that close.
    backtest_wealth
        The same with the history before it, as a backtest gives it.
    periods
        The periods seen, the warm-up included.
    questions
        The doubts that hold the orders.
    new_periods
        Those that this call added.
    joined, left
        The assets that were listed or delisted in this call.
    corrections, changes
        The past returns that this call corrected, as a list and as a DataFrame: `close`, `asset`, `old` and `new`.
    """

    strategy: str
    close: Any
    weights: pd.Series
    wealth: float
    since: Any
    backtest_wealth: float
    periods: int
    questions: list[Question]
    new_periods: int = 0
    joined: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    corrections: list[Correction] = field(default_factory=list)

    @cached_property
    def changes(self) -> pd.DataFrame:
        return pd.DataFrame(self.corrections, columns=list(Correction._fields))

    @classmethod
    def of(cls, head: Head, **news: Any) -> "Decision":
        opening = head.opening_log_wealth
        with np.errstate(over="ignore"):
            wealth, whole = np.exp([head.log_wealth - (opening or 0.0), head.log_wealth]).tolist()
        since = label(head.first_trade if opening is None else head.opened, head.dated)
        close, weights = label(head.last, head.dated), by_asset(head, head.weights)
        return cls(head.spec, close, weights, wealth, since, whole, head.closes - 1, head.questions, **news)


@dataclass(frozen=True, eq=False)
class Orders:
    """The trades from actual holdings to the target.

    Attributes
    ----------
    close
        The date or number of the last close seen.
    when
        When the model makes this trade: "now", "at the next open" or "at the next close".
    reason
        Why there are orders, or why there are none and when the next trade falls due.
    value
        Of the holdings and cash, before the orders.
    present, weights
        Each asset's share of that value, and its target.
    table
        One order a row, sells first: `asset`, `side`, `shares`, `price`, `value`, `fee` (every cost of trading), the
        `cash` after it, the asset's `present` and `target` weights, and the `date` of the close.
    cash
        What is left once all have filled at these prices.
    """

    close: Any
    when: str
    reason: str
    value: float
    present: pd.Series
    weights: pd.Series
    table: pd.DataFrame
    cash: float


@dataclass(frozen=True, eq=False)
class Performance:
    """The user's money beside the model, since positions were first recorded.

    Attributes
    ----------
    shares, cash, value
        What is owned, and its worth at the last close.
    paths
        By close, what 1 has grown to: `real`, which no deposit or withdrawal moves, `model`, and any `benchmark`.
    costs, timing, rest
        They add up to the real return less the model's. The first is from paying other fees, the second from filling
        at other prices, and the third from all else: rounding, orders not filled, and dividends not recorded.
    """

    shares: pd.Series
    cash: float
    value: float
    paths: pd.DataFrame
    costs: float
    timing: float
    rest: float

    @property
    def returns(self) -> dict[str, float]:
        return {str(name): float(path.iloc[-1] - 1) for name, path in self.paths.items()}


def by_asset(head: Head, weights: dict[str, float]) -> pd.Series:
    """Weights over every asset ever seen, as a backtest gives them."""
    assets = [*head.assets, CASH] if head.rules["cash"] else head.assets
    values = np.array([weights.get(asset, 0.0) for asset in assets])
    return pd.Series(values, _index(tuple(assets)).view(), name="weight", copy=False)


@lru_cache(maxsize=1)
def _index(assets: tuple[str, ...]) -> pd.Index:
    """Making one takes a tenth of an update."""
    return pd.Index(assets)
