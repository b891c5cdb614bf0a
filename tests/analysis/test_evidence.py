import json
import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import driftwise as dw
from driftwise.analysis.bootstrap import Bootstrap, block_length
from driftwise.analysis.overfitting import deflated_sharpe, expected_maximum, overfitting_probability
from driftwise.analysis.reruns import Reruns

pytestmark = pytest.mark.filterwarnings("error")


def market(seed=0, periods=500, reversal=0.0, volatility=0.01):
    shocks = np.random.default_rng(seed).normal(0, volatility, (periods + 1, 6))
    return dw.load(0.0003 + shocks[1:] - reversal * shocks[:-1], kind="returns")


def test_spa_agrees_with_arch():
    arch = pytest.importorskip("arch.bootstrap")
    for seed, edge in enumerate([0.06, 0.09, 0.12]):
        noise = np.random.default_rng(seed).standard_normal((600, 8))
        leads = noise - noise.mean(axis=0) + [edge, 0.02, 0, 0, -0.02, -0.05, -0.3, -0.4]
        theirs = arch.SPA(np.zeros(600), -leads, block_size=4, reps=1500, bootstrap="circular", seed=0)
        theirs.compute()
        ours = Bootstrap(600, 4, resamples=10_000).p_values(leads)[1].min()
        expected = theirs.pvalues["consistent"]
        assert ours == pytest.approx(expected, abs=4 * math.sqrt(expected / 1500))


def test_an_interval_of_normal_data_is_students():
    values = np.random.default_rng(0).normal(1, 2, (200, 1))
    expected = stats.t.interval(0.9, 199, values.mean(), stats.sem(values[:, 0]))
    assert Bootstrap(200, 1, 20_000).resample(values).interval(0.05)[:, 0] == pytest.approx(
        expected, abs=0.01
    )


def test_size_and_coverage_with_fat_tails_and_dependence():
    shocks = np.random.default_rng(1).standard_t(4, (501, 2000))
    leads = shocks[1:] + 0.3 * shocks[:-1]
    bootstrap = Bootstrap(500, block_length(500, 500), 999)
    assert 0.03 < (bootstrap.p_values(leads)[0] <= 0.05).mean() < 0.07
    low, high = bootstrap.resample(leads).interval(0.05)
    assert 0.87 < ((low < 0) & (high > 0)).mean() < 0.93
    families = [bootstrap.p_values(family)[1].min() for family in np.split(leads, 400, axis=1)]
    assert 0.02 < np.mean(np.array(families) <= 0.05) < 0.09  # 400 families: a standard error of 0.011


def test_clear_losers_do_not_mask_a_winner():
    noise = np.random.default_rng(2).standard_normal((500, 300))
    leads = noise - noise.mean(axis=0) + np.r_[0.11, np.full(299, -1.0)]
    alone, together = Bootstrap(500, 8).p_values(leads)
    assert together[0] == alone[0] < 0.02


def test_leads_without_an_edge_are_called_real_at_about_the_stated_rate():
    calls = [
        dw.evidence(
            dw.compare(["olmar", "pamr"], market(seed, 250, volatility=0.0005)), resamples=199
        ).significant
        for seed in range(250)
    ]
    assert 0.015 < np.mean(calls) < 0.09


def test_rebalancing_two_assets_is_not_taken_for_an_edge():
    returns = np.random.default_rng(0).normal(0, 0.01, (500, 1500, 2))
    held = np.log(np.cumprod(1 + returns, axis=0).mean(axis=2))
    leads = np.log1p(returns.mean(axis=2)) - np.diff(held, axis=0, prepend=0)
    bootstrap = Bootstrap(500, block_length(500, 500), 499)
    assert (bootstrap.p_values(leads)[0] <= 0.05).mean() > 0.08
    assert 0.025 < (bootstrap.luck(leads)[0] <= 0.05).mean() < 0.065


def test_a_lead_that_needs_the_close_just_seen_does_not_convince():
    result = dw.backtest("pamr", market(reversal=0.3))
    evidence, late = dw.evidence(result), dw.backtest("pamr", market(reversal=0.3), lag=1)
    assert (evidence.significant, evidence.convincing) == (True, False)
    assert (
        f"does not outlast a delay. Traded one close later, it ends at {late.wealth:.4g} " in evidence.verdict
    )
    assert "flagged no price" in evidence.verdict


def test_a_lead_that_rests_on_wrong_prices_says_so():
    clean = market(periods=310).relatives.copy()
    clean.iloc[20::20, 0] = clean.iloc[21::20, 0] = 1.0
    spiked = clean.copy()
    spiked.iloc[20::20, 0], spiked.iloc[21::20, 0] = 2.0, 0.5
    verdict = dw.evidence(dw.backtest("crp", spiked, kind="relatives")).verdict
    assert "rests on suspect prices. Without the 15 price moves" in verdict
    assert f"flagged, it ends at {dw.backtest('crp', clean, kind='relatives').wealth:.3g}" in verdict


def test_a_strategy_that_adapts_to_fees_is_run_at_its_break_even_fee():
    class Choosy(dw.Strategy):
        def init(self, assets):
            return dw.State(weights=np.full(len(assets), 1 / len(assets)))

        def step(self, state, period):
            fell = period.relatives.min() < 1 - 5 * period.fees.max()
            state.weights[:] = period.relatives == period.relatives.min() if fell else period.holdings

    result = dw.backtest(Choosy(), market(reversal=0.5))
    rerun = dw.backtest(Choosy(), market(reversal=0.5), fee=result.figures["break_even_fee"])
    verdict = dw.evidence(result).verdict
    assert "vanishes" not in verdict
    assert f"trades otherwise, and ends at {rerun.wealth:.3g}" in verdict


def test_a_random_strategy_is_judged_by_its_middle_seed_unless_one_is_given():
    wealth = [dw.backtest(f"up:samples=5,seed={seed}", market()).wealth for seed in range(9)]
    comparison = dw.compare(["up:samples=5", "crp"], market())
    assert comparison.loc["up:samples=5", "wealth"] == np.median(wealth) != wealth[0]
    assert comparison.seeds["up:samples=5"].wealth.tolist() == wealth
    verdict = dw.evidence(dw.backtest("up:samples=5", market())).verdict
    assert f"typically ended at {np.median(wealth):.3g}" in verdict
    assert f"between {min(wealth):.3g} and {max(wealth):.3g}" in verdict
    for given in ("up:samples=5,seed=0", dw.UP(samples=5, seed=0)):
        assert dw.compare(given, market())["wealth"].tolist() == [wealth[0]]
        assert "this is one seed" in dw.evidence(dw.backtest(given, market())).verdict


def test_the_sharpe_test_agrees_with_memmels_formula():
    returns = np.random.default_rng(1).normal(0, 0.01, (3000, 2))
    returns += [0.0007, 0.0003] - returns.mean(axis=0)
    result = dw.backtest("crp:weights=0:1", returns, kind="returns", benchmark="1", risk_free=0.02)
    row = dw.evidence(result, resamples=10_000).risk_table.iloc[0]
    excess = returns - (1.02 ** (1 / 252) - 1)
    ours, theirs = excess.mean(axis=0) / excess.std(axis=0, ddof=1)
    assert [row["sharpe"], row["benchmark_sharpe"]] == pytest.approx(np.sqrt(252) * np.array([ours, theirs]))
    rho = np.corrcoef(returns.T)[0, 1]
    variance = (2 - 2 * rho + (ours**2 + theirs**2 - 2 * ours * theirs * rho**2) / 2) / 3000
    assert row["sharpe_p"] == pytest.approx(stats.norm.sf((ours - theirs) / math.sqrt(variance)), abs=0.03)
    assert row["volatility_p"] > 0.05


def test_runs_that_aim_at_lower_risk_are_judged_by_it():
    returns = np.random.default_rng(0).normal(0, [0.005, 0.02, 0.02], (500, 3))
    for spec, options in {"min-variance": {}, "bah": {"volatility": 0.05}}.items():
        result = dw.backtest(spec, returns, kind="returns", **options)
        ours, theirs = (f"{each.returns.std() * math.sqrt(252):.1%}" for each in (result, result.benchmark))
        verdict = dw.evidence(result).verdict
        assert f"volatility of {ours} a year, against {theirs}. The cut is unlikely to be luck" in verdict
        assert f"was {result.figures['sharpe']:.2f} against" in verdict
    assert "volatility" not in dw.evidence(dw.backtest("crp", returns, kind="returns")).verdict


def test_strategies_that_do_not_aim_at_lower_risk_cost_those_that_do_no_power():
    returns = np.random.default_rng(0).standard_t(3, (300, 3)) * [0.009, 0.01, 0.01]
    alone, among = (
        dw.evidence(dw.compare(["min-variance", *others], returns, kind="returns")).risk_table.loc[
            "min-variance"
        ]
        for others in ([], ["crp", "olmar", "pamr"])
    )
    assert 0.001 < alone["volatility_p"] == among["volatility_p"] < 1


def test_targets_are_rerun_with_their_best_asset_standing_still():
    prices = pd.DataFrame({"A": [1.0, 1.5], "B": [1.0, 1.2]}, pd.bdate_range("2024-01-01", periods=2))
    result = dw.backtest(dw.Targets(prices[:1] / 2), prices)
    assert Reruns(result).without_best_asset()[0] == pytest.approx(math.log(1.1))


def test_a_planted_edge_is_found():
    evidence = dw.evidence(dw.compare(["crp", "pamr", "bah", "bcrp"], market(reversal=0.3)))
    assert list(evidence.table.index) == ["crp", "pamr"]
    assert (evidence.best, evidence.significant) == ("pamr", True)
    assert evidence.overfitting < 0.05
    assert "unlikely to be luck" in evidence.verdict
    row = evidence.table.loc["pamr"]
    assert f"vanishes at a fee of {row['break_even_fee'] * 1e4:.3g} bps" in evidence.verdict
    for figure in ("lead", "annual_growth", "sharpe"):
        assert 0 < row[f"{figure}_low"] < row[figure] < row[f"{figure}_high"]


def test_the_sharpe_interval_has_its_textbook_width():
    row = dw.evidence(dw.backtest("crp", market(periods=2520))).table.iloc[0]
    assert row["sharpe_high"] - row["sharpe_low"] == pytest.approx(
        2 * 1.645 * math.sqrt(252 / 2520), rel=0.15
    )


def test_the_verdict_on_olmar_shows_what_fees_do():
    assert "vanishes at a fee of 21.2 bps" in dw.evidence(dw.backtest("olmar", "nyse-n")).verdict
    verdict = dw.evidence(dw.backtest("olmar", "nyse-n", fee=0.0025)).verdict
    assert "behind buy-and-hold" in verdict
    assert "only at a fee below 21.2 bps" in verdict


def test_the_deflated_sharpe_ratio_follows_its_formula():
    returns = np.random.default_rng(3).gamma(2, 1, (400, 20)) - 1.9
    sharpe = returns.mean(axis=0) / returns.std(axis=0, ddof=1)
    hurdle = sharpe.std(ddof=1) * (
        0.42278 * stats.norm.ppf(0.95) + 0.57722 * stats.norm.ppf(1 - 0.05 / math.e)
    )
    spread = 1 - stats.skew(returns) * sharpe + (stats.kurtosis(returns) + 2) / 4 * sharpe**2
    expected = stats.norm.cdf((sharpe - hurdle) * np.sqrt(399 / spread))
    assert deflated_sharpe(returns) == pytest.approx(expected, abs=1e-4)


def test_the_expected_maximum_is_near_the_tabulated_one():
    assert [expected_maximum(100), expected_maximum(1000)] == pytest.approx([2.5076, 3.2414], abs=0.03)


def test_overfitting_agrees_with_enumeration():
    growth = np.random.default_rng(4).standard_normal((60, 10))
    parts, below = np.split(growth, 6), []
    for chosen in combinations(range(6), 3):
        inside = sum(parts[part].sum(axis=0) for part in chosen)
        rank = stats.rankdata(growth.sum(axis=0) - inside)[inside.argmax()] / 11
        below.append(math.log(rank / (1 - rank)) < 0)
    assert overfitting_probability(growth, parts=6) == pytest.approx(np.mean(below))


def test_overfitting_is_a_half_for_noise_and_for_equals():
    random = np.random.default_rng(5)
    assert (
        0.4
        < np.mean([overfitting_probability(random.standard_normal((64, 20)), 8) for _ in range(100)])
        < 0.6
    )
    assert overfitting_probability(np.tile(random.standard_normal((64, 1)), 9)) == 0.5


def test_evidence_is_seeded():
    result = dw.backtest("olmar", market())
    pd.testing.assert_frame_equal(dw.evidence(result).table, dw.evidence(result).table)
    assert not dw.evidence(result).table.equals(dw.evidence(result, seed=1).table)


@pytest.mark.parametrize(
    ("specs", "prices", "words"),
    [
        (["bah", "best"], {"A": [10, 20, 30], "B": [10, 10, 10]}, "Nothing to test"),
        (["crp"], {"A": [100, 90]}, "level with"),
        (["crp", "olmar"], {"A": [10] * 50, "B": [10] * 50, "C": [10] * 50}, "level with"),
        (["crp"], {"A": [10, 20] * 5, "B": [20, 10] * 5}, "fewer than 30 periods"),
        (["crp"], {"A": [1, 100] * 300, "B": [100, 1] * 300}, "ended at inf"),
        (["crp:weights=A:1"], {"A": [10] * 40 + [0], "B": [10, 11] * 20 + [9]}, "ended at 0, behind"),
        (["crp:weights=A:1", "crp"], {"A": [10] * 40 + [0], "B": [10, 11] * 20 + [9]}, "crp, the best of 2"),
        (["crp", "olmar"], {"A": [10, 11] * 20 + [0]}, "level with"),
    ],
)
def test_odd_results_get_a_verdict(specs, prices, words):
    evidence = dw.evidence(dw.compare(specs, pd.DataFrame(prices)))
    assert words in evidence.verdict
    assert "nan" not in evidence.verdict
    assert evidence.significant == (words == "ended at inf")
    assert json.loads(json.dumps(evidence.summary()))["verdict"] == evidence.verdict
    for table in (evidence.by_period(), evidence.by_fee(), evidence.by_fee(rerun=False), evidence.by_lag()):
        assert table.notna().all(axis=None)
    assert len(evidence.without_best_asset()) == len(evidence.table)


def test_bad_arguments_are_named():
    with pytest.raises(dw.InputError, match="backtest or compare"):
        dw.evidence(pd.DataFrame())
    with pytest.raises(dw.InputError, match="significance"):
        dw.evidence(dw.backtest("crp", market()), significance=0.95)


def test_sensitivities_match_separate_backtests():
    prices, options = market(), {"fee": 0.002, "asset_fees": "1=0.01", "start": 21}
    evidence = dw.evidence(dw.compare(["olmar", "up:samples=20"], prices, **options))
    assert evidence.by_fee().loc[0.001, "olmar"] == dw.backtest("olmar", prices, fee=0.001, start=21).wealth
    pd.testing.assert_frame_equal(evidence.by_fee(rerun=False), evidence.by_fee(), rtol=1e-9)
    assert evidence.by_lag().loc[2, "bah"] == dw.backtest("bah", prices, **options).wealth
    seeds = evidence.by_seed([0, 7])
    assert seeds.to_dict("list") == {
        "up:samples=20": [
            dw.backtest(f"up:samples=20,seed={seed}", prices, **options).wealth for seed in (0, 7)
        ]
    }
    parts = evidence.by_period()
    assert parts.index[0] == "21 to 140"
    assert parts["olmar"].iloc[0] == pytest.approx(dw.backtest("olmar", prices, end=140, **options).wealth)
    assert parts["olmar"].prod() == pytest.approx(evidence.results["olmar"].wealth)


def test_one_asset_makes_most_of_pamr_on_tse():
    row = dw.evidence(dw.backtest("pamr", "tse")).without_best_asset().loc["pamr"]
    assert row["asset"] == dw.load("tse").assets[23]
    assert [row["wealth"], row["wealth_without"]] == pytest.approx([265, 46], abs=0.5)
