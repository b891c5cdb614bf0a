import numpy as np
import pandas as pd
import pytest

import driftwise as dw


def taking_turns(seed, periods=800):
    """Five assets that lead in turn: a 1% cosine of period 40 under 0.4% noise."""
    cycle = np.cos(2 * np.pi * (np.arange(periods)[:, None] / 40 + np.arange(5) / 5))
    return dw.load(
        1 + 0.01 * cycle + np.random.default_rng(seed).normal(0, 0.004, cycle.shape), kind="relatives"
    )


def test_it_learns_a_rotation():
    markets = [taking_turns(seed) for seed in range(5)]
    results = [dw.backtest(dw.ABO(seed=seed), market) for seed, market in enumerate(markets)]
    assert np.median([result.wealth for result in results]) > 50
    assert [dw.backtest("crp", market).wealth for market in markets] == pytest.approx([1] * 5, abs=0.15)


def test_seeds_differ():
    assert len({dw.backtest(dw.ABO(seed=seed), "djia", end=100).wealth for seed in range(4)}) == 4


def test_it_learns_only_from_what_it_held():
    market = taking_turns(0, periods=100)
    held = dw.backtest("abo", market).weights
    unseen_changed = market.relatives.where(held > 0, 1.05)
    pd.testing.assert_frame_equal(dw.backtest("abo", unseen_changed, kind="relatives").weights, held)


@pytest.mark.parametrize(
    "spec", ["abo:q=3", "abo:q=3,nu=4,response=log", "abo:q=3,first=mixed,design=20,response=excess"]
)
def test_beliefs_are_the_papers_posterior_over_the_moving_window(spec):
    result = dw.backtest(spec, taking_turns(1, periods=60))
    beliefs, nu = result.beliefs, result.strategy.nu
    growth = result.returns + 1
    responses = {
        "net": growth - 1,
        "log": np.log(growth),
        "excess": growth - result.market.relatives.mean(axis=1),
    }
    for period in (25, 45, 60):
        times = np.arange(max(period - 5 * (5 + 1), 1), period)
        x, y = result.weights.loc[times].to_numpy(), responses[result.strategy.response].loc[times].to_numpy()
        length, cycle, noise = beliefs["hyperparameters"].loc[period]
        inverse_p = np.diag(1 / beliefs["length_scale"].loc[period])
        lags = np.append(times, period - 1 + nu)[:, None] - times
        gabor = np.exp(-(lags**2) / (2 * length**2)) * np.cos(2 * np.pi * lags / cycle)
        gram, cross = (
            gabor[:-1] * (x @ inverse_p @ x.T) + noise * np.eye(len(y)),
            gabor[-1] * (inverse_p @ x.T),
        )
        mean, joint = cross @ np.linalg.solve(gram, y), inverse_p - cross @ np.linalg.solve(gram, cross.T)
        np.testing.assert_allclose(beliefs["mean"].loc[period], mean, atol=1e-12)
        np.testing.assert_allclose(beliefs["deviation"].loc[period], np.sqrt(np.diag(joint)), atol=1e-12)

        proposed = beliefs["proposal"].loc[period]
        assert sorted(proposed) == [0, 0, 1, 2, 3]
        assert result.weights.loc[period].idxmax() == beliefs["mean"].loc[period][proposed > 0].idxmax()


def test_the_hyperparameters_are_refitted_every_period():
    fitted = dw.backtest("abo", "djia", end=100).beliefs["hyperparameters"].loc[10:]
    assert (fitted["period"].diff().iloc[1:] != 0).mean() > 0.9


def test_a_listing_and_a_delisting_leave_the_rotation_learnt():
    prices = taking_turns(2).prices.copy()
    prices["late"], prices["gone"] = np.nan, np.nan
    prices.loc[400:, "late"], prices.loc[:300, "gone"] = 1.0, 1.0
    result = dw.backtest("abo", prices[["gone", *prices.columns[:5], "late"]])
    assert result.wealth > 20
    assert np.isin(result.weights.loc[320:].to_numpy().round(12), [0, 1]).all()
