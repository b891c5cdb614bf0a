import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def prices():
    """Four daily random walks, each with a 12% jump every 40 bars from bar 60, 63, 66 or 69."""
    moves = np.random.default_rng(0).normal(0, 0.01, (500, 4))
    for column in range(4):
        moves[60 + 3 * column :: 40, column] = 0.12 * (-1) ** column
    return pd.DataFrame(
        100 * np.exp(moves.cumsum(0)), pd.bdate_range("2021-01-04", periods=500), list("ABCD")
    )


@pytest.fixture
def intraday():
    """150 days of 13 half-hour bars, whose first moves 6 times as much as the others."""
    days = pd.bdate_range("2021-01-04", periods=150).repeat(13)
    times = days + pd.to_timedelta(np.tile(600 + 30 * np.arange(13), 150), "min")
    moves = np.random.default_rng(1).normal(0, 0.002, (150, 13)) * np.append(6, np.ones(12))
    return pd.Series(100 * np.exp(moves.cumsum()), times, name="A")
