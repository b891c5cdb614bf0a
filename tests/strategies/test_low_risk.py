"""min-variance, risk-parity and the volatility rule."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import driftwise as dw

ASSETS = list("ABCDEF")


@pytest.fixture(scope="module")
def prices():
    rng = np.random.default_rng(0)
    returns = rng.normal(0, 0.01, (700, 1)) * np.linspace(0.5, 2, 6) + rng.normal(0, 0.008, (700, 6))
    returns[400:] *= 2
    return pd.DataFrame(100 * (1 + returns).cumprod(axis=0), pd.bdate_range("2020", periods=700), ASSETS)


@pytest.fixture(scope="module")
def covariance(prices):
    model = dw.RiskModel(ASSETS)
    model.update(prices.pct_change().iloc[1:])
    return model.covariance.to_numpy()


def annual(result):
    return result.returns.std() * np.sqrt(result.periods_per_year)


def test_with_shorts_min_variance_is_the_closed_form(prices, covariance):
    wanted = np.linalg.solve(covariance, np.ones(6))
    result = dw.backtest("min-variance", prices, short=True, leverage=10)
    assert wanted.min() < 0
    assert result.next_weights.to_numpy() == pytest.approx(wanted / wanted.sum(), abs=1e-7)
    assert (
        annual(result)
        < annual(dw.backtest("min-variance", prices))
        < 0.8 * annual(dw.backtest("crp", prices))
    )


def test_min_variance_plans_within_limits_and_weighs_fees(prices, covariance):
    cp = pytest.importorskip("cvxpy")
    limits = {
        "short": True,
        "leverage": 1.2,
        "max_weight": 0.45,
        "groups": "A=low,B=low",
        "limits": "low=0.6",
    }
    result = dw.backtest("min-variance:aversion=8,horizon=3", prices, fee=0.0002, **limits)
    weights, held = cp.Variable(6), result.trader.portfolio.ledger.holdings
    cost = 8 * 3 / 2 * cp.quad_form(weights, covariance) + 0.0002 * cp.norm1(weights - held)
    rules = [
        cp.sum(weights) == 1,
        cp.norm1(weights) <= 1.2,
        cp.abs(weights) <= 0.45,
        cp.sum(weights[:2]) <= 0.6,
    ]
    cp.Problem(cp.Minimize(1e4 * cost), rules).solve("CLARABEL")
    assert result.trader.state.weights == pytest.approx(weights.value, abs=1e-5)


def test_risk_parity_shares_the_risk_equally(prices, covariance):
    weights = dw.backtest("risk-parity", prices).next_weights.to_numpy()
    shares = weights * (covariance @ weights)
    assert shares / shares.sum() == pytest.approx(np.full(6, 1 / 6), abs=1e-8)


@pytest.mark.parametrize("name", ["min-variance", "risk-parity"])
def test_costs_cut_trading_and_cash_is_not_bought(prices, name):
    free, dear = (dw.backtest(name, prices, fee=fee, cash=True, max_weight=0.4) for fee in (0, 0.002))
    assert dear.record.turnover.mean() < 0.5 * free.record.turnover.mean()
    assert annual(dear) < 1.05 * annual(free)
    assert dear.weights["CASH"].abs().max() < 1e-8
    assert dear.weights.max().max() < 0.4 + 1e-9


@pytest.mark.parametrize("name", ["min-variance", "risk-parity"])
def test_a_frozen_price_is_not_taken_for_a_riskless_asset(prices, name):
    frozen = prices.assign(E=100.0, F=prices["F"].where(np.arange(700) < 300).ffill())
    weights = dw.backtest(name, frozen, start="2020-03").weights
    assert weights["E"].max() == 0
    assert weights["F"].max() < 0.25


@pytest.mark.parametrize("name", ["crp", "bah", "olmar", "min-variance"])
def test_any_strategy_meets_a_volatility_target(prices, name):
    result = dw.backtest(name, prices, volatility=0.1, leverage=2)
    assert annual(result) == pytest.approx(0.1, rel=0.1)
    alone = dw.backtest(name, prices).weights
    scaled = result.weights.div(result.weights.sum(axis=1), axis=0)
    assert scaled.to_numpy() == pytest.approx(alone.to_numpy(), abs=1e-7)


def test_a_target_out_of_reach_stops_at_the_leverage(prices):
    assert dw.backtest("crp", prices, volatility=3).wealth == pytest.approx(dw.backtest("crp", prices).wealth)
    invested = dw.backtest("crp", prices, volatility=3, leverage=1.5).weights.sum(axis=1)
    assert invested.iloc[:20].to_numpy() == pytest.approx(1)
    assert invested.iloc[20:].to_numpy() == pytest.approx(1.5)


def test_the_target_holds_after_limits_and_the_rest_earns_interest(prices):
    result = dw.backtest(
        "crp:weights=A:0.1+F:0.9", prices, volatility=0.1, max_weight=0.1, interest=0.03, leverage=3
    )
    assert result.weights["F"].max() < 0.1 + 1e-9
    assert result.weights.sum(axis=1).to_numpy() == pytest.approx(1)
    capped = dw.backtest("crp", prices, volatility=0.15, limits="E=0.02,F=0.02")
    assert annual(capped) == pytest.approx(0.15, rel=0.1)


def test_the_target_is_annual_for_weekly_prices_too(prices):
    assert annual(dw.backtest("crp", prices.iloc[::5], volatility=0.1)) == pytest.approx(0.1, rel=0.2)


@pytest.mark.parametrize("name", ["crp", "risk-parity"])
def test_a_scaled_strategy_follows_listings_and_halts_and_sees_no_later_price(prices, name):
    awkward = prices.copy()
    awkward.iloc[:100, 0] = awkward.iloc[300:, 1] = awkward.iloc[200:205, 2] = np.nan
    rules = {"volatility": 0.1, "fee": 0.001, "lag": 1}
    whole, early = (dw.backtest(name, rows, **rules) for rows in (awkward, awkward.iloc[:250]))
    assert annual(whole) == pytest.approx(0.1, rel=0.1)
    assert whole.weights["A"].iloc[-1] > 0 == whole.weights["B"].iloc[-1]
    assert whole.weights.iloc[:249].equals(early.weights)


def test_a_live_account_resumes_a_scaled_strategy(prices, tmp_path):
    rules = {"volatility": 0.1, "fee": 0.001}
    dw.LiveAccount.init(tmp_path / "account", "min-variance", prices.iloc[:60], **rules)
    dw.LiveAccount(tmp_path / "account").update(prices.iloc[:70])
    wanted = dw.backtest("min-variance", prices.iloc[:70], **rules).next_weights
    assert wanted.sum() < 0.9
    assert dw.LiveAccount(tmp_path / "account").weights[ASSETS].to_numpy() == pytest.approx(wanted.to_numpy())


def test_a_backtest_without_a_target_does_not_load_the_risk_model():
    program = "import sys, driftwise; driftwise.backtest('crp', 'djia'); print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert "driftwise.engine.trader" in modules
    assert "driftwise.covariance" not in modules


def test_the_first_order_waits_until_impact_is_known(prices):
    market = dw.load(prices, volume=prices * 0 + 1e6)
    now, late = (dw.backtest("risk-parity", market, fee=0.001, impact=1, lag=lag) for lag in (0, 1))
    assert late.record.turnover[20:].mean() < 1.5 * now.record.turnover[20:].mean()
