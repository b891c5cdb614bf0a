import math

import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise.backtesting.metrics import METRICS

pytestmark = pytest.mark.filterwarnings("error")


def sweep(*arguments, **options):
    return dw.sweep(*arguments, **{"store": False, "jobs": 1, **options})


def market(seed=0, periods=240, reversal=0.0):
    shocks = np.random.default_rng(seed).normal(0, 0.01, (periods + 1, 6))
    return dw.load(0.0005 + shocks[1:] - reversal * shocks[:-1], kind="returns")


def test_each_row_is_the_backtest_that_it_names():
    markets = {"djia": dw.load("djia"), "market": market(), "market (2)": market(1)}
    grid = {"window": "2:3", "alpha": [0.25], "lag": "0,1"}
    strategies = ["olmar:epsilon=5", "olmar-e", dw.CRP(), "up:samples=10"]
    table = sweep(strategies, list(markets.values()), grid, seeds=2, fees=[0, 0.001], start=11)
    assert len(table) == 3 * 2 * 2 * (2 + 1 + 1 + 2)
    assert (table.parameters, table.conditions) == (["window", "alpha_parameter"], ["dataset", "lag", "fee"])
    assert table["window"].iloc[:3].tolist() == [2, 3, pd.NA]
    for row in table.itertuples():
        result = dw.backtest(row.spec, markets[row.dataset], fee=row.fee, lag=row.lag, start=11)
        np.testing.assert_array_equal([getattr(row, name) for name in METRICS], result.summary())
    assert table.winners["settings"].tolist() == [5] * 12


@pytest.mark.parametrize(
    ("spec", "key", "text", "values"),
    [
        ("olmar", "window", "2:4", [2, 3, 4]),
        ("olmar", "window", " 10:30:10, 5 ,10", [10, 20, 30, 5]),
        ("olmar", "window", np.array([3.0, 4.0]), [3, 4]),
        ("olmar", "window", 7, [7]),
        ("olmar", "epsilon", "1.1:1.3:0.1", [1.1, 1.2, 1.3]),
        ("tco", "variant", "all", [1, 2]),
        ("crp", "cash", "all", [False, True]),
        ("crp", "rebalance", "1:2,5", [1, 2, 5]),
        (
            "mix",
            "of",
            "bah+crp,crp+(olmar:window=3,epsilon=2)",
            ["bah+crp", "crp+(olmar:window=3,epsilon=2.0)"],
        ),
    ],
)
def test_grids(spec, key, text, values):
    assert sweep(spec, market(), {key: text})[key].tolist() == values


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"grid": {"windw": 5}}, "Did you mean 'window'"),
        ({"grid": {"window": "five"}}, "whole number"),
        ({"grid": {"window": "2:3:0.5"}}, "whole number"),
        ({"grid": {"window": "9:2"}}, "LOW:HIGH"),
        ({"grid": {"window": "2:9:0"}}, "LOW:HIGH"),
        ({"grid": {"window": "2:inf"}}, "LOW:HIGH"),
        ({"grid": {"epsilon": "1.1:1.9"}}, "Give the step"),
        ({"grid": {"window": "all"}}, "no list of choices"),
        ({"grid": {"window": []}}, "empty"),
        ({"grid": {"window": "-1:0"}}, "at least 2"),
        ({"grid": {"window": "2:1e15"}}, "250,000"),
        ({"grid": {"window": range(10**15)}}, "250,000"),
        ({"grid": {"window": "2:1000", "epsilon": "2:1000"}}, "250,000"),
        ({"grid": {"fee": 0}, "fees": [0]}, "Keep one"),
        ({"grid": ["window=2"]}, "grid maps"),
        ({"fees": "0,2"}, "fee must be"),
        ({"seeds": 0}, "seeds must be"),
        ({"jobs": 0}, "jobs must be"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises(dw.InputError, match=words):
        sweep("olmar", market(), **options)


def test_failed_runs_are_recorded_and_the_others_finish(caplog):
    class Fragile(dw.Strategy):
        window: int = 2

        def init(self, assets):
            return dw.State(weights=np.ones(len(assets)))

        def step(self, state, period):
            state.weights[0] = 1 / (self.window - 1)

    table = sweep([Fragile(), "olmar"], market(), {"window": "1:2"})
    assert table["wealth"].isna().tolist() == [True, False, True, False]
    assert table["error"].iloc[0] == "ZeroDivisionError: division by zero"
    assert "window must be" in table["error"].iloc[2]
    assert "2 of 4 runs failed" in caplog.text
    assert table.winners["settings"].tolist() == [2]


@pytest.mark.parametrize(("fee", "lag"), [(0, 0), (0.001, 0), (0, 30)])
def test_walk_forward_agrees_with_separate_backtests(fee, lag):
    prices, specs = market(3), [f"olmar:window={window}" for window in (2, 3, 9, 20)]
    table = sweep([*specs, "bcrp"], prices, fee=fee, lag=lag, folds=3)
    growth = pd.DataFrame({spec: 1 + dw.backtest(spec, prices, fee=fee, lag=lag).returns for spec in specs})
    chosen = [growth.iloc[: start - lag].prod().idxmax() for start in (60, 120, 180)]
    switches = (chosen[0] != chosen[1]) + (chosen[1] != chosen[2])
    wealth = math.prod(growth[spec].iloc[60 * fold :][:60].prod() for fold, spec in enumerate(chosen, 1))
    winner, benchmark = table.winners.iloc[0], dw.backtest("bah", prices, fee=fee).wealth_path
    assert switches > 0 or not fee
    assert table.walk_forward["chosen"].tolist() == chosen
    assert table.walk_forward[["first", "last"]].to_numpy().tolist() == [[61, 120], [121, 180], [181, 240]]
    assert winner["walk_forward"] == pytest.approx(wealth * ((1 - fee) / (1 + fee)) ** switches)
    assert winner["walk_forward_buy_and_hold"] == pytest.approx(benchmark[240] / benchmark[60])
    assert (winner["winner"], winner["wealth"]) == (
        growth.prod().idxmax(),
        pytest.approx(growth.prod().max()),
    )


def test_a_choice_does_not_depend_on_later_prices():
    returns = np.random.default_rng(0).normal(0, 0.02, (1000, 5))
    before = sweep("olmar", returns, {"window": "2:20"}, kind="returns").walk_forward
    returns[before["first"][2] - 1 :] = np.random.default_rng(1).normal(
        0, 0.1, (1001 - before["first"][2], 5)
    )
    after = sweep("olmar", returns, {"window": "2:20"}, kind="returns").walk_forward
    assert after["chosen"][:3].tolist() == before["chosen"][:3].tolist()
    assert after["chosen"][3:].tolist() != before["chosen"][3:].tolist()


def test_seeds_are_averaged_and_rebalancing_is_a_choice():
    table = sweep("up:samples=3", market(), {"rebalance": [1, 5]}, seeds=4)
    typical = np.exp(np.log(table["wealth"]).groupby(table["rebalance"]).mean())
    (winner,) = table.winners.to_dict("records")
    assert winner["winner"] == f"up:samples=3 (rebalance {typical.idxmax()})"
    assert (winner["settings"], winner["wealth"]) == (2, pytest.approx(typical.max()))


def test_the_best_of_500_settings_is_significant_only_with_a_planted_edge():
    grid = {"window": "2:51", "epsilon": "1.001:1.01:0.001"}
    table = sweep("olmar", [*map(market, range(6)), market(reversal=0.5)], grid)
    winners = table.winners
    assert winners["settings"].tolist() == [500] * 7
    assert (winners["wealth"] > winners["buy_and_hold"]).sum() > 4
    assert winners["significant"].tolist() == [False] * 6 + [True]
    assert (winners["deflated_sharpe"][:6] < 0.95).all()
    assert winners["walk_forward_p"].iloc[-1] < 0.05
    assert ["unlikely to be luck" in text for text in table.verdict.split("\n\n")] == [False] * 6 + [True]


@pytest.mark.parametrize(
    ("specs", "prices", "words"),
    [
        ("olmar", {"A": [100, 90]}, "too short to walk forward"),
        ("olmar", {"A": [10] * 50, "B": [10] * 50}, "turned 1 into 1"),
        (["crp:weights=A:1", "crp"], {"A": [10] * 40 + [0], "B": [10, 11] * 20 + [9]}, "the best was crp,"),
        (["olmar", "crp"], {"A": [10, 11] * 20 + [0]}, "at 0 against 0"),
        ("best", {"A": [100, 90]}, "No strategy that could be traded"),
    ],
)
def test_odd_markets_get_a_verdict(specs, prices, words):
    table = sweep(specs, pd.DataFrame(prices))
    assert words in table.verdict
    assert not table.winners["significant"].any()


def test_the_verdict_follows_from_the_figures():
    table = sweep("olmar", "djia", {"window": "2:30"}, fees=[3 * 0.0001, 0.01])
    cheap, dear = table.verdict.split("\n\n")
    assert cheap.startswith("On djia, fee 3 bps: ")
    assert f"That lead could be luck (p = {table.winners['walk_forward_p'][0]:.2f})." in cheap
    assert "overfitting" in cheap
    assert not any(word in dear for word in ("luck", "overfitting", "seeds"))  # every setting lost
    assert "mean over the seeds" in sweep("up:samples=3", market(), seeds=2).verdict


def test_the_verdict_names_every_swept_value_and_reruns_the_winner():
    verdict = sweep("olmar", "djia", {"window": "4:6", "epsilon": [10]}).verdict
    assert "the best was olmar:window=5,epsilon=10.0," in verdict  # both are defaults
    assert f"one close later, it ends at {dw.backtest('olmar', 'djia', lag=1).wealth:.3g} " in verdict
    volatility = dw.backtest("crp", "djia", volatility=0.1).figures["volatility"]
    assert f"Its volatility was {volatility:.1%}" in sweep("crp", "djia", volatility=0.1).verdict


def test_the_command_marks_hindsight_and_shows_each_fee(cli, tmp_path):
    arguments = ("-s", "best", "-s", "olmar", "--grid", "window=2:30", "--fees", "0,0.01", "--no-store")
    outcome = cli("sweep", "djia", *arguments, "--out", tmp_path / "runs.csv")
    assert ["100", "bps", "best", "(hindsight)"] in [line.split()[:4] for line in outcome.out.splitlines()]
    rows = pd.read_csv(tmp_path / "runs.csv")
    assert rows["strategy"][rows["hindsight"]].tolist() == ["best", "best"]


def test_the_command_writes_a_row_a_run(cli, tmp_path):
    arguments = ("sweep", "djia", "-s", "olmar", "--grid", "window=2:6", "--grid", "epsilon=5,10")
    first = cli(*arguments, "--fee", "0.001", "--out", tmp_path / "runs.csv", "--store", tmp_path)
    rows = pd.read_csv(tmp_path / "runs.csv").set_index(["window", "epsilon"])
    assert len(rows) == 10
    assert rows.loc[(5, 10), "wealth"] == pytest.approx(dw.backtest("olmar", "djia", fee=0.001).wealth)
    assert "from past data alone" in first.out
    again = cli(*arguments, "-s", "crp", "--fees", "0,0.001", "--store", tmp_path, "--json").json()
    assert (again["resumed"], len(again["runs"]), len(again["winners"])) == (10, 22, 2)
    assert again["runs"][10]["window"] is None


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-s", "olmar", "--grid", "window"], "window=2:30"),
        (["-s", "olmar", "--grid", "window=2", "--grid", "window=3"], "each name once"),
        (["-s", "olmar", "--out", "missing/runs.csv"], "no folder"),
        (["-s", "olmar", "--out", "prices.csv"], "already read"),
        (["-s", "olmar", "--store", "prices.csv"], "is a file"),
        (["-s", "crp:weights=Z:1"], "No run finished"),
    ],
)
def test_the_command_refuses_bad_input(cli, tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prices.csv").write_text("date,A,B\n2024-01-02,10,20\n2024-01-03,11,19\n")
    outcome = cli("sweep", "prices.csv", *arguments, *["--no-store"] * ("--store" not in arguments))
    assert (outcome.status, outcome.out) == (2, "")
    assert words in outcome.err
