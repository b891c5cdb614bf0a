"""What is said of a large run before it starts."""

import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise.engine import pace
from driftwise.engine.trader import Trader
from driftwise.strategies import as_strategy


def open_trader(spec, assets, periods):
    moves = np.broadcast_to(1.0, (periods + 1, assets))
    market = dw.Market(moves, pd.RangeIndex(periods + 1), tuple(map(str, range(assets))))
    Trader.open(as_strategy(spec), dw.Rules(), market)


@pytest.mark.parametrize(
    ("spec", "assets", "periods"),
    [
        ("anticor:window=500", 5000, 3),
        ("anticor2:window=1000", 2, 3),
        ("corn", 3000, 200_000),
        ("mix", 20_000, 3),
        ("mix:of=ons+(ons:beta=2)", 13_000, 3),  # each would fit alone
        (
            "tuned:strategy=(anticor:window=200)",
            2500,
            3,
        ),  # the given window would fit, and the longest would not
        ("tuned:memory=100000", 3000, 3),
        ("abo:first=mixed", 30_000, 3),
        ("abo:window=50000,response=gross", 5, 50_000),
    ],
)
def test_a_run_that_would_exhaust_memory_is_refused(spec, assets, periods):
    with pytest.raises(dw.InputError, match="the limit is 4 GiB"):
        open_trader(spec, assets, periods)


def paced(monkeypatch, seconds_of, periods, effort=dw.Effort(0)):  # noqa: B008
    """The duration of each call of a run, on a clock of our own."""
    now, calls, row = 0.0, [], 0
    monkeypatch.setattr(pace, "perf_counter", lambda: now)
    pacer = pace.Pace(effort, "slow", 5, periods)
    while row < periods:
        rows = min(pacer.rows, periods - row)
        calls.append(sum(map(seconds_of, range(row, row + rows))))
        now, row = now + calls[-1], row + rows
        pacer.ran(rows)
    return calls


@pytest.mark.parametrize(
    ("seconds_of", "promised", "said"),
    [
        (lambda row: 0.1, 0, ["slow may take about 8 minutes"]),
        (lambda row: 0.001, 600, ["slow may take about 10 minutes"]),
        (lambda row: 0.001 if row else 90, 0, []),  # it compiled
    ],
)
def test_a_long_run_is_announced_once(monkeypatch, caplog, seconds_of, promised, said):
    paced(monkeypatch, seconds_of, 5000, dw.Effort(0, promised))
    assert [message.partition(".")[0] for message in caplog.messages] == said


@pytest.mark.parametrize(("assets", "periods"), [(36, 6431), (500, 2500)])
def test_ordinary_runs_start_in_silence(assets, periods, caplog):
    for name in dw.strategy_names():
        open_trader(name, assets, periods)
    assert not caplog.text


def test_calls_stay_short_enough_for_ctrl_c_while_steps_get_dearer(monkeypatch):
    assert max(paced(monkeypatch, lambda row: 1e-5 + 1.4e-10 * row**3, 1000)) < 10 * pace.SECONDS_A_CALL


def test_a_cheap_warm_up_does_not_lengthen_the_calls_of_a_large_state(monkeypatch):
    calls = paced(monkeypatch, lambda row: 0.1 if row > 30 else 1e-6, 100, dw.Effort(memory=5e8))
    assert max(calls) < 5 * pace.SECONDS_A_CALL
