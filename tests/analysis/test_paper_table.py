import numpy as np
import pytest

import driftwise as dw
from driftwise.numerics.simplex import project, uniform


@pytest.fixture(scope="module")
def table():
    return dw.paper_table()


def test_has_fifteen_methods_on_four_datasets(table):
    assert table.pivot(index="method", columns="dataset", values="computed").dropna().shape == (15, 4)


def test_threads_give_what_a_plain_backtest_gives(table):
    djia = table[table["dataset"] == "djia"].set_index("method")
    for cell in djia.drop("ABO").itertuples():
        assert cell.computed == dw.backtest(cell.spec, "djia").wealth
    seeds = [dw.backtest(f"abo:seed={seed}", "djia").wealth for seed in range(5)]
    assert djia.loc["ABO", "computed"] == pytest.approx(np.mean(seeds), rel=1e-12)


def test_only_two_methods_are_far_from_the_paper(table):
    assert set(table.loc[table["verdict"] == "different", "method"]) == {"OLMAR-S", "ABO"}
    verdicts = table.set_index(["method", "dataset"])["verdict"]
    assert verdicts["PAMR", "tse"] == "same"
    assert verdicts["BCRP", "sp500"] == "close"


def test_every_difference_has_a_note(table):
    assert ((table["note"] != "") == (table["verdict"] != "same")).all()


@pytest.mark.parametrize(("dataset", "published"), [("tse", 424.80), ("msci", 16.39)])
def test_the_note_on_olmar_holds(dataset, published):
    relatives = dw.load(dataset).relatives.to_numpy()
    prices, weights, wealth = relatives.cumprod(axis=0), uniform(relatives.shape[1]), 1.0
    for seen, moves in enumerate(relatives, 1):
        wealth *= weights @ moves
        forecast = moves if seen <= 5 else prices[seen - 4 : seen].sum(axis=0) / 5 / prices[seen - 1]
        if np.ptp(forecast):
            spread = forecast - forecast.mean()
            weights += spread * max(0, 10 - weights @ forecast) / (spread @ spread)
            project(weights)
    assert round(wealth, 2) == published


def test_the_command_marks_and_explains_differences(table, cli, monkeypatch):
    monkeypatch.setattr(dw, "paper_table", table.copy)
    run = cli("reproduce", "portfolio")
    assert run.status == 0
    lines = [" ".join(line.split()) for line in run.out.splitlines()]
    assert "BCRP ~4.07 4.04 1.24 1.24 6.78 6.78 1.51 1.51" in lines
    assert "!58.51" in run.out
    assert "ABO (abo): Does not reproduce" in run.out
    assert cli("reproduce", "portfolio", "--json").json() == {"table": table.to_dict("records")}
