"""Files as users download them: overlapping, restated, with gaps, and with assets that come and go."""

import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise.errors import DataError

pytestmark = pytest.mark.usefixtures("trusting")


def saved(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("options", [{}, {"correct": True}, {"replay": True}])
def test_running_an_update_twice_changes_nothing(options, gappy, folder):
    account = dw.LiveAccount.init(folder, "olmar", gappy[:40], fee=0.001)
    restated = gappy[20:].copy()
    restated.iloc[:20, 3] *= 0.97
    first, before = account.update(restated, **options), saved(folder)
    second = account.update(restated, **options)
    assert (first.new_periods, second.new_periods) == (20, 0)
    assert second.weights.equals(first.weights)
    assert len(account.journal()) == 2
    assert "replay" in options or saved(folder) == before


def test_an_old_file_changes_nothing(prices, folder):
    account = dw.LiveAccount.init(folder, "olmar", prices[20:])
    before = saved(folder)
    for old in (prices[:10], prices[:21], prices[:40].assign(Z=1.0), prices[25:30]):
        decision = account.update(old)
        assert (decision.new_periods, len(decision.changes), len(decision.weights)) == (0, 0, 4)
    with pytest.raises(DataError, match="before the account's last close"):
        account.update(prices[:40], replay=True)
    assert saved(folder) == before


def test_a_split_in_the_new_file_is_no_loss(prices, folder, assert_is_backtest):
    account = dw.LiveAccount.init(folder, "olmar", prices[:40])
    decision = account.update((prices[35:] / [4, 1, 1, 1])[["D", "B", "A", "C"]].rename(columns=str.lower))
    assert decision.changes.empty
    assert_is_backtest(decision, "olmar", prices)


@pytest.mark.parametrize("decimals", [2, 4, 6])
def test_rounding_is_not_a_change_and_a_dividend_is(decimals, prices, folder):
    account = dw.LiveAccount.init(folder, "crp", (prices[:40] / 8).round(decimals))
    restated = prices / 8 * 0.9137
    restated.iloc[:30, 1] *= 0.99
    changes = account.update(restated.round(decimals)).changes
    assert changes[["close", "asset", "applied"]].to_numpy().tolist() == [[prices.index[30], "B", True]]
    assert (1 + changes.new[0]) / (1 + changes.old[0]) == pytest.approx(1 / 0.99, abs=0.002)


@pytest.mark.parametrize("rows", [slice(30, None), slice(None)])  # the first starts while B is halted
def test_a_restated_past_is_taken(rows, gappy, folder, assert_is_backtest):
    account = dw.LiveAccount.init(folder, "ons", gappy[:40], start="2024-01-05")
    gappy.iloc[:35, 3] /= 64  # exact, and no split's ratio
    assert_is_backtest(account.update(gappy[rows]), "ons", gappy, start="2024-01-05")


def test_a_replay_takes_the_files_calendar_and_new_assets(prices, folder, assert_is_backtest):
    account = dw.LiveAccount.init(folder, "ons", prices[:40].drop(index=prices.index[10], columns="D"))
    revised = prices.drop(index=prices.index[20])
    account.answer("D=add")
    assert_is_backtest(account.update(revised, replay=True), "ons", revised)
    assert account.show().periods == 58


def test_a_bar_with_another_time_is_corrected(prices, folder, assert_is_backtest):
    early = prices[:41].rename(index={prices.index[40]: prices.index[40] + pd.Timedelta(hours=11)})
    account = dw.LiveAccount.init(folder, "olmar", early)
    assert_is_backtest(account.update(prices[38:41]), "olmar", prices[:41])
    assert_is_backtest(account.update(prices), "olmar", prices)


@pytest.mark.parametrize("options", [{}, {"correct": True}, {"replay": True}])
@pytest.mark.parametrize("rows", [np.r_[40:60], np.r_[45:60], np.r_[0:20, 45:60]])
def test_a_gap_is_refused(rows, options, prices, folder):
    account = dw.LiveAccount.init(folder, "crp", prices[:40])
    before = saved(folder)
    with pytest.raises(DataError, match="leaves a gap: it has no prices for 2024-02-23"):
        account.update(prices.iloc[rows], **options)
    assert saved(folder) == before


def test_a_halted_asset_needs_its_last_price_in_the_file(gappy, folder, assert_is_backtest):
    account = dw.LiveAccount.init(folder, "bah", gappy[:30])
    account.update(gappy[29:31])  # still halted, so nothing is needed yet
    with pytest.raises(DataError, match="leaves a gap for B"):
        account.update(gappy[30:])
    assert_is_backtest(account.update(gappy[27:] / 2), "bah", gappy)


def test_a_price_that_arrives_late_loses_no_move(prices, folder, caplog, assert_is_backtest):
    account = dw.LiveAccount.init(folder, "crp", prices[:40])
    account.update(prices[39:42].drop(columns="B"))
    assert "no last price for B" in caplog.text
    assert_is_backtest(account.update(prices[35:]), "crp", prices)


def test_a_price_that_is_withdrawn_counts_no_move_twice(prices, folder, assert_is_backtest):
    account = dw.LiveAccount.init(folder, "crp", prices[:40])
    withdrawn = prices.copy()
    withdrawn.iloc[39, 1] = np.nan
    assert_is_backtest(account.update(withdrawn), "crp", withdrawn)


def test_assets_join_and_leave(prices, folder, assert_is_backtest):
    account = dw.LiveAccount.init(folder, "olmar", prices[:40].drop(columns="D"))
    account.answer("*=add")
    decision = account.update(prices.drop(columns="A"))
    assert (decision.joined, decision.left) == (["D"], ["A"])
    as_seen = prices.copy()
    as_seen.iloc[:40, 3] = as_seen.iloc[40:, 0] = np.nan
    assert_is_backtest(decision, "olmar", as_seen)
    assert account.update(prices.drop(columns="A")).changes.empty


def test_another_market_is_refused(prices, folder):
    account = dw.LiveAccount.init(folder, "crp", prices[:40])
    with pytest.raises(DataError, match="none of the account's assets"):
        account.update(prices.add_prefix("X"))
    with pytest.raises(DataError, match="has dates and market has none"):
        account.update(prices.reset_index(drop=True))


@pytest.mark.parametrize("dated", [True, False])
@pytest.mark.parametrize("kind", ["prices", "returns"])
@pytest.mark.parametrize("window", [10, 99])
def test_returns_and_undated_files(window, kind, dated, gappy, folder, assert_is_backtest):
    data = gappy if kind == "prices" else dw.load(gappy).relatives - 1
    data = data if dated else data.reset_index(drop=True)
    account = dw.LiveAccount.init(folder, "ons", data[:10], kind=kind)
    for stop in range(11, len(data) + 1):
        market = dw.load(data[max(stop - window, 0) : stop], kind=kind)
        decision = account.update(market)
        assert decision.changes.empty
        assert stop % 5 or account.update(market).new_periods == 0
        assert_is_backtest(decision, "ons", data[:stop], kind=kind)
    assert account.update(data[:30]).new_periods == 0
    restated = data.copy()
    restated.iloc[0, 3] *= 1.5
    assert_is_backtest(account.update(restated, replay=True), "ons", restated, kind=kind)


@pytest.mark.parametrize("kind", ["prices", "returns"])
def test_an_undated_file_must_repeat_the_last_row(kind, prices, folder, assert_is_backtest):
    data = (prices if kind == "prices" else prices.pct_change()[1:]).to_numpy()
    account = dw.LiveAccount.init(folder, "crp", data[:40], kind=kind)
    with pytest.raises(DataError, match="none of its rows"):
        account.update(data[40:])
    assert_is_backtest(account.update(data[39:]), "crp", data, kind=kind)


def test_an_undated_file_that_fits_twice_is_refused(folder):
    alternating = np.array([[1.0, 3.0], [2.0, 1.0]] * 10)
    account = dw.LiveAccount.init(folder, "crp", alternating[:10])
    with pytest.raises(DataError, match="several of its rows"):
        account.update(alternating[7:13])
    assert account.update(alternating).new_periods == 10


@pytest.mark.parametrize("seed", [*range(8), 81, 109])
def test_random_downloads_end_at_the_backtest(seed, prices, folder, assert_is_backtest):
    """Each file is rescaled, shuffled and may end in an early bar, in a market full of halts."""
    random = np.random.default_rng(seed)
    truth = prices.mask(random.random(prices.shape) < [0, 0.1, 0.3, 0.6])
    truth.iloc[: random.integers(30), 1] = np.nan
    rules = {"fee": 0.001, "lag": seed % 2, "delist_after": 3}
    account, seen = dw.LiveAccount.init(folder, "ons", truth[:5], **rules), 5
    while seen < len(truth):
        start, stop = max(seen - random.integers(5, 20), 0), min(seen + random.integers(1, 6), len(truth))
        file = (truth[start:stop] * 2.0 ** random.integers(-3, 3, 4)).iloc[:, random.permutation(4)]
        early = file.copy()
        early.iloc[-1] *= [1.01, random.choice([1, np.nan]), 0.99, 1]
        account.update(early)
        decision = account.update(file, replay=random.random() < 0.2)
        assert_is_backtest(decision, "ons", truth[:stop], **rules)
        seen = stop


def test_reading_options_are_remembered(prices, folder, assert_is_backtest):
    dw.LiveAccount.init(folder, "olmar", prices[:40], assets=["A", "C"])
    assert_is_backtest(dw.LiveAccount(folder).update(prices), "olmar", prices[["A", "C"]])


@pytest.mark.parametrize("options", [{}, {"correct": True}])
@pytest.mark.parametrize("halt", [0, 4])
def test_a_window_rolls_past_a_total_loss(options, halt, prices, folder, assert_is_backtest):
    prices.iloc[45:, 0] = 0.0
    prices.iloc[45 - halt : 45, 0] = np.nan
    account = dw.LiveAccount.init(folder, "crp", prices[:40])
    for stop in range(41, 51):
        decision = account.update(prices[stop - 3 : stop], **options)
        assert_is_backtest(decision, "crp", prices[:stop])
        assert decision.changes.empty
    assert decision.weights["A"] == 0


def test_a_return_after_a_delisting_joins_anew(gappy, folder, assert_is_backtest):
    account = dw.LiveAccount.init(folder, "crp", gappy[:46])
    assert account.update(gappy[44:49]).joined == ["C"]
    decision = account.update(gappy[20:50])
    assert_is_backtest(decision, "crp", gappy[:50])


@pytest.mark.parametrize("options", [{}, {"correct": True}, {"replay": True}])
def test_an_empty_row_for_a_holiday_need_not_be_repeated(options, prices, folder, assert_is_backtest):
    prices.iloc[40] = np.nan
    account = dw.LiveAccount.init(folder, "bah", prices[:40])
    account.update(prices[35:41])
    with pytest.raises(DataError, match="no prices for 2024-02-23"):
        account.update(prices[40:45], **options)  # its empty first row joins nothing on
    assert_is_backtest(account.update(prices[39:45].dropna(), **options), "bah", prices[:45], exact=False)
