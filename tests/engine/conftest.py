import numpy as np
import pandas as pd
import pytest

import driftwise as dw


@pytest.fixture
def random_bars():
    """Makes a seeded market of five assets' bars, with halts, late listings, a delisting and a total loss."""

    def make(seed, closes=60, gaps=True):
        random = np.random.default_rng(seed)
        prices = 50 * np.exp(random.normal(0, 0.05, (closes, 5)).cumsum(axis=0))
        if gaps:
            prices[:, 1:][random.random((closes, 4)) < 0.2] = np.nan
            prices[: random.integers(20), 1] = np.nan
            prices[random.integers(10, closes) :, 2] = np.nan
            failure = random.integers(20, closes - 1)
            prices[failure - 1 :, 3] = [30.0, 0.0, *[np.nan] * (closes - failure - 1)]
            prices[0, 2], prices[-1, 1], prices[5, 4] = 50.0, 50.0, 50.0
        market = dw.load(pd.DataFrame(prices, pd.bdate_range("2021-01-01", periods=closes), list("ABCDE")))
        fields = {
            "open": np.where(prices == 0, 20, prices) * random.lognormal(0, 0.02, prices.shape),
            "volume": np.where(np.isnan(prices), np.nan, random.lognormal(12, 1, prices.shape)),
            "score": random.normal(size=prices.shape),
        }
        return dw.Market(
            market.moves, market.closes, market.assets, quoted_prices=prices, field_values=fields
        )

    return make
