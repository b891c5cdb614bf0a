"""A strategy's beliefs by period. A run does not keep them, so they come from a second one."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from driftwise.engine.trader import Trader

if TYPE_CHECKING:
    from driftwise.backtesting.result import Result


def replay_beliefs(result: "Result") -> dict[str, pd.DataFrame]:
    strategy, warmup = result.trader.strategy, result.warmup
    if not strategy.beliefs(result.trader.state):
        return {}
    column_of = {asset: column for column, asset in enumerate(result.record.assets)}
    rows: dict[str, list[Any]] = defaultdict(list)
    by_asset = set()

    def keep(trader: Trader) -> None:
        columns = [column_of[asset] for asset in trader.assets]
        for name, belief in strategy.beliefs(trader.state).items():
            if isinstance(belief, Mapping):
                rows[name].append(dict(belief))
            else:
                by_asset.add(name)
                rows[name].append(np.full(len(column_of), np.nan))
                rows[name][-1][columns] = belief

    Trader.open(strategy, result.rules, result.market, warmup).advance(result.market, keep)
    return {
        name: pd.DataFrame(table[warmup:], result.periods, list(column_of) if name in by_asset else None)
        for name, table in rows.items()
    }
