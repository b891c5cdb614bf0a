"""The jump test: each move, as a multiple of the volatility before it."""

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.forecasting.timing import bars_of_day, is_intraday
from driftwise.markets.market import Market

_PRIOR_DAYS = 2  # until a bar of the day has a record, it is taken to be like any other


def jump_scores(market: Market, lookback: int) -> Floats:
    """Closes by assets: the log move over the root mean square of the `lookback` before it. NaN if untested."""
    listed = np.cumsum(~np.isnan(market.moves), axis=0) > 1  # a first price is no move
    moves = pd.DataFrame(np.log(np.maximum(market.moves, 1e-9))).where(listed)
    if is_intraday(market.closes):
        moves /= _daily_pattern(moves.abs(), market.closes)
    variance = (moves**2).rolling(lookback, min_periods=(lookback + 1) // 2).mean().shift()
    return (moves / variance**0.5).to_numpy()


def _daily_pattern(sizes: pd.DataFrame, closes: pd.Index) -> pd.DataFrame:
    """How much larger than usual each bar of the day has been so far. Most opening bars would else be events."""
    places = bars_of_day(closes)
    # The cap keeps one split or crash from hiding that bar's later events.
    relative = (sizes / sizes.expanding().mean()).clip(upper=30)

    def earlier_sum(values: pd.DataFrame) -> pd.DataFrame:
        return values.groupby(places).cumsum() - values

    seen = earlier_sum(relative.notna().astype(float))
    return (earlier_sum(relative.fillna(0)) + _PRIOR_DAYS) / (seen + _PRIOR_DAYS)
