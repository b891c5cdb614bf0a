"""Saving and resuming gives the backtest, bit for bit."""

import json
import random
import shutil
import subprocess
import sys
from collections import deque
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise.errors import StateError
from driftwise.live import snapshots
from driftwise.live.book import Book
from driftwise.live.packing import Unpackable, pack, unpack

pytestmark = pytest.mark.usefixtures("trusting")

RULES = {"fee": 0.002, "lag": 1, "interest": 0.03}
QUICK = {"tuned": "tuned:every=4,memory=12,trials=2", "anticor": "anticor:window=6"}
SPECS = [QUICK.get(name, name) for name in dw.strategy_names()]
DOWNLOADS = {}  # read once for all strategies


@pytest.fixture
def no_replay(monkeypatch):
    """Running the history again would hide a snapshot that loses something."""
    unpack = snapshots.Snapshots.unpack
    monkeypatch.setattr(snapshots.Snapshots, "unpack", lambda *given: unpack(*given) or pytest.fail("unfit"))


@pytest.mark.parametrize("spec", SPECS)
def test_every_strategy_resumes_at_every_period(spec, gappy, folder, no_replay, caplog):
    whole = dw.backtest(spec, gappy, **RULES)
    expected = np.vstack([whole.weights, whole.next_weights])
    account = dw.LiveAccount.init(folder, spec, gappy[:2], **RULES)
    for close in range(2, len(gappy)):
        if close not in DOWNLOADS:
            DOWNLOADS[close] = dw.load(gappy[max(close - 12, 0) : close + 1])
        decision = account.update(DOWNLOADS[close])  # each call starts from the file
        weights = decision.weights.reindex(whole.weights.columns, fill_value=0.0)
        assert weights.tolist() == expected[close].tolist(), close
        assert decision.changes.empty
    assert decision.backtest_wealth == whole.wealth
    assert "cannot be saved" not in caplog.text


def test_every_strategy_resumes_in_a_new_process(gappy, tmp_path):
    gappy.to_parquet(tmp_path / "prices.parquet")
    for number, spec in enumerate(SPECS):
        dw.LiveAccount.init(tmp_path / str(number), spec, gappy[: 26 + number % 30], **RULES)
    program = (
        "import json, logging, sys, driftwise as dw; logging.basicConfig(level='INFO');"
        "from driftwise.live import gate; gate.NOTABLE = float('inf');"
        "accounts = [dw.LiveAccount(number) for number in sys.argv[1:]];"
        "print(json.dumps([each.update('prices.parquet').weights.to_dict() for each in accounts]))"
    )
    arguments = [sys.executable, "-c", program, *map(str, range(len(SPECS)))]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "history again" not in done.stderr
    for spec, weights in zip(SPECS, json.loads(done.stdout), strict=True):
        assert weights == dw.backtest(spec, gappy, **RULES).next_weights.to_dict(), spec


@pytest.mark.parametrize(
    "rules",
    [
        {"rebalance": "weekly", "band": 0.02},
        {"rebalance": 3, "lag": 2, "start": "2024-01-10"},
        {"max_weight": 0.3, "fee": {"B": 0.01, "D": 0.002}, "haircut": 0.2, "delist_after": 3},
    ],
)
def test_every_rule_carries_over(rules, gappy, folder, assert_is_backtest):
    account = dw.LiveAccount.init(folder, "olmar", gappy[:12], **rules)
    for stop in np.unique(np.random.default_rng(1).integers(13, 61, 20)):
        assert_is_backtest(account.update(gappy[:stop]), "olmar", gappy[:stop], **rules)


class Memory(NamedTuple):
    last: np.ndarray


class Restless(dw.Strategy):
    noise: float = 0.5

    def init(self, assets):
        weights = np.full(len(assets), 1 / len(assets))
        return dw.State(weights=weights, random=np.random.default_rng(3), seen=[], recent=deque(maxlen=3))

    def step(self, state, period):
        state.seen.append(float(period.relatives.mean()))
        state.recent.append(Memory(period.relatives.max()))
        state.counts = {period.number: np.float32(len(state.seen))}
        tilt = state.random.random(len(period.relatives)) ** (self.noise * sum(state.seen) / period.number)
        state.weights = (tilt + state.recent[0].last) / (tilt + state.recent[0].last).sum()


@pytest.mark.parametrize("strategy", [Restless(noise=2), dw.Mix(of=[Restless(), "olmar"])])
def test_a_users_strategy_is_passed_again(strategy, gappy, folder, no_replay, assert_is_backtest):
    dw.LiveAccount.init(folder, strategy, gappy[:20])
    assert dw.LiveAccount(folder).show().periods == 19
    with pytest.raises(StateError, match="your own strategy, restless"):
        dw.LiveAccount(folder).update(gappy)
    with pytest.raises(dw.InputError, match="was made with"):
        dw.LiveAccount(folder, Restless(noise=3))
    for stop in (21, 40, 60):
        assert_is_backtest(dw.LiveAccount(folder, strategy).update(gappy[:stop]), strategy, gappy[:stop])


def test_an_unseeded_generator_goes_on_from_where_it_was(prices, folder, no_replay):
    class Unseeded(dw.Strategy):
        def init(self, assets):
            return dw.State(weights=np.ones(len(assets)), random=np.random.default_rng())

        def step(self, state, period):
            state.weights = state.random.dirichlet(period.relatives)

    dw.LiveAccount.init(folder, Unseeded(), prices[:20])
    twin = shutil.copytree(folder, folder.with_name("twin"))
    first, second = (dw.LiveAccount(each, Unseeded()).update(prices).weights for each in (folder, twin))
    assert first.equals(second)


def test_a_state_that_cannot_be_saved_is_rebuilt(prices, folder, caplog, assert_is_backtest):
    class Tabular(dw.Strategy):
        def init(self, assets):
            return dw.State(weights=np.ones(len(assets)), growth=pd.Series(1.0, assets))

        def step(self, state, period):
            state.growth *= period.relatives
            state.weights = state.growth.to_numpy() / state.growth.sum()

    account = dw.LiveAccount.init(folder, Tabular(), prices[:20])
    assert_is_backtest(account.update(prices[19:]), Tabular(), prices)
    assert "holds a Series, which cannot be saved" in caplog.text


def test_packing_keeps_types_order_aliases_and_random_state():
    shared = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    generators = [np.random.Generator(np.random.Philox(1)), np.random.RandomState(2), random.Random(3)]
    scalars = (2**100, -0.0, 0.1, float("inf"), np.uint64(2**63), np.bool_(True), "é\n", None, {(1, 2): {3}})
    original = dw.State(a=shared, b=[shared], scalars=scalars, generators=generators, none=np.empty((0, 2)))
    copy = unpack(pack(original), {})
    assert copy.b[0] is copy.a
    assert copy.a.flags.f_contiguous
    assert copy.a.flags.writeable
    assert copy.a.tolist() == shared.tolist()
    assert repr(copy.scalars) == repr(scalars)
    assert copy.none.shape == (0, 2)
    assert [each.random() for each in copy.generators] == [each.random() for each in generators]
    assert copy.generators[0].spawn(1)[0].random() == generators[0].spawn(1)[0].random()


@pytest.mark.parametrize("make", [lambda a: [a, a[1:]], lambda a: a.astype(object), lambda a: len])
def test_packing_refuses_what_it_would_lose(make):
    with pytest.raises(Unpackable):
        pack(make(np.arange(3.0)))


def test_an_update_reads_and_keeps_no_more_after_a_long_history(tmp_path, monkeypatch):
    moves = np.exp(np.random.default_rng(0).normal(0, 0.01, (3002, 3)))
    long = pd.DataFrame(moves.cumprod(axis=0), pd.date_range("2000-01-01", periods=3002), list("ABC"))
    rows, read, sizes = Book.rows, [], []
    monkeypatch.setattr(Book, "rows", lambda *given: read.append(len((got := rows(*given)).keys)) or got)
    for stop in (30, 3000):
        account = dw.LiveAccount.init(tmp_path / str(stop), "olmar", long[:stop])
        read.clear()
        account.update(long[stop - 1 : stop + 1])
        account.update(long[stop - 1 : stop + 2] * np.array([[1], [1.01], [1]]), correct=True)
        with account._book("read") as book:
            sizes.append((sum(read), [len(body) // 10 for _, body in book.file.records("snapshots")]))
    assert sizes[0] == sizes[1]


def test_gp_kelly_resumes_while_it_bets(folder, no_replay, monkeypatch):
    """Prices that revert give it an edge. Losing its state must then show."""
    noise = np.random.default_rng(0).normal(0, 0.01, (412, 6))
    market = dw.load(
        pd.DataFrame(100 * np.exp(noise), pd.bdate_range("2020-01-01", periods=412)).add_prefix("S")
    )
    expected = dw.backtest("gp-kelly", market, fee=0.001)
    assert expected.turnover[-12:].mean() > 0.1
    dw.LiveAccount.init(folder, "gp-kelly", market.rows(0, 400), fee=0.001)

    def resumed(name):
        account = dw.LiveAccount(shutil.copytree(folder, folder.with_name(name)))
        return [
            account.update(market.rows(close - 3, close + 1)).weights.tolist() for close in range(400, 411)
        ]

    assert resumed("whole") == expected.weights[-11:].to_numpy().tolist()
    unpack = snapshots.Snapshots.unpack

    def wiping(self, packed):
        trader = unpack(self, packed)
        trader.state.learnt = trader.state.learnt._replace(
            model=self.strategy.init(trader.assets).learnt.model
        )
        return trader

    monkeypatch.setattr(snapshots.Snapshots, "unpack", wiping)
    assert np.abs(resumed("wiped") - expected.weights[-11:].to_numpy()).max() > 0.05
