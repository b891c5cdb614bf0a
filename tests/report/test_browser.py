"""Each kind of report, in a real browser."""

from dataclasses import replace

import numpy as np

import driftwise as dw

MARKUP = ["</script><img src=x>", "<i>A</i> &amp; 'B\"", "$x^2$ %{y} <br>"]


class Marked(dw.Strategy):
    name = "<u>mine</u> %{x}"

    def init(self, assets):
        return dw.State(weights=np.full(len(assets), 1 / len(assets)))

    def step(self, state, period):
        state.weights[:] = period.relatives / period.relatives.sum()

    def beliefs(self, state):
        return {"<i>group</i>": {"<u>one</u>": float(state.weights[0])}}


def titles(page):
    assert page.console == []
    assert not page.overflow
    return [figure["title"] for figure in page.figures]


def assert_all_drawn(page):
    assert [figure["title"] for figure in page.figures if not figure["marks"] or figure["width"] < 450] == []


def test_a_comparison_is_drawn_and_names_like_markup_stay_text(browse, prices, tmp_path):
    market = replace(dw.load(prices(60, MARKUP)), name="<i>file</i>.csv")
    comparison = dw.compare([Marked(), "abo", "best"], market, fee=0.001)
    page = browse(dw.write_report(comparison, tmp_path / "r.html"))

    wanted = {"Wealth", "Drawdowns", "Fees", "Lag", "Sub-periods", "Seeds", "Without the best asset"}
    wanted |= {"Lead over buy-and-hold", "Weights of best (hindsight)", "Beliefs of abo: mean"}
    assert wanted <= set(titles(page))
    assert_all_drawn(page)
    assert page.foreign == 0
    assert "3 strategies on <i>file</i>.csv" in page.text
    assert page.text.index(dw.evidence(comparison).verdict) < page.text.index("annual growth")
    figures = {figure["title"]: figure for figure in page.figures}
    assert {Marked.name, "best (hindsight)"} <= set(figures["Wealth"]["labels"])
    assert set(MARKUP) <= set(figures[f"Weights of {Marked.name}"]["labels"])
    group = figures[f"Beliefs of {Marked.name}: <i>group</i>"]
    assert "<u>one</u>" in group["labels"]
    assert group["hovers"][0].startswith("<u>one</u>")
    for label, result in comparison.results.items():
        assert figures[f"Weights of {label}"]["hovers"][0].startswith(result.weights.mean().idxmax())


def test_a_sweep_is_drawn(browse, prices, tmp_path):
    market = replace(dw.load(prices()), name=MARKUP[0])
    grid = {"window": "2:5", "epsilon": [5, 10]}
    sweep = dw.sweep(["olmar", "bcrp", Marked()], market, grid, fees=[0, 0.001], jobs=1, store=False)
    page = browse(dw.write_report(sweep, tmp_path / "r.html"))

    place = f"{MARKUP[0]}, fee 10 bps"
    assert {f"Heat map of olmar on {place}", f"Walk-forward on {place}"} <= set(titles(page))
    assert_all_drawn(page)
    assert page.foreign == 0
    runs = next(figure for figure in page.figures if figure["title"] == f"All runs on {place}")
    assert {"bcrp (hindsight)", Marked.name} <= set(runs["labels"])


def test_a_study_is_drawn(browse, prices, tmp_path):
    table = prices(150, MARKUP)
    table.iloc[100:] *= 1.2
    study = dw.study(table, train=20, rounds=10, optimizers="obbo,adam")
    page = browse(dw.write_report(study, tmp_path / "r.html"))

    assert any(asset in title for asset in MARKUP for title in titles(page))
    assert len(page.figures) >= 5
    assert_all_drawn(page)
    assert page.foreign == 0
    assert study.verdict in page.text


def test_ruin_overflow_and_one_period_draw_without_errors(browse, tmp_path):
    markets = [[[1.1, 1.0]] * 20 + [[0.0, 0.0]], [[100, 0.01], [0.01, 100]] * 200, [[1.1, 0.9]]]
    results = [dw.backtest("crp", np.array(each), kind="relatives") for each in markets]
    assert [result.wealth for result in results] == [0, np.inf, 1]
    page = browse(dw.write_report(results, tmp_path / "r.html"))

    assert titles(page).count("Wealth") == 3
    assert all(figure["marks"] for figure in page.figures if figure["title"] in ("Wealth", "Drawdowns"))
    assert "is not drawn" in page.text


def test_an_error_on_the_page_would_be_noticed(browse, prices, tmp_path):
    report = dw.write_report(dw.backtest("bah", prices()), tmp_path / "r.html")
    report.write_text(report.read_text("utf-8") + "<script>missing()</script>", "utf-8")
    assert "missing is not defined" in browse(report).console[0]
