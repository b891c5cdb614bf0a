"""Markets on which the rivals' formulas divide by zero, overflow or run out of room."""

import numpy as np
import pandas as pd
import pytest

import driftwise as dw

MOVERS = ["pamr", "cwmr", "cwmr:variant=var", "olmar", "olmar-e", "rmr", "ppt", "sspo", "rprt", "tco", "ons"]
RIVALS = [*MOVERS, "up", "eg", "anticor:window=4", "anticor2:window=4", "mix"]


def names(count):
    return [f"A{i}" for i in range(count)]


@pytest.mark.parametrize("spec", MOVERS)
def test_moves_that_differ_only_by_rounding_move_nothing(spec):
    prices = np.outer(np.exp(np.random.default_rng(0).normal(0, 0.02, 40).cumsum()), [1.0, 3.3, 70.7])
    assert np.ptp(prices[1:] / prices[:-1], axis=1).any()
    np.testing.assert_allclose(dw.backtest(spec, prices, kind="prices").weights, 1 / 3, atol=1e-12)


@pytest.mark.parametrize(
    "spec", [*RIVALS, "olmar:window=60", "ppt:window=60", "rprt:window=60", "eg:eta=1e9"]
)
def test_prices_beyond_the_range_of_floats_give_valid_weights(spec):
    moves = np.exp(np.random.default_rng(1).normal(0, 0.02, (201, 4)))
    moves[1:100, :2] *= [1e-8, 1e8]
    moves[100:, :2] *= [1e8, 1e-8]
    moves[0] = 1.0
    result = dw.backtest(spec, dw.Market(moves, pd.RangeIndex(201), tuple(names(4))))
    np.testing.assert_allclose(result.weights.sum(axis=1), 1)
    assert result.next_weights.sum() == pytest.approx(1)


@pytest.mark.parametrize("spec", RIVALS)
def test_the_order_of_columns_does_not_matter(spec):
    frame = pd.DataFrame(
        np.exp(np.random.default_rng(2).normal(0, 0.02, (60, 5)).cumsum(axis=0)), columns=names(5)
    )
    frame.iloc[:15, 1] = frame.iloc[30:, 3] = np.nan
    backwards = dw.backtest(spec, frame.iloc[:, ::-1], kind="prices").weights[names(5)]
    np.testing.assert_allclose(dw.backtest(spec, frame, kind="prices").weights, backwards, atol=1e-6)


def test_the_forecast_is_shown_as_a_belief():
    prices = pd.DataFrame({"A": [1, 1, 2, 4, 8, 8], "B": [1, 1, 3, 2, 1, 1]})
    forecast = dw.backtest("olmar:window=3", prices).beliefs["forecast"]
    assert forecast.iloc[-1].tolist() == pytest.approx([14 / 3 / 8, 2])
