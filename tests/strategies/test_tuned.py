import numpy as np

import driftwise as dw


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
        dw.Tuned(Tilt(), {"share": (0, 1)}, every=10, memory=50), relatives, kind="relatives"
    )
    share = result.beliefs["parameters"]["share"]
    assert share.loc[100:300].mean() > 0.9
    assert share.loc[420:].mean() < 0.1
    np.testing.assert_allclose(result.weights.iloc[:, 0], share)


def test_a_new_setting_acts_as_if_it_had_run_over_the_remembered_periods():
    result = dw.backtest("tuned:strategy=olmar,space=window:2:30", "djia", end=300)
    window = result.beliefs["parameters"]["window"].iloc[-1]
    assert window != dw.OLMAR().window
    fixed = dw.backtest(dw.OLMAR(window=window), "djia", end=300)
    np.testing.assert_allclose(result.weights.iloc[-1], fixed.weights.iloc[-1], atol=1e-12)


def test_a_replay_is_not_refused_for_lacking_an_asset_that_lists_later():
    prices = dw.load("djia").prices.iloc[:60, :3].assign(Z=[np.nan] * 30 + [1.0] * 30)
    tuned = dw.Tuned(dw.Mix(of=["olmar", "crp:weights=Z:1"]), "richest:0:2")
    assert dw.backtest(tuned, prices).weights["Z"].iloc[30] > 0
