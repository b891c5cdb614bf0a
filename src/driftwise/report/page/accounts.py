"""The page of a live account: the user's money beside the model, and what has happened."""

from typing import Any

from driftwise.live.account import LiveAccount
from driftwise.live.results import Performance
from driftwise.markets.calendar import date_text
from driftwise.report import charts
from driftwise.report.accounts import about_entry, real_return
from driftwise.report.page.blocks import Block, Chart, Page, Section, TextTable, Verdict

_LINES = {
    "real": ("Your money", charts.BLUE),
    "model": ("The model", charts.INK),
    "benchmark": ("The benchmark", charts.GREY),
}


def account_page(account: LiveAccount) -> Page:
    decision, real = account.decision, account.performance()
    setting = f"{decision.strategy}, after the close {date_text(decision.close)}"
    verdicts = [Verdict(f"The orders are held. {question.text}") for question in decision.questions]
    verdicts.append(
        Verdict(f"The model has made {decision.wealth - 1:+.2%} since {date_text(decision.since)}.")
    )
    page = Page(f"Account {account.folder.name}", setting, verdicts)
    if real:
        verdicts.insert(-1, Verdict(real_return(real)))
        page.sections.append(Section("Your money", _money(real)))
    weights = decision.weights[decision.weights != 0].sort_values(ascending=False)
    table = TextTable(
        "The model's weights",
        ["Asset", "Weight"],
        [[str(asset), f"{each:.2%}"] for asset, each in weights.items()],
    )
    journal = account.journal()[::-1]
    columns: Any = {
        "time": ("Time", str),
        "action": ("Action", str),
        "close": ("Close", date_text),
        "about": ("Details", str),
    }
    entries = TextTable.of(
        "Newest first",
        journal.assign(about=list(map(about_entry, journal.to_dict("records")))),
        columns,
        words=4,
    )
    page.sections += [Section("The model", [table]), Section("Journal", [entries])]
    return page


def _money(real: Performance) -> list[Block]:
    times = charts.times(real.paths.index)
    lines = [
        charts.line(_LINES[str(name)][0], times, path.to_numpy(), {"color": _LINES[str(name)][1]})
        for name, path in real.paths.items()
    ]
    figure = charts.finish(
        lines,
        "Growth of 1",
        "Deposits and withdrawals do not move it.",
        xaxis=charts.time_axis(real.paths.index),
    )
    parts = {"Costs": real.costs, "Timing": real.timing, "The rest": real.rest}
    note = "The rest comes from rounding, orders not filled and dividends not recorded."
    gap = TextTable(
        "Your return less the model's",
        ["From", "Return"],
        [[name, f"{part:+.2%}"] for name, part in parts.items()],
        note=note,
    )
    positions = [[str(asset), f"{count:,.10g}"] for asset, count in real.shares.items()]
    return [
        Chart.of(figure),
        gap,
        TextTable(
            f"Worth {real.value:,.2f}", ["Asset", "Shares"], [*positions, ["Cash", f"{real.cash:,.2f}"]]
        ),
    ]
