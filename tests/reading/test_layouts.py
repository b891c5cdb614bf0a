"""One table, saved in many ways, is one market."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.io

import driftwise as dw
from driftwise.errors import DataError


def long(prices):
    return prices.reset_index().melt("Date", var_name="Ticker", value_name="Close").assign(Volume=900)


def fields(prices):
    return pd.concat(
        {"Close": prices + 1, "Adj Close": prices, "Volume": prices * 0}, axis=1, names=["Price", "Ticker"]
    )


def dated(prices, spelling):
    return prices.set_axis(prices.index.strftime(spelling)).to_csv()


def european(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


TEXTS = {
    "clean": lambda p: p.to_csv(),
    "tabs": lambda p: p.to_csv(sep="\t"),
    "bars": lambda p: p.to_csv(sep="|"),
    "old Mac": lambda p: p.to_csv(lineterminator="\r"),
    "spaces": lambda p: p.to_csv().replace(",", " , "),
    "decimal commas": lambda p: p.map(european).to_csv(sep=";", date_format="%d.%m.%Y"),
    "dollars, newest first": lambda p: p[::-1].map("${:,.2f}".format).to_csv(date_format="%m/%d/%Y"),
    "no-break spaces": lambda p: p.map(lambda x: european(x).replace(".", "\u00a0") + " €").to_csv(sep=";"),
    "title and footer": lambda p: f"My prices, daily\nExported,2024-01-05\n\n{p.to_csv()}\nSource: own\n",
    "empty rows": lambda p: p.to_csv().replace("\n", "\n\n,,,\n  \n"),
    "totals": lambda p: p.to_csv() + "Total,1,2,3\n",
    "wide digits first": lambda p: p.to_csv().replace(".", "．", 3),
    "units": lambda p: p.to_csv().replace("\n", "\n,USD,USD,USD\n", 1),
    "trailing separator": lambda p: p.to_csv().replace("\n", ",\n"),
    "appended twice": lambda p: p[:5].to_csv() + p[3:].to_csv(),
    "remarks and volume": lambda p: p.assign(Notes="checked", Volume=5, NA_vol=7).to_csv(),
    "row numbers": lambda p: p.reset_index().to_csv(),
    "date last": lambda p: p.assign(when=p.index).to_csv(index=False),
    "offsets": lambda p: p.tz_localize("America/New_York").to_csv(),
    "offsets east": lambda p: p.tz_localize("Asia/Tokyo").to_csv(),
    "offsets at the close": lambda p: p.shift(freq="16h").tz_localize("America/Los_Angeles").to_csv(),
    "compact dates": lambda p: dated(p, "%Y%m%d").replace("Date", "caldt"),
    "day first": lambda p: dated(p, "%d/%m/%Y"),
    "month names": lambda p: dated(p, "%b %d, %Y"),
    "short month names": lambda p: dated(p, "%d-%b-%y"),
    "slashes": lambda p: dated(p, "%Y/%m/%d"),
    "Chinese dates": lambda p: dated(p, "%Y年%m月%d日"),
    "serials": lambda p: p.set_axis((p.index - pd.Timestamp("1899-12-30")).days).to_csv(),
    "named serials": lambda p: TEXTS["serials"](p).replace("Date", "Tag"),
    "Unix seconds": lambda p: p.set_axis(p.index.as_unit("s").astype("int64")).to_csv(),
    "long": lambda p: long(p).sample(frac=1, random_state=0).to_csv(index=False),
    "long, ticker first": lambda p: long(p)[["Ticker", "Volume", "Close", "Date"]].to_csv(index=False),
    "long, other names": lambda p: (
        long(p).iloc[:, :3].set_axis(["Tag", "Aktie", "Wert"], axis=1).to_csv(index=False)
    ),
    "long, one typed small": lambda p: long(p).to_csv(index=False).replace("ACME", "acme", 1),
    "yfinance": lambda p: fields(p).to_csv(),
    "yfinance by ticker": lambda p: fields(p).swaplevel(axis=1).sort_index(axis=1).to_csv(),
    "older yfinance": lambda p: fields(p).rename_axis(columns=[None, None]).to_csv(),
    "joined names": lambda p: fields(p).set_axis([f"{b}.{a}" for a, b in fields(p)], axis=1).to_csv(),
}


@pytest.mark.parametrize("form", TEXTS)
def test_text(form, prices, save, same):
    same(dw.load(save(TEXTS[form](prices))), prices)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_encodings(encoding, prices, save, same):
    prices = prices.rename(columns={"ACME": "Société Générale"})
    same(dw.load(save(prices.to_csv(), encoding=encoding)), prices)


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.bz2", "csv.xz", "zip", "CSV.GZ", "parquet", "xlsx"])
def test_formats(suffix, prices, tmp_path, same):
    path = tmp_path / f"prices.{suffix}"
    {"parquet": prices.to_parquet, "xlsx": prices.to_excel}.get(suffix, prices.to_csv)(path)
    same(dw.load(path), prices)


OBJECTS = {
    "frame": lambda p: p,
    "date column": lambda p: p.reset_index(),
    "text index": lambda p: p.set_axis(p.index.strftime("%Y-%m-%d")),
    "date objects": lambda p: p.set_axis(p.index.date),
    "periods": lambda p: p.to_period("D"),
    "zoned": lambda p: p.tz_localize("Australia/Sydney"),
    "nullable": lambda p: p.astype("Float64"),
    "text cells": lambda p: p.astype(str),
    "shuffled": lambda p: p.sample(frac=1, random_state=1),
    "yfinance": fields,
    "long": long,
    "long index": lambda p: long(p).set_index(["Ticker", "Date"]),
    "stacked": lambda p: p.stack(),
    "categories": lambda p: long(p).astype({"Ticker": "category"}),
    "dict": lambda p: dict(p.items()),
    "polars": lambda p: pl.from_pandas(p.reset_index()).with_columns(pl.col("Date").cast(pl.Date)),
    "lazy polars": lambda p: pl.from_pandas(long(p)).lazy(),
}


@pytest.mark.parametrize("form", OBJECTS)
def test_objects(form, prices, same):
    same(dw.load(OBJECTS[form](prices)), prices)


def test_workbook_with_notes_first_and_merged_headers(prices, tmp_path, same):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame(["Read me"]).to_excel(book, sheet_name="Notes", header=False, index=False)
        fields(prices).to_excel(book, sheet_name="Prices", startrow=2, startcol=1)
        (2 * prices).to_excel(book, sheet_name="Doubled")
    same(dw.load(tmp_path / "book.xlsx"), prices)
    same(dw.load(tmp_path / "book.xlsx", sheet="Doubled"), 2 * prices)
    with pytest.raises(DataError, match="Notes, Prices, Doubled"):
        dw.load(tmp_path / "book.xlsx", sheet="Other")


def test_folder_joins_by_date(prices, save, tmp_path):
    prices.iloc[:2, 0] = prices.iloc[4, 1] = np.nan
    for asset, closes in prices.items():
        save(pd.DataFrame({"Open": 1, "Close": 2, "Adj Close": closes}).dropna().to_csv(), f"all/{asset}.csv")
    save("Where these came from", "all/README.txt")
    market = dw.load(tmp_path / "all")
    np.testing.assert_array_equal(market.quoted_prices, prices)
    assert market.description == (
        "Read all: 3 files (one asset, column 'Adj Close'), prices of 3 assets, 7 periods, "
        "2023-10-30 to 2023-11-08, 1 price missing, 1 asset listed late."
    )
    assert dw.load(tmp_path / "all", assets="NA,acme").assets == ("NA", "ACME")


def test_olps_matrix_holds_relatives(tmp_path):
    scipy.io.savemat(tmp_path / "toy.mat", {"data": [[1.1, 0.9], [1.0, 1.2]]})
    assert dw.load(tmp_path / "toy.mat").moves.tolist() == [[1, 1], [1.1, 0.9], [1, 1.2]]
    scipy.io.savemat(tmp_path / "toy.mat", {"data": [[100.0], [110.0]]})
    with pytest.raises(DataError, match="--kind prices"):
        dw.load(tmp_path / "toy.mat")
    assert dw.load(tmp_path / "toy.mat", kind="prices").moves.tolist() == [[1], [1.1]]


@pytest.mark.parametrize(
    "assets",
    [
        ["OPEN", "LOW", "DAY"],
        ["7203", "6758", "0700"],
        ["Stock", "Bond", "Fund"],
        ["High Yield", "Close Brothers", "T"],
    ],
)
def test_names_that_look_like_something_else(assets, prices, save, same):
    prices.columns = assets
    same(dw.load(prices), prices)
    same(dw.load(save(prices.to_csv())), prices)
    same(dw.load(save(prices.rename_axis(None).to_csv())), prices)


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("names", [[0, 1, 2], ["A", "B", "C"]])
def test_files_without_dates(names, index, prices, save, same):
    prices = pd.DataFrame(prices.to_numpy(), columns=names)
    same(dw.load(save(prices.to_csv(index=index))), prices.rename(columns=str))


def test_file_without_a_header(prices, save, same):
    prices.columns = ["0", "1", "2"]
    same(dw.load(save(prices.to_csv(header=False))), prices)
    same(dw.load(save(prices.to_csv(header=False, index=False))), prices.reset_index(drop=True))


def test_options_name_the_columns(prices, save, same):
    table = long(prices).set_axis(["t0", "who", "bid", "ask"], axis=1).assign(other="2020-01-01")
    path = save(table[["other", "who", "t0", "ask", "bid"]].to_csv(index=False))
    same(dw.load(path, date_column="T0", asset_column="who", price_column="Bid"), prices)
    with pytest.raises(DataError, match=r"--price-column among .*'ask', 'bid'"):
        dw.load(path, date_column="t0", asset_column="who")
    same(dw.load(fields(prices), price_column="close"), prices + 1)


def test_intraday_bars_go_by_utc_through_the_repeated_hour(save):
    times = pd.date_range("2023-11-05 03:00", periods=6, freq="h", tz="UTC")
    series = pd.Series(range(10, 16), times.tz_convert("America/New_York"), name="A")
    for source in (series, save(series.to_csv())):
        assert list(dw.load(source).closes) == list(times.tz_localize(None))


def test_a_later_download_keeps_the_labels(prices, save):
    zoned = prices.tz_localize("America/New_York")
    summer, both = (dw.load(save(part.to_csv())).closes for part in (zoned[:3], zoned))
    assert list(summer) == list(both[:3])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("footer", ["", "\n\n", "\nSource: a vendor, with thanks\n", "Total,1,2,3\n"])
def test_footers(footer, encoding, prices, save, same):
    same(dw.load(save(prices.to_csv() + footer, encoding=encoding)), prices)


def test_a_last_row_in_another_spelling_is_no_footer(prices, save, same):
    same(dw.load(save(prices.to_csv().replace("2023-11-08", "Nov 8 2023"))), prices)


def test_line_breaks_in_a_title(prices, save, same):
    same(dw.load(save('"Closes\n2023",,,\n' + prices.to_csv())), prices)


@pytest.mark.parametrize("assets", [60, 130, 500])
@pytest.mark.parametrize("form", ["clean", "tabs", "decimal commas", "title and footer", "yfinance"])
def test_long_lines(form, assets, prices, save, same):
    prices = pd.concat({f"S{at}": prices["LOW"] * (1 + at % 7) for at in range(assets)}, axis=1).round(2)
    same(dw.load(save(TEXTS[form](prices))), prices)
