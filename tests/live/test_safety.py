"""Kills, full disks, races, damage, and other releases."""

import json
import multiprocessing
import os
import runpy
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise.errors import StateError, StrategyError
from driftwise.live import account as accounts
from driftwise.live import migration, snapshots, store

FIXTURES = Path(__file__).parent / "fixtures"

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def forked(work):
    """Runs `work` in a copy of this process, which has its libraries and compiled code loaded."""
    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    return process


def contents(folder):
    """Everything stored, but for the journal's times. Reading it checks every record."""
    account = dw.LiveAccount(folder)
    with account._book("read") as book:
        records = [list(book.file.records(table)) for table in ("head", "closes", "snapshots")]
        return records, [entry | {"time": None} for entry in book.entries()]


@pytest.fixture
def race(prices, folder):
    """An update that is yet to run, a way to undo it, and the contents before and after it."""
    account, market = dw.LiveAccount.init(folder, "olmar", prices[:20]), dw.load(prices)
    file = folder / store.FILE_NAME
    original, old = file.read_bytes(), contents(folder)
    account.update(market)
    new = contents(folder)

    def undo():
        for path in folder.iterdir():
            path.unlink()
        file.write_bytes(original)

    undo()
    return lambda: account.update(market), undo, old, new


@forks
def test_200_kills_each_leave_the_old_state_or_the_new(race, folder, monkeypatch):
    monkeypatch.undo()  # commit as users do
    update, undo, old, new = race
    random, span, outcomes = np.random.default_rng(0), 0.01, []
    for _ in range(200):
        undo()
        process = forked(update)
        time.sleep(span * random.uniform(0.7, 1.3))
        process.kill()
        process.join()
        found = contents(folder)
        assert found in (old, new)
        outcomes.append(found == new)
        span *= 0.9 if found == new else 1.1  # homes in on the commit, however fast the machine
        if found == old and len(outcomes) % 10 == 0:
            update()
            assert contents(folder) == new
    assert 0 < sum(outcomes) < 200


@forks
def test_a_full_disk_leaves_the_old_state(race, folder):
    import resource

    update, undo, old, new = race

    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        try:
            update()
        except StateError as error:
            os._exit(2 if "Is the disk full?" in str(error) else 1)

    statuses = set()
    for limit in range(0, 60_000, 5000):
        undo()
        process = forked(limited)
        process.join()
        assert contents(folder) == {2: old, 0: new}[process.exitcode], limit
        statuses.add(process.exitcode)
    assert statuses == {0, 2}


@forks
def test_updates_at_once_take_turns(race, folder):
    update, undo, _, new = race
    for _ in range(5):
        undo()
        processes = [forked(update) for _ in range(3)]
        assert [process.join() or process.exitcode for process in processes] == [0, 0, 0]
        assert contents(folder) == new


def test_a_lock_that_stays_is_reported(race, folder, monkeypatch):
    monkeypatch.setattr(store, "LOCK_SECONDS", 0)
    with store.transaction(folder, "write"), pytest.raises(StateError, match="locked by another update"):
        race[0]()


def test_a_failing_strategy_leaves_nothing_half_done(prices, folder):
    class Fragile(dw.Strategy):
        def init(self, assets):
            return dw.State(weights=np.ones(len(assets)))

        def step(self, state, period):
            state.weights[0] = np.nan if period.number > 30 else 1.0

    with pytest.raises(StrategyError):
        dw.LiveAccount.init(folder, Fragile(), prices)
    with pytest.raises(StateError, match="init was cut short"):
        dw.LiveAccount(folder)
    account = dw.LiveAccount.init(folder, Fragile(), prices[:20])
    old = contents(folder)
    with pytest.raises(StrategyError):
        account.update(prices)
    assert contents(folder) == old


def test_init_never_overwrites(race, prices, folder):
    with pytest.raises(StateError, match="already exists"):
        dw.LiveAccount.init(folder, "crp", prices)
    assert contents(folder) == race[2]


def test_damage_is_refused_or_harmless(race, prices, folder):
    file, market, refused = folder / store.FILE_NAME, dw.load(prices), 0
    whole, random = file.read_bytes(), np.random.default_rng(0)
    used = np.flatnonzero(np.frombuffer(whole, np.uint8))
    versions = [whole[:size] for size in (0, 1, 99, 4096, len(whole) // 2, len(whole) - 1)] + [b"x" * 9000]
    for at in [*range(0, 120, 3), *random.choice(used, 200)]:
        versions.append(whole[:at] + bytes([whole[at] ^ 1 << random.integers(8)]) + whole[at + 1 :])
    for version in versions:
        file.write_bytes(version)
        try:
            dw.LiveAccount(folder).update(market)
        except StateError:
            refused += 1
            assert file.read_bytes() == version
        else:
            assert contents(folder) == race[3]
    assert refused > 150


def test_a_large_file_is_checked_as_it_is_read(race, prices, folder, monkeypatch):
    monkeypatch.setattr(accounts, "CHECKED_ON_OPENING", 0)
    with closing(sqlite3.connect(folder / store.FILE_NAME)) as connection, connection:
        connection.execute("UPDATE closes SET body = zeroblob(64) WHERE key = (SELECT min(key) FROM closes)")
    account = dw.LiveAccount(folder)
    for use in (account.show, lambda: account.update(prices)):
        with pytest.raises(StateError, match="damaged: a record of its closes"):
            use()


def test_a_newer_format_is_refused(race, prices, folder):
    file = folder / store.FILE_NAME
    with closing(sqlite3.connect(file)) as connection:
        connection.execute(f"PRAGMA user_version = {store.FORMAT_VERSION + 1}")
    before = file.read_bytes()
    for use in (lambda: dw.LiveAccount(folder), race[0]):
        with pytest.raises(StateError, match="from a newer release"):
            use()
    assert file.read_bytes() == before


@pytest.mark.parametrize("change", ["release", "source", "layout"])
def test_other_code_runs_the_history_again(
    change, trusting, gappy, folder, monkeypatch, caplog, assert_is_backtest
):
    dw.LiveAccount.init(folder, "olmar", gappy[:40], lag=1)
    if change == "release":
        monkeypatch.setattr(snapshots, "release", lambda: "99")
    elif change == "source":
        monkeypatch.setattr(snapshots, "source_digest", lambda *modules: "edited")
    else:
        init = dw.OLMAR.init
        monkeypatch.setattr(dw.OLMAR, "init", lambda self, assets: init(dw.OLMAR(window=9), assets))
    caplog.set_level("INFO", "driftwise")
    for stop in (50, 60):
        assert_is_backtest(dw.LiveAccount(folder).update(gappy[25:stop]), "olmar", gappy[:stop], lag=1)
    assert caplog.text.count("Running the history again") == 1


@pytest.mark.parametrize("nested", [False, True])
def test_an_edit_to_a_users_strategy_runs_the_history_again(nested, prices, folder, assert_is_backtest):
    def written(power):
        file = folder.with_name(f"mine_{power}.py")
        file.write_text(
            "import numpy as np, driftwise as dw\n"
            f"POWER = {power}\n"
            "class Mine(dw.Strategy):\n"
            "    def init(self, assets): return dw.State(weights=np.ones(len(assets)))\n"
            "    def step(self, state, period): state.weights = state.weights * period.relatives**POWER\n"
        )
        strategy = runpy.run_path(file)["Mine"]()
        return dw.Mix(of=[strategy, "crp"]) if nested else strategy

    dw.LiveAccount.init(folder, written(1), prices[:40])
    assert_is_backtest(dw.LiveAccount(folder, written(2)).update(prices[39:]), written(2), prices)


def test_a_later_default_moves_nothing(prices, folder, monkeypatch, assert_is_backtest):
    dw.LiveAccount.init(folder, "mix:of=olmar+bah", prices[:40])
    window = dw.OLMAR().window
    init = dw.OLMAR.__init__
    monkeypatch.setattr(dw.OLMAR, "__init__", lambda self, **given: init(self, **{"window": 9} | given))
    assert dw.OLMAR().window != window
    assert_is_backtest(dw.LiveAccount(folder).update(prices), f"mix:of=(olmar:window={window})+bah", prices)


@pytest.mark.parametrize("version", range(1, store.FORMAT_VERSION + 1))
def test_every_format_version_still_opens_whole(version, folder, assert_is_backtest):
    shutil.copytree(FIXTURES / f"format-{version}", folder)
    expected = json.loads((folder / "expected.json").read_text())
    prices = pd.read_csv(FIXTURES / "prices.csv", index_col=0, parse_dates=True)
    account = dw.LiveAccount(folder)
    assert account.show().weights.to_dict() == expected["weights"]
    journal = account.journal().query("action != 'holdings'")
    assert journal.action.tolist() == ["init", "update", "correct", "orders"]
    assert journal.orders.iloc[-1] == expected["orders"]
    for replay in (False, True):  # a short file, so that the replay needs the stored history
        decision = account.update(prices[20:], replay=replay)
        assert_is_backtest(decision, expected["strategy"], prices, exact=False, **expected["rules"])


@pytest.mark.parametrize("dated", [True, False])
def test_format_1_loses_its_closes_without_a_price(dated, folder, assert_is_backtest):
    """The account saw 25 rows, of which those at 3, 19 and 24 were empty. It opened with 20, and trades from row 4."""
    shutil.copytree(FIXTURES / f"format-1-{'holidays' if dated else 'undated'}", folder)
    prices = pd.read_csv(FIXTURES / "prices.csv", index_col=0, parse_dates=True)
    prices = prices.drop(prices.index[[3, 19, 24]])
    prices, start = (prices, "2024-01-05") if dated else (prices.reset_index(drop=True), 3)
    account = dw.LiveAccount(folder)
    assert account.journal().action.tolist() == ["init", "update"]
    decision = account.update(prices[18:])
    assert_is_backtest(decision, "ons", prices, exact=False, start=start)
    opening = dw.backtest("ons", prices[:18], start=start).wealth
    assert decision.wealth == pytest.approx(decision.backtest_wealth / opening)


@forks
def test_a_kill_at_any_statement_of_the_migration_loses_nothing(folder, monkeypatch):
    shutil.copytree(FIXTURES / "format-1", folder)
    file = folder / store.FILE_NAME
    original, whole, connect = file.read_bytes(), contents(folder), sqlite3.connect

    def migrate_until(statements):
        def connection(*given, **options):
            made, count = connect(*given, **options), iter(range(statements, -1, -1))
            made.execute("PRAGMA cache_size = 1")  # so that half-done work reaches the disk
            made.set_trace_callback(lambda _: next(count) or os._exit(9))
            return made

        monkeypatch.setattr(sqlite3, "connect", connection)
        with store.transaction(folder, "write") as opened:
            migration.migrate(opened)

    for statements in range(999):
        file.write_bytes(original)
        process = forked(lambda statements=statements: migrate_until(statements))
        process.join()
        with store.transaction(folder, "read") as opened:
            assert opened.version == {9: 1, 0: 2}[process.exitcode]
        assert contents(folder) == whole
        if process.exitcode == 0:
            break
    assert 40 < statements < 998


def test_every_strategy_of_format_1_still_opens(caplog):
    from driftwise.live.settings import revive

    for stored in json.loads((FIXTURES / "format-1" / "strategies.json").read_text()):
        stored["parameters"]["retired"] = 1
        assert revive(stored).name == stored["name"]
    assert "no longer takes" in caplog.text
