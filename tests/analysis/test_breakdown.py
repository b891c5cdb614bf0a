import numpy as np
import pandas as pd
import pytest

import driftwise as dw


@pytest.fixture(scope="module")
def result():
    steps = np.random.default_rng(0).normal(3e-4, 0.01, (700, 3))
    prices = pd.DataFrame(np.exp(steps.cumsum(axis=0)), pd.bdate_range("2020-03-02", periods=700))
    return dw.backtest("olmar", prices, fee=0.0005)


def test_months_years_falls_and_rolling_figures_agree_with_quantstats(result):
    stats, ours = pytest.importorskip("quantstats").stats, dw.Breakdown(result)
    months = stats.monthly_returns(result.returns)
    assert ours.by_month.fillna(0).to_numpy() == pytest.approx(months.iloc[:, :12].to_numpy())
    assert ours.by_year["return"].to_numpy() == pytest.approx(months["EOY"].to_numpy())
    falls = (
        stats.drawdown_details(stats.to_drawdown_series(result.returns)).sort_values("max drawdown").head(3)
    )
    assert ours.drawdowns["depth"][:3].tolist() == pytest.approx((-falls["max drawdown"] / 100).tolist())
    assert ours.drawdowns["trough"][:3].tolist() == pd.to_datetime(falls["valley"]).tolist()
    last, root = result.returns.iloc[-ours.window :], np.sqrt(result.periods_per_year)
    assert ours.rolling.iloc[-1].tolist() == pytest.approx(
        [last.std() * root, last.mean() / last.std() * root]
    )


def test_a_fall_runs_from_its_peak_to_its_recovery():
    falls = dw.Breakdown(dw.backtest("bah", pd.DataFrame({"A": [100, 90, 100, 120, 60, 90]}))).drawdowns
    assert falls["depth"].tolist() == pytest.approx([0.5, 0.1])
    assert falls.drop(columns="depth").fillna(-1).to_numpy().tolist() == [[3, 4, -1, 2], [0, 1, 2, 1]]


def test_costs_and_exposure_are_in_money_and_shares():
    dates = pd.bdate_range("2024-01-02", periods=3)
    prices = pd.DataFrame({"A": 100.0, "B": 50.0}, dates)
    weights = pd.DataFrame({"A": [1.2, 0.5], "B": [-0.4, 0]}, dates[:2])
    result = dw.backtest(dw.Targets(weights), prices, short=True, fee=0.01, capital=1000)
    year = dw.Breakdown(result).by_year.loc[2024]
    assert year["costs"] == pytest.approx(1000 - year["value"])  # prices never moved
    assert dw.Breakdown(result).exposure.iloc[0].tolist() == pytest.approx([1.2, -0.4, 0.8, 1.2])
