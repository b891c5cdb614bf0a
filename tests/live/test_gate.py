"""Inputs that once gave wrong orders. The account holds 1,000 shares each of A, B, C and D, all near 100."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise.live import store

HELD = dict.fromkeys("ABCD", 1000)


@pytest.fixture
def calm():
    """From 2024-01-01. Row 44 is the first close of March."""
    noise = np.random.default_rng(0).normal(0, 0.01, (60, 4))
    return pd.DataFrame(100 * np.exp(noise), pd.bdate_range("2024-01-01", periods=60), list("ABCD")).round(2)


@pytest.fixture
def account(calm, folder):
    return dw.LiveAccount.init(folder, "crp", calm[:40])


def orders(account, holdings=HELD, **options):
    return account.orders(holdings, as_of=account.decision.close, **options)


def changes(listed):
    table = listed.table
    return dict(zip(table.asset, table.shares * np.where(table.side == "buy", 1, -1), strict=True))


def largest(listed):
    return max(listed.table.value, default=0)


def assert_held(account, data, topic, asset):
    for call in (lambda: account.update(data), lambda: orders(account)):
        with pytest.raises(dw.OrdersHeld) as held:
            call()
        assert [(each.topic, each.asset) for each in held.value.questions] == [(topic, asset)]
    return str(held.value)


def with_price(frame, row, price):
    frame = frame.copy()
    frame.iloc[row, 0] = price
    return frame


@pytest.mark.parametrize("tick", [10, 60, 0, 1000])
@pytest.mark.parametrize("answer", ["bad", "true", "real", "vendor"])
def test_a_bad_tick_is_held_until_confirmed_or_corrected(tick, answer, account, calm, assert_is_backtest):
    ticked = with_price(calm, 40, tick)
    assert "A=bad" in assert_held(account, ticked[30:41], "move", "A")
    assert_held(account, calm[30:40], "move", "A")  # yesterday's file settles nothing
    if answer == "vendor":
        decision, truth = account.update(calm[30:41]), calm
    else:
        decision = account.answer({"A": calm.iloc[40, 0] if answer == "true" else answer})
        truth = {"bad": with_price(calm, 40, np.nan), "true": calm, "real": ticked}[answer]
        assert account.journal().action.tolist() == ["init", "held", "answer", "update"]
    assert_is_backtest(decision, "crp", truth[:41])
    assert (largest(orders(account)) > 20_000) == (answer == "real" and tick > 0)
    for stop in range(42, 48) if answer in ("bad", "true") else ():  # the window rolls past the tick
        assert_is_backtest(account.update(ticked[stop - 5 : stop]), "crp", truth[:stop])


@pytest.mark.parametrize("start", [20, 39, 40])
@pytest.mark.parametrize("tick", [10, 95])
def test_a_tick_that_the_vendor_corrects_leaves_no_trace(tick, start, account, calm, assert_is_backtest):
    for stop in (41, 42):
        try:
            account.update(with_price(calm, 40, tick)[30:stop])
        except dw.OrdersHeld:
            account.answer("A=real")
    assert_is_backtest(account.update(calm[start:43]), "crp", calm[:43], exact=start < 40)
    assert largest(orders(account)) < 5000


@pytest.mark.parametrize("start", [30, 39, 40])
@pytest.mark.parametrize("stop", [41, 42, 50])
def test_the_final_bar_replaces_a_partial_one(start, stop, calm, folder, assert_is_backtest):
    early = calm[:41].copy()
    early.iloc[-1] *= [1.01, 0.99, 1.0, 1.000001]
    account = dw.LiveAccount.init(folder, "olmar", early, fee=0.001)
    if stop - start > 1:
        assert_is_backtest(
            account.update(calm[start:stop]), "olmar", calm[:stop], exact=start < 40, fee=0.001
        )


def test_a_tick_at_the_end_of_the_history_is_held(calm, folder, assert_is_backtest):
    account = dw.LiveAccount.init(folder, "crp", with_price(calm, 39, 10)[:40])
    assert_held(account, with_price(calm, 39, 10)[30:40], "move", "A")
    assert_is_backtest(account.answer("A=bad"), "crp", with_price(calm, 39, np.nan)[:40])


@pytest.mark.parametrize("adjusted_later", [False, True])
def test_an_unadjusted_split_is_held_and_then_recorded(adjusted_later, calm, folder, assert_is_backtest):
    account, raw, adjusted = dw.LiveAccount.init(folder, "olmar", calm[:40]), calm.copy(), calm / [4, 1, 1, 1]
    orders(account)
    account.fill([])
    raw.iloc[40:, 0] /= 4
    assert "A=split:4:1" in assert_held(account, raw[:41], "move", "A")
    with pytest.raises(dw.InputError, match="does not explain"):
        account.answer("A=split:1:4")
    account.answer("A=split")
    for stop in (42, 45, 55, 60):
        file = adjusted if adjusted_later and stop > 42 else raw
        assert_is_backtest(account.update(file[stop - 30 : stop]), "olmar", calm[:stop])
    assert account.performance().shares.to_dict() == HELD | {"A": 4000}
    assert account.journal().splits.dropna().tolist() == [{"A": 4}]


def test_a_files_own_splits_and_dividends_need_no_answer(account, calm):
    orders(account)
    raw = calm.copy()
    raw.iloc[40:, 0] /= 4
    raw.iloc[40:, 1] *= 0.7
    long = raw[30:42].rename_axis(index="date", columns="ticker").stack().rename("close").to_frame()
    long["splitFactor"], long["divCash"] = 1.0, 0.0
    long.loc[(calm.index[40], "A"), "splitFactor"] = 4
    long.loc[(calm.index[40], "B"), "divCash"] = round(0.3 * calm.iloc[40, 1], 2)
    assert account.update(long.round(4).reset_index()).new_periods == 2
    assert account.performance().shares["A"] == 4000


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("answer", [None, "split", "real"])
def test_holdings_from_before_a_split_are_held(answer, known, account, calm):
    if known:
        orders(account)
    account.update(calm[30:41] / [4, 1, 1, 1])
    with pytest.raises(dw.OrdersHeld, match="may be from before"):
        orders(account)
    if answer:
        account.answer({"A": answer})
    listed = orders(account, HELD if answer else HELD | {"A": 4000})
    assert (largest(listed) > 5000) == (answer == "real")


def test_holdings_that_split_before_the_data_are_held(account, calm):
    orders(account)
    with pytest.raises(dw.OrdersHeld, match="from 1,000 to 4,000 shares"):
        orders(account, HELD | {"A": 4000})
    account.update(calm[30:41] / [4, 1, 1, 1])
    assert largest(orders(account, HELD | {"A": 4000})) < 5000
    with pytest.raises(dw.OrdersHeld):
        orders(account, HELD | {"A": 4000, "B": 2000})
    account.answer("B=real")
    assert changes(orders(account, HELD | {"A": 4000, "B": 2000}))["B"] < -700


def test_prices_that_turn_to_pence_are_held(account, calm):
    account.update(calm[30:41] * [100, 1, 1, 1])
    with pytest.raises(dw.OrdersHeld, match=r"divided by 0\.01"):
        orders(account)
    account.update(calm[30:42])
    assert largest(orders(account)) < 5000


@pytest.mark.parametrize("style", ["whole history", "two columns", "takes all"])
def test_a_rename_is_held_and_keeps_what_was_learnt(style, calm, folder, assert_is_backtest):
    spec, truth = "mix:of=ons+(crp:weights=A:1+B:3)", calm.rename(columns={"B": "BX"})
    account, file = dw.LiveAccount.init(folder, spec, calm[:40], asset_fees={"B": 0.01}), truth.copy()
    if style == "two columns":
        file["B"], file.iloc[:40, 1] = calm["B"][:40], np.nan
    if style == "takes all":
        account.answer("*=add")
    assert "B=rename:BX" in assert_held(account, file[30:41], "new asset", "BX")
    account.answer("B=rename:BX")
    assert_is_backtest(
        account.update(file[30:45]), spec.replace("B:", "BX:"), truth[:45], asset_fees={"BX": 0.01}
    )
    under_new_name = {asset.replace("B", "BX"): 1000 for asset in HELD}
    assert changes(orders(account)) == changes(orders(account, under_new_name))


@pytest.mark.parametrize("answer", ["^VIX=add", "*=add", "^VIX=ignore", "*=ignore"])
def test_a_new_column_is_not_bought_until_it_is_added(answer, account, calm):
    wider = calm.assign(**{"^VIX": calm["A"].to_numpy()[::-1] / 5})
    assert_held(account, wider[30:41], "new asset", "^VIX")
    account.answer(answer)
    account.update(wider[30:42])
    assert ("^VIX" in changes(orders(account))) == answer.endswith("add")


def test_another_history_is_held(account, calm):
    swapped = calm[20:41].rename(columns={"A": "B", "B": "A"})
    for file in (swapped, calm[4:45:5]):
        with pytest.raises(dw.OrdersHeld, match="disagrees with"):
            account.update(file)
    assert account.update(calm[20:45]).changes.empty


@pytest.mark.parametrize("rules", [{}, {"lag": 1}, {"lag": 3}])
def test_a_missed_trade_is_listed_until_it_is_done(rules, calm, folder):
    account = dw.LiveAccount.init(folder, "crp", calm[:40], rebalance="monthly", **rules)
    tilted = HELD | {"A": 1300}
    assert "No trade is due" in (reason := orders(account, tilted).reason)
    assert "first close from 2024-03-01" in reason
    for stop in (49, 50, 51):
        account.update(calm[30:stop])
        late = orders(account, tilted)
        assert changes(late)["A"] == pytest.approx(-225, abs=25)
        assert "fell due" in late.reason
    done = {asset: count + changes(late).get(asset, 0) for asset, count in tilted.items()}
    for stop in (51, 52, 55):
        account.update(calm[30:stop])
        assert orders(account, done, cash=late.cash).table.empty


@pytest.mark.parametrize(
    ("lag", "ahead", "when"), [(0, 0, "now"), (1, 1, "at the next close"), (3, 1, "at the next close")]
)
def test_orders_are_what_the_backtest_fills_next(lag, ahead, when, calm, folder):
    account, whole = (
        dw.LiveAccount.init(folder, "olmar", calm[:40], lag=lag),
        dw.backtest("olmar", calm, lag=lag),
    )
    for close in range(40, 46):
        account.update(calm[30 : close + 1])
        listed = orders(account)
        np.testing.assert_allclose(listed.weights, whole.weights.iloc[close + ahead], atol=1e-12)
    assert listed.when == when


def test_old_prices_are_refused(account, calm, tmp_path):
    last = calm.index[39]
    assert set(account.orders(HELD, as_of=last + pd.Timedelta(days=5)).table.date) == {"2024-02-23"}
    for today in (None, last + pd.Timedelta(days=6), "2024-01-01"):
        with pytest.raises(dw.InputError, match="--as-of 2024-02-23"):
            account.orders(HELD, as_of=today)
    weekly = dw.LiveAccount.init(tmp_path / "weekly", "crp", calm[4:40:5])
    assert len(weekly.orders(HELD, as_of=last + pd.Timedelta(days=9)).table)


def test_the_holdings_prices_only_check_the_closes(account):
    frame = pd.DataFrame({"asset": list(HELD), "shares": 1000, "price": [80, 120, 95, 100]})
    assert orders(account, frame).table.equals(orders(account).table)
    with pytest.raises(dw.OrdersHeld, match="another currency"):
        orders(account, frame.assign(price=[1, 100, 100, 100]))


def test_two_currencies_are_refused(calm, folder):
    account = dw.LiveAccount.init(folder, "crp", calm.rename(columns={"A": "VOD.L", "B": "BRK.B"}))
    with pytest.raises(dw.OrdersHeld, match="two currencies"):
        orders(account, None, cash=1000)
    account.answer("VOD.L=real")
    assert len(orders(account, None, cash=1000).table) == 4
    with pytest.raises(dw.InputError, match="two currencies"):
        orders(account, None, cash=1000, prices={"C": "$100", "D": "100p"})


@pytest.mark.parametrize(
    "text",
    [
        "Date,A,B\n2024-01-01,$10,£20\n2024-01-02,$11,£21\n",
        "date,ticker,close,currency\n"
        + "".join(f"2024-01-0{day},A,10,USD\n2024-01-0{day},B,2000,GBp\n" for day in (1, 2)),
    ],
)
def test_a_download_in_two_currencies_is_held(text, folder, tmp_path):
    (tmp_path / "prices.csv").write_text(text, encoding="utf-8")
    account = dw.LiveAccount.init(folder, "crp", tmp_path / "prices.csv")
    with pytest.raises(dw.OrdersHeld, match="two currencies"):
        orders(account, None, cash=1000)


def test_the_commands_hold_and_answer(calm, folder, tmp_path, cli):
    file, out = tmp_path / "latest.csv", tmp_path / "orders.csv"
    dw.LiveAccount.init(folder, "crp", calm[:40])
    with_price(calm, 40, 10)[30:41].to_csv(file)
    listing = ("orders", folder, "--cash", 1000, "--as-of", "2024-02-26", "--out", out)
    for command in (("update", folder, file), listing):
        done = cli("live", *command)
        assert (done.status, done.out, out.exists()) == (2, "", False)
        assert f"driftwise live answer {folder}" in done.err
    assert cli("live", "show", folder, "--json").json()["questions"][0]["asset"] == "A"
    assert "A=real" in cli("live", "answer", folder, "B=real").err
    assert cli("live", "answer", folder, "a=100.5").status == 0
    assert cli("live", *listing).status == 0
    assert pd.read_csv(out, index_col=0).price["A"] == 100.5


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")
@pytest.mark.parametrize("closed", [False, True])
def test_the_work_is_finished_though_nobody_reads(closed, account, calm, folder, tmp_path):
    calm.to_csv(tmp_path / "latest.csv")
    reader, writer = os.pipe()
    os.close(reader)
    command = ["show", folder, "--report", "page.html"] if closed else ["update", folder, "latest.csv"]
    shell = [
        "sh",
        "-c",
        f'"$@" {"2>&-" if closed else "2>&1"}',
        "sh",
        sys.executable,
        "-m",
        "driftwise",
        "live",
    ]
    assert subprocess.run([*shell, *command], stdout=writer, cwd=tmp_path).returncode == 0
    os.close(writer)
    assert (tmp_path / "page.html").exists() if closed else account.decision.close == calm.index[-1]


def test_a_state_past_the_size_of_a_record_is_kept_in_parts(
    calm, folder, monkeypatch, caplog, assert_is_backtest
):
    monkeypatch.setattr(store, "PART_BYTES", 500)
    caplog.set_level("INFO", "driftwise")
    account = dw.LiveAccount.init(folder, "ons", calm[:40])
    assert_is_backtest(account.update(calm), "ons", calm)
    with account._book("read") as book:
        assert len(list(book.file.records("snapshots"))) > 4
    assert "history again" not in caplog.text
    monkeypatch.setattr(store, "PART_BYTES", 10)
    with pytest.raises(dw.DriftwiseError, match="cannot hold"):
        account.update(calm, replay=True)
