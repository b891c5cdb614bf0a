"""Calendars, the fields of bars, and dated inputs."""

import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise.cli.app import main
from driftwise.errors import InputError
from driftwise.reading.signals import first_closes, read_dated

_ = np.nan


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", ["prices", "returns"])
@pytest.mark.parametrize("clock", ["none", "dates", "zoned"])
def test_empty_rows_change_nothing(clock, kind, seed, save):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(
        generator.uniform(5, 6, (15, 3)), pd.bdate_range("2024-01-08", periods=15), list("ABC")
    )
    frame[2:] = frame[2:].mask(generator.random((13, 3)) < 0.4)
    frame = frame if kind == "prices" else frame / frame.ffill().shift() - 1
    extra = pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(0, 35 * 4, 20) * 6, "h")
    padded = frame.reindex(frame.index.union(extra.unique()))
    if clock == "none":
        frame, padded = frame.reset_index(drop=True), padded.reset_index(drop=True)
    elif clock == "zoned":
        frame, padded = frame.tz_localize("Asia/Tokyo"), padded.tz_localize("Asia/Tokyo")
    expected = dw.load(frame, kind=kind)
    assert not np.isnan(expected.moves).all(axis=1).any()
    for source in (padded, save(padded.to_csv())):
        assert dw.load(source, kind=kind).digest == expected.digest


@pytest.mark.parametrize("hours", [(0, 0), (16, 15)])
def test_daily_bars_are_matched_by_date(hours, prices, save, same, tmp_path):
    zones = {
        "ACME": ("America/New_York", hours[0]),
        "LOW": ("Asia/Tokyo", hours[1]),
        "NA": ("Europe/Paris", 0),
    }
    series = [prices[name].shift(hour, freq="h").tz_localize(zone) for name, (zone, hour) in zones.items()]
    same(dw.load(pd.concat([each.tz_convert("UTC") for each in series], axis=1, sort=True)), prices)
    for each in series:
        save(each.rename("Close").to_csv(), f"all/{each.name}.csv")
    same(dw.load(tmp_path / "all"), prices)


def test_bars_take_the_adjustment_of_their_close(save):
    market = dw.load(
        save(
            "Date,Open,High,Low,Close,Adj Close,Volume\n2024-01-03,0,12,9,10,10,7\n2024-01-02,18,22,16,20,10,3\n"
        )
    )
    expected = {"open": [9, _], "high": [11, 12], "low": [8, 9], "volume": [3, 7]}
    np.testing.assert_equal(
        {name: values[:, 0].tolist() for name, values in market.field_values.items()}, expected
    )
    assert market.money_traded[:, 0].tolist() == [60, 70]


def test_a_signal_stands_from_the_first_close_that_knows_it(prices, save):
    times = pd.to_datetime(["2023-10-31 09:00", "2023-10-31 16:00", "2023-11-01 16:01", "2023-11-04 00:00"])
    score = pd.DataFrame({"acme": [5, -1, 2, 3], "NA": [4, _, _, 0], "OTHER": 1}, times.rename("Date"))
    long = score.reset_index().melt("Date", var_name="Ticker", value_name="score").dropna()
    for source in (score, save(score[::-1].to_csv(), "a.csv"), save(long.to_csv(index=False), "b.csv")):
        for data in (prices, dw.load(prices)):
            found = dw.load(data, signals={"score": source}).field_values["score"]
            np.testing.assert_array_equal(
                found.T, [[_, -1, -1, 2, 2, 3, 3, 3], [_] * 8, [_, 4, 4, 4, 4, 0, 0, 0]]
            )


def test_a_volume_belongs_to_its_own_bar(prices):
    market = dw.load(prices[1:], volume=(0 * prices + 10).drop(prices.index[2]))
    np.testing.assert_array_equal(market.money_traded[:3, 0], [10, _, 10] * prices.iloc[1:4, 0])


def test_an_input_is_the_column_of_its_name(prices):
    long = prices.stack().rename("Close").rename_axis(["Date", "Ticker"]).reset_index().assign(Volume=7)
    assert (dw.load(prices, volume=long).field_values["volume"] == 7).all()
    with pytest.raises(InputError, match=r"signal 'score'.*Keep one of 'Close', 'Volume'"):
        dw.load(prices, signals={"score": long})


def test_a_signal_beside_undated_returns_is_known_when_its_row_ends():
    returns = pd.DataFrame({"A": [0.1, 0.2, 0.3]})
    market = dw.load(returns, kind="returns", signals={"last": returns})
    np.testing.assert_array_equal(market.field_values["last"][:, 0], [_, 0.1, 0.2, 0.3])


def test_first_closes(prices):
    daily, hourly = (
        dw.load(prices),
        dw.load(prices.set_axis(pd.date_range("2024-01-01 20:00", periods=8, freq="h"))),
    )
    assert first_closes(pd.to_datetime(["2024-01-01", "2024-01-02"]), hourly).tolist() == [4, 8]
    evening = pd.to_datetime(["2023-10-30 14:00-07:00"])
    assert first_closes(evening, daily, "16:00 America/New_York").tolist() == [1]
    assert first_closes(evening, dw.load(prices.tz_localize("America/New_York"))).tolist() == [1]
    with pytest.raises(InputError, match=r"have a zone.*--close-time"):
        first_closes(evening, daily)


def test_weights_by_period_number(save):
    weights = read_dated(save("period,A,B\n0,50%,-0.5\n5,,1\n"))
    pd.testing.assert_frame_equal(weights, pd.DataFrame({"A": [0.5, _], "B": [-0.5, 1]}, [0, 5]))


def test_inputs_that_cannot_be_used(prices):
    for options, message in [
        ({"signals": {"s": prices.add_prefix("X")}}, r"signal 's'.*XACME.*match none.*ACME"),
        ({"signals": {"s": prices.shift(99, freq="D")}}, "None of its rows"),
        ({"signals": {"s": prices.reset_index(drop=True)}}, "prices have dates"),
        ({"signals": {"open": prices}}, "cannot be named 'open'"),
        ({"signals": prices}, "by name"),
        ({"volume": -prices}, "negative"),
    ]:
        with pytest.raises(InputError, match=message):
            dw.load(prices, **options)


def test_inputs_as_flags(prices, save, caplog):
    path = str(save(prices.to_csv(), "score.csv"))
    with caplog.at_level("INFO", "driftwise"):
        flags = ["--signals", path, "--signals", f"b={path}", "--volume", path]
        assert main(["backtest", path, "-s", "crp", "--json", *flags]) == 0
    assert "signal 'score' for 3 of 3 assets; signal 'b' for 3 of 3 assets; volume for 3" in caplog.text


def steady(index):
    return pd.DataFrame({"A": 10 + np.arange(len(index)) / 100}, index.rename("Date"))


@pytest.mark.parametrize(
    ("labels", "known"),
    [
        *(
            (text, "2021-03-31")
            for text in ("2021-03", "202103", "Mar 2021", "3/2021", "2021年3月", "2021Q1")
        ),
        ("2021", "2021-12-31"),
        ("2021-03-01", "2021-03-01"),
        ("1 Mar 2021", "2021-03-01"),
        (pd.Period("2021-03"), "2021-03-31"),
        (pd.Period("2021"), "2021-12-31"),
        (pd.Period("2021Q4", "Q-JUN"), "2021-06-30"),
        (pd.Period("2021-03-01", "W-FRI"), "2021-03-05"),
        (pd.Period("2021-03-01"), "2021-03-01"),
    ],
)
def test_a_span_is_known_once_it_is_over(labels, known, save):
    text = isinstance(labels, str)
    source = save(f"Date,A\n{labels},1\n") if text else pd.DataFrame({"A": [1.0]}, pd.PeriodIndex([labels]))
    market = dw.load(steady(pd.bdate_range("2021", "2022-02")), signals={"s": source})
    assert market.fields["s"]["A"].first_valid_index() == pd.Timestamp(known)


def test_bars_labelled_by_spans_know_their_own(save):
    months = pd.period_range("2021-01", periods=14, freq="M")
    march, year = save("Date,A\n2021-03,1\n", "march.csv"), save("Year,A\n2021,1\n", "year.csv")
    for bars, expected in [
        (steady(months), ["2021-03-01", "2021-12-01"]),
        (save(steady(months).to_csv()), ["2021-03-01", "2021-12-01"]),
        (steady(months.start_time), ["2021-04-01", "2022-01-01"]),
    ]:
        fields = dw.load(dw.load(bars), signals=[march, year]).fields
        assert [str(each["A"].first_valid_index().date()) for each in fields.values()] == expected
    assert dw.load(steady(months), volume=march).fields["volume"]["A"].dropna().index == ["2021-03-01"]
    with pytest.raises(InputError, match="are not the bars"):
        dw.load(steady(pd.bdate_range("2021", "2022")), volume=march)


def test_targets_wait_for_the_end_of_their_month():
    months = pd.period_range("2021-01", periods=5, freq="M")
    targets = dw.Targets(pd.DataFrame({"A": [1.0]}, months[2:3]))
    for prices, bought in [
        (steady(pd.bdate_range("2021", "2021-05")), "2021-03-31"),
        (steady(months), "2021-03"),
    ]:
        gain = prices["A"].iloc[-1] / prices["A"][bought]
        assert dw.backtest(targets, prices, fee=0).wealth == pytest.approx(gain)


def test_months_and_days_do_not_mix(save, tmp_path):
    with pytest.raises(InputError, match="'2021-03' names no day"):
        dw.load(save("Date,A\n2021-02-15,1\n2021-03,2\n"))
    save("Date,Close\n2021-02,1\n2021-03,2\n", "all/A.csv")
    save("Date,Close\n2021-02-01,1\n2021-02-02,2\n", "all/B.csv")
    with pytest.raises(InputError, match=r"B\.csv mixes days, months"):
        dw.load(tmp_path / "all")
