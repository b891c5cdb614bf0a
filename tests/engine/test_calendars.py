"""Holidays, closed exchanges and markets that keep different hours."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

import driftwise as dw

_ = np.nan
CASES = Path(__file__).parent / "cases"


@pytest.mark.parametrize(
    ("file", "options", "wealth"),
    [
        ("first-row-holiday.csv", ["-s", "bah"], 1.1),
        ("first-row-holiday.csv", ["-s", "bah", "--rebalance", "monthly"], 1.1),
        ("monthly-first-is-weekend.csv", ["-s", "crp", "--rebalance", "monthly"], 1.125),
        ("two-time-zones.csv", ["-s", "crp"], 1.125),
        ("exchange-closed.csv", ["-s", "bah"], 1.25),
    ],
)
def test_the_calendar_files(cli, file, options, wealth):
    answer = cli("backtest", CASES / file, *options, "--json").json()
    assert (answer["wealth"], answer["delistings"]) == (approx(wealth), [])


@pytest.mark.parametrize(("close", "wealth"), [(2, 1.5), (4, 1.5), (5, 1)])
def test_buy_and_hold_takes_in_what_gets_a_price_in_its_first_five_closes(close, wealth):
    prices = pd.DataFrame({"A": 100.0, "B": [_] * close + [10.0] * (7 - close) + [20.0]})
    assert dw.backtest("bah", prices).wealth == approx(wealth)


def test_buy_and_hold_waits_for_an_asset_that_is_halted_when_trading_starts():
    prices = pd.DataFrame({"A": 100.0, "B": [10, 10, _, _, 10, 20]})
    assert dw.backtest("bah", prices, start=3).wealth == approx(1.5)


@pytest.mark.parametrize(("halted", "traded"), [(1, [10, 11]), (5, [10, 15]), (6, [10])])
def test_a_blocked_rebalance_stays_due_for_five_closes(halted, traded):
    prices = pd.DataFrame({"A": [1.0] * 5 + [2.0] * 15, "B": 1.0, "C": 1.0})
    prices.loc[10 : 9 + halted, "C"] = _
    turnover = dw.backtest("crp", prices, rebalance=10).turnover.to_numpy()
    assert np.flatnonzero(turnover).tolist() == [0, *traded]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("dated", [True, False])
def test_empty_rows_change_nothing(seed, dated, random_bars):
    prices = random_bars(seed).prices
    padded = prices.reindex(pd.date_range("2020-12-25", "2021-04-10"))
    if not dated:
        prices, padded = prices.reset_index(drop=True), padded.reset_index(drop=True)
    for spec in ("bah", "olmar"):
        clean, other = (
            dw.backtest(spec, each, fee=0.01, rebalance=3, delist_after=2) for each in (prices, padded)
        )
        pd.testing.assert_frame_equal(clean.weights, other.weights, check_freq=False)
        pd.testing.assert_series_equal(clean.summary(), other.summary())


def test_choosing_assets_drops_the_rows_that_only_the_others_had():
    prices = pd.DataFrame({"A": [40, *[_] * 11, 50], "B": 1.0}, pd.date_range("2021-01-01", periods=13))
    assert dw.backtest("bah", dw.load(prices), assets="A").wealth == approx(1.25)


@pytest.mark.parametrize(
    ("days", "bars", "year"),
    [
        (pd.bdate_range("2021-03-01", periods=5), 78, 19_656),
        (pd.bdate_range("2021-03-01", periods=1), 78, 19_656),
        (pd.date_range("2021-03-01", periods=9), 288, 288 * 365.25),
    ],
)
def test_intraday_bars_are_annualised_by_the_day(days, bars, year):
    times = pd.DatetimeIndex([day + pd.Timedelta(minutes=5 * bar) for day in days for bar in range(bars)])
    assert dw.load(pd.Series(100.0, times, name="A")).periods_per_year == approx(year)


@pytest.mark.parametrize(("calendar", "trades"), [("quarterly", 8), ("yearly", 2)])
def test_longer_calendars(calendar, trades):
    dates = pd.bdate_range("2021-01-04", "2022-12-30")
    prices = pd.DataFrame({"A": 100.0 + np.arange(len(dates)), "B": 100.0}, dates)
    assert np.count_nonzero(dw.backtest("crp", prices, rebalance=calendar).turnover) == trades
