import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.stats import qmc

import driftwise as dw


def exact(relatives):
    """Weights and final wealth. Wealth is a polynomial in the portfolio, and each term's integral is known."""
    assets = relatives.shape[1]

    def times(polynomial, x):
        product = Counter()
        for powers, coefficient in polynomial.items():
            for i in range(assets):
                product[(*powers[:i], powers[i] + 1, *powers[i + 1 :])] += coefficient * x[i]
        return product

    def mean(polynomial):
        return math.factorial(assets - 1) * sum(
            coefficient * (math.prod(map(math.factorial, powers)) / math.factorial(sum(powers) + assets - 1))
            for powers, coefficient in polynomial.items()
        )

    wealth, weights = {(0,) * assets: 1.0}, []
    for x in relatives:
        weights.append([mean(times(wealth, unit)) / mean(wealth) for unit in np.eye(assets)])
        wealth = times(wealth, x)
    return np.array(weights), mean(wealth)


def volatile(assets, periods):
    return np.exp(
        np.random.default_rng(assets).normal(np.linspace(-0.1, 0.1, assets), 0.3, (periods, assets))
    )


@pytest.mark.parametrize(("assets", "periods"), [(2, 40), (3, 25), (5, 7)])
@pytest.mark.parametrize(("samples", "tolerance"), [(1000, 4e-3), (100_000, 1e-4)])
def test_agrees_with_exact_integration(assets, periods, samples, tolerance):
    relatives = volatile(assets, periods)
    weights, wealth = exact(relatives)
    result = dw.backtest(dw.UP(samples=samples), relatives, kind="relatives")
    assert np.abs(weights - 1 / assets).max() > 0.04  # so that crp would fail
    np.testing.assert_allclose(result.weights, weights, atol=tolerance / 2)
    assert result.wealth == pytest.approx(wealth, rel=tolerance)


def test_depends_on_the_seed_but_not_on_the_order_of_columns():
    frame = pd.DataFrame(volatile(6, 20), columns=list("ABCDEF"))
    first = dw.backtest("up", frame, kind="relatives").wealth
    assert dw.backtest("up", frame.iloc[:, ::-1], kind="relatives").wealth == pytest.approx(first, rel=1e-12)
    assert dw.backtest("up:seed=1", frame, kind="relatives").wealth != pytest.approx(first, rel=1e-6)


@pytest.mark.parametrize(("samples", "count"), [(1, 2), (3, 3), (50, 53), (1000, 1013)])
def test_every_quantile_is_drawn_once_and_assets_start_apart(samples, count):
    state = dw.UP(samples=samples).init([f"A{i}" for i in range(min(samples, 200))])
    quantiles = np.exp(-state.draws[:count]) * (2 * count + 1)
    assert sorted(quantiles) == pytest.approx(range(1, 2 * count, 2))
    assert len(set(state.starts)) == len(state.starts)


@pytest.mark.parametrize("name", ["djia", "tse"])
def test_agrees_with_a_far_larger_sobol_sample(name):
    relatives = dw.load(name).relatives.to_numpy()[:500]
    draws = -np.log(qmc.Sobol(relatives.shape[1], rng=0).random(2**14))
    wealths = (relatives @ (draws / draws.sum(axis=1, keepdims=True)).T).prod(axis=0)
    assert dw.backtest("up", relatives, kind="relatives").wealth == pytest.approx(wealths.mean(), rel=2e-4)


def test_a_late_listing_gets_an_equal_share_and_the_others_keep_their_order():
    prices = pd.DataFrame({"A": 1.2 ** np.arange(30), "B": 1.0, "C": [np.nan] * 25 + [1.0] * 5})
    joined = dw.backtest("up", prices).weights.iloc[25]
    assert joined["C"] == pytest.approx(1 / 3, abs=0.01)
    assert joined["A"] > 2 * joined["B"]
