"""Wrappers pass the market's clock, its fields and its rules through unchanged."""

import numpy as np
import pandas as pd
import pytest

import driftwise as dw


class Follower(dw.Strategy):
    """Holds what the signal likes, and notes all that it is shown."""

    power: float = 1.0
    seen = []  # noqa: RUF012

    def init(self, assets):
        return dw.State(weights=np.full(len(assets), 1 / len(assets)))

    def step(self, state, period):
        self.seen.append((period.number, period.time, period.fields["score"][0]))
        lean = np.exp(self.power * np.nan_to_num(period.fields["score"]))
        state.weights = lean / lean.sum()


@pytest.mark.parametrize("seed", range(48))
def test_a_mixture_of_one_strategy_is_that_strategy(seed, random_bars):
    market, random = random_bars(seed), np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(0.1, 0.2, (15, 5)), market.closes[::4], market.assets)
    strategy = ["bah", "tco", "olmar", "crp", Follower(), dw.Targets(rows)][seed % 6]
    choices = {
        "fee": [0, 0.004],
        "lag": [0, 1, 3],
        "rebalance": [1, 3, "weekly"],
        "band": [0, 0.05],
        "max_weight": [1, 0.4],
        "interest": [0, 0.1],
        "fill": ["close", "open"],
        "impact": [0, 1],
        "delist_after": [2, 10],
        "start": [None, "2021-01-20"],
    }
    options = {key: values[random.integers(len(values))] for key, values in choices.items()}
    alone = dw.backtest(strategy, market, short=seed % 6 == 5, borrow=0.1, **options)
    for mixture in dw.Mix(of=[strategy]), dw.Mix(of=[dw.Mix(of=[strategy, strategy])]):
        mixed = alone.rerun(mixture)
        np.testing.assert_allclose(mixed.weights, alone.weights, atol=1e-9)
        np.testing.assert_allclose(mixed.wealth_path, alone.wealth_path, rtol=1e-9)


def test_a_mixture_of_buy_and_hold_trades_once_under_a_lag():
    result = dw.backtest("mix:of=bah", "nyse-o", fee=0.001, lag=1)
    assert (result.wealth, result.turnover.sum()) == pytest.approx((14.20, 1), abs=5e-3)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda each: each,
        lambda each: dw.Mix(of=["olmar", each]),
        lambda each: dw.Tuned(each, every=5, memory=10),
    ],
)
def test_a_wrapped_strategy_sees_the_markets_own_clock_and_fields(wrap, random_bars):
    market = random_bars(0, gaps=False)
    Follower.seen.clear()
    dw.backtest(wrap(Follower()), market)
    scores = market.fields["score"]["A"]
    assert set(Follower.seen) == {(number, *pair) for number, pair in enumerate(scores.items()) if number}


def test_a_strategy_that_reads_signals_conforms():
    dw.check_strategy(Follower(), periods=40)


def test_a_later_signal_that_moves_an_earlier_weight_is_caught(monkeypatch):
    from driftwise.engine import trader

    def tomorrows(*arguments, honest=trader.tape_of):
        tape = honest(*arguments)
        return tape._replace(fields=np.roll(tape.fields, -1, axis=0))

    monkeypatch.setattr(trader, "tape_of", tomorrows)
    with pytest.raises(dw.StrategyError, match="looks ahead"):
        dw.check_strategy(Follower(), periods=40)
