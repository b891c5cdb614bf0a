import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise.live import gate, store


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(store, "SYNCHRONOUS", "OFF")


@pytest.fixture
def any_age(monkeypatch):
    monkeypatch.setattr(gate, "STALE_DAYS", 10**6)


@pytest.fixture
def trusting(monkeypatch):
    """Every move is real, as if the user had said so."""
    monkeypatch.setattr(gate, "NOTABLE", np.inf)


@pytest.fixture
def prices():
    """60 business days of four assets."""
    moves = np.exp(np.random.default_rng(0).normal(0, 0.02, (60, 4)))
    return pd.DataFrame(100 * moves.cumprod(axis=0), pd.bdate_range("2024-01-01", periods=60), list("ABCD"))


@pytest.fixture
def gappy(prices):
    """A lists late, B is halted, C is delisted and returns, and E becomes worthless."""
    frame = prices.assign(E=prices["D"].to_numpy()[::-1])
    frame.iloc[:25, 0] = frame.iloc[28:32, 1] = frame.iloc[33:47, 2] = frame.iloc[52:, 4] = np.nan
    frame.iloc[51, 4] = 0.0
    return frame


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "account"


@pytest.fixture
def assert_is_backtest():
    def check(decision, strategy, data, exact=True, **options):
        expected = dw.backtest(strategy, data, **options)
        weights = decision.weights.reindex(expected.next_weights.index, fill_value=0.0)
        tolerance = 0 if exact else 1e-10
        np.testing.assert_allclose(weights, expected.next_weights, rtol=0, atol=tolerance)
        assert decision.backtest_wealth == pytest.approx(expected.wealth, rel=tolerance, abs=0)

    return check
