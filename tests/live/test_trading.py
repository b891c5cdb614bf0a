"""Every option of a backtest works live."""

import json

import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise.errors import StateError
from driftwise.live import store

pytestmark = pytest.mark.usefixtures("any_age")

OWN = """
import numpy as np, driftwise as dw
open(__file__ + ".ran", "w").close()

class Scored(dw.Strategy):
    def init(self, assets): return dw.State(weights=np.ones(len(assets)))
    def step(self, state, period): state.weights = np.exp(period.fields["score"])

def calmest(returns): return 1 / returns.std()
"""


@pytest.fixture
def bars(prices):
    random = np.random.default_rng(1)
    opens = prices.shift().bfill() * np.exp(random.normal(0, 0.005, prices.shape))
    volumes = 0 * prices + random.integers(10_000, 50_000, prices.shape)
    return pd.concat({"Open": opens, "Close": prices, "Volume": volumes}, axis=1)


@pytest.mark.parametrize(
    ("spec", "rules"),
    [
        ("olmar", {"fill": "open", "impact": 1.0, "capital": 1e6, "fee": 0.001}),
        ("olmar", {"fill": "open", "lag": 1, "limits": "x=0.5,D=0.1:0.4", "groups": "A=x,B=x", "cash": True}),
        ("olmar", {"volatility": 0.1}),
        ("crp:weights=A:1.5+B:-0.8+C:0.6", {"short": True, "leverage": 2.5, "borrow": 0.02, "fee": 0.001}),
    ],
)
def test_weights_and_orders_follow_the_backtest(spec, rules, bars, folder, assert_is_backtest):
    account, whole = dw.LiveAccount.init(folder, spec, bars[:50], **rules), dw.backtest(spec, bars, **rules)
    for stop in range(51, 58):
        early = bars[stop - 4 : stop].copy()
        early.iloc[-1, -4:] /= 2  # half of the day's volume is yet to come
        account.update(early)
        assert_is_backtest(account.update(bars[stop - 4 : stop]), spec, bars[:stop], **rules)
        orders = account.orders(dict.fromkeys("ABCD", 2500), fractional=True)
        np.testing.assert_allclose(orders.weights, whole.weights.iloc[stop - 1], atol=1e-9)
        table = orders.table.set_index("asset")
        bought = (table.value * np.where(table.side == "buy", 1, -1)).reindex(list("ABCD"), fill_value=0)
        after = (2500 * bars["Close"].iloc[stop - 1] + bought) / (orders.value - table.fee.sum())
        np.testing.assert_allclose(after, orders.weights[:4], atol=1e-7)


def test_orders_pay_the_impact_of_their_own_size(bars, folder):
    account = dw.LiveAccount.init(folder, "crp:weights=A:1", bars, impact=1.0, capital=1e3)
    (order,) = account.orders(cash=1e6).table.itertuples()
    volatility = np.sqrt((bars["Close", "A"].pct_change() ** 2).mean())
    traded = (bars["Close", "A"] * bars["Volume", "A"])[-20:].mean()
    assert order.fee == pytest.approx(volatility * order.value**1.5 / np.sqrt(traded), rel=1e-3)
    assert 0 <= order.cash < 2 * order.price
    with pytest.raises(dw.InputError, match="lacks volume"):
        account.update(bars["Close"])


def test_own_code_runs_only_when_it_is_given(prices, folder, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(OWN)
    scores = np.sin(prices)
    for stop, command in ((40, ["init", "--signals", "score.csv"]), (50, ["update"])):
        prices[:stop].to_csv("prices.csv")
        scores[:stop].to_csv("score.csv")
        shown = cli(
            "live", command[0], folder, "prices.csv", *command[1:], "-s", "mine.py:Scored", "--json"
        ).json()
        expected = dw.backtest("mine.py:Scored", "prices.csv", signals=["score.csv"]).next_weights
        assert shown["weights"] == expected.to_dict()
    assert "with -s" in cli("live", "orders", folder, "--cash", 1e4).err
    assert cli("live", "orders", folder, "--cash", 1e4, "-s", "mine.py:Scored").status == 0

    (tmp_path / "other.py").write_text(OWN)
    for name, parameters in (
        ("refit", {"estimator": "other.py:calmest"}),
        ("mix", {"of": "bah+other.py:Scored"}),
    ):
        with store.transaction(folder, "write") as file:
            head = json.loads(file.get("head", 0)) | {
                "strategy": {"name": name, "own": False, "parameters": parameters}
            }
            file.put("head", [(0, json.dumps(head).encode())])
        assert cli("live", "update", folder, "prices.csv").status == 2
    assert not (tmp_path / "other.py.ran").exists()


def test_refit_is_given_again(prices, folder, tmp_path, assert_is_backtest):
    (tmp_path / "mine.py").write_text(OWN)
    spec = f"refit:estimator={tmp_path}/mine.py:calmest,window=10,every=3"
    dw.LiveAccount.init(folder, spec, prices[:40])
    with pytest.raises(StateError, match="Give it again"):
        dw.LiveAccount(folder).update(prices)
    for stop in (41, 45, 60):
        assert_is_backtest(dw.LiveAccount(folder, spec).update(prices[35:stop]), spec, prices[:stop])


@pytest.mark.parametrize("from_file", [True, False])
def test_targets_gain_rows(from_file, prices, folder, tmp_path, monkeypatch, assert_is_backtest):
    weights = pd.DataFrame({"A": [0.5, 0.2, 0], "B": [0.5, 0.3, 0]}, prices.index[[30, 41, 44]])

    def known(rows):
        weights[:rows].to_csv(tmp_path / "weights.csv")
        return dw.LiveAccount(folder, None if from_file else dw.Targets(weights[:rows]))

    weights[:1].to_csv(tmp_path / "weights.csv")
    monkeypatch.chdir(tmp_path)
    dw.LiveAccount.init(
        folder, "targets:file=weights.csv" if from_file else dw.Targets(weights[:1]), prices[:40]
    )
    monkeypatch.chdir(folder)
    account = known(1)
    account.orders(cash=1e6)
    account.fill()
    account.update(prices[35:42])
    assert "next gives weights" in account.orders().reason
    account = known(2)  # the row comes after the day's update
    assert account.orders().weights[:2].tolist() == pytest.approx([0.2, 0.3])
    account.fill()
    account = known(3)
    assert_is_backtest(account.update(prices[35:48]), dw.Targets(weights), prices[:48])
    account.orders()  # three closes late
    account.fill()
    assert account.performance().shares.empty


@pytest.mark.parametrize("lag", [0, 1])
@pytest.mark.parametrize("updating", [False, True])
@pytest.mark.parametrize(
    ("row", "wanted"), [(42, [0.1, 0.9]), (42, [0, 0]), (30, [0.9, 0.1]), (30, [0.5, 0.5])]
)
def test_targets_that_come_late_or_are_edited_are_traded(row, wanted, updating, lag, prices, folder):
    weights = pd.DataFrame({"A": 0.5, "B": 0.5}, prices.index[[30]])
    account = dw.LiveAccount.init(folder, dw.Targets(weights), prices[:40], lag=lag)
    account.orders(cash=1e6)
    account.fill()
    account.update(prices[35:46])
    assert account.orders().table.empty

    weights.loc[prices.index[row]] = wanted
    weights.loc[prices.index[55]] = 0.2  # a row to come changes nothing yet
    account = dw.LiveAccount(folder, dw.Targets(weights))
    if updating:
        account.update(prices[40:49])
    orders = account.orders()
    assert orders.table.empty == (wanted == [0.5, 0.5])
    model = dw.backtest(dw.Targets(weights), prices[: 49 if updating else 46], lag=lag)
    assert orders.weights.tolist() == pytest.approx(model.next_weights.tolist(), abs=1e-3)
    account.fill()
    account.update(prices[40:50])
    assert account.orders().table.empty
    assert account.decision.backtest_wealth == pytest.approx(
        dw.backtest(dw.Targets(weights), prices[:50], lag=lag).wealth
    )
