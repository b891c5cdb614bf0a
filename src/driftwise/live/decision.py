"""What an account answers."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from driftwise.engine.rules import CASH
from driftwise.live.book import Head
from driftwise.live.rows import label

_NO_CHANGES = pd.DataFrame(columns=["close", "asset", "old", "new", "applied"])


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
        What to hold in the coming period: the backtest's `next_weights`.
    wealth
        The backtest's wealth, from a start of 1.
    periods
        The periods seen, the warm-up included.
    new_periods
        Those that this call added.
    joined, left
        The assets that were listed or delisted in this call.
    changes
        The past returns on which the file and the account disagreed: `close`, `asset`, `old`, `new` (NaN for
        no price), and whether the new one was `applied`.
    """

    strategy: str
    close: Any
    weights: pd.Series
    wealth: float
    periods: int
    new_periods: int = 0
    joined: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    changes: pd.DataFrame = field(default_factory=_NO_CHANGES.copy)

    @classmethod
    def of(cls, head: Head, **news: Any) -> "Decision":
        with np.errstate(over="ignore"):
            wealth = float(np.exp(head.log_wealth))
        weights = by_asset(head, head.weights)
        return cls(head.spec, label(head.last, head.dated), weights, wealth, head.closes - 1, **news)


@dataclass(frozen=True, eq=False)
class Orders:
    """The trades from actual holdings to the target.

    Attributes
    ----------
    close
        The date or number of the last close seen.
    weights
        The target, as the strategy and the rules choose it given the actual holdings.
    table
        One order a row, sells first: `asset`, `side`, `shares`, `price`, `value`, `fee`, and the `cash` after it.
    cash
        What is left once all have filled at these prices.
    """

    close: Any
    weights: pd.Series
    table: pd.DataFrame
    cash: float


def by_asset(head: Head, weights: dict[str, float]) -> pd.Series:
    """Weights over every asset ever seen, as a backtest gives them."""
    assets = [*head.assets, CASH] if head.rules["cash"] else head.assets
    return pd.Series([weights.get(asset, 0.0) for asset in assets], assets, name="weight")
