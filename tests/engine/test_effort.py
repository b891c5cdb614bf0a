"""What is said of a large run before it starts."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise import progress
from driftwise.engine.trader import SECONDS_A_CALL, Trader, _next_call
from driftwise.strategies import as_strategy


def open_trader(spec, assets, periods):
    moves = np.broadcast_to(1.0, (periods + 1, assets))
    market = dw.Market(moves, pd.RangeIndex(periods + 1), tuple(map(str, range(assets))))
    Trader.open(as_strategy(spec), dw.Rules(), market)


@pytest.mark.parametrize(
    ("spec", "assets", "periods"),
    [
        ("anticor", 5000, 3),
        ("anticor2:window=1000", 2, 3),
        ("corn", 3000, 200_000),
        ("mix", 20_000, 3),
        ("mix:of=anticor+anticor2", 3500, 3),  # each would fit alone
        ("tuned:strategy=anticor", 2500, 3),  # the given window would fit, and the longest would not
        ("tuned:memory=100000", 3000, 3),
        ("abo:first=mixed", 30_000, 3),
        ("abo:window=50000,response=gross", 5, 50_000),
    ],
)
def test_a_run_that_would_exhaust_memory_is_refused(spec, assets, periods):
    with pytest.raises(dw.InputError, match="the limit is 4 GiB"):
        open_trader(spec, assets, periods)


@pytest.mark.parametrize(
    ("spec", "assets", "periods"),
    [
        ("anticor", 300, 250_000),
        ("anticor2", 300, 250_000),
        ("ons", 3000, 25_000),
        ("up", 3000, 25_000),
        ("bnn", 3000, 10_000),
        ("rmr:window=1000", 3000, 5000),
        ("abo", 3000, 25_000),
        ("abo:first=mixed", 1000, 2500),
        ("abo:window=5000", 5, 10_000),
        ("tuned:strategy=bnn", 30, 25_000),
        ("tuned:strategy=gp-kelly", 3000, 2500),
        ("mix:of=olmar+(tuned:strategy=abo)", 500, 2500),
    ],
)
def test_a_long_run_is_announced_once(spec, assets, periods, caplog):
    open_trader(spec, assets, periods)
    assert [" may take about " in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(("assets", "periods"), [(36, 6431), (500, 2500)])
def test_ordinary_runs_start_in_silence(assets, periods, caplog):
    for name in dw.strategy_names():
        open_trader(name, assets, periods)
    assert not caplog.text


def test_calls_stay_short_enough_for_ctrl_c_while_steps_get_dearer():
    """The cost of ABO's step, where the blocks are full, on a clock of our own."""
    row, rows, longest = 0, 16, 0.0
    while row < 1000:
        seconds = sum(1e-5 + 1.4e-10 * each**3 for each in range(row, row + rows))
        row, rows, longest = row + rows, _next_call(rows, rows, seconds), max(longest, seconds)
    assert longest < 10 * SECONDS_A_CALL


def test_a_cheap_warm_up_does_not_lengthen_the_calls_of_a_dear_strategy():
    class Dear(dw.Strategy):
        def init(self, assets):
            return dw.State(weights=np.ones(len(assets)))

        def step(self, state, period):
            pass

        def effort(self, assets, periods):
            return dw.Effort(memory=0, seconds=periods * SECONDS_A_CALL / 2.5)

    market, calls = dw.load("djia"), []
    with progress.listening(lambda description, total: nullcontext(calls.append)):
        dw.backtest(Dear(), market)
    assert (sum(calls), max(calls)) == (507, 3)
