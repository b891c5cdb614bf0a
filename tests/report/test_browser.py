"""Each kind of page in a real browser: on a desktop, on a phone and on paper."""

import re
from dataclasses import replace

import numpy as np
import pypdfium2
import pytest

import driftwise as dw
from driftwise.cli.app import main

MARKUP = ["</script><img src=x>", "<i>A</i> &amp; 'B\"", "$x^2$ %{y} <br>"]
KINDS = ["comparison", "sweep", "study", "forecast", "account"]

# What each visible figure shows. `cut` lists the labels and legend entries that stick out of it or of the screen.
FIGURES = """async () => {
  await drawn;
  const texts = (root, selector) => [...root.querySelectorAll(selector)].map((each) => each.textContent);
  return visible("figure").map((figure) => {
    const plot = figure.querySelector(".plot");
    const right = Math.min(figure.getBoundingClientRect().right, document.documentElement.clientWidth);
    const parts = [...figure.querySelectorAll(".legend button, .xtick, .ytick, .nsewdrag, .cbaxis text")];
    const outside = (box) => box.width && (box.right > right + 1 || box.left < 0);
    return {
      title: figure.querySelector("h3").textContent,
      marks: plot.querySelectorAll(".cartesianlayer :is(.js-line, .point, image)").length,
      labels: texts(figure, ".legend button, .xtick, .ytick, .annotation-text"),
      cut: parts.filter((each) => outside(each.getBoundingClientRect())).map((each) => each.textContent),
      width: plot._fullLayout._size.w,
    };
  });
}"""


class Marked(dw.Strategy):
    name = "<u>mine</u> %{x}"

    def init(self, assets):
        return dw.State(weights=np.full(len(assets), 1 / len(assets)))

    def step(self, state, period):
        state.weights[:] = period.relatives / period.relatives.sum()

    def beliefs(self, state):
        return {"<i>group</i>": {"<u>one</u>": float(state.weights[0])}}


@pytest.fixture(scope="module")
def comparison(prices):
    market = replace(dw.load(prices(800, MARKUP)), name="<i>file</i>.csv")
    return dw.compare([Marked(), "up:samples=3", "best"], market, fee=0.001)


@pytest.fixture(scope="module")
def pages(comparison, prices, tmp_path_factory):
    folder, jumping = tmp_path_factory.mktemp("pages"), prices(150, MARKUP)
    jumping.iloc[100:] *= 1.2
    jumping.to_csv(folder / "prices.csv")
    market, grid = replace(dw.load(prices()), name=MARKUP[0]), {"window": "2:5", "epsilon": [5, 10]}
    dw.LiveAccount.init(folder / "account", "crp", jumping[:50])
    account = dw.LiveAccount(folder / "account")
    account.orders({}, cash=1000, as_of=str(jumping.index[49].date()))
    account.fill()
    account.update(jumping[:60])
    subjects = {
        "account": account,
        "comparison": comparison,
        "sweep": dw.sweep(["olmar", "bcrp", Marked()], market, grid, fees=[0, 0.001], jobs=1, store=False),
        "study": dw.study(jumping, train=20, rounds=10, optimizers="obbo,adam"),
    }
    for kind, subject in subjects.items():
        dw.write_report(subject, folder / f"{kind}.html")
    main(["forecast", str(folder / "prices.csv"), "--plot", str(folder / "forecast.html")])
    return {kind: folder / f"{kind}.html" for kind in KINDS}


def every_figure(page):
    """By title, from every option of every menu."""
    figures, seen = page.evaluate(FIGURES), set()
    for select in page.locator(".menu > select").all():
        for name in select.locator("option").all_text_contents()[1:]:
            if name not in seen:
                seen.add(name)
                select.select_option(name)
                figures += page.evaluate(FIGURES)
    return {figure["title"]: figure for figure in figures}


def assert_whole(page, figures, least_width):
    assert figures
    assert [each for each in figures if each["cut"] or not each["marks"] or each["width"] < least_width] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert page.complaints == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_page_is_drawn_keeps_names_as_text_and_names_no_outside_destination(browse, pages, kind):
    page = browse(pages[kind])
    figures = every_figure(page)
    assert_whole(page, figures.values(), 450)
    shown = [
        page.locator("main").inner_text(),
        *(text for each in figures.values() for text in each["labels"]),
    ]
    assert any(name in text for name in MARKUP for text in shown)
    assert page.locator("main :is(img, i, u)").count() == 0

    addresses = set(re.findall(r"\b(?:https?|wss?|ftp)://[\w.-]+", page.content()))
    assert addresses == {"http://www.w3.org"}  # the names of XML dialects, which are never fetched
    links = page.eval_on_selector_all("[href], [src]", "all => all.map(each => each.getAttribute('href'))")
    assert all(link.startswith(("#", "data:")) for link in links)
    assert [url for url in page.requests if not url.startswith("data:")] == [pages[kind].as_uri()]
    buttons = page.eval_on_selector_all(".modebar-btn", "all => all.map(each => each.dataset.title)")
    assert {title.split()[0] for title in buttons} == {"Download", "Zoom", "Pan", "Reset"}


@pytest.mark.parametrize("kind", KINDS)
def test_on_a_phone_figures_fit_and_a_swipe_scrolls(browse, pages, kind):
    page = browse(pages[kind], "phone")
    assert_whole(page, page.evaluate(FIGURES), 150)

    plot = page.locator(".plot").first
    plot.evaluate("plot => plot.scrollIntoView({block: 'center'})")
    state = "plot => [scrollY, ...plot._fullLayout.xaxis.range, ...plot._fullLayout.yaxis.range]"
    (top, *ranges), box = plot.evaluate(state), plot.bounding_box()
    touch, x, y = page.context.new_cdp_session(page), 220, box["y"] + 0.7 * box["height"]
    for step, event in enumerate(["touchStart", *["touchMove"] * 6, "touchEnd"]):
        points = [] if event == "touchEnd" else [{"x": x - 4 * step, "y": y - 20 * step}]
        touch.send("Input.dispatchTouchEvent", {"type": event, "touchPoints": points})
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    scrolled, *after = plot.evaluate(state)
    assert scrolled > top + 50
    assert after == ranges


@pytest.mark.parametrize("kind", KINDS)
def test_on_a4_no_label_legend_or_column_is_lost(browse, pages, kind):
    page = browse(pages[kind])
    last_columns = page.locator("th:last-child:visible").all_text_contents()
    legends = page.locator(".legend button[aria-pressed=true]:visible").all_text_contents()
    # Runs after the page's own handler, and so sees the figures as they go to the printer.
    page.evaluate("""addEventListener("beforeprint", () => (window.printed = visible(".plot").map((plot) => ({
        width: plot.querySelector("svg").width.baseVal.value,
        last: [...plot.querySelectorAll(".xtick")].at(-1)?.textContent ?? "" }))))""")
    sheets = pypdfium2.PdfDocument(page.pdf(format="A4"))
    margin = 13 / 25.4 * 72
    text = "".join(
        "".join(each.get_textpage().get_text_bounded(right=each.get_width() - margin).split())
        for each in sheets
    )
    printed = page.evaluate("printed")
    assert max(each["width"] for each in printed) <= (210 - 2 * 14) / 25.4 * 96
    wanted = [*last_columns, *legends, *(each["last"] for each in printed)]
    assert [each for each in wanted if "".join(each.split()) not in text] == []
    assert_whole(page, page.evaluate(FIGURES), 450)  # and the screen's figures come back


def test_the_figures_on_a_page_are_the_apis(browse, pages, comparison):
    page, evidence = browse(pages["comparison"]), dw.evidence(comparison)
    assert page.locator(".verdict").inner_text() == evidence.verdict
    rows = [row.split("\t") for row in page.locator("table").first.locator("tbody tr").all_inner_texts()]
    for label, wealth, growth, _, sharpe, drawdown, *_ in rows:
        figures = comparison.results.get(label, evidence.benchmark).summary()
        assert [float(wealth), float(sharpe)] == pytest.approx(
            figures[["wealth", "sharpe"]].tolist(), abs=0.0051
        )
        assert [growth, drawdown] == [f"{each:.1%}" for each in figures[["annual_growth", "max_drawdown"]]]
    assert len(rows) == 4

    result = comparison.results[Marked.name]
    page.locator(".menu > select").first.select_option(Marked.name)
    page.evaluate("drawn")
    lines = page.locator(".plot").first.evaluate(
        "plot => plot._fullData.map(line => [line.name, line.y.at(-1)])"
    )
    assert dict(lines)["up:samples=3"] == pytest.approx(comparison.loc["up:samples=3", "wealth"])
    year = (1 + result.returns["1991"]).prod() - 1
    assert f"1991\t{year:+.1%}\t" in page.locator("main").inner_text()

    lookup = page.locator(".lookup:visible")
    lookup.get_by_label("Date").fill("1991-03-07")
    shown = dict(item.rsplit(" ", 1) for item in lookup.locator("li").all_text_contents())
    assert shown == {asset: f"{weight:.2%}" for asset, weight in result.weights.loc["1991-03-07"].items()}


def test_ruin_overflow_and_one_period_draw_without_errors(browse, tmp_path):
    markets = [[[1.1, 1.0]] * 20 + [[0.0, 0.0]], [[100, 0.01], [0.01, 100]] * 200, [[1.1, 0.9]]]
    results = [dw.backtest("crp", np.array(each), kind="relatives") for each in markets]
    assert [result.wealth for result in results] == [0, np.inf, 1]
    page = browse(dw.write_report(results, tmp_path / "r.html"))

    wealth = [figure for figure in page.evaluate(FIGURES) if figure["title"] == "Wealth"]
    assert len(wealth) == 3
    assert_whole(page, wealth, 450)
    assert "is not drawn" in page.locator("main").inner_text()


def test_an_error_and_a_cut_figure_would_be_noticed(browse, pages, tmp_path):
    broken = tmp_path / "r.html"
    faults = "<style>figure { width: 2000px }</style><script>missing()</script>"
    broken.write_text(pages["forecast"].read_text("utf-8").replace("<main>", faults + "<main>"), "utf-8")
    page = browse(broken)
    assert "missing is not defined" in page.complaints[0]
    assert page.evaluate(FIGURES)[0]["cut"]
