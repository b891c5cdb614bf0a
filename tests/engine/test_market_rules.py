"""Small cases whose answers can be worked out on paper."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

import driftwise as dw

_ = np.nan


def prices(a, b=None, index=None):
    return pd.DataFrame({"A": a, "B": [100.0] * len(a) if b is None else b}, index=index, dtype=float)


class Scripted(dw.Strategy):
    """Plays the given targets in turn."""

    targets: tuple = ()

    def init(self, assets):
        return dw.State(weights=self.targets[0])

    def step(self, state, period):
        state.weights = self.targets[min(period.number, len(self.targets) - 1)]


def test_a_move_across_a_halt_lands_when_the_price_returns():
    assert dw.backtest("bah", prices([100, 100, _, 200], [100, 100, _, 200])).wealth == approx(2)


@pytest.mark.parametrize("spec", ["bah", "crp"])
def test_a_halt_hides_no_loss(spec):
    assert dw.backtest(spec, prices([100, 100, _, 50])).wealth == approx(0.75)


def test_a_halt_is_no_drawdown():
    assert dw.backtest("bah", prices([100, _, 100])).summary()["max_drawdown"] == approx(0)


def test_a_halted_position_is_not_traded():
    result = dw.backtest("crp", prices([100, _, 100], [100, 300, 300]))
    assert result.weights["A"].tolist() == approx([0.5, 0.25])


def test_an_asset_is_not_held_before_it_lists():
    result = dw.backtest("crp", prices([_, _, 10, 20]))
    assert result.weights["A"].tolist() == approx([0, 0, 0.5])
    assert result.wealth == approx(1.5)


def test_a_last_price_of_zero_is_a_total_loss():
    result = dw.backtest("bah", prices([100, 100, 0]))
    assert result.wealth == approx(0.5)
    assert result.next_weights.to_dict() == approx({"A": 0, "B": 1})
    assert result.delistings[["asset", "reason"]].to_numpy().tolist() == [["A", "price of zero"]]


def test_losing_everything_leaves_wealth_at_zero():
    result = dw.backtest(dw.CRP(weights={"A": 1}), prices([100, 0, _, _], [1, 2, 3, 4]))
    assert result.wealth_path.tolist() == [0, 0, 0]
    assert result.returns.tolist() == [-1, 0, 0]


def test_a_zero_followed_by_a_price_is_refused():
    with pytest.raises(dw.InputError, match="A"):
        dw.backtest("crp", prices([100, 0, 100]))


@pytest.mark.parametrize("spec", ["bah", "crp"])
def test_the_first_purchase_is_paid_for(spec):
    assert dw.backtest(spec, prices([100, 100, 100]), fee=0.01).wealth == approx(1 / 1.01, rel=1e-14)


def test_a_switch_pays_on_both_sides():
    path = dw.backtest(Scripted(((1, 0), (0, 1))), prices([100, 100, 100]), fee=0.001).wealth_path
    assert path.iloc[1] / path.iloc[0] == approx(0.999 / 1.001, rel=1e-14)


def test_rebalancing_trades_the_drift():
    result = dw.backtest("crp", prices([1, 2, 2]))
    assert result.wealth == approx(1.5)
    assert result.turnover.tolist() == approx([1, 1 / 3])
    assert result.trades.iloc[1].to_dict() == approx({"A": -1 / 6, "B": 1 / 6})


def test_no_trade_between_rebalancings():
    turnover = dw.backtest("crp", prices([1, 2] * 125), rebalance=99).turnover.to_numpy()
    assert np.flatnonzero(turnover).tolist() == [0, 99, 198]
    assert not dw.backtest("crp", prices([1, 2] * 50), rebalance=100).turnover.iloc[1:].any()


@pytest.mark.parametrize(
    ("calendar", "closes"), [("monthly", ["01-20", "02-01"]), ("weekly", ["01-20", "01-25", "02-01"])]
)
def test_a_calendar_trades_at_the_first_close_of_each_span(calendar, closes):
    dates = pd.bdate_range("2021-01-20", "2021-02-03")
    result = dw.backtest("crp", prices(np.arange(len(dates)) + 20, index=dates), rebalance=calendar)
    assert dates[:-1][result.turnover.to_numpy() > 0].strftime("%m-%d").tolist() == closes


def test_a_target_is_matched_by_name():
    assert dw.backtest(dw.CRP(weights={"B": 1, "A": 0}), prices([100, 200])).wealth == approx(1)


def test_declared_returns_stay_returns():
    result = dw.backtest("bah", pd.DataFrame({"A": [1.5, 0.1, 0.1]}), kind="returns")
    assert result.wealth == approx(3.025)
    assert result.summary()["max_drawdown"] == 0


@pytest.mark.parametrize("rows", [366, 53, 8767])
def test_annual_growth_follows_the_dates(rows):
    dates = pd.date_range("2021-01-01", pd.Timestamp("2021-01-01") + pd.Timedelta(days=365.25), periods=rows)
    doubling = pd.DataFrame({"A": 100 * 2 ** np.linspace(0, 1, rows)}, dates)
    assert dw.backtest("bah", doubling).summary()["annual_growth"] == approx(1)


def test_wealth_is_kept_as_a_logarithm():
    result = dw.backtest("crp", np.full((2000, 2), 2.0), kind="relatives")
    assert result.log_wealth == approx(2000 * np.log(2))


def test_a_long_silence_sells_at_the_last_price_less_the_haircut():
    result = dw.backtest("bah", prices([100, 100, _, _, _, 500]), delist_after=2, haircut=0.5)
    assert result.wealth == approx(0.75)
    assert result.weights["A"].tolist() == approx([0.5, 0.5, 0.5, 0, 0])
    assert result.delistings.to_numpy().tolist() == [[3, "A", "no price", 0.5, True]]


def test_a_market_can_lose_all_its_assets_and_gain_another():
    result = dw.backtest("crp", prices([10, 20, _, _, _, _], [_, _, _, 5, 5, 10]), delist_after=1)
    assert result.wealth == approx(4)


def test_a_lag_delays_every_trade():
    market = prices([100, 110, 99, 120, 130], [100, 90, 95, 80, 85])
    script = Scripted(((1, 0), (0, 1), (0.5, 0.5), (1, 0)))
    prompt, late = dw.backtest(script, market), dw.backtest(script, market, lag=2)
    assert late.weights.to_numpy() == approx(prompt.weights.shift(2, fill_value=0).to_numpy())
    assert late.next_weights.tolist() == approx([0.5, 0.5])


def test_buy_and_hold_trades_once_under_a_lag():
    result = dw.backtest("bah", prices([100, 110, 99, 120, 130, 90]), lag=2)
    assert result.turnover.tolist() == approx([0, 0, 1, 0, 0])
    assert result.wealth == approx(0.5 + 0.5 * 90 / 99)


def test_cash_earns_interest_by_the_calendar_and_pays_no_fee():
    market = prices([100, 100, 100], index=pd.to_datetime(["2020-01-01", "2020-02-01", "2024-01-01"]))
    result = dw.backtest("crp:weights=CASH:1", market, interest=0.05, fee=0.01)
    assert result.wealth == approx(1.05**4)
    assert not result.turnover.any()


def test_each_asset_pays_its_own_fee():
    flat = prices([100, 100])
    assert dw.backtest("crp", flat, fee={"A": 0.02, "B": 0.0}).wealth == approx(1 / 1.01)
    assert dw.backtest("crp", flat, fee=0.02, asset_fees="B=0").wealth == approx(1 / 1.01)


def test_the_band_trades_only_a_large_drift():
    result = dw.backtest("crp", prices([100, 110, 200, 200]), band=0.1)
    assert result.turnover.tolist() == approx([1, 0, 1 / 3])
    assert dw.backtest("crp", prices([100, 110]), band=0.9).wealth == approx(1.05)


def test_the_excess_over_the_limit_goes_to_the_other_assets():
    market = pd.DataFrame(100.0, range(3), list("ABCD"))
    capped = dw.backtest("crp:weights=A:0.7+B:0.2+C:0.1", market, max_weight=0.4)
    assert capped.next_weights.tolist() == approx([0.4, 0.4, 0.2, 0])
    assert dw.backtest("crp:weights=A:1", market, max_weight=0.4).next_weights.tolist() == approx(
        [0.4, 0, 0, 0]
    )
    assert dw.backtest("crp", market, max_weight=0.1).next_weights.tolist() == approx([0.1] * 4)


def test_rows_before_the_start_teach_but_earn_nothing():
    market = dw.load("djia")
    whole, part = dw.backtest("abo", market), dw.backtest("abo", market, start=101, end=200)
    pd.testing.assert_frame_equal(part.weights, whole.weights.loc[101:200])
    assert part.wealth == approx(whole.wealth_path[200] / whole.wealth_path[100])
    assert dw.backtest("bah", market, start=101).wealth == approx(market.relatives.loc[101:].prod().mean())


def test_an_end_may_name_a_month():
    dates = pd.bdate_range("2021-01-01", "2021-04-30")
    result = dw.backtest(
        "crp", prices(np.arange(len(dates)) + 20, index=dates), start="2021-02", end="2021-03"
    )
    assert result.periods[[0, -1]].strftime("%m-%d").tolist() == ["02-01", "03-31"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fee": 1}, "at least 0 and below 1"),
        ({"fee": float("nan")}, "fee must be"),
        ({"lag": 1.5}, "whole number"),
        ({"rebalance": "daily"}, "weekly, monthly"),
        ({"rebalance": "weekly"}, "needs dates"),
        ({"fee": {"Z": 0.1}}, "Valid choices: A, B"),
        ({"fees": 0.1}, "Did you mean 'fee'"),
        ({"start": "2021-01-01"}, "no dates"),
        ({"start": 9}, "No period"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(dw.InputError, match=message):
        dw.backtest("crp", prices([100, 110, 120]), **options)


@pytest.mark.parametrize(
    ("kind", "values"), [("prices", [_, _, 100, 110, 121]), ("returns", [_, _, _, 0.1, 0.1])]
)
def test_rows_before_any_price_are_no_periods(kind, values):
    result = dw.backtest("crp", pd.DataFrame({"A": values}), kind=kind)
    assert result.wealth_path.tolist() == approx([1.1, 1.21])


def test_annual_figures_ignore_a_warm_up_of_another_frequency():
    year = pd.date_range("2015-01-01", pd.Timestamp("2015-01-01") + pd.Timedelta(days=365.25), periods=250)
    dates = pd.date_range("2010-01-01", "2014-12-01", freq="MS").append(year)
    doubling = pd.DataFrame({"A": np.r_[np.full(60, 100), 100 * 2 ** np.linspace(0, 1, 250)]}, dates)
    assert dw.backtest("bah", doubling, start="2015-01-02").summary()["annual_growth"] == approx(1)
