import html
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import driftwise as dw
from driftwise.errors import DataError, InputError
from driftwise.forecasting.options import Design
from driftwise.forecasting.spline import make_spline
from driftwise.forecasting.study.baselines import gcv_penalties
from driftwise.forecasting.study.rolling import roll
from driftwise.forecasting.study.statistics import clustered_test, date_clusters, paired_tests, summarise

QUICK = {"train": 20, "validation": 5, "rounds": 8, "horizon": 5, "optimizers": "obbo,sobow"}


def smoother(bars, penalty):
    second = np.diff(np.eye(bars), 2, axis=0)
    return np.linalg.inv(np.eye(bars) + 2 * penalty * second.T @ second)


def line_ahead(values, penalty, horizon):
    fit = smoother(len(values), penalty) @ values
    return fit[-1] + (fit[-1] - fit[-2]) * np.arange(1, horizon + 1)


def test_rolling_agrees_with_dense_solves_and_finite_differences():
    design = Design(train=15, validation=4, rounds=6, horizon=3)
    history = np.random.default_rng(0).normal(size=design.history).cumsum()
    hyper, gradients, squares = 0.0, [], 0.0
    for done in range(6):
        train, held = history[done : done + 15], history[done + 15 : done + 19]
        up, down = (np.sum((line_ahead(train, np.exp(hyper + h), 4) - held) ** 2) / 2 for h in (1e-5, -1e-5))
        gradients.append((up - down) / 2e-5)
        squares += (sum(gradients) / 10) ** 2
        hyper -= 0.5 * sum(gradients) / 10 / np.sqrt(squares)
    rolled = roll("obbo", 0.5, history[None], design)
    assert rolled.log_penalties[0, -1, 0] == pytest.approx(hyper, rel=1e-6)
    assert rolled.forecasts[0] == pytest.approx(line_ahead(history[-15:], np.exp(hyper), 3), rel=1e-6)


def test_gcv_agrees_with_its_definition():
    values = np.sin(np.arange(40) / 5) + np.random.default_rng(0).normal(0, 0.2, 40)
    grid = np.arange(-5, 10, 0.5)
    smoothers = [smoother(40, np.exp(hyper)) for hyper in grid]
    scores = [np.sum((values - s @ values) ** 2) / (40 - np.trace(s)) ** 2 for s in smoothers]
    assert gcv_penalties(make_spline("curvature"), values[None])[0, 0] == grid[np.argmin(scores)]


def test_losses_are_of_log_prices_standardised_on_their_history(prices):
    result = dw.study(prices, **QUICK)
    event = result.losses.index[0]
    asset, known = result.events.loc[event, ["asset", "known"]]
    logs, bar = np.log(prices[asset].to_numpy()), prices.index.get_loc(known)
    expected = np.mean((logs[bar + 1 : bar + 6] - logs[bar]) ** 2) / logs[bar - 31 : bar + 1].var()
    assert result.losses.loc[event, "Last price"] == pytest.approx(expected)
    assert result.forecasts(event)["Price"].to_numpy() == pytest.approx(np.exp(logs[bar - 31 : bar + 6]))


@pytest.mark.parametrize("penalty", ["ridge", "curvature", "slope+curvature"])
def test_test_bars_change_no_forecast_and_units_only_scale_it(prices, penalty):
    result = dw.study(prices, penalty=penalty, **QUICK)
    event = result.losses.index[0]
    changed = prices.copy()
    later = changed.index > result.events.loc[event, "known"]
    changed[later] *= np.random.default_rng(2).uniform(1.1, 1.2, changed[later].shape)
    other = dw.study(changed, penalty=penalty, **QUICK)
    assert other.losses.loc[event, "OBBO"] != result.losses.loc[event, "OBBO"]
    forecasts = result.forecasts(event).drop(columns="Price")
    pd.testing.assert_frame_equal(other.forecasts(event).drop(columns="Price"), forecasts, rtol=1e-9)
    scaled = dw.study(1000 * prices, penalty=penalty, **QUICK)
    pd.testing.assert_frame_equal(scaled.forecasts(event), 1000 * result.forecasts(event), rtol=1e-7)


def test_step_sizes_are_chosen_on_events_that_ended_before_the_period(prices):
    result = dw.study(prices, start=prices.index[186], **QUICK)
    bars = result.events["known"].map(prices.index.get_loc).groupby(result.events["status"])
    assert bars.max()["used for tuning"] == 180
    assert bars.min()["too close to the scored period"] == 183
    assert bars.min()["scored"] == 186
    assert result.trials.notna().all(axis=None)
    assert result.step_sizes.to_dict() == result.trials.idxmin().to_dict()


def test_unusable_events_are_counted(prices, caplog):
    prices["E"], prices["F"] = 7.0, prices["A"] * np.where(np.arange(500) < 290, 1, 0.25)
    prices.iloc[290, 1], prices.iloc[:280, 2] = np.nan, np.nan
    prices.iloc[303:, 3] = 0
    given = [
        ("A", 300, "scored"),
        ("A", 30, "too little history"),
        ("A", 495, "too few later bars"),
        ("B", 300, "gap in the prices"),
        ("C", 300, "too little history"),
        ("D", 300, "price fell to zero"),
        ("E", 300, "constant history"),
        ("F", 300, "suspected split"),
        ("G", 300, "unknown ticker"),
    ]
    events = pd.DataFrame([(asset, prices.index[bar]) for asset, bar, _ in given], columns=["asset", "known"])
    result = dw.study(prices, events, **QUICK)
    assert result.events["status"].tolist() == [status for *_, status in given]
    assert "too few dates" in result.verdict
    assert "untuned" in result.verdict
    assert "nothing could be tuned" in caplog.text
    assert dw.study(prices, events, keep_splits=True, **QUICK).counts["scored"] == 2
    with pytest.raises(DataError, match=r"1 unknown ticker.*named like A, B, C"):
        dw.study(prices, events.tail(1), **QUICK)


@pytest.mark.parametrize("comes_back", [False, True])
def test_later_prices_do_not_decide_which_events_are_scored(prices, comes_back):
    prices.iloc[303 : 304 if comes_back else None, 0] /= 2
    events = pd.DataFrame({"asset": "A", "known": prices.index[[300, 303]]})
    result = dw.study(prices, events, **QUICK)
    assert result.events["status"].tolist() == ["scored", "suspected split"]
    assert "test bars of 1 of the scored events, such as A at 2022-02-28" in result.verdict


def test_one_wild_method_does_not_flatten_the_others(prices):
    result = dw.study(prices, **QUICK)
    assert result.table.loc["GCV penalty", "mean"] > 10 * result.table["mean"].min()
    assert result.plot("errors").layout.yaxis.type == "log"


@pytest.mark.parametrize("own_events", [False, True])
def test_the_reports_python_call_repeats_the_study(prices, tmp_path, own_events):
    file = tmp_path / "events.csv"
    file.write_text("ticker,date\nA,01/06/2021\nB,02/03/2022\nC,03/04/2022\n")
    options = {"events": file, "date_order": "dmy"} if own_events else {"threshold": 6.0, "end": "2022-09"}
    result = dw.study(prices, start=prices.index[250], **options, **QUICK)
    page = dw.write_report(result, tmp_path / "report.html").read_text(encoding="utf-8")
    source = html.unescape(re.search(r"import driftwise as dw[^<]*", page)[0])
    names = {"data": prices}
    exec(source.replace("load(...", "load(data"), names)
    assert names["result"].events.equals(result.events)
    assert names["result"].losses.equals(result.losses)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trian": 5}, "Did you mean 'train'"),
        ({"penalty": "lasso"}, "penalty must be one of"),
        ({"optimizers": ["obbo", "newton"]}, "Unknown optimiser"),
        ({"rounds": 0}, "at least 1"),
        ({"rounds": 10**9}, "has only 500 bars"),
        ({"threshold": -1}, "above 0"),
    ],
)
def test_bad_options(prices, options, message):
    with pytest.raises(InputError, match=message):
        dw.study(prices, **options)


def test_table():
    row = summarise(pd.DataFrame({"x": [1.0, 2, 4, 9]})).loc["x"]
    assert row.tolist() == pytest.approx([4, stats.sem([1, 2, 4, 9]), 3, 1.5])


def test_copies_on_one_date_add_no_evidence():
    differences = np.random.default_rng(0).normal(0.3, 1, 20)
    expected = stats.sem(differences), stats.ttest_1samp(differences, 0).pvalue
    assert clustered_test(differences, np.arange(20)) == pytest.approx(expected)
    assert clustered_test(differences.repeat(30), np.arange(20).repeat(30)) == pytest.approx(expected)


def test_clusters_are_whole_dates(intraday, prices):
    assert date_clusters(intraday.index, np.array([0, 12, 13]), 10).tolist() == [0, 0, 1]
    assert date_clusters(prices.index, np.array([0, 9, 10]), 10).tolist() == [0, 0, 1]


def test_holm():
    noise = np.random.default_rng(0).normal(size=30)
    noise -= noise.mean()
    tests = paired_tests(pd.DataFrame({"a": 0.0, "b": noise + 0.1, "c": noise + 0.5}), np.arange(30), ["a"])
    assert tests["difference"].tolist() == pytest.approx([0.1, 0.5])
    assert tests["p_holm"].tolist() == pytest.approx(tests["p"].to_numpy() * [1, 2])


def test_the_verdict_follows_the_evidence(prices):
    assert "Nothing beats the last price" in dw.study(prices, **QUICK).verdict
    trending = prices.mul(np.exp(0.03 * np.arange(500)), axis=0)
    events = pd.DataFrame({"asset": "A", "known": prices.index[90::40]})
    verdict = dw.study(trending, events, **QUICK).verdict
    assert "Nothing" not in verdict
    assert "That gap is significant" in verdict.split("beats the last price")[1]


def test_figures(prices):
    result = dw.study(prices.add_prefix("<b>"), penalty="slope+curvature", **QUICK)
    event = result.losses.index[0]
    assert list(result.plot().data[0].y) == result.table["mean"].tolist()
    forecasts = result.plot("forecasts", event=event)
    assert list(forecasts.data[1].y) == result.forecasts(event)["OBBO"].dropna().tolist()
    assert "&lt;b&gt;" in forecasts.layout.title.text
    assert [len(trace.x) for trace in result.plot("windows").data[:4]] == [37, 20, 6, 6]
    assert len(result.plot("penalties").data) == 4
    assert (np.diff(result.plot("regret").data[0].y) >= 0).all()
    with pytest.raises(InputError, match="not scored"):
        result.plot("forecasts", event=0)
