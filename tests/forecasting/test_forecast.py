import pickle

import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise.errors import DataError, InputError

TIME = np.arange(260)[:, None]
NOISE = np.random.default_rng(0).normal(size=(260, 300))
RISING = 100 + 0.5 * TIME + NOISE[:, :40]


def held_out(prices, level=0.9):
    """Squared error over the last price's, and coverage, on the last 10 bars."""
    table, outcome = dw.forecast(prices[:-10], level=level), prices[-10:].T.ravel()
    error = np.mean(np.log(table["forecast"] / outcome) ** 2) / np.mean(
        np.log(prices[-10:] / prices[-11]) ** 2
    )
    return error, np.mean((table["lower"] <= outcome) & (outcome <= table["upper"]))


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_a_random_walk_costs_nothing_and_is_covered(level):
    error, covered = held_out(100 * np.exp(0.01 * NOISE.cumsum(0)), level)
    assert error < 1.02
    assert covered == pytest.approx(level, abs=0.04)


@pytest.mark.parametrize(
    "prices",
    [
        RISING,
        RISING[:110],
        RISING[::-1],
        RISING * np.where(TIME < 249, 1, 1.05),
        np.exp((0.012 + 0.01 * NOISE[:, :40]).cumsum(0)),
    ],
    ids=["rising", "short", "falling", "jump at the last bar", "drift"],
)
def test_a_real_trend_is_followed(prices):
    error, covered = held_out(prices)
    assert error < 0.25
    assert covered > 0.8


def test_bands_around_a_trend_do_not_spread_as_a_walks_would():
    table = dw.forecast(pd.Series(RISING[:, 0]))
    widths = table["upper"] - table["lower"]
    assert widths[10] < 2 * widths[1]


def test_bands_know_that_the_night_comes(intraday):
    def width(bars):
        return np.log(dw.forecast(intraday.iloc[:bars], horizon=1).eval("upper / lower")[1])

    assert 4 < width(13 * 60) / width(13 * 60 - 1) < 9


def test_an_old_split_does_not_widen_the_bands():
    walk = pd.Series(100 * np.exp(0.002 * NOISE[:, 0].cumsum()))
    plain, split = (
        dw.forecast(dw.load(p, splits="real")).eval("upper / lower - 1")
        for p in (walk, walk.where(walk.index > 30, 4 * walk))
    )
    assert (split / plain).max() < 1.15


@pytest.mark.parametrize("model", ["default", "ridge", "curvature"])
def test_units_and_constants(model):
    prices = pd.Series(RISING[:, 0])
    table = dw.forecast(prices, model=model)
    assert list(table) == ["forecast", "lower", "upper"]
    pd.testing.assert_frame_equal(dw.forecast(1000 * prices, model=model), 1000 * table, rtol=1e-8)
    assert dw.forecast(pd.Series([3.3] * 100), model=model).to_numpy() == pytest.approx(3.3, rel=1e-14)


def test_updates_equal_a_refit(intraday):
    for prices, start in ((pd.Series(RISING[:70, 0]), 12), (intraday.iloc[:200], 180)):
        forecaster = pickle.loads(pickle.dumps(dw.Forecaster(prices.iloc[:start])))
        for price in prices.iloc[start:]:
            table = forecaster.update(price)
        refit = dw.forecast(prices)
        pd.testing.assert_frame_equal(table, refit, rtol=1e-9)
        assert forecaster.penalties == pytest.approx(refit.attrs["penalties"])


def test_times_keep_updates_in_step_and_bad_ones_change_nothing(intraday):
    prices = intraday.iloc[:200].drop(intraday.index[185:195])
    forecaster = dw.Forecaster(prices.iloc[:180])
    for time, price in prices.iloc[180:].items():
        forecaster.update(price, time)
    for bad in [(np.nan,), (0,), ("7",), (100, prices.index[-1]), (100, "today")]:
        with pytest.raises(InputError):
            forecaster.update(*bad)
    pd.testing.assert_frame_equal(forecaster.forecast(), dw.forecast(prices), rtol=1e-9)


def test_a_long_stream_is_kept_in_fixed_memory(intraday):
    forecaster = dw.Forecaster(intraday)
    forecaster.update(101.0)
    assert len(forecaster.prices) == 1000
    assert forecaster.prices[0] == pytest.approx(101)


def test_gaps_are_skipped_and_each_asset_has_its_own_trend(prices, caplog):
    prices = prices.iloc[:120].copy()
    prices.iloc[50:53, 1], prices.iloc[:115, 2] = np.nan, np.nan
    table = dw.forecast(prices, horizon=3)
    assert table.index.unique("asset").tolist() == ["A", "B", "D"]
    assert "Asset B has no price at 3 bars" in caplog.text
    assert "Left out: Asset C has 5 prices" in caplog.text
    for asset in "ABD":
        alone = dw.forecast(prices[asset].dropna(), horizon=3)
        assert table.attrs["penalties"][asset] == pytest.approx(alone.attrs["penalties"])
        pd.testing.assert_frame_equal(table.loc[asset], alone, rtol=0.03)


@pytest.mark.parametrize("optimizer", ["obbo", "sobbo", "oagd", "sobow", "adam", "sgdm"])
def test_any_optimiser_tunes_the_posters_model(optimizer):
    forecaster = dw.Forecaster(RISING[:60, 0], model="curvature", optimizer=optimizer)
    assert forecaster.penalties["curvature"] != np.exp(7)
    assert forecaster.forecast()["forecast"][10] == pytest.approx(134.5, abs=3)


def test_the_shortest_history_and_a_long_horizon():
    table = dw.forecast(pd.Series(RISING[:10, 0]), horizon=500, level=0.999)
    assert ((table["lower"] < table["forecast"]) & (table["forecast"] < table["upper"])).all()
    with pytest.raises(DataError, match="at least 10"):
        dw.forecast(pd.Series(RISING[:9, 0]))


@pytest.mark.parametrize("options", [{"level": 90}, {"horizon": 0}, {"horizon": 10**9}, {"model": "arima"}])
def test_bad_options(options):
    with pytest.raises(InputError, match=next(iter(options))):
        dw.forecast(pd.Series(RISING[:, 0]), **options)
