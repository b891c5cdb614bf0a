import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import driftwise as dw
from driftwise.backtesting.metrics import METRICS

pytestmark = pytest.mark.filterwarnings("error")


def seesaw(seed=0, periods=300, assets=4):
    """Dated prices that revert, so that rebalancing leads buy-and-hold."""
    noise = np.random.default_rng(seed).normal(0, 0.05, (periods + 1, assets))
    trend = 0.0005 * np.arange(periods + 1)[:, None]
    dates = pd.bdate_range("2020-01-01", periods=periods + 1)
    return pd.DataFrame(100 * np.exp(noise + trend), dates, list("ABCDEFGH"[:assets]))


@pytest.mark.filterwarnings("default")
def test_figures_agree_with_quantstats():
    theirs = pytest.importorskip("quantstats.stats")
    result = dw.backtest("crp:weights=A:3+B:1", seesaw(), fee=0.001)
    returns, year = result.returns, result.market.periods_per_year
    greeks = theirs.greeks(returns, result.buy_and_hold.returns, periods=year)
    expected = {
        "wealth": 1 + theirs.comp(returns),
        "annual_growth": theirs.cagr(returns, periods=year),
        "volatility": theirs.volatility(returns, periods=year),
        "sharpe": theirs.sharpe(returns, periods=year),
        "sortino": theirs.sortino(returns, periods=year),
        "calmar": theirs.calmar(returns, periods=year),
        "max_drawdown": -theirs.max_drawdown(returns),
        **greeks,
    }
    assert result.summary()[list(expected)].to_dict() == pytest.approx(expected, rel=1e-9)
    assert result.drawdowns.to_numpy() == pytest.approx(-theirs.to_drawdown_series(returns).to_numpy())


def test_the_t_test_of_alpha_agrees_with_scipy():
    result = dw.backtest("crp:weights=A:3+B:1", seesaw())
    fit = stats.linregress(result.buy_and_hold.returns, result.returns)
    t, summary = fit.intercept / fit.intercept_stderr, result.summary()
    assert summary["alpha_t"] == pytest.approx(t)
    assert summary["alpha_p"] == pytest.approx(stats.t.sf(t, 298))


def test_interest_is_the_riskless_rate():
    result = dw.backtest("crp", seesaw(), interest=0.2)
    year = result.market.periods_per_year
    excess = result.returns - (1.2 ** (1 / year) - 1)
    assert result.summary()["sharpe"] == pytest.approx(excess.mean() / excess.std() * year**0.5)


@pytest.mark.parametrize("rows", [366, 53, 8767])
def test_doubling_in_a_year_is_100_percent_at_any_spacing(rows):
    dates = pd.date_range("2021-01-01", "2022-01-01 06:00", periods=rows)
    prices = pd.DataFrame({"A": np.geomspace(1, 2, rows)}, dates)
    assert dw.backtest("bah", prices).summary()["annual_growth"] == pytest.approx(1.0)


def test_turnover_regret_and_drawdown_of_a_worked_case():
    summary = dw.backtest("crp", pd.DataFrame({"A": [10, 20, 20], "B": [10, 10, 10]})).summary()
    assert summary["turnover"] == pytest.approx((1 + 1 / 3) / 2)
    assert summary["regret"] == pytest.approx(math.log(2 / 1.5))
    assert summary["max_drawdown"] == 0


def test_a_fall_in_the_first_period_is_a_drawdown():
    assert dw.backtest("bah", pd.DataFrame({"A": [100, 80, 120]})).summary()["max_drawdown"] == pytest.approx(
        0.2
    )


@pytest.mark.parametrize(
    "rules", [{}, {"fee": 0.01}, {"lag": 2}, {"rebalance": 5}, {"interest": 0.05}, {"start": "2020-06"}]
)
@pytest.mark.parametrize("spec", ["crp", "olmar"])
def test_a_rerun_at_the_break_even_fee_ends_level_with_buy_and_hold(spec, rules):
    result = dw.backtest(spec, seesaw(), **rules)
    fee = result.summary()["break_even_fee"]
    rerun = result.rerun(fee=fee)
    assert 0 < fee < 1
    assert rerun.log_wealth == pytest.approx(rerun.buy_and_hold.log_wealth, abs=1e-7)


@pytest.mark.parametrize("rules", [{}, {"fee": 0.01, "asset_fees": "B=0.02", "haircut": 0.3}])
def test_the_break_even_fee_with_listings_halts_and_delistings(rules):
    prices = seesaw()
    prices.iloc[:40, 0] = prices.iloc[100:104, 1] = prices.iloc[200:, 2] = np.nan
    result = dw.backtest("crp", prices, **rules)
    fee = result.summary()["break_even_fee"]
    below, above = (result.rerun(fee=fee * factor, asset_fees="") for factor in (0.998, 1.002))
    assert below.wealth > below.buy_and_hold.wealth
    assert above.wealth < above.buy_and_hold.wealth


def test_break_even_fees_at_the_ends_of_the_scale():
    prices = pd.DataFrame({"A": [10, 20, 40, 80], "B": [10, 10, 10, 10]})
    fees = dw.compare(["bah", "crp", "best"], prices)["break_even_fee"]
    assert fees.tolist() == [0, 0, math.inf]


def test_a_very_high_break_even_fee():
    prices = pd.DataFrame({"A": [1, 9] * 30, "B": [9, 1] * 30})
    result = dw.backtest("crp", prices)
    rerun = result.rerun(fee=result.summary()["break_even_fee"])
    assert rerun.rules.fee > 0.5
    assert rerun.log_wealth == pytest.approx(rerun.buy_and_hold.log_wealth, abs=1e-6)


def test_a_flat_market_has_no_ratios():
    summary = dw.backtest("crp", pd.DataFrame(np.full((20, 7), 3.0))).summary()
    assert summary[["sharpe", "sortino", "calmar", "alpha", "beta", "alpha_t", "alpha_p"]].isna().all()
    assert summary[["volatility", "max_drawdown", "break_even_fee"]].tolist() == [0, 0, 0]


def test_one_period():
    summary = dw.backtest("crp", pd.DataFrame({"A": [100, 90]})).summary()
    assert summary[["wealth", "max_drawdown", "regret"]].tolist() == pytest.approx([0.9, 0.1, 0])
    assert summary[["volatility", "sharpe", "beta", "alpha_p"]].isna().all()


def test_a_total_loss():
    prices = pd.DataFrame({"A": [100, 110, 0, None, None], "B": [10, 11, 12, 11, 13]})
    summary = dw.backtest("crp:weights=A:1", prices).summary()
    assert summary[["wealth", "annual_growth", "max_drawdown", "break_even_fee"]].tolist() == [0, -1, 1, 0]
    assert summary["regret"] == math.inf
    assert math.isfinite(summary["sharpe"])


def test_wealth_that_overflows_keeps_its_other_figures():
    prices = pd.DataFrame({"A": [1, 100] * 300 + [1], "B": [100, 1] * 300 + [100]})
    summary = dw.backtest("crp", prices).summary()
    assert summary["wealth"] == math.inf
    assert summary["max_drawdown"] == 0
    assert summary["regret"] == pytest.approx(0, abs=1e-6)


def test_buy_and_hold_against_itself():
    summary = dw.backtest("bah", seesaw()).summary()
    assert tuple(summary.index) == METRICS
    assert summary[["alpha", "beta"]].tolist() == pytest.approx([0, 1])
    assert math.isnan(summary["alpha_t"])


def test_a_comparison_runs_its_benchmarks_once():
    first, second = dw.compare(["crp", "best"], seesaw()).results.values()
    assert first.buy_and_hold is second.buy_and_hold
    assert first.rerun(fee=0.01).buy_and_hold.rules.fee == 0.01


def test_the_default_figures_do_not_import_scipy_stats():
    code = "import sys, driftwise as dw; dw.backtest('crp', 'djia').summary(); print('scipy.stats' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
