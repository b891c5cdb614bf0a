"""Positions, deposits, and the real return beside the model's."""

import numpy as np
import pandas as pd
import pytest

import driftwise as dw

pytestmark = pytest.mark.usefixtures("any_age")

PRICES = pd.DataFrame(
    {"A": [100.0, 100, 100, 110, 110, 121], "B": 50.0}, pd.bdate_range("2024-01-01", periods=6)
)


def listed(orders):
    return orders.table[["asset", "side", "shares"]].to_numpy().tolist()


@pytest.fixture
def monthly(folder):
    """It has bought 50 A and 100 B."""
    account = dw.LiveAccount.init(folder, "crp", PRICES[:2], rebalance="monthly")
    account.deposit(10_000)
    account.orders()
    account.fill()
    account.update(PRICES[:3])
    return account


def test_wealth_counts_from_the_day_that_the_account_opened(prices, folder):
    account, path = (
        dw.LiveAccount.init(folder, "olmar", prices[:40]),
        dw.backtest("olmar", prices).wealth_path,
    )
    assert (account.decision.wealth, account.decision.since) == (1, prices.index[39])
    for replay in (False, True):
        assert account.update(prices, replay=replay).wealth == pytest.approx(
            path.iloc[-1] / path[prices.index[39]]
        )


@pytest.mark.parametrize("holdings", [None, {"A": 50, "B": 100, "CASH": 400}])
def test_a_deposit_is_invested_at_once_and_is_no_return(holdings, monthly):
    assert monthly.orders().table.empty
    if not holdings:
        monthly.deposit(400)
    for _ in range(2):
        assert listed(monthly.orders(holdings)) == [["A", "buy", 2], ["B", "buy", 4]]
    monthly.fill()
    assert "have been filled" in monthly.orders().reason
    assert monthly.performance().returns == {"real": 0, "model": 0}


@pytest.mark.parametrize("holdings", [None, {"A": 50, "B": 100}])
def test_a_withdrawal_is_raised(holdings, monthly):
    monthly.withdraw(1030)
    orders = monthly.orders(holdings)
    assert listed(orders) == [["A", "sell", 6], ["B", "sell", 10]]
    assert orders.cash == 70
    for cash in (1100, 70):  # before the money leaves the broker, and after
        assert monthly.orders({"A": 44, "B": 90, "CASH": cash}).table.empty
        assert monthly.performance().value == 8970
    assert monthly.performance().returns["real"] == 0
    with pytest.raises(dw.InputError, match="cannot be withdrawn"):
        monthly.withdraw(9000)


def test_rebalancing_now_overrides_the_calendar(monthly):
    monthly.update(PRICES)
    assert monthly.orders().table.empty
    assert listed(monthly.orders(now=True)) == [["A", "sell", 4], ["B", "buy", 9]]


@pytest.mark.parametrize(
    ("spec", "rules"), [("bah", {}), ("crp", {"rebalance": "monthly"}), ("crp", {"band": 0.6})]
)
def test_one_share_does_not_suppress_a_first_purchase(spec, rules, folder):
    account = dw.LiveAccount.init(folder, spec, PRICES[:2], **rules)
    assert listed(account.orders({"A": 1}, cash=9900)) == [["B", "buy", 100], ["A", "buy", 49]]
    account.update(PRICES[:3])
    assert listed(account.orders({"A": 50, "B": 10}, cash=4500)) == [["B", "buy", 90]]


def test_orders_wait_for_word_of_the_last_ones(monthly):
    monthly.deposit(1000)
    monthly.orders()
    monthly.update(PRICES[:4])
    with pytest.raises(dw.InputError, match="whether those of 2024-01-03 were filled"):
        monthly.orders()
    monthly.fill([])
    assert len(monthly.orders().table) == 2


def test_a_change_is_not_traded_twice_at_one_close(prices, folder):
    account = dw.LiveAccount.init(folder, "tco:eta=3", prices)
    assert len(account.orders(dict.fromkeys("ABCD", 1000)).table)
    account.fill()
    assert account.orders().table.empty


def test_a_file_of_fills_counts_once_and_may_grow(monthly, tmp_path):
    file, text = tmp_path / "fills.csv", "Trade Date,Action,Symbol,Qty,Price,Commission\n"
    text += "2024-01-03,Sell,A,5,$101.00,-1\n" * 2
    for more, count in (("", 2), ("", 0), ("2024-01-03,YOU BOUGHT,b,10,50,\n", 1)):
        file.write_text(text + more)
        assert len(monthly.fill(file)) == count
    real = monthly.performance()
    assert (real.shares.to_dict(), real.cash) == ({"A": 40, "B": 110}, 508)
    for line, message in (
        ("Sell,A,99,100", "sell more A"),
        ("Buy,A,1,10", "cannot have filled"),
        ("Hold,A,1,99", "neither"),
    ):
        file.write_text(f"side,asset,shares,price\n{line}\n")
        with pytest.raises(dw.InputError, match=message):
            monthly.fill(file)
    assert monthly.performance().cash == 508


@pytest.mark.parametrize("later", [[], [("B", 3)]])
def test_fills_that_holdings_have_shown_count_once(later, monthly, tmp_path):
    monthly.orders({"A": 45, "B": 100, "CASH": 500})
    monthly.orders({"A": 44, "B": 110, "CASH": 100})
    rows = [("A", -2), ("A", -3), ("A", -1), ("B", 10), *later]
    fills = pd.DataFrame(rows, columns=["asset", "shares"]).assign(
        price=lambda t: t.asset.map(PRICES.iloc[0])
    )
    fills.to_csv(tmp_path / "fills.csv", index=False)
    assert len(monthly.fill(tmp_path / "fills.csv")) == len(later)
    assert monthly.performance().shares.to_dict() == {"A": 44, "B": 113 if later else 110}


def test_a_fill_of_the_open_order_is_new_though_holdings_showed_its_like(monthly):
    assert listed(monthly.orders({"A": 60, "B": 160, "CASH": 0}, now=True)) == [
        ["B", "sell", 20],
        ["A", "buy", 10],
    ]
    monthly.fill(pd.DataFrame({"asset": ["A", "B"], "shares": [10, -20], "price": [100, 50]}))
    assert monthly.performance().shares.to_dict() == {"A": 70, "B": 140}


def test_the_gap_to_the_model_is_split(folder, tmp_path, cli):
    account = dw.LiveAccount.init(folder, "crp", PRICES[:2], rebalance="monthly", benchmark="A")
    assert account.performance() is None
    assert cli("live", "deposit", folder, 10_000).status == 0
    assert "worth 10,000.00" in cli("live", "orders", folder).out
    (tmp_path / "fills.csv").write_text("asset,shares,price,fee\nA,49,101,7\nB,100,50,3\n")
    assert cli("live", "fill", folder, tmp_path / "fills.csv").status == 0
    account.update(PRICES)
    account.deposit(5, income=True)
    account.deposit(50_000)
    shown = cli("live", "show", folder, "--json", "--report", tmp_path / "page.html").json()["performance"]
    assert shown["returns"] == pytest.approx({"real": 0.0975, "model": 0.105, "benchmark": 0.21})
    one_share_less, dividend = -21, 5
    parts = np.array([-10, -49, one_share_less + dividend]) / 10_000
    assert [shown[part] for part in ("costs", "timing", "rest")] == pytest.approx(parts)
    assert "it has made +9.75%, the model +10.50%" in (tmp_path / "page.html").read_text()
    assert "+9.75%" in cli("live", "show", folder, "--journal").out


@pytest.mark.parametrize("lag", [0, 1])
def test_holdings_that_follow_the_orders_earn_the_models_return(lag, prices, folder):
    account = dw.LiveAccount.init(folder, "eg", prices[:30], fee=0.001, lag=lag)
    holdings = (1e6 * account.weights / prices.iloc[29]).to_dict() | {"CASH": 0.0}
    for stop in range(30, 45):
        account.update(prices[:stop])
        for order in account.orders(holdings, fractional=True).table.itertuples():
            shares = order.shares if order.side == "buy" else -order.shares
            holdings[order.asset] += shares
            holdings["CASH"] -= shares * prices[order.asset].iloc[stop - 1 + lag] + order.fee
    real = account.performance()
    assert abs(real.returns["model"]) > 0.005
    assert real.returns["real"] == pytest.approx(real.returns["model"], abs=1e-3 if lag else 1e-5)
    assert abs(real.timing) < 1e-9
