"""Strategies as users write them, and the calls that they make with them."""

from typing import Any

import numpy as np
import pandas as pd
import pytest

import driftwise as dw

PRICES = pd.DataFrame(
    {"A": [1.0, 1, 1, 1, 1], "B": [1.0, 2, 4, 2, 2], "C": [np.nan, 1, 1, 3, 6]},
    pd.bdate_range("2021-03-01", periods=5),
)


class Equal(dw.Strategy):
    prior: Any = None

    def init(self, assets):
        return dw.State(weights=np.full(len(assets), 1 / len(assets)))

    def step(self, state, period):
        pass


class Winner(dw.Strategy):
    """Its weights are a Series with one entry, labelled by name or by position."""

    named: bool = True

    def init(self, assets):
        return dw.State(weights=pd.Series({"B": 1.0, "A": 0.0}), labels=np.array(assets, dtype=object))

    def step(self, state, period):
        state.weights = pd.Series(period.relatives, state.labels if self.named else None).nlargest(1)


@pytest.mark.parametrize(
    "strategy",
    [Winner(), Winner(named=False), dw.Mix(of=[Winner()]), dw.Tuned(dw.Mix(of=[Winner()]), "richest:0:1")],
    ids=lambda strategy: strategy.spec,
)
def test_a_series_of_weights_is_matched_by_label(strategy):
    weights = dw.backtest(strategy, PRICES).weights
    assert weights.iloc[[0, 2, 3]].to_numpy().tolist() == [[0, 1, 0], [0, 1, 0], [0, 0, 1]]


def test_a_series_may_name_only_listed_assets():
    with pytest.raises(dw.StrategyError, match="only listed assets"):
        dw.backtest(Winner(), PRICES.rename(columns={"A": "Z"}))


def test_a_parameter_may_be_an_array():
    twins = [Equal(prior=np.ones(2)), Equal(prior=np.ones(2))]
    assert dw.compare(twins, PRICES).index.tolist() == ["equal:prior=[1. 1.]"]


def test_a_comparison_drops_no_strategy_for_sharing_a_label():
    class Namesake(Equal):
        name = "equal"

    for pair in ([Equal(), Namesake()], [Equal(prior=np.array([1 + gap])) for gap in (0.0, 1e-12)]):
        with pytest.raises(dw.InputError, match="Two different strategies are labelled 'equal"):
            dw.compare(pair, PRICES)
    assert dw.compare(["crp", dw.CRP(), "mix", "mix"], PRICES).index.tolist() == ["crp", "mix"]


def test_a_constructor_is_refused_with_the_way_to_declare_parameters():
    with pytest.raises(dw.StrategyError, match="as a field"):

        class Old(Equal):
            def __init__(self, window=5):
                self.window = window


def test_a_rerun_with_a_fee_replaces_the_fees_by_asset():
    result = dw.backtest("crp", PRICES, fee={"A": 0.01, "B": 0.02})
    assert result.rerun(fee=0).wealth == dw.backtest("crp", PRICES).wealth
    assert result.rerun(lag=1).rules.asset_fees == {"A": 0.01, "B": 0.02}
    with pytest.raises(dw.InputError, match="Did you mean 'fee'"):
        result.rerun(fees=0)
    with pytest.raises(dw.InputError, match="ASSET=FEE"):
        result.rerun(asset_fees=[0.01, 0.02])


def test_far_dates_mean_no_bound():
    assert dw.backtest("crp", PRICES, start="0001-01-01", end="9999-12-31").periods.equals(PRICES.index[1:])
