"""Made-up files in vendors' formats, whose wealth can be worked out by hand."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

import driftwise as dw
from driftwise.errors import DataError
from driftwise.reading.cells import to_numbers
from driftwise.reading.files import read_rows

CASES = Path(__file__).parent / "cases"


def growth(market):
    return np.nanprod(market.moves, axis=0).tolist()


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("exchange-closed", {}, [1.25]),
        ("bars-korean", {}, [1.05]),
        ("bars-chinese", {}, [1.05]),
        ("bars-portuguese", {}, [1.05]),
        ("bars-gbk", {}, [1.05]),
        ("bars-alpha-vantage-numbered", {}, [1.1]),
        ("close-price-not-offered", {}, [1.05]),
        ("investing-russian", {}, [1.1]),
        ("gbk-named-column", {"price_column": "收盘价"}, [1.1]),
        ("crsp-split-factor", {}, [1.1, 1.3]),
        ("crsp-ticker-change", {}, [1.3, 1.1]),
        ("crsp-negative-price", {}, [1.1, 1.3]),
        ("crsp-delisting-return", {"kind": "returns"}, [0.18, 1.1]),
        ("crsp-letter-code", {"kind": "returns"}, [1.21, 1.0404]),
        ("side-by-side-dates", {}, [1.3, 1.1]),
        ("side-by-side-ragged", {}, [1.3, 1.1]),
        ("holiday-zero", {"missing": 0}, [1.1]),
        ("bloomberg-na", {}, [1.1, 1.3]),
        ("two-time-zones", {}, [1, 1]),
        ("negative-adjusted-close", {"price_column": "Close"}, [0.55]),
    ],
)
def test_growth(name, options, expected):
    assert growth(dw.load(CASES / f"{name}.csv", **options)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "first", "last", "closes"),
    [
        ("unix-before-1970", "1968-01-02", "1971-01-02", 4),
        ("polygon-t-newest-first", "2024-05-13", "2024-05-15", 3),
        ("two-digit-year", "1967-12-29", "1970-12-31", 4),
        ("two-time-zones", "2024-05-13", "2024-05-15", 3),
        ("side-by-side-dates", "2024-05-02", "2024-05-09", 6),
    ],
)
def test_dates(name, first, last, closes):
    found = dw.load(CASES / f"{name}.csv").closes
    assert (str(found[0].date()), str(found[-1].date()), len(found)) == (first, last, closes)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("negative-adjusted-close", "--price-column Close"),
        ("holiday-zero", "--missing 0"),
        ("gbk-named-column", "--price-column among .*'收盘价'"),
    ],
)
def test_advice(name, advice):
    with pytest.raises(DataError, match=advice) as refusal:
        dw.load(CASES / f"{name}.csv")
    assert "--kind" not in str(refusal.value)


def bars(rows, seed=0):
    """Bars of a random walk, which moves less by night than by day."""
    generator = np.random.default_rng(seed)
    steps = generator.normal(0, [0.005, *[0.003] * 12], (rows, 13))
    path = (50 * np.exp(steps.cumsum().reshape(rows, 13))).round(2)
    fields = {"open": path[:, 0], "high": path.max(1), "low": path.min(1), "close": path[:, -1]}
    volume = generator.integers(1000, 9000, rows)
    return pd.DataFrame(fields | {"volume": volume}, pd.bdate_range("2023-01-02", periods=rows, name="Date"))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    "names", ["P1 P2 P3 P4 Q", "Açılış Yüksek Düşük Kapanış Hacim", "始値 高値 安値 終値 出来高"]
)
def test_bars_in_any_language_and_order(names, seed, save):
    frame, order = bars(60, seed), [*np.random.default_rng(seed).permutation(4), 4]
    table = frame.iloc[:: (-1) ** seed, order].set_axis(names.split(), axis=1)
    long = pd.concat({"A": table, "B": 2 * table}, names=["Ticker"])
    for source in (table, save(table.to_csv()), long):
        market = dw.load(source)
        for field, values in {"close": market.prices, **market.fields}.items():
            np.testing.assert_array_equal(values.iloc[:, 0], frame[field])
        assert list(market.fields) == ["open", "high", "low"]


def test_bars_whose_close_cannot_be_told():
    frame = bars(60).set_axis(list("vwxyz"), axis=1)
    for table in (
        frame.reset_index(drop=True),
        frame[["w", "x", "y"]],
        frame.assign(u=frame.y.clip(frame.y.iloc[-1])),
    ):
        with pytest.raises(DataError, match=r"--price-column.*--assets"):
            dw.load(table)
        assert dw.load(table, price_column="y").prices.iloc[:, 0].tolist() == frame.y.tolist()
        assert dw.load(table, assets="w,x").assets == ("w", "x")


@pytest.mark.parametrize("rows", [3, 10, 25, 60])
def test_assets_that_keep_an_order_are_no_bars(rows):
    for seed in range(50):
        steps = np.random.default_rng(seed).normal(0, 0.01, (rows, 7))
        prices = np.exp((steps[:, 1:] * 0.3 + steps[:, :1]).cumsum(axis=0)) * 100
        assert len(dw.load(pd.DataFrame(prices, bars(rows).index, list("ABCDEF"))).assets) == 6


def test_a_named_column_is_accepted(save):
    path = save("Date,Open,High,Low,Close,Volume,+/-\n2024-01-02,1,3,1,2,7,4\n2024-01-03,2,4,1,3,8,5\n")
    for column, expected in {"+/-": [4, 5], "volume": [7, 8], "Open": [1, 2]}.items():
        assert dw.load(path, price_column=column).prices.iloc[:, 0].tolist() == expected
    assert growth(dw.load(save("2024-01-02,1,4\n2024-01-03,2,5\n"), price_column="3")) == [1.25]


@pytest.mark.parametrize(
    ("header", "rows", "gain"),
    [
        ("close,split coefficient,dividend amount", ["80,1,0", "21,4,0", "20,1,1"], 1.05),
        ("close,splitFactor,divCash", ["80,1,0", "21,0.25,0", "20,1,1"], 1.05),
        ("Close,Stock Splits,Dividends", ["80,0,0", "21,4,0", "20,0,1"], 1.05),
        ("Close,Stock Splits,Dividends", ["20,0,0", "21,4,0", "22,0,1"], 1.1),  # adjusted already
        ("Close,Stock Splits,Dividends", ["20,0,0", "21,0,0", "22,0,1"], 1.1),
        ("Close,Dividend", ["20,", "21,", "22,1"], 1.15),
        ("Close,Adj Close,Dividend", ["20,10,", "21,11,", "22,12,1"], 1.2),
        ("close,adj_factor", ["80,1", "21,4", "22,4"], 1.1),
        ("PRC,CFACPR,DIVAMT,DLRET", ["80,4,,", "21,1,1,", ",,,-0.5"], 0.55),
    ],
)
def test_a_files_own_adjustments(header, rows, gain, save):
    lines = [f"2024-01-0{day},{row}" for day, row in enumerate(rows, 2)]
    assert growth(dw.load(save("\n".join([f"Date,{header}", *lines[::-1]])))) == pytest.approx([gain])


@pytest.mark.parametrize("ratio", [4, 0.1])
def test_a_plain_split_stops_the_load(ratio):
    true = bars(40)
    raw = true.copy()
    raw.iloc[:20, :4] *= ratio
    with pytest.raises(DataError, match=r"row 2023-01-30.*--splits apply.*--splits real"):
        dw.load(raw)
    market = dw.load(raw, splits="apply")
    for field, values in {"close": market.prices, **market.fields}.items():
        np.testing.assert_allclose(values.iloc[:, 0], true[field])
    np.testing.assert_allclose(market.moves, dw.load(true).moves)
    np.testing.assert_allclose(market.money_traded[:, 0], raw.close * raw.volume)
    wild = raw.assign(close=raw.close * np.where(np.arange(40) > 22, 0.8, 1))
    for source in (dw.load(raw, splits="real"), raw.close.rename("Adj Close"), raw[:25], wild):
        assert dw.load(source).moves[20, 0] == pytest.approx(1 / ratio, rel=0.06)


@pytest.mark.parametrize(
    ("unit", "start"), [("s", "1965"), ("s", "1969-12-01"), ("ms", "1971"), ("ns", "1950")]
)
def test_early_unix_times(unit, start, save):
    series = pd.Series([4.0, 5, 6], pd.date_range(start, periods=3, freq="30D"), name="A")
    stamped = series.set_axis(series.index.as_unit(unit).astype("int64").rename("time"))
    for source in (stamped, save(stamped[::-1].to_csv())):
        assert list(dw.load(source).closes) == list(series.index)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Tag,A\n3. Mai 2024,2\n2. Mai 2024,1", "'3. Mai 2024' is not a date"),
        ("Handelstag,A\n14052024,2\n13052024,1", "'14052024' is not a date"),
        ("A,Date,B,Date\n1,2024-01-02,2,2024-01-03\n2,2024-01-03,3,2024-01-04", "different dates"),
        ("Date,Close,Date,Close\n2024-01-02,1,2024-02-03,20\n2024-01-03,2,2024-02-04,30", "side by side"),
        ("Date,A\n2024-01-02 10:00Z,1\n2024-01-02 11:00,2", "no time zone, though other rows"),
        ("Date,Close\n2020-04-17,18\n2020-04-20,-37\n2020-04-21,10", "negative price. Correct it"),
    ],
)
def test_what_must_not_be_guessed(text, message, save):
    with pytest.raises(DataError, match=message):
        dw.load(save(text))


def test_dates_under_any_name(save):
    for stamps in (["915148800", "-63019800"], ["20240103", "20240102"]):
        assert growth(dw.load(save(f"A,when\n3,{stamps[0]}\n2,{stamps[1]}\n"))) == [1.5]
    market = dw.load(save("A date,A,B date,B\n20240102,1,20240103,2\n20240103,2,20240104,3\n"))
    np.testing.assert_array_equal(market.prices, [[1, np.nan], [2, 2], [np.nan, 3]])


def test_wild_bars_around_their_volume():
    frame = (bars(60) / 50) ** 20
    frame = frame.assign(volume=np.exp(np.random.default_rng(0).normal(9, 3, 60)))
    table = frame[["open", "high", "volume", "low", "close"]].set_axis(list("abcde"), axis=1)
    assert dw.load(table).prices.iloc[:, 0].tolist() == frame.close.tolist()


def test_two_digit_years(save):
    closes = dw.load(save("Date,A\n29-Dec-61,1\n31-Dec-99,2\n29-Dec-23,3\n")).closes
    assert closes.year.tolist() == [1961, 1999, 2023]
    century = "".join(f"12/31/{year % 100:02},1\n" for year in range(1921, 2021))
    with pytest.raises(DataError, match="two-digit year"):
        dw.load(save("Date,A\n" + century))


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("gbk", "贵州茅台,招商银行"),
        ("cp949", "삼성전자,현대차"),
        ("cp1251", "Газпром,SBER"),
        ("cp1252", "Nestlé,Ørsted"),
    ],
)
def test_names_come_out_whole(encoding, names, save):
    text = bars(300)[["open", "volume"]].set_axis(names.split(","), axis=1).to_csv()
    assert dw.load(save(text, encoding=encoding)).assets == tuple(names.split(","))


def test_a_given_encoding(save):
    path = save("Date,Żywiec\n2024-01-02,1\n2024-01-03,2\n", encoding="cp1250")
    assert dw.load(path, encoding="cp1250").assets == ("Żywiec",)
    for encoding, message in {"utf-8": "--encoding", "klingon": "unknown encoding: klingon"}.items():
        with pytest.raises(DataError, match=message):
            dw.load(path, encoding=encoding)


def test_more_missing_marks(save):
    path = save("Date,A,B\n2024-01-02,1,-999.0\n2024-01-03,Closed,2\n2024-01-04,2,3\n")
    assert (
        growth(dw.load(path, missing=["closed", -999]))
        == growth(dw.load(path, missing="-999,CLOSED"))
        == [2, 1.5]
    )


def workbook(path, rows, change):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save(path)
    return path


def test_cells_shown_as_percentages(tmp_path):
    def show(book):
        book.active["B2"].number_format, book.active["B3"].number_format = "0.00%", "0.0%;[Red]-0.0%"
        book.active["C2"].number_format = book.active["C3"].number_format = '0"%"'

    rows = [["Date", "A", "B"], ["2024-01-02", 0.1, 10], ["2024-01-03", -0.5, -50]]
    path = workbook(tmp_path / "book.xlsx", rows, show)
    assert growth(dw.load(path, kind="percent")) == pytest.approx([0.55, 0.55])
    assert growth(dw.load(path, kind="returns", assets="A")) == pytest.approx([0.55])


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    def hide(book):
        book.copy_worksheet(book.active)["A3"] = 3
        book["Sheet"].sheet_state, book.active = "hidden", 1

    path = workbook(tmp_path / "book.xlsx", [["A"], [1], [2]], hide)
    assert (growth(dw.load(path)), growth(dw.load(path, sheet="Sheet"))) == ([3], [2])


@pytest.mark.parametrize("cell", ["CQ1048576", "XFD5000"])
def test_a_far_cell_is_refused_before_it_takes_memory(cell, tmp_path):
    path = workbook(
        tmp_path / "book.xlsx", [["A"], [1], [2]], lambda book: book.active.__setitem__(cell, "x")
    )
    with pytest.raises(DataError, match="stray cells"):
        dw.load(path)
    workbook(path, [["A"], [1], [2]], lambda book: setattr(book.active[cell], "number_format", "0%"))
    assert growth(dw.load(path)) == [2]


def test_repeated_text_is_refused_before_it_takes_memory(tmp_path):
    text = pa.DictionaryArray.from_arrays(np.zeros(5000, "int32"), ["x" * 100_000])
    pyarrow.parquet.write_table(pa.table({"Ticker": text}), tmp_path / "long.parquet", store_schema=False)
    with pytest.raises(DataError, match="repeats long text"):
        dw.load(tmp_path / "long.parquet")


def test_a_folder_is_its_files_however_they_differ(save, tmp_path):
    frames = {name: bars(30, seed)[seed:] for seed, name in enumerate("ABCDEF")}
    texts = {name: frame.to_csv() for name, frame in frames.items()}
    changes = [
        {},
        {"B": texts["B"].rstrip(), "C": frames["C"][::-1].to_csv()},
        {"D": texts["D"] + "\nSource: own\n"},
    ]
    changes += [{"A": texts["A"].replace(",", ";"), "E": frames["E"].to_csv(date_format="%m/%d/%Y")}]
    expected = dw.load(pd.concat(frames, names=["Ticker"]))
    for change in changes:
        for name, text in (texts | change).items():
            save(text, f"all/{name}.csv")
        assert dw.load(tmp_path / "all").digest == expected.digest
    save(
        frames["F"].assign(close=lambda frame: frame.close.mask(frame.index.day == 10, -1)).to_csv(),
        "all/F.csv",
    )
    save(texts["E"], "all/E.csv")
    save(texts["D"], "all/D.csv")
    with pytest.raises(DataError, match=r"F\.csv, row 3, column 'close': -1 is a negative"):
        dw.load(tmp_path / "all")


def test_raw_rows_and_their_numbers(save):
    rows = read_rows(save('Positions\n\nSymbol,Value\nA,"$1,200.50"\nB,(3)\nC,--\n\nDate,Symbol,Side\n'))
    assert [len(row) for row in rows if any(row)] == [1, 2, 2, 2, 2, 3]
    np.testing.assert_array_equal(to_numbers([row[1] for row in rows[3:6]]), [1200.5, -3, np.nan])


def test_a_long_workbook_is_read_alike_to_its_end(tmp_path):
    frame = (bars(90)[["open", "close"]] / [3, 7e7]).round(12).set_axis(["A", "B"], axis=1)
    frame.iloc[70, 0] = np.nan
    frame.set_axis(frame.index.as_unit("ms").astype("int64")).to_excel(tmp_path / "book.xlsx")
    assert dw.load(tmp_path / "book.xlsx").digest == dw.load(frame).digest


def test_years_under_any_name_are_no_asset(save):
    market = dw.load(save("Jahr,A\n" + "".join(f"{2024 - at},{9 - at}\n" for at in range(5))))
    assert (market.assets, market.closes[0].year, growth(market)) == (("A",), 2020, [1.8])
