"""The page of a forecasting study."""

from dataclasses import asdict
from os import PathLike, fspath
from typing import Any

from driftwise.forecasting.events.finding import describe_counts
from driftwise.forecasting.options import DEFAULT_DESIGN, DEFAULT_EVENTS
from driftwise.forecasting.study.result import Study
from driftwise.report.forecasting import study_figures
from driftwise.report.formats import amount, p_value
from driftwise.report.page import provenance
from driftwise.report.page.blocks import Chart, Columns, Page, Section, TextTable, Verdict


def study_page(study: Study, command: str | None) -> Page:
    design, market = study.design, study.market
    charts = {kind: Chart.of(figure) for kind, figure in study_figures(study).items()}
    settings = _settings(study)
    return Page(
        f"Forecasts after events in {market.name}",
        f"Events: {describe_counts(study.counts)} · {design.penalty} penalty · horizon {design.horizon}",
        [Verdict(study.verdict)],
        [
            Section("Results", [_what_was_done(study), _errors(study), charts.pop("errors")]),
            Section("A typical event", [charts.pop("windows"), charts.pop("forecasts")]),
            Section("The optimisers", list(charts.values())),
            Section("Data check", provenance.data_check(market)),
            provenance.rerun_section(command, _python(study, settings), settings, [market]),
        ],
    )


def _what_was_done(study: Study) -> str:
    source, options, _ = study.selection
    event = (
        f"a move in one bar of more than {options.threshold:g} times the asset's volatility over the "
        f"{options.lookback} bars before"
        if source is None
        else "a row of the table of events that was given, placed at the first close that knew of it"
    )
    return (
        f"An event is {event}. After each, every method forecast the next {study.design.horizon} bars from earlier "
        "prices alone. Last price repeats the price at the event. The others extend a curve through the prices, and "
        "differ in how they choose its stiffness, the penalty. A lower error is better."
    )


def _settings(study: Study) -> dict[str, Any]:
    _, options, date_order = study.selection
    ends = {"start": options.start, "end": options.end}
    written = {key: str(end) for key, end in ends.items() if end is not None}
    return asdict(options) | written | {"date_order": date_order} | asdict(study.design)


def _python(study: Study, settings: dict[str, Any]) -> str:
    defaults = asdict(DEFAULT_EVENTS) | asdict(DEFAULT_DESIGN)
    changed = {key: value for key, value in settings.items() if value != defaults.get(key)}
    if (source := study.selection.source) is not None:
        changed = {"events": fspath(source) if isinstance(source, str | PathLike) else ...} | changed
    call = provenance.call("study", "market", **changed)
    return provenance.script({"market": study.market}, f"result = {call}")


def _errors(study: Study) -> TextTable:
    table = study.table.assign(method=study.table.index, step=study.step_sizes)
    columns: Columns = {
        "method": ("method", str),
        "mean": ("mean error", amount),
        "se": ("its standard error", amount),
        "median": ("median error", amount),
        "mad": ("MAD", amount),
        "step": ("step size", "{:.2g}".format),
    }
    for against in study.tests.index.unique("against"):
        table[against] = study.tests.xs(against, level="against")["p_holm"]
        columns[against] = (f"p against {against}", p_value)
    note = (
        f"Squared error of standardised log prices over the {study.design.horizon} bars after each event. "
        "MAD is the median distance from the median. A p-value is the chance of so large a gap between two equally "
        "good methods, by a paired test with Holm's correction."
    )
    return TextTable.of("", table, columns, note=note)
