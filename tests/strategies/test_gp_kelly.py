"""gp-kelly on markets whose truth is known."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import driftwise as dw
from driftwise.strategies.gp_kelly.features import PARTS

BEST_RIVALS = {  # final wealth with no fee, and at 10 basis points
    "sp500": (20.48, 4.36),
    "djia": (3.677, 2.14),
    "tse": (783.9, 122),
    "msci": (80.27, 5.07),
    "nyse-o": (1.308e18, 2.35e15),
    "nyse-n": (2.698e9, 2.99e6),
}


def noise(periods=1500, assets=20, seed=0):
    return np.random.default_rng(seed).normal(0, 0.02, (periods, assets))


def echoing(slope, delay=1, **shape):
    """Returns that repeat a share of the shock of `delay` periods before."""
    shocks = noise(**shape)
    return shocks + slope * np.roll(shocks, delay, axis=0)


def run(spec, returns, **rules):
    return dw.backtest(spec, returns, kind="returns", **rules)


def lead(result):
    """Log wealth over that of equal weights that pay no fees, by period."""
    return np.cumsum(result.record.log_growth - np.log(result.relatives.mean(axis=1)))


def last_beliefs(result):
    return result.strategy.beliefs(result.trader.state)


@pytest.mark.parametrize(("column", "fee"), [(0, 0.0), (1, 0.001)])
def test_it_doubles_the_best_rivals_in_the_geometric_mean(column, fee):
    ratios = [
        dw.backtest("gp-kelly", name, fee=fee).wealth / best[column] for name, best in BEST_RIVALS.items()
    ]
    assert np.exp(np.mean(np.log(ratios))) > 2


@pytest.mark.parametrize("fee", [0.0, 0.001])
@pytest.mark.parametrize("seed", range(2))
def test_with_no_edge_it_stays_near_equal_weights_and_trades_less_than_they_do(fee, seed):
    shuffled = np.random.default_rng(seed).permutation(dw.load("nyse-o").relatives.to_numpy()[:1500]) - 1
    for returns in (noise(seed=seed), shuffled):
        assert np.abs(lead(run("gp-kelly", returns, fee=fee))).max() < 0.2
        result = run("gp-kelly:hurdle=3.5", returns, fee=fee)
        assert np.abs(result.record.weights * returns.shape[1] - 1).max() < 0.25
        assert result.turnover[1:].mean() < 0.4 * result.rerun("crp").turnover[1:].mean()
        assert np.abs(lead(result)).max() < 0.03


@pytest.mark.parametrize("slope", [-0.15, 0.15])
def test_it_learns_reversal_and_momentum_alike(slope):
    assert lead(run("gp-kelly", echoing(slope)))[-1] > 4


def test_it_leaves_an_edge_alone_that_the_fees_would_eat():
    result = run("gp-kelly", echoing(-0.1), fee=0.01)
    assert last_beliefs(result)["sizing"]["trust"] > 0.9
    assert result.turnover[1:].mean() < 0.01


def test_it_stops_paying_fees_when_the_edge_dies():
    result = run("gp-kelly", np.vstack([echoing(-0.15), noise(seed=1)]), fee=0.001)
    assert result.turnover[1000:1500].mean() > 1
    assert result.turnover[2200:].mean() < 0.1


@pytest.mark.parametrize("lag", [1, 2])
def test_under_a_lag_it_forecasts_the_period_that_it_will_hold(lag):
    assert lead(run("gp-kelly", echoing(-0.2, delay=lag + 1), lag=lag))[-1] > 2
    assert np.abs(lead(run("gp-kelly", echoing(-0.2, delay=lag), lag=lag))).max() < 0.15


def test_it_learns_under_a_lag_longer_than_its_ring():
    drifts = np.linspace(-0.003, 0.003, 20)
    assert lead(run("gp-kelly", noise(3000) + drifts, lag=9))[-1] > 2


def test_assets_can_have_slopes_of_their_own():
    returns = echoing(np.resize([0.2, -0.2], 20))
    assert lead(run("gp-kelly", returns))[-1] > lead(run("gp-kelly:without=own", returns))[-1] + 3


def test_it_finds_a_group_that_leads_another():
    returns, news = noise(), noise(seed=1)[:, :1]
    returns[:, :5] += news
    returns[1:, 5:10] += 0.3 * news[:-1]
    parts = run("gp-kelly", returns).beliefs
    sizes = {part: parts[f"from_{part}"].iloc[-500:, 5:10].abs().mean().mean() for part in PARTS}
    assert max(sizes, key=sizes.get) == "lead_lag"


def test_obbo_widens_the_prior_of_the_part_that_matters_and_forecasts_better():
    returns = echoing(-0.2, periods=800, assets=10)
    tuned, fixed = (run(f"gp-kelly:scale=0.002,lr={lr}", returns).beliefs for lr in (0.02, 0))
    assert tuned["hyperparameters"]["scale_trend"].iloc[-1] > 0.01
    np.testing.assert_allclose(fixed["hyperparameters"]["scale_trend"], 0.002)
    np.testing.assert_allclose(tuned["hyperparameters"]["scale_volume"], 0.002)  # there is none
    truth = -0.2 * np.roll(noise(800, 10), 1, axis=0)
    truth -= truth.mean(axis=1, keepdims=True)
    errors = [np.mean((each["forecast"].to_numpy() - truth)[400:] ** 2) for each in (tuned, fixed)]
    assert errors[0] < 0.5 * errors[1]


def test_the_parts_add_up_to_a_forecast_whose_uncertainty_is_of_the_size_of_its_error():
    beliefs = run("gp-kelly", echoing(-0.15)).beliefs
    forecasts = beliefs["forecast"].to_numpy()[1:]
    np.testing.assert_allclose(sum(beliefs[f"from_{part}"][1:] for part in PARTS), forecasts, atol=1e-15)
    np.testing.assert_allclose(forecasts.sum(axis=1), 0, atol=1e-14)
    truth = -0.15 * noise()[:-1]
    errors = (forecasts - truth + truth.mean(axis=1, keepdims=True)) / beliefs["uncertainty"].to_numpy()[1:]
    assert 0.5 < errors[500:].std() < 1.5
    assert beliefs["volatility"][500:].mean().mean() == pytest.approx(0.02, rel=0.1)


@pytest.mark.parametrize("seed", range(2))
def test_the_floor_holds_when_it_bets_on_noise(seed):
    returns = noise(3000, seed=seed)
    assert lead(run("gp-kelly:hurdle=0,floor=0.95", returns, fee=0.001)).min() > np.log(0.95) - 0.02
    assert lead(run("gp-kelly:hurdle=0,floor=0", returns, fee=0.001)).min() < np.log(0.95) - 0.02


@pytest.mark.parametrize("seed", range(2))
def test_it_climbs_off_the_floor_when_an_edge_appears(seed):
    returns = np.vstack([noise(3000, seed=seed), echoing(-0.15, periods=2500, seed=seed + 2)])
    result = run("gp-kelly:floor=0.99", returns, fee=0.001)
    assert result.beliefs["sizing"]["spare"].iloc[1:].min() == 0
    assert lead(result)[-1] > 1


@pytest.mark.parametrize("rules", [{}, {"rebalance": 5}, {"max_weight": 0.3}, {"start": 700}, {"lag": 2}])
def test_it_knows_its_lead_whatever_the_rules_do_to_its_orders(rules):
    result = run("gp-kelly", echoing(-0.15, delay=rules.get("lag", 0) + 1), fee=0.001, **rules)
    assert result.trader.state.learnt.cushion.log_lead[0] == pytest.approx(
        lead(result)[-1], abs=0.1 if "lag" in rules else 0.003
    )


@pytest.mark.parametrize("periods", [1, 50])
def test_a_total_loss_counts_against_the_lead(periods):
    returns = noise(periods, 4)
    returns[-1, 0] = -1
    result = run("gp-kelly", returns)
    assert result.trader.state.learnt.cushion.log_lead[0] == pytest.approx(lead(result)[-1], abs=1e-6)


def test_the_cap_and_the_kelly_fraction_limit_the_bet():
    returns = echoing(-0.15)
    assert run("gp-kelly:cap=0.2", returns).record.weights.max() == pytest.approx(0.2)
    assert run("gp-kelly:kelly=0", returns).record.weights.max() < 0.055


def test_the_order_of_the_assets_does_not_matter():
    returns = pd.DataFrame(echoing(-0.2, periods=300)).add_prefix("A")
    forward, backward = run("gp-kelly", returns), run("gp-kelly", returns.iloc[:, ::-1])
    assert forward.weights.max().max() > 0.5
    np.testing.assert_allclose(backward.weights[returns.columns], forward.weights, atol=1e-6)


def test_it_and_its_risk_model_and_solver_give_the_same_bits_on_another_processor():
    code = "import driftwise as dw; print(dw.backtest('gp-kelly', 'djia', fee=0.001).log_wealth)"
    printed = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | {"NUMBA_CPU_NAME": "generic"}
    )
    assert float(printed) == dw.backtest("gp-kelly", "djia", fee=0.001).log_wealth


def test_it_passes_the_checks_while_betting():
    dw.check_strategy("gp-kelly:hurdle=0")  # the default places no bet on the markets of the checks


def test_parts_to_leave_out_are_read_and_checked():
    assert dw.GPKelly(without="Lead-Lag+ticks").spec == "gp-kelly:without=ticks+lead_lag"
    with pytest.raises(dw.InputError, match="Did you mean 'ticks'"):
        dw.GPKelly(without=["tick"])


def test_it_plans_within_the_weight_limit():
    limited, capped = dw.backtest("gp-kelly", "tse", max_weight=0.2), dw.backtest("gp-kelly:cap=0.2", "tse")
    np.testing.assert_allclose(limited.weights, capped.weights, atol=1e-6)


def signalled(decay=0.8, periods=700, assets=12, slope=0.003):
    """Prices whose next returns lean toward a score, and that score."""
    score = lfilter([np.sqrt(1 - decay**2)], [1, -decay], noise(periods, assets, seed=1) / 0.02, axis=0)
    returns = noise(periods, assets) + slope * np.roll(score, 1, axis=0)
    dates = pd.bdate_range("2020-01-01", periods=periods)
    return (pd.DataFrame(each, dates).add_prefix("A") for each in (np.cumprod(1 + returns, axis=0), score))


def test_it_learns_what_a_signal_is_worth_whatever_its_units_and_sign():
    prices, score = signalled()
    result, rescaled = (
        dw.backtest("gp-kelly", prices, signals={"s": each}) for each in (score, 7 - 100 * score)
    )
    np.testing.assert_allclose(rescaled.weights, result.weights, atol=1e-5)
    part = result.beliefs["from_signal_s"].iloc[-200:].to_numpy()
    assert np.polyfit(score.iloc[-201:-1].to_numpy().ravel(), part.ravel(), 1)[0] == pytest.approx(
        0.003, rel=0.25
    )
    assert lead(result)[-1] > 2 > 0.2 > lead(result.rerun("gp-kelly:without=signals"))[-1]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda score, wild: score.mask(wild, 1e9),
        lambda score, wild: score.mask(wild, -999),
        lambda score, wild: score**3,
        lambda score, wild: score.where(score > 1, 0).mask(wild, 1e6),
    ],
)
def test_wild_values_leave_a_signal_most_of_its_worth(spoil):
    prices, score = signalled()
    wild = np.random.default_rng(0).random(score.shape) < 0.005
    clean, spoilt = (dw.backtest("gp-kelly", prices, signals={"s": s}) for s in (score, spoil(score, wild)))
    assert lead(spoilt)[-1] > 0.5 * lead(clean)[-1] > 1


def test_obbo_all_but_shuts_useless_signals_out():
    prices, score = signalled(periods=2000)
    others = {f"n{k}": score * 0 + noise(2000, 12, seed=k + 2) for k in range(7)}
    scales = (
        dw.backtest("gp-kelly", prices, signals={"s": score, **others}).beliefs["hyperparameters"].iloc[-1]
    )
    assert scales["scale_signal_s"] > 0.05
    assert scales.filter(like="signal_n").median() < 0.004


def test_a_useless_signal_with_gaps_does_no_harm():
    prices = pd.DataFrame(np.cumprod(1 + echoing(-0.2, periods=700, assets=12), axis=0)).add_prefix("A")
    _, score = signalled()
    prices.index, score.iloc[:100], score["A0"] = score.index, np.nan, np.nan
    result = dw.backtest("gp-kelly", prices, signals={"s": score})
    assert lead(result)[-1] > 0.9 * lead(result.rerun("gp-kelly:without=signals"))[-1] > 1


def test_it_goes_short_where_it_may_and_trades_less_where_impact_is_high():
    prices, score = signalled()
    market = dw.load(prices, signals={"s": score}, volume=1e8 / prices)
    long, small, large = (
        dw.backtest("gp-kelly", market, impact=1, short=short, capital=capital)
        for short, capital in ((False, 1e3), (True, 1e3), (True, 1e8))
    )
    assert small.weights.min().min() < -0.2
    assert small.weights.abs().sum(axis=1).max() == pytest.approx(2)
    assert lead(small)[-1] > lead(long)[-1] + 1
    assert large.turnover[2:].mean() < 0.3 * small.turnover[2:].mean()
    assert lead(large)[-1] > 0


def test_it_does_not_chase_a_move_that_is_over_by_the_open():
    nights, days = noise(600, 12), noise(600, 12, seed=1)
    score = pd.DataFrame(np.roll(nights, -1, axis=0), pd.bdate_range("2020-01-01", periods=600)).add_prefix(
        "A"
    )
    closes = pd.DataFrame(np.exp(np.cumsum(nights + days, axis=0)), score.index, score.columns)
    bars = pd.concat({"Close": closes.stack(), "Open": (closes / np.exp(days)).stack()}, axis=1)
    market = dw.load(bars.rename_axis(["Date", "Ticker"]).reset_index(), signals={"s": score})
    assert dw.backtest("gp-kelly", market).turnover[300:].mean() > 1
    assert dw.backtest("gp-kelly", market, fill="open").turnover[300:].mean() < 0.2


@pytest.mark.parametrize(("rule", "periods"), [(10, 10), ("monthly", 21.7)])
def test_it_plans_to_hold_until_the_next_rebalance(rule, periods):
    prices, _ = signalled(periods=200)
    sizing = last_beliefs(dw.backtest("gp-kelly", prices, rebalance=rule))["sizing"]
    assert sizing["horizon"] == pytest.approx(periods, rel=0.02)
