import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise.errors import DataError, InputError


def known(prices, *times, **options):
    events = pd.DataFrame({"ticker": "A", "time": times})
    return [str(time) for time in dw.find_events(prices, events, **options)["known"]]


def test_finds_the_planted_jumps_with_their_scores(prices):
    found = dw.find_events(prices)
    assert found.query("asset == 'A'")["known"].tolist() == prices.index[60::40].tolist()
    assert len(found) == 44
    moves = np.diff(np.log(prices["A"]))
    assert found["score"][4] == pytest.approx(moves[99] / np.sqrt(np.mean(moves[39:99] ** 2)))
    assert found["move"][4] == pytest.approx(np.exp(0.12) - 1)


def test_later_prices_change_no_event(prices, intraday):
    for data in (prices, intraday):
        whole = dw.find_events(data, threshold=2.5)
        early = dw.find_events(data.iloc[:300], threshold=2.5)
        pd.testing.assert_frame_equal(early, whole[whole["known"] <= data.index[299]])


def test_an_ordinary_opening_bar_is_no_event(intraday):
    intraday.iloc[13 * 100 + 5 :] *= 1.02
    found = dw.find_events(intraday)["known"].tolist()
    assert intraday.index[13 * 100 + 5] in found
    assert len(found) < 4  # with all bars taken alike, about 20 openings would pass


def test_steady_growth_is_no_event_and_the_message_says_how_to_loosen_the_test():
    with pytest.raises(DataError, match=r"largest move is 1\.00 .* --threshold 0\.75"):
        dw.find_events(100 * 1.001 ** np.arange(200))
    with pytest.raises(DataError, match="no price moves"):
        dw.find_events(np.full(200, 5.0))


@pytest.mark.parametrize(
    ("time", "day"),
    [
        ("2021-03-02", "03"),
        ("2021-03-02 08:00", "02"),
        ("2021-03-02 16:00", "03"),
        ("2021-03-05", "08"),
        ("2021-03-06 08:00", "08"),
    ],
)
def test_news_counts_from_the_first_close_that_surely_follows_it(prices, time, day):
    assert known(prices, time) == [f"2021-03-{day} 00:00:00"]


def test_an_earlier_close_puts_afternoon_news_off(prices):
    assert known(prices, "2021-03-02 15:30", close="15:00") == ["2021-03-03 00:00:00"]
    with pytest.raises(InputError, match="time of day"):
        known(prices, "2021-03-02", close="noon")


def test_a_zone_needs_bars_that_have_one(prices, intraday):
    for bars in (prices, intraday):
        with pytest.raises(DataError, match=r"have a zone.*--close '16:00 America/New_York'"):
            known(bars, "2021-03-02 14:00-08:00")
    times = "2021-03-02 19:01Z", "2021-03-02 14:00-08:00"
    days = ["2021-03-02 00:00:00", "2021-03-03 00:00:00"]
    assert known(prices, *times, close="16:00 America/New_York") == days
    assert known(prices.tz_localize("America/New_York"), *times) == days
    news = "2021-03-02 02:01Z"
    assert known(intraday, news, close="15:00 Asia/Tokyo") == ["2021-03-02 11:30:00"]
    assert known(intraday.tz_localize("Asia/Tokyo"), news) == ["2021-03-02 02:30:00"]


def test_intraday_news(intraday):
    times = known(intraday, "2021-03-02 11:01", "2021-03-03", "2021-03-04 18:00")
    assert times == ["2021-03-02 11:30:00", "2021-03-04 10:00:00", "2021-03-05 10:00:00"]


def test_every_given_event_is_kept_with_its_reason(prices):
    prices.loc["2021-04-02", "B"] = np.nan
    rows = [
        ("a", "2021-03-02", ""),
        ("A", "2021-03-03 09:00", "same bar as another event"),
        ("ZZ", "2021-03-02", "unknown ticker"),
        ("A", "2019-01-02", "before the first bar"),
        ("A", "2030-01-02", "after the last bar"),
        ("B", "2021-04-01", "no price at its bar"),
        ("C", "2022-04-01", "outside the period"),
    ]
    given = pd.DataFrame(rows, columns=["Symbol", "Date", "Headline"])
    found = dw.find_events(prices, given, end="2021")
    assert found["note"].tolist() == found["headline"].tolist() == given["Headline"].tolist()


@pytest.mark.parametrize(
    "text",
    [
        "ticker,time,headline\nA,2021-03-15 09:00,Up\nB,2021-03-16,Down\n",
        "My events\n\nTitle;Earnings_Date;Symbol\nUp;15.03.2021 09:00;a\nDown;16.03.2021;b\n",
        "Ticker,Date,Time,Headline\nA,2021-03-15,9:00,Up\nB,2021-03-16,AMC,Down\n",
        "A,2021-03-15 09:00,Up\nB,2021-03-16,Down\n",
    ],
)
def test_event_files(prices, tmp_path, text):
    (tmp_path / "events.csv").write_text(text)
    found = dw.find_events(prices, tmp_path / "events.csv")
    assert found[["asset", "headline"]].to_numpy().tolist() == [["A", "Up"], ["B", "Down"]]
    assert found["known"].dt.day.tolist() == [15, 17]


def test_undated_prices_take_period_numbers():
    assert dw.find_events("djia", pd.DataFrame({"asset": ["3"], "period": [70]}))["known"].tolist() == [71]
    with pytest.raises(DataError, match="period number"):
        dw.find_events("djia", pd.DataFrame({"asset": ["3"], "date": ["2021-03-02"]}))


def test_a_split_is_marked(prices):
    prices.iloc[210:, 0] /= 4
    assert dw.find_events(prices).query("note == 'suspected split'")["known"].tolist() == [prices.index[210]]
