from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise.bayesopt import Choice, Integer, Real
from driftwise.strategies import as_strategy


class Tilt(dw.Strategy):
    """Holds `share` of the first of two assets."""

    share: float = dw.parameter(0.5, low=0, high=1)

    def init(self, assets):
        return dw.State(weights=[self.share, 1 - self.share])

    def step(self, state, period):
        pass


def test_it_follows_a_change_of_regime():
    drift = np.repeat([0.003, -0.003], 300)[:, None] * [1, -1]
    relatives = 1 + drift + np.random.default_rng(0).normal(0, 0.005, drift.shape)
    result = dw.backtest(
        dw.Tuned(Tilt(), {"share": (0, 1)}, every=10, memory=50, anchor=0), relatives, kind="relatives"
    )
    share = result.beliefs["parameters"]["share"]
    assert share.loc[100:300].mean() > 0.9
    assert share.loc[420:].mean() < 0.1
    np.testing.assert_allclose(result.weights.iloc[:, 0], share)


def test_it_keeps_the_given_setting_where_any_lead_is_luck():
    relatives = np.exp(np.random.default_rng(0).normal(0, 0.02, (500, 2)))
    result = dw.backtest(dw.Tuned(Tilt(), {"share": (0, 1)}, anchor=0), relatives, kind="relatives")
    assert set(result.beliefs["parameters"]["share"]) == {0.5}


def test_it_returns_to_the_given_setting_once_a_lead_has_gone():
    drift = np.repeat([0.004, -0.0005], 150)[:, None] * [1, -1]
    relatives = 1 + drift + np.random.default_rng(0).normal(0, 0.005, drift.shape)
    tuned = dw.Tuned(Tilt(share=0), {"share": (0, 1)}, every=10, memory=50)
    share = dw.backtest(tuned, relatives, kind="relatives").beliefs["parameters"]["share"]
    assert share.loc[140] > 0.9
    assert share.iloc[-1] == 0


# Prices that swing every other period, which OLMAR gains from with a short window and misses with a long one.
SWINGS = np.exp(np.random.default_rng(0).normal(0, 0.01, (150, 3)) + np.outer([1, -1] * 75, [0.03, -0.03, 0]))


def test_a_new_setting_acts_as_if_it_had_run_over_the_remembered_periods():
    result = dw.backtest(
        "tuned:strategy=(olmar:window=30),space=window:2:30,anchor=0", SWINGS, kind="relatives"
    )
    window = result.beliefs["parameters"]["window"].iloc[-1]
    assert window != 30
    fixed = dw.backtest(dw.OLMAR(window=window), SWINGS, kind="relatives")
    np.testing.assert_allclose(result.weights.iloc[-1], fixed.weights.iloc[-1], atol=1e-12)


def test_a_live_account_resumes_across_a_change_of_setting(tmp_path):
    prices = pd.DataFrame(
        100 * SWINGS.cumprod(axis=0), pd.bdate_range("2024-01-01", periods=150), list("ABC")
    )
    spec = "tuned:strategy=(olmar:window=30),space=window:2:30"
    dw.LiveAccount.init(tmp_path / "account", spec, prices[:20])
    dw.LiveAccount(tmp_path / "account").update(prices[:140])
    whole = dw.backtest(spec, prices)
    assert whole.beliefs["parameters"]["window"].iloc[130] != 30
    assert dw.LiveAccount(tmp_path / "account").update(prices).weights.tolist() == whole.next_weights.tolist()


def test_a_replay_is_not_refused_for_lacking_an_asset_that_lists_later():
    prices = dw.load("djia").prices.iloc[:60, :3].assign(Z=[np.nan] * 30 + [1.0] * 30)
    tuned = dw.Tuned(dw.Mix(of=["olmar", "crp:weights=Z:1"]), "richest:0:2")
    assert dw.backtest(tuned, prices).weights["Z"].iloc[30] > 0


@pytest.mark.parametrize("rules", [{}, {"fee": 0.002}, {"fee": 0.002, "lag": 1}])
def test_wealth_is_that_of_the_two_parts_so_the_anchor_is_a_floor(rules):
    relatives = np.random.default_rng(0).normal([1.005, 0.995], 0.01, (150, 2))
    tuned = dw.Tuned(Tilt(), {"share": (0, 1)})
    given, alone, both = (
        dw.backtest(each, relatives, kind="relatives", **rules)
        for each in (Tilt(), replace(tuned, anchor=0), tuned)
    )
    parts = 0.8 * given.wealth + 0.2 * alone.wealth
    assert not np.allclose(alone.weights, given.weights)
    # Opposite trades cancel, and under a lag the parts' shares move between an order and its fill.
    assert both.wealth == pytest.approx(parts, rel=1e-3 if rules else 1e-9)
    assert both.beliefs["shares"]["tuned"].iloc[-1] == pytest.approx(0.2 * alone.wealth / parts, abs=0.02)


class Side(dw.Strategy):
    side: str = dw.parameter("left", choices=("left", "right"))
    size: int = dw.parameter(1, low=1)

    def __post_init__(self):
        super().__post_init__()
        if self.side == "right" and self.size > 5:
            raise dw.InputError("Not together.")

    def init(self, assets):
        return dw.State(weights=[self.side == "left", self.side == "right"])

    def step(self, state, period):
        pass


def test_it_tunes_a_choice_and_passes_over_settings_that_are_refused():
    tuned = dw.Tuned(Side(), {"side": Choice(["left", "right"]), "size": Integer(1, 9)}, every=5, memory=10)
    result = dw.backtest(tuned, np.tile([0.95, 1.05], (80, 1)), kind="relatives")
    assert result.beliefs["parameters"]["side"].iloc[-1] == 1
    assert result.weights.iloc[-1, 1] > 0.9


def test_every_kind_of_range_survives_its_spec():
    space = {"q": Integer(1, 9), "prior_width": Real(0.1, 3), "noise": Choice([True, False]), "nu": (1, 4)}
    tuned = dw.Tuned("abo", space)
    assert tuned.spec.endswith("space=q:1:9:whole:linear+prior_width:0.1:3:linear+noise:True/False+nu:1:4")
    assert as_strategy(tuned.spec) == tuned
    assert tuned.ranges == space | {"nu": Integer(1, 4, log=True)}


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("response:1:2", "give it a Choice"),
        ("response:net/nett", "must be one of"),
        ("q:1:9:lin", "write space"),
    ],
)
def test_a_range_that_does_not_suit_its_parameter_is_refused(space, message):
    with pytest.raises(dw.InputError, match=message):
        dw.Tuned("abo", space)
