import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def prices():
    """Eight days that cross the end of summer time, with a ticker that reads as a missing value."""
    generator = np.random.default_rng(6)
    values = ([40, 1500, 7] * np.exp(generator.normal(0, 0.02, (8, 3)).cumsum(axis=0))).round(2)
    return pd.DataFrame(values, pd.bdate_range("2023-10-30", periods=8, name="Date"), ["ACME", "LOW", "NA"])


@pytest.fixture(params=["small", "large"])
def save(tmp_path, request, monkeypatch):
    """Writes a text file. Large ones have their plain decimals parsed as floats, with the same result."""
    if request.param == "large":
        monkeypatch.setattr("driftwise.reading.files._LARGE", 0)

    def write(text, name="prices.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return write


@pytest.fixture
def same():
    def check(market, prices):
        assert market.assets == tuple(prices.columns)
        assert list(market.closes) == list(prices.index)
        np.testing.assert_array_equal(market.quoted_prices, prices.to_numpy())
        np.testing.assert_array_equal(market.moves[1:], (prices / prices.shift()).to_numpy()[1:])

    return check
