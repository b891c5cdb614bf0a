"""What `.plot()` draws is what was computed."""

import numpy as np
import pytest

import driftwise as dw

KINDS = [
    "wealth",
    "drawdowns",
    "weights",
    "beliefs",
    "lead",
    "fees",
    "lags",
    "periods",
    "seeds",
    "best_asset",
]


def traces(figure):
    return {trace.name: trace for trace in figure.data}


@pytest.mark.parametrize("kind", KINDS)
def test_plot_reaches_every_figure(prices, kind):
    assert dw.backtest("abo", prices()).plot(kind).data
    assert dw.compare(["bcrp", "abo"], prices()).plot(kind).data


def test_wrong_names_are_refused_with_the_choices(prices):
    comparison = dw.compare(["crp", "abo", "best"], prices())
    assert "best (hindsight)" in comparison.plot("weights", strategy="best").layout.title.text
    with pytest.raises(dw.InputError, match="Did you mean 'weights'"):
        comparison.plot("wieghts")
    with pytest.raises(dw.InputError, match="Unknown option of the wealth figure 'strategy'"):
        comparison.plot(strategy="abo")
    with pytest.raises(dw.InputError, match="Valid choices: crp, abo"):
        comparison.plot("weights", strategy="olmar")
    with pytest.raises(dw.InputError, match="Did you mean 'mean'"):
        comparison.plot("beliefs", belief="means")
    with pytest.raises(dw.InputError, match="crp keeps no beliefs"):
        comparison.plot("beliefs", strategy="crp")
    with pytest.raises(dw.InputError, match="takes a seed"):
        dw.backtest("crp", prices()).plot("seeds")
    with pytest.raises(dw.InputError, match="Nothing to test"):
        dw.evidence(dw.backtest("bah", prices())).plot()


def test_thinning_keeps_the_ends_and_the_deepest_drawdown(prices):
    result = dw.backtest("olmar", prices(25_000), start="1990-02-01")
    wealth = traces(result.plot())["olmar"]
    assert len(wealth.y) < 4000
    assert (wealth.x[0], wealth.y[0]) == ("1990-01-31", 1)
    assert wealth.y[1:] == pytest.approx(result.wealth_path[list(wealth.x[1:])].to_numpy())
    assert wealth.y[-1] == pytest.approx(result.wealth)
    assert -traces(result.plot("drawdowns"))["olmar"].y.min() == pytest.approx(result.drawdowns.max())
    assert result.plot("weights").data[0].z.sum(axis=0) == pytest.approx(1, abs=1e-5)


def test_weights_show_the_most_held_assets(prices):
    result = dw.backtest("best", prices(20, 500))
    heat = result.plot("weights").data[0]
    assert (len(heat.y), heat.y[0]) == (30, result.next_weights.idxmax())
    assert (heat.z[0] == 1).all()


def test_fee_and_lag_curves_match_backtests(prices):
    result = dw.backtest("olmar", prices(), fee=0.001, lag=3)
    fees, lags = (traces(result.plot(kind))["olmar"] for kind in ("fees", "lags"))
    assert fees.y == pytest.approx(
        [dw.backtest("olmar", prices(), fee=x / 1e4, lag=3).wealth for x in fees.x]
    )
    assert list(lags.x) == [0, 1, 2, 3, 4, 5]
    assert lags.y == pytest.approx([dw.backtest("olmar", prices(), fee=0.001, lag=x).wealth for x in lags.x])


def test_sweep_figures_match_the_table(prices):
    grid = {"epsilon": [1.01, 10], "window": "2:4"}
    sweep = dw.sweep(["olmar", "best"], prices(), grid, fees=[0, 0.001], jobs=1, store=False)
    heat = sweep.plot(fee=0.001).data[0]
    assert (heat.x, heat.y) == (("2", "3", "4"), ("1.01", "10"))
    expected = dw.backtest("olmar:window=4,epsilon=1.01", prices(), fee=0.001)
    assert np.exp(heat.z[0, 2]) == pytest.approx(expected.wealth, rel=1e-5)
    assert sweep.plot(x="epsilon").data[0].x == heat.y
    winner = sweep.winners.iloc[1]
    assert sweep.plot("walk_forward", fee=0.001).data[0].y[-1] == pytest.approx(winner["walk_forward"])
    richest = traces(sweep.plot("wealth", fee=0.001))["richest run (hindsight)"]
    assert richest.y[-1] == pytest.approx(winner["wealth"])
    with pytest.raises(dw.InputError, match=r"Unknown fee 0\.5"):
        sweep.plot(fee=0.5)
    with pytest.raises(dw.InputError, match="Did you mean 'window'"):
        sweep.plot(x="windows")


def test_a_heat_map_averages_over_seeds(prices):
    sweep = dw.sweep("abo", prices(), {"q": [1, 2]}, seeds=3, jobs=1, store=False)
    expected = np.log(sweep["wealth"]).groupby(sweep["q"]).mean()
    assert sweep.plot().data[0].z[0] == pytest.approx(expected.to_numpy(), abs=1e-6)
