import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise.errors import InputError, StrategyError
from driftwise.strategies import as_strategy
from driftwise.strategies.parts.mixture import blend


class Laggard(dw.Strategy):
    size: float = 1.0

    def init(self, assets):
        return dw.State(weights=np.full(len(assets), 1 / len(assets)))

    def step(self, state, period):
        state.weights = self.size * (period.relatives == period.relatives.min())
        period.relatives[:] = np.nan  # must reach no other member


@pytest.fixture(scope="module")
def market():
    return dw.load(np.exp(np.random.default_rng(0).normal(0, 0.03, (80, 4))), kind="relatives")


def test_earns_the_mean_of_its_members_wealths(market):
    members = [Laggard(), "bah", "tco", "mix:of=olmar+(pamr:epsilon=0.3,variant=2)"]
    alone = [dw.backtest(member, market).wealth for member in members]
    assert dw.backtest(dw.Mix(of=members), market).wealth == pytest.approx(np.mean(alone), rel=1e-12)


def test_members_are_weighted_by_their_wealth_after_fees(market):
    alone = [dw.backtest(member, market, fee=0.002) for member in ("bah", "tco", "olmar")]
    wealths = np.array([each.wealth_path.shift(fill_value=1.0) for each in alone])
    shares = wealths / wealths.sum(axis=0)
    result = dw.backtest("mix:of=bah+tco+olmar", market, fee=0.002)
    expected = np.einsum("et,eti->ti", shares, [each.weights for each in alone])
    np.testing.assert_allclose(result.weights, expected, atol=1e-10)
    np.testing.assert_allclose(result.beliefs["shares"][["bah", "tco", "olmar"]], shares.T, atol=1e-10)


@pytest.mark.parametrize(
    ("richest", "expected"),
    [(0, [1, 3, 2, 2]), (1, [0, 1, 0, 0]), (2, [0, 3, 2, 2]), (3, [0, 3, 2, 2]), (9, [1, 3, 2, 2])],
)
def test_the_richest_include_ties_and_huge_wealth_does_not_overflow(richest, expected):
    weights = np.empty(4)
    blend(np.log([1.0, 3.0, 2.0, 2.0]) + 5000, np.eye(4), richest, weights)
    np.testing.assert_allclose(weights, np.divide(expected, sum(expected)))


def test_richest_follows_the_leader():
    prices = pd.DataFrame({"A": [1, 2, 2, 2, 2], "B": [1, 1, 1, 3, 3]})
    result = dw.backtest("mix:of=(crp:weights=A:1)+(crp:weights=B:1),richest=1", prices)
    assert result.weights["A"].tolist() == [0.5, 1, 1, 0]


@pytest.mark.parametrize(
    "spec",
    ["mix", "mix:of=olmar+(pamr:epsilon=0.3,variant=1)", "mix:of=eg+(mix:of=bah+(crp:weights=A:1.0+B:2.0))"],
)
def test_specs_round_trip(spec):
    assert as_strategy(spec).spec == spec


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("mix:of=", "at least one"),
        ("mix:of=olmar+best", "hindsight"),
        ("mix:of=olmr", "Did you mean 'olmar'"),
    ],
)
def test_bad_members_are_named(spec, message):
    with pytest.raises(dw.InputError, match=message):
        as_strategy(spec)


def test_a_members_bad_weights_are_not_averaged_away(market):
    with pytest.raises(StrategyError, match=r"laggard:size=-0\.01 chose negative"):
        dw.backtest(dw.Mix(of=["crp", Laggard(size=-0.01)]), market)


def test_a_member_that_orders_nothing_keeps_its_holdings(market):
    class Once(dw.Strategy):
        def init(self, assets):
            return dw.State(weights=np.ones(len(assets)))

        def step(self, state, period):
            state.weights[:] = 0

    mean = np.mean([dw.backtest(spec, market).wealth for spec in ("bah", "olmar")])
    assert dw.backtest(dw.Mix(of=[Once(), "olmar"]), market).wealth == pytest.approx(mean)


def test_a_mix_with_plain_python_conforms():
    dw.check_strategy(dw.Mix(of=[Laggard(), "tco"], richest=1), periods=60)


def test_nesting_that_would_overflow_the_stack_is_refused():
    with pytest.raises(InputError, match="at most 40 deep"):
        as_strategy("mix:of=(" * 300 + "crp" + ")" * 300)


def test_deep_nesting_asks_each_level_for_its_spec_once():
    asked = []

    class Counted(dw.CRP):
        @property
        def spec(self):
            asked.append(self)
            return "crp"

    strategy = Counted()
    for _ in range(12):
        strategy = dw.Mix(of=[strategy])
    assert strategy.spec.count("mix") == 12
    assert len(asked) == 1
    assert dw.backtest(strategy, "djia", end=20).wealth == pytest.approx(
        dw.backtest("crp", "djia", end=20).wealth
    )
    assert len(asked) < 50
