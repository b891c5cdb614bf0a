import pickle
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise.errors import DataError, InputError
from driftwise.forecasting.schedule import with_later_closes
from driftwise.forecasting.spline import make_spline
from driftwise.forecasting.trend import DampedTrend

DAYS = pd.bdate_range("2015-01-05", periods=1500)
LEVELS = [0.5, 0.9, 0.99]


def noise(assets=20, seed=0):
    return np.random.default_rng(seed).normal(0, 0.01, (len(DAYS), assets))


def priced(moves):
    return pd.DataFrame(100 * np.exp(moves.cumsum(0)), DAYS, [f"S{i}" for i in range(moves.shape[1])])


def widths(table):
    return np.log(table["upper"] / table["lower"])


@pytest.fixture(scope="module")
def reporting():
    """Prices that move 5 times as much at irregular news: on its date for even assets, and a day later for odd."""
    moves, rng, events = noise(), np.random.default_rng(1), []
    for asset in range(20):
        rows = rng.integers(25, 60, 60).cumsum()
        rows = rows[rows < len(DAYS) - 1]
        moves[rows + asset % 2, asset] *= 5
        events += [(f"S{asset}", DAYS[row]) for row in rows]
    return priced(moves), pd.DataFrame(events, columns=["ticker", "date"])


def test_the_recursion_is_the_spline():
    logs, trend = noise(1)[:400, 0].cumsum(), DampedTrend(1, lr=0)
    trend.log_penalties[:] = [0.5, 4.0]
    level, step, damping = trend.extend(np.diff(logs)[:, None])[-1, 0]
    fitted, ahead = make_spline("slope+curvature").predict([0.5, 4.0], logs, 300)
    assert logs[-1] + level == pytest.approx(fitted[-1], abs=1e-9)
    assert fitted[-1] + (step * damping ** np.arange(10)).cumsum() == pytest.approx(ahead[:10], abs=1e-9)


@pytest.mark.parametrize("tails", [3, 100])
def test_every_level_is_held(tails):
    moves = 0.01 * np.random.default_rng(0).standard_t(tails, (len(DAYS), 20))
    table = dw.score_forecasts(priced(moves), level=LEVELS, start="2018", every=2).table
    assert table["covered"].tolist() == pytest.approx(LEVELS, abs=0.02)
    assert table["error_ratio"].max() < 1.02


def test_bands_take_the_skew_that_the_data_shows():
    moves = 0.01 * (1 - np.random.default_rng(0).exponential(size=(len(DAYS), 20)))
    ends = np.log(dw.forecast(priced(moves), 1))
    assert (ends["forecast"] - ends["lower"]).mean() > 1.3 * (ends["upper"] - ends["forecast"]).mean()


def test_bands_widen_within_days_of_a_crash():
    moves = noise()
    moves[1200:1240] = 3 * moves[1200:1240] + 3 * noise(1, seed=3)[:40] - 0.01
    table = dw.score_forecasts(priced(moves), start=DAYS[1204], end=DAYS[1225], every=1).table.iloc[0]
    assert table["covered"] > 0.85 > 0.8 > table["walk_covered"]


def test_events_widen_the_bar_that_each_asset_reacts_on(reporting):
    prices, events = reporting
    coming = pd.DataFrame({"ticker": ["S0", "S1"], "date": DAYS[-1] + pd.offsets.BDay(3)})
    plain, told = (
        widths(dw.forecast(prices, 5, events=given)).unstack()
        for given in (events, pd.concat([events, coming]))
    )
    added = (told**2 - plain**2).diff(axis=1)
    assert added.loc["S0", 3] > 3 * added.loc["S0", 4]
    assert added.loc["S1", 4] > 3 * added.loc["S1", 3]
    assert told[[1, 2]].equals(plain[[1, 2]])
    assert told.loc["S2"].equals(plain.loc["S2"])


def test_events_are_covered(reporting):
    prices, events = reporting
    scored = dw.score_forecasts(prices, 2, events=events, start="2017", every=1).forecasts.dropna()
    before = [(date - pd.offsets.BDay(), asset, 2) for asset, date in events.to_numpy()]
    covered = scored[scored.index.isin(before)].eval("lower <= price <= upper")
    assert covered.mean() == pytest.approx(0.9, abs=0.04)


def test_events_by_time_and_by_period(intraday):
    news = pd.DataFrame({"time": [intraday.index[-1] + pd.Timedelta("2D 18h 45min")]})  # Monday's third bar
    ratio = widths(dw.forecast(intraday, 4, events=news)) / widths(dw.forecast(intraday, 4))
    assert (ratio > 1).tolist() == [False, False, True, True]
    prices = pd.Series(intraday.to_numpy()[:100])
    ratio = widths(dw.forecast(prices, 3, events=pd.DataFrame({"period": [101]}))) / widths(
        dw.forecast(prices, 3)
    )
    assert (ratio > 1).tolist() == [False, True, True]


def test_events_of_other_assets_are_refused(prices):
    with pytest.raises(DataError, match="none of the assets"):
        dw.forecast(prices, events=pd.DataFrame({"ticker": ["Z"], "date": ["2021-05-05"]}))


def test_news_that_recurs_each_quarter_is_expected():
    moves = noise()
    moves[::63] *= 6
    before, between = (
        widths(dw.forecast(priced(moves).iloc[:bars], 5)).mean() for bars in (63 * 20 - 2, 63 * 20 - 20)
    )
    assert before > 1.1 * between


def test_the_backtest_is_a_forecaster_that_never_sees_ahead(reporting):
    prices, events = reporting[0].iloc[:1150, :4].copy(), reporting[1]
    prices.iloc[1105:1108, 1] = np.nan
    scored = dw.score_forecasts(prices, 12, LEVELS, events=events, start=DAYS[1100], every=20).forecasts
    forecaster = dw.Forecaster(prices.iloc[:1101], 12, LEVELS, events=events)
    for time, row in prices.iloc[1101:1141].iterrows():
        forecaster = pickle.loads(pickle.dumps(forecaster))
        table = forecaster.update(row.dropna(), time)
    assert scored.loc[time][table.columns].to_numpy() == pytest.approx(table.to_numpy(), rel=1e-9)
    assert scored.loc[(DAYS[1100], "S1"), "price"].tolist() == pytest.approx(
        prices["S1"].dropna()[1101:1113].tolist()
    )


def test_scores_by_hand(prices):
    scores = dw.score_forecasts(prices["A"], 1, 0.8, start=prices.index[99], end=prices.index[99])
    centre, lower, upper, came = np.log(scores.forecasts.iloc[0] / prices["A"].iloc[99])
    walk = NormalDist().inv_cdf(0.9) * np.log(prices["A"]).diff().iloc[40:100].std()
    assert came == pytest.approx(0.12)
    ratio = (upper - lower + 10 * (came - upper)) / (2 * walk + 10 * (came - walk))
    row = scores.by("asset").loc[(0.8, "A")]
    assert row[["forecasts", "covered", "score_ratio"]].tolist() == pytest.approx([1, 0, ratio])
    assert row["error_ratio"] == pytest.approx((1 - centre / came) ** 2)
    with pytest.raises(DataError, match="no origin"):
        dw.score_forecasts(prices.iloc[:50])


def test_several_levels_are_nested_and_each_is_as_it_is_alone(prices):
    table = dw.forecast(prices, level="0.99,0.5")
    assert (
        table[["lower_99", "lower_50", "forecast", "upper_50", "upper_99"]].diff(axis=1).iloc[:, 1:] > 0
    ).all(axis=None)
    assert table["upper_99"].tolist() == dw.forecast(prices, level=0.99)["upper"].tolist()
    figure = dw.Forecaster(prices, level=[0.5, 0.99]).plot("B")
    assert figure.data[2].y[1:] == pytest.approx(table.loc["B", "upper_99"].to_numpy(), rel=1e-4)


def test_bad_rows_change_nothing(prices):
    forecaster = dw.Forecaster(prices)
    for bad in (100.0, [1, 2, 3], {"Z": 1.0}, {"A": -1.0}, {"A": np.inf}, {}, [None] * 4):
        with pytest.raises(InputError):
            forecaster.update(bad)
    assert forecaster.update([100, 101, 102, np.nan]).equals(
        dw.Forecaster(prices).update({"C": 102, "A": 100, "B": 101})
    )


def test_a_price_that_stood_still_gets_bands_when_it_moves():
    moves = noise(1)
    moves[:1470] = 0
    assert 0.015 < widths(dw.forecast(priced(moves), 1)).item() < 0.08


@pytest.mark.parametrize("step", ["B", "D", "W", "h"])
def test_coming_bars_keep_the_calendar(step):
    closes = pd.date_range("2021-01-04", periods=260, freq=step)
    assert with_later_closes(closes[:200], 60).equals(closes)


def test_a_jump_unsettles_the_next_intraday_bars_by_its_size(intraday):
    calm = intraday.iloc[: 13 * 60 + 6]
    plain, small, large = (
        widths(dw.forecast(calm.where(calm.index < calm.index[-1], calm * jump), 1)).item()
        for jump in (1, 1.015, 1.04)
    )
    assert large > 2 * small > 4 * plain


def test_far_bands_of_a_walk_spread_with_the_root_of_time():
    table = widths(dw.forecast(priced(noise()), 1000)).unstack()
    assert table[1000].mean() == pytest.approx(2 * 1.645 * 0.01 * 1000**0.5, rel=0.06)
