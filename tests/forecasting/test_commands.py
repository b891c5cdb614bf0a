import pandas as pd
import pytest

import driftwise as dw

QUICK = ["--train", 20, "--rounds", 5, "--optimizers", "obbo,adam"]


@pytest.fixture
def file(prices, tmp_path):
    prices.to_csv(tmp_path / "prices.csv")
    return tmp_path / "prices.csv"


def test_saved_events_give_the_same_study(cli, file, tmp_path):
    saved = tmp_path / "events.csv"
    found = cli("events", file, "--out", saved, "--json").json()
    assert found["counts"] == {"usable": 44}
    assert (found["events"][0]["asset"], found["events"][0]["known"]) == ("A", "2021-03-29")
    arguments = ["study", file, *QUICK, "--start", "2022", "--json"]
    assert cli(*arguments, "--events", saved).json() == cli(*arguments).json()


def test_events_as_a_table(cli, file):
    assert "+12.7%" in cli("events", file).out
    refused = cli("events", file, "--threshold", 99)
    assert (refused.status, refused.out) == (2, "")
    assert "--threshold" in refused.err


def test_study_needs_no_file(cli, tmp_path):
    run = cli("study", "sp500", "--out", tmp_path / "losses.csv")
    means = pd.read_csv(tmp_path / "losses.csv").mean(numeric_only=True)
    for method in ("OBBO", "OAGD", "SOBOW", "Adam", "SGDM", "Fixed penalty", "GCV penalty", "Last price"):
        assert f"{means[method]:.3f} ±" in run.out


def test_reproduce_takes_the_posters_period_where_it_can(cli, prices, tmp_path):
    prices.set_axis(pd.bdate_range("2020-09-01", periods=500)).to_csv(tmp_path / "prices.csv")
    run = cli("reproduce", "forecast", tmp_path / "prices.csv", "--penalty", "ridge")
    assert "0.661 ± 0.055" in run.out
    assert "from 2021-01-01 to 2022-06-01" in run.out


def test_forecast(cli, file, prices, tmp_path):
    answer = cli("forecast", file, "--horizon", 3, "--json").json()["assets"]["B"]
    assert answer["upper"] == pytest.approx(dw.forecast(prices, 3).loc["B", "upper"].tolist())
    assert len(cli("forecast", file).out.splitlines()) > 4
    page = tmp_path / "forecast.html"
    assert "Penalties: slope" in cli("forecast", file, "--assets", "A", "--plot", page).out
    assert "Forecast of A" in page.read_text(encoding="utf-8")
    assert page.stat().st_size > 1e6  # Plotly is inside it
    cli("forecast", file, "--horizon", "3", "--plot", page)
    assert f"and {answer['upper'][-1]:,.2f} (" in page.read_text(encoding="utf-8")
    assert cli("forecast", file, "--assets", "A", "--plot", file).status == 2


@pytest.mark.parametrize("command", ["events", "study", "forecast", "score"])
def test_out_never_replaces_an_input(cli, prices, tmp_path, command):
    data, events = tmp_path / "prices.csv", tmp_path / "events.csv"
    prices.to_csv(data)
    events.write_text("ticker,date\nA,2022-03-01\n")
    for target, more in [(data, []), (events, ["--events", events])]:
        before = target.read_bytes()
        assert cli(command, data, *more, "--out", target).status == 2
        assert target.read_bytes() == before


def test_levels_events_and_scores(cli, file, prices, tmp_path):
    events, page, saved = tmp_path / "events.csv", tmp_path / "forecast.html", tmp_path / "scored.csv"
    events.write_text("ticker,date\nA,01/06/2022\nA,05/12/2022\n")
    given = ["--level", "0.5,0.9", "--events", events, "--date-order", "dmy"]
    options = {"level": [0.5, 0.9], "events": events, "date_order": "dmy"}
    answer = cli("forecast", file, *given, "--plot", page, "--json").json()["assets"]["A"]
    assert answer["upper_50"] == pytest.approx(dw.forecast(prices, **options).loc["A", "upper_50"].tolist())
    assert "The chance is 50%" in page.read_text(encoding="utf-8")
    scores = dw.score_forecasts(prices, start="2022", **options)
    run = cli("score", file, *given, "--start", "2022", "--out", saved)
    assert f"{scores.table['covered'][0.9]:.1%}" in run.out
    assert len(pd.read_csv(saved)) == len(scores.forecasts)
    assert len(cli("score", file, "--json").json()["by_ahead"]) == 10
