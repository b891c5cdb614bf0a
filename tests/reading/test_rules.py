"""What is accepted as a market, and how the rest is refused."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise.errors import DataError, InputError
from driftwise.reading.options import LIMITS

_ = np.nan


@pytest.mark.parametrize(
    ("prices", "moves"),
    [
        ([100, 100, _, 50], [1, 1, 0.5]),
        ([_, _, 10, 20], [1, 2]),
        ([100, 100, 0], [1, 1, 0]),
        ([100, _, 0, 0, _], [1, 0]),
        ([1, 2, 2], [1, 2, 1]),
        ([100, 90], [1, 0.9]),
        ([1, 2] * 60, [1] + [2, 0.5] * 59 + [2]),
    ],
)
def test_moves(prices, moves):
    np.testing.assert_array_equal(dw.load(prices).moves[:, 0], moves)


@pytest.mark.parametrize("seed", range(20))
def test_moves_under_random_gaps_match_pandas(seed):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(generator.uniform(5, 9, (12, seed % 4 + 1)))
    frame = frame.mask(generator.random(frame.shape) < 0.4)
    market, frame = dw.load(frame), frame.dropna(how="all")
    np.testing.assert_array_equal(market.moves, frame / frame.ffill().shift().fillna(frame))
    again = dw.load(market.relatives, kind="relatives").relatives
    np.testing.assert_array_equal(again.dropna(how="all"), market.relatives.dropna(how="all"))


def test_kinds_agree(prices):
    prices.iloc[:2, 0] = np.nan
    expected, relatives = dw.load(prices), prices / prices.shift()
    for kind, values in {
        "relatives": relatives,
        "returns": relatives - 1,
        "percent": 100 * relatives - 100,
    }.items():
        for table in (values, values[1:]):
            market = dw.load(table, kind=kind)
            np.testing.assert_allclose(market.moves, expected.moves)
            assert market.closes.equals(expected.closes)
            assert market.quoted_prices is None


def test_declared_returns_are_never_taken_for_prices(save):
    assert dw.load([1.5, 0.1, 0.1], kind="returns").prices.iloc[-1, 0] == pytest.approx(3.025)
    for kind in ("returns", "percent"):
        assert dw.load(save("A\n50%\n-25%\n"), kind=kind).moves[:, 0].tolist() == [1, 1.5, 0.75]


def test_another_kind_is_refused_unless_declared():
    relatives = dw.load("djia").relatives
    for table, kind in (
        (relatives, "relatives"),
        (relatives - 1, "returns"),
        (100 * relatives - 100, "percent"),
    ):
        with pytest.raises(DataError, match=f"[gG]ive --kind {kind}"):
            dw.load(table)
    assert dw.load(relatives, kind="prices").kind == "prices"
    for rows in (20, 100, 507):
        assert dw.load(relatives[:rows].cumprod()).kind == "prices"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2024-01-03,11,0", "row 5, column 'B': 0 is followed by a positive price"),
        ("2024-01-03,11,-3", "row 5, column 'B': -3 is a negative price"),
        ("2024-01-03,11,closed", "row 5, column 'B': 'closed' is not a number"),
        ("2024-01-03,11,inf", "row 5, column 'B': inf is not a finite number"),
        ("2024-01-03,11,2%", "row 5, column 'B': '2%' is no price"),
        ('2024-01-03,11,"21,5"', "row 5, column 'B': '21,5' does not use a decimal point"),
        ("2024-01-02,10.5,21", "row 5, column 'B': 2024-01-02 has two different values"),
        ("2024-02-30,11,21", "row 5, column 'Date': '2024-02-30' is not a date"),
        ("2024-13-01,11,21", "row 5, column 'Date': '2024-13-01' is not a date"),
        ("today,11,21", "row 5, column 'Date': 'today' is not a date"),
        (",11,21", "row 5, column 'Date': the date is missing"),
        ("2024-01-03,11", "row 5, column 'B': the row ends after 2 of 3 cells"),
        ("2024-01-03,1,100,21", "row 5, column 4: this cell lies past the last column"),
    ],
)
def test_refusals_name_the_cell(row, message, save):
    path = save(
        f"A title\n\nDate,A,B\n2024-01-02,10.5,20.5\n{row}\n2024-01-01,12.5,22.5\n2024-01-08,12.5,22.5\n"
    )
    with pytest.raises(DataError, match=re.escape(f"{path}, {message}")):
        dw.load(path)


def test_refusals_in_other_sources_name_the_cell(prices, tmp_path, save):
    prices.iloc[2, 1] = 0
    with pytest.raises(DataError, match="row 2023-11-01, column 'LOW': 0 is followed"):
        dw.load(prices[::-1])
    for asset, closes in prices.items():
        save(closes.rename("Close").to_csv(), f"all/{asset}.csv")
    with pytest.raises(DataError, match=r"LOW\.csv, row 4, column 'Close': 0 is followed"):
        dw.load(tmp_path / "all")
    prices.replace(0, "#DIV/0!").to_excel(tmp_path / "book.xlsx")
    with pytest.raises(DataError, match="row 4, column 'LOW': '#DIV/0!' is not a number"):
        dw.load(tmp_path / "book.xlsx")
    with pytest.raises(DataError, match=r"row 4, column 'close': .* two different values.* row 2,"):
        dw.load(save("date,ticker,close\n2024-01-02,A,1\n2024-01-03,A,2\n2024-01-02,A,3\n"))


def test_ambiguous_dates_need_the_option(save):
    path = save("Date,A\n01/02/2024,10\n01/03/2024,11\n")
    with pytest.raises(DataError, match=r"row 2, column 'Date': '01/02/2024' is ambiguous.*--date-order"):
        dw.load(path)
    assert dw.load(path, date_order="dmy").closes[0] == pd.Timestamp("2024-02-01")
    assert dw.load(path, date_order="mdy").closes[0] == pd.Timestamp("2024-01-02")
    with pytest.raises(DataError, match="--date-order ymd"):
        dw.load(save("Date,A\n24/01/15,10\n24/01/16,11\n"))
    with pytest.raises(DataError, match="'02/13/2024' is not a date"):
        dw.load(save("Date,A\n13/02/2024,10\n14/02/2024,11\n02/13/2024,12\n"))


@pytest.mark.parametrize("mark", ",.")
def test_ambiguous_numbers_need_the_option(mark, save):
    path = save(f"Date;A\n2024-01-02;987\n2024-01-03;1{mark}234\n")
    with pytest.raises(DataError, match=r"row 3, column 'A'.*--decimal"):
        dw.load(path)
    read = [dw.load(path, decimal=decimal).quoted_prices[1, 0] for decimal in ("comma", "point")]
    assert read == ([1.234, 1234] if mark == "," else [1234, 1.234])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("dija", {}, "Did you mean 'djia'.*nyse-n"),
        ("djia", {"knid": "prices"}, "Did you mean 'kind'"),
        ("djia", {"kind": "price"}, "prices, relatives, returns, percent"),
        ("djia", {"kind": "returns"}, "holds relatives"),
        ("djia", {"assets": "0,X"}, "Unknown asset 'X'.*0, 1, 2"),
        ("djia", {"assets": []}, "empty"),
        ([[1, 2]], {}, "one row of prices"),
        ([], {}, "no rows"),
        ([_, _], {}, "no numbers"),
        ([0, 0], {}, "only price"),
        ([[1, 2], [3]], {}, "of one length"),
        (np.ones((2, 2, 2)), {}, "rows of dates by columns"),
        ({"Month": ["Feb-01", "Jan-01"], "A": [1, 2]}, {}, "'Feb-01' is not a date"),
        (pd.DataFrame(1.0, ["A", "B"], pd.date_range("2024", periods=3)), {}, "Transpose"),
        (None, {}, "Cannot read a market from NoneType"),
        ([1.1, 0, 1.2], {"kind": "relatives"}, "total loss, but the asset moves again"),
        (pd.DataFrame([[1, 2], [3, 4]], columns=["A", "A"]), {}, "both are named 'A'"),
        (pd.DataFrame({"Open": [1, 2], "High": 3, "Low": 1, "Volume": 9}), {}, "--price-column"),
    ],
)
def test_other_refusals(source, options, message):
    with pytest.raises(InputError, match=message):
        dw.load(source, **options)


@pytest.mark.parametrize("suffix", ["csv", "gz", "xz", "bz2", "zst", "zip", "xlsx", "xls", "parquet", "mat"])
@pytest.mark.parametrize("size", [0, 300])
def test_damaged_files(suffix, size, tmp_path):
    path = tmp_path / f"damaged.{suffix}"
    path.write_bytes(np.random.default_rng(0).bytes(size))
    with pytest.raises(DataError, match=path.name):
        dw.load(path)


@pytest.mark.parametrize(("what", "limit"), [("rows", 5), ("assets", 2), ("cells", 20)])
def test_limits(what, limit, prices, save, tmp_path, monkeypatch):
    prices.to_parquet(tmp_path / "prices.parquet")
    monkeypatch.setitem(LIMITS, what, limit)
    for source in (prices, prices.to_numpy(), save(prices.to_csv()), tmp_path / "prices.parquet"):
        with pytest.raises(DataError, match=f"limit of {limit} {what}"):
            dw.load(source)


def test_decompression_stops_at_the_limit(tmp_path, monkeypatch):
    # The archive is cut short, so a reader that went on to its end would report damage instead.
    (tmp_path / "big.csv.gz").write_bytes(gzip.compress(b"1.5,2.5\n" * 200_000)[:-20])
    monkeypatch.setitem(LIMITS, "bytes", 10_000)
    with pytest.raises(DataError, match="10,000 bytes once decompressed"):
        dw.load(tmp_path / "big.csv.gz")


def test_a_market_takes_only_options_that_can_still_apply(prices, same):
    market = dw.load(prices)
    assert dw.load(market) is dw.load(market, kind="prices", assets=None) is market
    same(dw.load(market, assets=["NA", "ACME"]), prices[["NA", "ACME"]])
    for options in ({"kind": "returns"}, {"date_order": "dmy"}):
        with pytest.raises(InputError, match="cannot apply to a Market"):
            dw.load(market, **options)


def test_chosen_assets_start_at_their_first_price_and_ignore_faults_elsewhere(prices, save, same):
    prices.iloc[:3, 0] = np.nan
    same(dw.load(dw.load(prices), assets="ACME"), prices[["ACME"]][3:])
    same(dw.load(save(prices.assign(LOW=[1, "x"] * 4).to_csv()), assets="ACME"), prices[["ACME"]][3:])


def test_the_callers_memory_is_neither_shared_nor_changed():
    values = np.array([[4.0, 2], [0, 3], [0, 4]])
    for source in (values, pd.DataFrame(values, copy=False)):
        market = dw.load(source)
        for array in (market.moves, market.quoted_prices):
            assert not np.shares_memory(array, values)
            assert array.flags.c_contiguous
            assert array.flags.writeable
    assert values[2, 0] == 0


def test_bundled_shapes():
    shapes = {
        "djia": (507, 30),
        "msci": (1043, 24),
        "sp500": (1276, 25),
        "tse": (1259, 88),
        "nyse-o": (5651, 36),
        "nyse-n": (6431, 23),
    }
    assert {name: dw.load(name).relatives.shape for name in shapes} == shapes


@pytest.mark.parametrize("worthless", [[0, 0, 0], [0, np.nan, np.nan], [np.nan, 0, 0]])
def test_an_asset_that_is_worthless_from_the_start_is_never_bought(worthless):
    market = dw.load({"A": [10, 11, 12], "B": worthless})
    assert "1 asset with no price" in market.description
    for strategy in ("crp", "bcrp"):
        assert dw.backtest(strategy, market).wealth == pytest.approx(1.2)
