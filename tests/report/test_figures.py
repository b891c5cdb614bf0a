"""What `.plot()` draws is what was computed."""

import html
import re

import numpy as np
import pypdfium2
import pytest

import driftwise as dw

KINDS = [
    "wealth",
    "drawdowns",
    "volatility",
    "sharpe",
    "weights",
    "exposure",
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
def test_plot_reaches_every_figure_and_each_can_be_saved(prices, kind, tmp_path):
    assert dw.backtest("abo", prices()).plot(kind).data
    figure = dw.compare(["bcrp", "abo"], prices(60, ["$a$", "b", "c"]), benchmark="b").plot(kind)
    sheet = pypdfium2.PdfDocument(dw.write_figure(figure, tmp_path / "figure.pdf"))[0]
    text = sheet.get_textpage().get_text_bounded()
    assert figure.layout.title.text in text
    assert ("$a$" in text) == (
        kind in ("weights", "beliefs") or "$a$" in html.unescape(str(figure.data[0].y))
    )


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
    heat = result.plot("weights").data[0]
    assert pytest.approx(result.weights.loc[list(heat.x), list(heat.y)].to_numpy(), abs=1e-6) == heat.z.T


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


def test_the_fee_curve_passes_its_crossing_and_no_line_joins_distant_lags():
    result = dw.backtest("crp", "djia", lag=9)
    fees = traces(result.plot("fees"))
    assert result.figures["break_even_fee"] > 0.008
    assert fees["crp"].y[0] > fees["bah"].y[0]
    assert fees["crp"].y[-1] < fees["bah"].y[-1]
    lags = traces(result.plot("lags"))["crp"]
    assert list(lags.x[np.isnan(lags.y)]) == [6]
    assert list(lags.x[-2:]) == [9, 10]


def test_the_winner_is_drawn_on_top():
    lines = traces(dw.compare(["olmar", "crp", "pamr", "best"], "djia").plot())
    assert lines.pop("olmar").zorder > max(line.zorder for line in lines.values())


def test_a_table_for_a_paper(cli, tmp_path):
    comparison = dw.compare(["crp", "olmar", "best"], ["djia", "msci"], end=20)
    assert comparison.loc[("msci", "olmar"), "wealth"] == dw.backtest("olmar", "msci", end=20).wealth
    wealth = comparison["wealth"].unstack("dataset").loc[["crp", "olmar"]]
    lines = dw.write_summary(comparison, tmp_path / "t.md").read_text().splitlines()
    assert lines[0] == "| wealth | djia | msci |"
    assert sorted(re.findall(r"\*\*(.*?)\*\*", "".join(lines))) == sorted(
        f"{each:.4g}" for each in wealth.max()
    )
    with pytest.raises(dw.InputError, match="by_market"):
        dw.evidence(comparison)

    dw.load("djia").prices.to_parquet(data := tmp_path / "a_b&c.parquet")
    outputs = ["--table", tmp_path / "t.tex", "--metric", "volatility", "--figure", tmp_path / "w.svg"]
    assert cli("compare", data, "msci", "-s", "crp", *outputs).status == 0
    latex = (tmp_path / "t.tex").read_text()
    assert r"volatility & a\_b\&c.parquet & msci \\" in latex
    assert rf"\textbf{{{100 * dw.backtest('crp', 'msci').figures['volatility']:.1f}\%}} \\" in latex
    assert "Wealth on msci" in (tmp_path / "w.svg").read_text()
    assert (
        "Did you mean 'sharpe'"
        in cli("compare", "djia", "--table", tmp_path / "t.md", "--metric", "sharp").err
    )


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
