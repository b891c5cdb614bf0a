"""Made-up numbers in the formats of the sites that users download from."""

import zipfile

import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise.errors import DataError

DAYS = list(pd.to_datetime(["2024-03-12", "2024-03-13", "2024-03-14"]))

EXPORTS = {
    "ACME.csv": """Date,Open,High,Low,Close,Adj Close,Volume
2024-03-12,1010.000000,1030.000000,1000.000000,1020.000000,1000.500000,5100
2024-03-13,1020.000000,1130.000000,1010.000000,1120.000000,1100.250000,6200
2024-03-14,1120.000000,1125.000000,990.000000,995.000000,995.000000,7300
""",
    "nasdaq/ACME.csv": """Date,Close/Last,Volume,Open,High,Low
03/14/2024,$995.00,7300,$1120.00,$1125.00,$990.00
03/13/2024,$1100.25,N/A,$1020.00,$1130.00,$1010.00
03/12/2024,$1000.50,5100,$1010.00,$1030.00,$1000.00
""",
    "stooq/acme.us.txt": """<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>,<OPENINT>
ACME,D,20240312,000000,1010,1030,1000,1000.5,5100,0
ACME,D,20240313,000000,1020,1130,1010,1100.25,6200,0
ACME,D,20240314,000000,1120,1125,990,995,7300,0
""",
    "stooq-pl/ACME.csv": """Data,Otwarcie,Najwyzszy,Najnizszy,Zamkniecie,Wolumen
2024-03-12,1010,1030,1000,1000.5,5100
2024-03-13,1020,1130,1010,1100.25,6200
2024-03-14,1120,1125,990,995,7300
""",
    "ACME Stock Price History.csv": """\ufeff"Date","Price","Open","High","Low","Vol.","Change %"
"03/14/2024","995.00","1,120.00","1,125.00","990.00","7.30K","-9.57%"
"03/13/2024","1,100.25","1,020.00","1,130.00","1,010.00","","9.97%"
"03/12/2024","1,000.50","1,010.00","1,030.00","1,000.00","5.10M","0.10%"
""",
    "investing-de/ACME.csv": """\ufeff"Datum","Zuletzt","Eröffn.","Hoch","Tief","Vol.","+/- %"
"14.03.2024","995,00","1.120,00","1.125,00","990,00","7,30K","-9,57%"
"13.03.2024","1.100,25","1.020,00","1.130,00","1.010,00","6,20K","9,97%"
"12.03.2024","1.000,50","1.010,00","1.030,00","1.000,00","5,10K","0,10%"
""",
    "ACME-1d-2024-03.csv": """1710201600000,1010.0,1030.0,1000.0,1000.5,51.0,1710287999999,51025.5,12,25.0,25012.5,0
1710288000000,1020.0,1130.0,1010.0,1100.25,62.0,1710374399999,68215.5,15,30.0,33007.5,0
1710374400000,1120.0,1125.0,990.0,995.0,73.0,1710460799999,72635.0,19,35.0,34825.0,0
""",
    "futures/ACME-1d-2024-03.csv": """open_time,open,high,low,close,volume,close_time,quote_volume,count,ignore
1710201600000,1010.0,1030.0,1000.0,1000.5,51.0,1710287999999,51025.5,12,0
1710288000000,1020.0,1130.0,1010.0,1100.25,62.0,1710374399999,68215.5,15,0
1710374400000,1120.0,1125.0,990.0,995.0,73.0,1710460799999,72635.0,19,0
""",
    "coins/ACME.csv": """snapped_at,price,market_cap,total_volume
2024-03-12 00:00:00 UTC,1000.5,9000000,5100
2024-03-13 00:00:00 UTC,1100.25,9900000,6200
2024-03-14 00:00:00 UTC,995,8900000,7300
""",
    "letters/ACME.csv": """t,o,h,l,c,v
1710201600,1010,1030,1000,1000.5,5100
1710288000,1020,1130,1010,1100.25,6200
1710374400,1120,1125,990,995,7300
""",
    "terminal/ACME.csv": """2024.03.12,00:00,1010,1030,1000,1000.5,5100
2024.03.13,00:00,1020,1130,1010,1100.25,6200
2024.03.14,00:00,1120,1125,990,995,7300
""",
    "one-ticker.csv": """Price,Close,High,Low,Open,Volume
Ticker,ACME,ACME,ACME,ACME,ACME
Date,,,,,
2024-03-12,1000.5,1030,1000,1010,5100
2024-03-13,1100.25,1130,1010,1020,6200
2024-03-14,995,1125,990,1120,7300
""",
}

FRENCH = """These made-up returns are in the form of an industry file, with a preamble.
It runs over several lines, some with commas, and names 202412 in passing.

Missing data are indicated by -99.99 or -999.


  Average Value Weighted Returns -- Monthly
,Food ,Mines,Other
192607,   2.00, -99.99,  -1.00
192608,  -1.50, -99.99,   4.00
192609,   0.50,  10.00,  -2.50

  Average Equal Weighted Returns -- Monthly
,Food ,Mines,Other
192607,   3.00, -99.99,  -2.00
192608,  -2.50, -99.99,   5.00
192609,   1.50,  11.00,  -3.50

  Average Value Weighted Returns -- Annual
,Food ,Mines,Other
  1927,  30.00,  12.00,  -9.00

Copyright 2024 Nobody
"""


@pytest.mark.parametrize("name", EXPORTS)
def test_one_asset(name, save):
    market = dw.load(save(EXPORTS[name], name))
    assert market.assets == ("ACME",)
    assert list(market.closes) == DAYS
    assert market.quoted_prices[:, 0].tolist() == [1000.5, 1100.25, 995]


def test_yahoo_null_row_is_no_period(save):
    text = EXPORTS["ACME.csv"].replace(
        "1020.000000,1130.000000,1010.000000,1120.000000,1100.250000,6200", ",".join(["null"] * 6)
    )
    np.testing.assert_array_equal(dw.load(save(text)).moves[:, 0], [1, 995 / 1000.5])


def test_stooq_intraday_joins_date_and_time(save):
    text = "<TICKER>,<PER>,<DATE>,<TIME>,<CLOSE>\nA,5,20240312,093500,10\nA,5,20240312,154000,11\n"
    assert list(dw.load(save(text)).closes) == list(pd.to_datetime(["2024-03-12 09:35", "2024-03-12 15:40"]))


def test_binance_archives_join_across_the_change_of_time_unit(tmp_path):
    for month, row in {
        "2024-12": "1735603200000,9,11,8,10",
        "2025-01": "1735689600000000,10,13,9,12",
    }.items():
        with zipfile.ZipFile(tmp_path / f"BTCUSDT-1d-{month}.zip", "w") as archive:
            archive.writestr("bars.csv", f"{row},5,0,50,3,2,20,0\n")
    assert dw.load(tmp_path).prices["BTCUSDT"].to_dict() == {
        pd.Timestamp("2024-12-31"): 10,
        pd.Timestamp("2025-01-01"): 12,
    }


def test_french_library(save):
    path = save(FRENCH.replace("\n", "\r\n"), "3_Industry_Portfolios.CSV")
    with pytest.raises(DataError, match="--kind percent"):
        dw.load(path)
    with pytest.raises(DataError, match="--kind percent"):
        dw.load(path, kind="returns")
    market = dw.load(path, kind="percent")
    assert market.assets == ("Food", "Mines", "Other")
    assert list(market.closes) == list(pd.date_range("1926-06", periods=4, freq="MS"))
    np.testing.assert_allclose(
        market.relatives, [[1.02, np.nan, 0.99], [0.985, np.nan, 1.04], [1.005, 1.1, 0.975]]
    )
    assert "stopped at another table, 'Average Equal Weighted" in market.description
