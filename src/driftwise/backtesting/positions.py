"""What a run held, traded and lost to delistings, worked out from its record."""

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.engine.orders import DUST
from driftwise.engine.trader import Record


def holdings(record: Record, relatives: Floats) -> Floats:
    held = np.zeros_like(record.weights)
    # Wealth grew by the recorded amount from before the fees, and weights are shares of what they left.
    growth = (np.exp(record.log_growth[:-1]) / (1 - record.fees[:-1]))[:, None]
    np.divide(record.weights[:-1] * relatives[:-1], growth, out=held[1:], where=growth > 0)
    for each in record.delistings:
        held[each.period + 1 : each.period + 2, record.assets.index(each.asset)] = 0.0
    return held


def trades(record: Record, held: Floats) -> Floats:
    changes = record.weights * (1 - record.fees[:, None]) - held
    return np.where(np.abs(changes) > DUST, changes, 0.0)


def delistings(record: Record, moves: Floats, periods: pd.Index) -> pd.DataFrame:
    """`moves` has a row for each of the record's periods."""
    rows = []
    for each in record.delistings:
        later = moves[each.period + 1 :, record.assets.index(each.asset)]
        reason = "price of zero" if each.worthless else "no price"
        rows.append((periods[each.period], each.asset, reason, each.weight, bool((later > 0).any())))
    return pd.DataFrame(rows, columns=["period", "asset", "reason", "weight_sold", "traded_again"])
