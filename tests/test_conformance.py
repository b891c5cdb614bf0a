import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise.errors import StrategyError
from driftwise.strategies import all_names, self_contained_names

VARIANTS = ["abo:first=mixed,noise=false,response=gross,incumbent=observation,nu=3"]


@pytest.mark.parametrize("spec", [*dw.strategy_names(), *VARIANTS])
def test_every_strategy_conforms(spec):
    dw.check_strategy(spec)


@pytest.mark.parametrize("name", self_contained_names())
def test_every_strategy_holds_a_lone_asset_and_survives_a_total_loss(name):
    alone = dw.backtest(name, pd.DataFrame({"A": [100.0, 90.0]}))
    assert alone.weights["A"].tolist() == [1]
    assert alone.wealth == pytest.approx(0.9)
    failing = dw.backtest(name, pd.DataFrame({"A": [100.0, 100.0, 0.0], "B": [100.0] * 3}))
    assert np.isfinite([failing.wealth, *failing.weights.to_numpy().ravel(), *failing.next_weights]).all()


def test_hindsight_is_not_online():
    assert set(all_names()) - set(dw.strategy_names()) == {"best", "bcrp", "refit", "targets"}


class Equal(dw.Strategy):
    def init(self, assets):
        return dw.State(weights=[1 / len(assets)] * len(assets))

    def step(self, state, period):
        pass


class Unseeded(Equal):
    def step(self, state, period):
        state.weights = np.random.default_rng().dirichlet(np.ones(len(state.weights)))


class Unscaled(Equal):
    def step(self, state, period):
        state.weights = period.relatives


class DividesByTheSpread(Equal):
    def step(self, state, period):
        with np.errstate(invalid="ignore"):
            lead = period.relatives - period.relatives.min()
            state.weights = lead / lead.sum()


class Returns(Equal):
    def step(self, state, period):
        return state.weights


class TooShort(Equal):
    def step(self, state, period):
        state.weights = [1.0]


class KeepsAView(Equal):
    """Its weights are a view of another array, which a saved copy of the state would part from."""

    def init(self, assets):
        store = np.full((2, len(assets)), 1 / len(assets))
        return dw.State(weights=store[0], store=store, view=store[1])

    def step(self, state, period):
        state.view[:] = period.relatives / period.relatives.sum()
        state.weights = state.store[1]


class GrowsAnArray(Equal):
    def init(self, assets):
        return dw.State(weights=super().init(assets).weights, past=np.empty((0, len(assets))))

    def step(self, state, period):
        state.past = np.vstack([state.past, period.relatives])


class KeepsAList(Equal):
    def init(self, assets):
        return dw.State(weights=super().init(assets).weights, past=[])

    def step(self, state, period):
        state.past.append(period.relatives)
        state.mean = np.mean(state.past, axis=0)


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        ("best", "looks ahead"),
        (Unseeded(), "second run"),
        (Unscaled(), "not on the simplex"),
        (DividesByTheSpread(), "flat days.*non-finite"),
        (Returns(), "return nothing"),
        (TooShort(), "one number for each of 5 assets"),
        (KeepsAView(), "resuming"),
        (GrowsAnArray(), "state.past has changed shape"),
        (KeepsAList(), "ValueError.*needs a resize"),
    ],
)
def test_each_check_can_fail(faulty, message):
    with pytest.raises(StrategyError, match=message):
        dw.check_strategy(faulty)


def test_a_plain_strategy_may_start_from_a_list():
    assert dw.check_strategy(Equal()) is None
    assert dw.backtest(Equal(), "djia").wealth == dw.backtest("crp", "djia").wealth


@pytest.mark.parametrize("names", ["S", "ST", "STUVWXY"])
def test_a_strategy_that_names_its_assets_is_checked_on_them(names):
    named = dw.CRP(weights=dict.fromkeys(names, 1))
    with pytest.raises(dw.InputError, match="assets="):
        dw.check_strategy(named)
    dw.check_strategy(named, assets=list(names))
    with pytest.raises(StrategyError, match="second run"):
        dw.check_strategy(dw.Mix(of=[named, Unseeded()]), assets=list(names))
