"""Users' other tables, and the tables that we write."""

import csv

import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise.errors import DataError, InputError
from driftwise.reading.files import read_table
from driftwise.writing import write_table


def test_holdings_under_export_details(save):
    path = save(
        "Account;1234\nAs of;2024-01-05\n\nShares;Symbol\n1.200,5;NA\n;KO\n3;0700\n\nNot a statement\n"
    )
    table = read_table(path, ["shares"])
    assert table.text(table.require("asset", "symbol")) == ["NA", "KO", "0700"]
    np.testing.assert_array_equal(table.numbers(table.require("shares")), [1200.5, np.nan, 3])
    with pytest.raises(DataError, match=r"Unknown column 'cost'.*Shares, Symbol"):
        table.require("cost")


def test_events_keep_their_text_and_both_clocks(save):
    path = save(
        'ticker,time,headline\nKO,2024-01-05T20:30:00-05:00,"Up, ""sharply""\nagain"\nKO,6 Jan 2024 3:15 PM UTC,Flat\n'
    )
    table = read_table(path, ["headline"])
    assert table.text(2) == ['Up, "sharply"\nagain', "Flat"]
    times = table.times(1)
    assert list(times.local) == list(pd.to_datetime(["2024-01-05 20:30", "2024-01-06 15:15"]))
    assert list(times.utc) == list(pd.to_datetime(["2024-01-06 01:30", "2024-01-06 15:15"]))


def test_text_cannot_become_a_formula(tmp_path):
    frame = pd.DataFrame(
        {"=head": ["+1", " @x", "a\r=b"], "mixed": [-1, "-1", None], "number": [-0.5, 1e-20, 2]},
        pd.Index(["-A", "B", "C"], name="@name"),
    )
    before = frame.copy()
    write_table(frame, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [
            ["'@name", "'=head", "mixed", "number"],
            ["'-A", "'+1", "-1", "-0.5"],
            ["B", "' @x", "'-1", "1e-20"],
            ["C", "a\r=b", "", "2.0"],
        ]
    pd.testing.assert_frame_equal(frame, before)


def test_levels_and_categories_cannot_either(tmp_path):
    frame = pd.DataFrame({"a": ["=1"], "b": ["=2"], "c": pd.Categorical(["=3"])}).set_index(["a", "b"])
    write_table(frame, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split() == ["a,b,c", "'=1,'=2,'=3"]


@pytest.mark.parametrize("suffix", ["csv", "PARQUET"])
def test_what_is_written_reads_back_exactly(suffix, prices, tmp_path, same):
    prices = prices.rename(columns={"ACME": "=ACME"}) / 3
    write_table(prices, tmp_path / f"out.{suffix}")
    same(dw.load(tmp_path / f"out.{suffix}"), prices)


def test_a_failed_write_keeps_the_old_file(prices, save, tmp_path, monkeypatch):
    def fail(frame, path, **options):
        path.write_text("half")
        raise OSError("The disk is full")

    path = save("old")
    monkeypatch.setattr(pd.DataFrame, "to_csv", fail)
    with pytest.raises(OSError, match="full"):
        write_table(prices, path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("name", "message"), [("out.xlsx", ".csv, .parquet"), ("no/out.csv", "no folder")])
def test_bad_paths(name, message, prices, tmp_path):
    with pytest.raises(InputError, match=message):
        write_table(prices, tmp_path / name)


def test_a_time_of_day_joins_its_date(save):
    table = read_table(save("ticker,date,time\nKO,2024-01-05,\nKO,2024-01-08,4:05 PM\nKO,2024-01-09,930\n"))
    times, clock = table.times_with_clock(1, None, optional=True)
    assert clock == 2
    assert list(map(str, times.local)) == [
        "2024-01-05 00:00:00",
        "2024-01-08 16:05:00",
        "2024-01-09 09:30:00",
    ]
    with pytest.raises(DataError, match="row 2, column 'time'"):
        table.times_with_clock(1, None)
