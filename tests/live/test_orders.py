import csv

import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise.engine.rules import Rules
from driftwise.live.sizing import FRACTIONS, size_orders

pytestmark = pytest.mark.usefixtures("any_age")

FLAT = pd.DataFrame({"A": [100.0, 100.0], "B": [50.0, 50.0]}, pd.bdate_range("2024-01-01", periods=2))


def listed(orders):
    return orders.table[["asset", "side", "shares"]].to_numpy().tolist()


def test_a_first_purchase_spends_exactly_the_cash(folder):
    orders = dw.LiveAccount.init(folder, "crp", FLAT).orders(cash=1000)
    assert listed(orders) == [["A", "buy", 5], ["B", "buy", 10]]
    assert orders.cash == 0


def test_a_switch_sells_first_and_pays_both_fees(folder):
    account = dw.LiveAccount.init(folder, "crp:weights=A:1", FLAT, fee=0.001)
    orders = account.orders({"B": 2000}, fractional=True)
    assert orders.table.side.tolist() == ["sell", "buy"]
    assert orders.table.value[1] == pytest.approx(100_000 * 0.999 / 1.001, abs=1e-4)
    whole = account.orders({"B": 2000})
    assert listed(whole) == [["B", "sell", 2000], ["A", "buy", 998]]
    assert whole.cash == pytest.approx(0.2)
    assert whole.table.fee.tolist() == pytest.approx([100, 99.8])


def test_the_minimum_and_given_prices(folder):
    account = dw.LiveAccount.init(folder, "crp", FLAT)
    assert listed(account.orders({"A": 11, "B": 18})) == [["A", "sell", 1], ["B", "buy", 2]]
    assert account.orders({"A": 11, "B": 18}, min_order=101).table.empty
    priced = account.orders({}, cash=1000, prices={"a": 120, "Z": 1})
    assert listed(priced) == [["B", "buy", 10], ["A", "buy", 4]]


def test_cash_alone_does_not_wipe_out_recorded_shares(folder):
    account = dw.LiveAccount.init(folder, "crp", FLAT)
    account.orders({"A": 10, "B": 20})
    with pytest.raises(dw.InputError, match="still own the recorded shares"):
        account.orders(cash=1000)
    assert account.performance().shares.to_dict() == {"A": 10, "B": 20}
    account.deposit(1000)
    assert listed(account.orders()) == [["A", "buy", 5], ["B", "buy", 10]]


@pytest.mark.parametrize("lots", [1, FRACTIONS])
@pytest.mark.parametrize("short", [False, True])
def test_random_orders_keep_every_promise(short, lots):
    random = np.random.default_rng(0)
    for _ in range(400):
        size = random.integers(1, 8)
        shares = random.integers(-20 * short, 50, size) * random.choice([0, 1, 0.37], size)
        prices, fees = np.round(np.exp(random.uniform(-2, 7, size)), 2), random.choice([0, 0.01], size)
        weights = random.dirichlet(np.ones(size)) * random.choice([0, 1, 1, -1 if short else 1], size)
        weights *= random.choice([1, 2]) if short else 1
        cash = (
            random.choice([0, 10.0, 1e5, -0.3 * abs(shares @ prices)]) + 3 * np.maximum(-shares, 0) @ prices
        )
        least, after, left = random.choice([0, 0, 200.0]), shares.copy(), cash
        costs = Rules().costs_of(range(size))._replace(fees=fees)
        trades = size_orders(shares, prices, weights, np.ones(size, bool), costs, cash, lots, least)
        for at, count, fee, reported in trades:
            after[at] += count
            left -= (count + abs(count) * fees[at]) * prices[at]
            assert fee == pytest.approx(abs(count) * fees[at] * prices[at])
            assert reported == pytest.approx(left, abs=1e-6)
            assert count < 0 or reported >= 0 or weights.sum() > 1 + 1e-9
            assert abs(count) * prices[at] >= least - 1e-9
            assert lots > 1 or count == int(count)
        assert len({each.position for each in trades}) == len(trades)
        assert (after[(weights >= 0) & (shares >= 0)] >= 0).all()
        assert [each.shares > 0 for each in trades] == sorted(each.shares > 0 for each in trades)
        if least == 0 and cash + shares @ prices > 0:
            error = np.abs(after * prices - weights * (left + after @ prices))
            assert error.max() <= 2 * prices.sum() / lots


@pytest.mark.parametrize("spec", dw.strategy_names())
def test_the_backtests_own_holdings_give_its_weights(spec, gappy, folder):
    rules = {"fee": 0.002, "interest": 0.03}
    account = dw.LiveAccount.init(folder, spec, gappy[:31], **rules)
    values = dw.backtest(spec, gappy[:32], **rules).holdings.iloc[-1] * 1e6
    orders = account.orders(values[:-1] / gappy[:31].ffill().iloc[-1], cash=values["CASH"], fractional=True)
    np.testing.assert_allclose(orders.weights, account.weights, atol=1e-9)
    assert "B" not in set(orders.table.asset)  # halted


def test_fee_aware_strategies_decide_from_actual_holdings(prices, tmp_path, assert_is_backtest):
    for number, spec in enumerate(["bah", "tco"]):
        account = dw.LiveAccount.init(tmp_path / str(number), spec, prices[:40], fee=0.2)
        for shares in ({"A": 90, "B": 10}, {"C": 5, "D": 70}):
            assert account.orders(shares, fractional=True).table.empty
        assert_is_backtest(account.update(prices), spec, prices, fee=0.2)


def test_the_rules_apply_to_actual_holdings(prices, tmp_path):
    banded = dw.LiveAccount.init(tmp_path / "banded", "crp", FLAT, band=0.1)
    assert banded.orders({"A": 55, "B": 90}).table.empty
    assert listed(banded.orders({"A": 70, "B": 60})) == [["A", "sell", 20], ["B", "buy", 40]]
    monthly = dw.LiveAccount.init(tmp_path / "monthly", "crp", FLAT, rebalance="monthly")
    assert monthly.orders({"A": 70}, cash=500).table.empty
    assert len(monthly.orders({"CASH": 1000}).table) == 2
    with_cash = dw.LiveAccount.init(tmp_path / "cash", "crp", FLAT, cash=True)
    assert with_cash.orders({"A": 1, "cash": 2900}).cash == 1000


def test_a_delisted_asset_is_sold_only_at_a_given_price(gappy, folder, caplog):
    account = dw.LiveAccount.init(folder, "crp", gappy[:46])
    assert "C" not in set(account.orders({"A": 100, "C": 7}).table.asset)
    assert "C is not listed" in caplog.text
    assert ["C", "sell", 7] in listed(account.orders({"A": 100, "C": 7}, prices={"C": 80}))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"holdings": {"AA": 1}}, "Unknown asset 'AA'"),
        ({"holdings": {"A": -1}}, "holding of A must be"),
        ({"holdings": {"A": np.nan}}, "holding of A must be"),
        ({"holdings": {"CASH": 1}, "cash": 2}, "given twice"),
        ({"holdings": [1, 2]}, "must be a file"),
        ({"cash": np.inf}, "cash must be"),
        ({"cash": 1, "prices": {"A": 0}}, "price of A must be"),
        ({"cash": 1, "min_order": np.nan}, "min_order must be"),
        ({"cash": 1000, "prices": {"A": 20}}, "0.2 times the data's last closes"),
        ({}, "nothing to invest"),
    ],
)
def test_bad_holdings_are_refused(given, message, folder):
    with pytest.raises(dw.InputError, match=message):
        dw.LiveAccount.init(folder, "crp", FLAT).orders(**given)


def test_returns_are_never_taken_for_prices(folder):
    account = dw.LiveAccount.init(folder, "crp", FLAT / 1e4, kind="returns")
    with pytest.raises(dw.InputError, match="Give the price of A"):
        account.orders(cash=1000)


def test_the_commands(prices, folder, tmp_path, cli):
    prices = prices.rename(columns={"A": "=1+1"}).round(2)
    history, latest, holdings, out = (tmp_path / f"{name}.csv" for name in ("a", "b", "c", "d"))
    prices[:40].to_csv(history, date_format="%d/%m/%Y")
    prices[39:].to_csv(latest, date_format="%d/%m/%Y")
    options = ("-s", "olmar", "--fee", 0.001, "--date-order", "dmy")
    first = cli("live", "init", folder, history, *options, "--json").json()
    assert first["weights"] == dw.backtest("olmar", prices[:40], fee=0.001).next_weights.to_dict()
    second = cli("live", "update", folder, latest, "--json").json()
    assert second["weights"] == dw.backtest("olmar", prices, fee=0.001).next_weights.to_dict()
    assert (second["close"], second["new_periods"]) == ("2024-03-22", 20)
    assert "no new rows" in cli("live", "update", folder, latest).err

    holdings.write_text(
        "My depot\n\nTicker;Quantity;Price\n=1+1;100;92,5\nb;3;\nCash;1.000,50;\nTotal;103;\n"
    )
    for _ in range(2):
        planned = cli("live", "orders", folder, holdings, "--out", out, "--json").json()
    with out.open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["shares"]) for row in rows] == [order["shares"] for order in planned["orders"]]
    assert {row["asset"]: row["price"] for row in rows}["'=1+1"] == "94.79"
    assert "=1+1" in cli("live", "orders", folder, holdings).out
    assert "overwrite" in cli("live", "orders", folder, holdings, "--out", holdings).err

    shown = cli("live", "show", folder, "--journal", "--json").json()
    assert shown["weights"] == second["weights"]
    assert [entry["action"] for entry in shown["journal"]] == ["init", "update", "holdings", "orders"]
    assert "2024-03-22" in cli("live", "show", folder, "--journal").out
    assert cli("live", "init", folder, history, *options).status == 2
    assert "no account" in cli("live", "update", tmp_path / "other", latest).err


@pytest.mark.parametrize(
    "text",
    [
        "A,10\nB,5\ncash,1000",
        "asset,shares,price\nA,10,\nB,5\nCASH,1000\n",
        "Symbol, Number of shares\na, 10\n# bought on Friday\nb, 5\nCash, $1000\n",
    ],
)
def test_holdings_as_people_type_them(text, prices, folder):
    account, file = dw.LiveAccount.init(folder, "crp", prices), folder / "holdings.csv"
    file.write_text(text)
    assert listed(account.orders(file)) == listed(account.orders({"A": 10, "B": 5}, cash=1000))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("B 5", "row 4.*Unknown asset 'B 5'"),
        ("BRK-B", "row 4.*holding of BRK-B"),
        ("cash: $1000", "row 4.*Unknown asset"),
        ("CASH,12,500", "row CASH has a price of 500"),
    ],
)
def test_a_mistyped_holding_is_never_skipped(line, message, prices, folder):
    account, file = (
        dw.LiveAccount.init(folder, "crp", prices.rename(columns={"D": "BRK-B"})),
        folder / "h.csv",
    )
    file.write_text(f"asset,shares,price\nA,10,\nC,1,\n{line}\n")
    with pytest.raises(dw.InputError, match=message):
        account.orders(file)


def test_a_mistyped_price_is_held(prices, folder):
    account, typed = dw.LiveAccount.init(folder, "crp", prices), prices.iloc[-1] * [10, 1, 1.1, 1]
    with pytest.raises(dw.OrdersHeld) as held:
        account.orders({"A": 10}, prices=typed)
    assert [question.asset for question in held.value.questions] == ["A"]
    account.answer("A=real")
    assert account.orders({"A": 10}, prices=typed).value == 10 * typed["A"]


@pytest.mark.parametrize("options", [{}, {"correct": True}])
def test_a_split_on_a_morning_without_new_rows_reprices_the_orders(options, folder):
    prices = pd.DataFrame({"A": 400.0, "B": 100.0}, pd.bdate_range("2024-01-01", periods=3))
    account = dw.LiveAccount.init(folder, "crp", prices)
    for _ in range(2):
        account.update(prices / [4, 1], **options)
    assert account.journal().action.tolist() == ["init", "prices"]
    assert account.orders({"A": 40, "B": 40}).table.empty


def test_an_export_that_lost_a_row_holds_the_orders(folder):
    flat = FLAT.reindex(pd.bdate_range("2024-01-01", periods=4)).ffill()
    account = dw.LiveAccount.init(folder, "crp", flat[:2], rebalance="monthly")
    assert account.orders({"A": 10, "B": 20}).table.empty
    account.update(flat[:3])
    with pytest.raises(dw.OrdersHeld, match="lack B, and the money for it"):
        account.orders({"A": 10})
    assert account.orders({"A": 10, "B": 20}).table.empty
    account.update(flat)
    with pytest.raises(dw.OrdersHeld):
        account.orders({"A": 10})
    account.answer("B=real")
    assert listed(account.orders({"A": 10})) == [["A", "sell", 5], ["B", "buy", 10]]


def test_an_export_that_lost_its_cash_holds_the_orders(folder):
    flat = FLAT.reindex(pd.bdate_range("2024-01-01", periods=3)).ffill()
    account = dw.LiveAccount.init(folder, "crp", flat[:2], cash=True)
    assert account.orders({"A": 10, "B": 20, "CASH": 1000}).table.empty
    account.update(flat)
    with pytest.raises(dw.OrdersHeld, match="lack CASH"):
        account.orders({"A": 10, "B": 20})
    account.answer("CASH=real")
    assert account.orders({"A": 10, "B": 20}).value == 2000


def test_a_position_that_was_sold_needs_no_answer(folder):
    flat = FLAT.reindex(pd.bdate_range("2024-01-01", periods=3)).ffill()
    account = dw.LiveAccount.init(folder, "crp", flat[:2])
    account.orders({"A": 10, "B": 20})
    account.update(flat)
    assert listed(account.orders({"A": 10}, cash=990)) == [["B", "buy", 19]]
