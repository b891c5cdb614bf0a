import subprocess
import sys

import pandas as pd
import pytest

import driftwise as dw
from driftwise.cli.output import print_table

PRICES = "Date,[bold]A,=B\n2021-01-04,100,50\n2021-01-05,200,50\n2021-01-06,200,50\n"


@pytest.fixture
def prices(tmp_path):
    path = tmp_path / "prices.csv"
    path.write_text(PRICES)
    return path


def test_backtest_json(cli):
    document = cli("backtest", "djia", "-s", "crp", "--json").json()
    assert (document["periods"], document["assets"]) == (507, 30)
    assert document["wealth"] == pytest.approx(0.812726066459)


def test_options_reach_the_engine(cli):
    flags = [
        "--fee",
        0.002,
        "--lag",
        1,
        "--rebalance",
        3,
        "--max-weight",
        0.3,
        "--interest",
        -0.01,
        "--start",
        50,
    ]
    options = {"fee": 0.002, "lag": 1, "rebalance": 3, "max_weight": 0.3, "interest": -0.01, "start": 50}
    assets = dw.load("djia").assets
    run = cli(
        "backtest", "djia", "-s", "olmar:window=3", *flags, "--asset-fees", f"{assets[0]}=0.01", "--json"
    )
    expected = dw.backtest(dw.OLMAR(window=3), "djia", asset_fees={assets[0]: 0.01}, **options)
    assert run.json()["wealth"] == expected.wealth


def test_the_table_shows_turnover_the_break_even_fee_and_names_as_typed(cli, prices):
    run = cli("backtest", prices, "-s", "crp")
    assert all(text in run.out for text in ("1.5", "turnover", "break-even fee", "50.0% in [bold]A"))
    assert "2 assets" in run.err


def test_tables_are_saved(cli, prices, tmp_path):
    trades, wealth = tmp_path / "trades.parquet", tmp_path / "wealth.csv"
    cli("backtest", prices, "-s", "crp", "--save-trades", trades, "--save-wealth", wealth)
    assert pd.read_parquet(trades).iloc[1].tolist() == pytest.approx([-1 / 6, 1 / 6])
    assert pd.read_csv(wealth)["wealth"].tolist() == pytest.approx([1.5, 1.5])


def test_the_input_is_never_overwritten(cli, prices):
    assert cli("backtest", prices, "-s", "crp", "--save-weights", prices).status == 2
    assert prices.read_text() == PRICES


@pytest.mark.parametrize("command", ["backtest -s crp --save-weights", "sweep -s crp --no-store --out"])
@pytest.mark.parametrize(
    ("data", "output"),
    [
        ("~/data/A.csv", "data/A.csv"),
        ("data", "data/A.csv"),
        ("data", "data/new.csv"),
        ("links", "data/A.csv"),
    ],
)
def test_no_table_is_written_among_the_prices(cli, tmp_path, monkeypatch, command, data, output):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for folder in ("data", "links"):
        (tmp_path / folder).mkdir()
    (tmp_path / "data/A.csv").write_text(PRICES)
    (tmp_path / "links/A.csv").symlink_to(tmp_path / "data/A.csv")
    assert cli(*command.split(), output, data).status == 2
    assert [path.read_text() for path in (tmp_path / "data").iterdir()] == [PRICES]
    assert cli(*command.split(), "elsewhere.csv", data).status == 0


def test_small_words(cli):
    assert "1 period, 30 assets" in cli("backtest", "djia", "-s", "crp", "--end", 1).out
    shown = cli("backtest", "djia", "-s", "best").out
    assert "Hold next: 100.0% in asset " in shown
    assert ["break-even", "fee", "never"] in [line.split() for line in shown.splitlines()]


def test_a_narrow_terminal_breaks_no_figure(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "40")
    row = ["2021-01-22", "179.3131", "165.4761", "0.946001"]
    print_table(["after", "forecast", "lower bound", "slope penalty"], [row])
    assert row in [line.split() for line in capsys.readouterr().out.splitlines()]


def test_hindsight_is_marked(cli):
    assert "best (hindsight)" in cli("compare", "djia", "-s", "crp", "-s", "best").out
    assert "bcrp (hindsight)" in cli("list").out
    rows = cli("compare", "djia", "msci", "-s", "crp", "-s", "best", "--json").json()["results"]
    assert [(row["dataset"], row["hindsight"]) for row in rows] == [
        (name, hindsight) for name in ("djia", "msci") for hindsight in (False, True)
    ]


def test_list_reads_the_declarations(cli):
    (abo,) = cli("list", "abo", "--json").json()["strategies"]
    assert abo["parameters"]["q"]["default"] == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("backtest djia -s nope", "olmar"),
        ("backtest djia -s abo:qq=1", "seed"),
        ("backtest djai -s abo", "nyse-o"),
        ("backtest missing.csv -s abo", "missing.csv"),
        ("backtest djia -s abo --fee -0.1", "at least 0"),
        ("backtest djia -s abo --fee cheap", "fee"),
        ("backtest djia -s abo --kind levels", "relatives"),
        ("backtest djia", "strategy"),
        ("compare", "at least one"),
        ("backtset djia", "backtest"),
    ],
)
def test_bad_input_gets_one_message(cli, arguments, message):
    run = cli(*arguments.split())
    assert (run.status, run.out) == (2, "")
    assert message in run.err
    assert run.err.count("Error") == 1


@pytest.mark.parametrize("arguments", [["--help"], ["backtest", "--help"], ["live", "init", "--help"]])
def test_help_loads_no_numerical_library(arguments):
    code = (
        f"import sys; from driftwise.cli.app import main; status = main({arguments});"
        "print(status, {'numpy', 'pandas', 'numba', 'scipy', 'torch', 'plotly'} & set(sys.modules))"
    )
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert output.endswith("0 set()\n")
