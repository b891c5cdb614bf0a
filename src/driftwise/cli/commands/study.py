import math
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import driftwise as dw
from driftwise.cli.commands.events import Choice, EventFile
from driftwise.cli.files import check_outputs
from driftwise.cli.inputs import read_market
from driftwise.cli.options import DEFAULT_READING, Data, Json, Reading, Report
from driftwise.cli.output import print_json, print_table
from driftwise.cli.reports import check_report, save_report
from driftwise.forecasting.options import DEFAULT_DESIGN, DEFAULT_EVENTS, Design

if TYPE_CHECKING:
    from driftwise.forecasting.study.result import Study

Model = Annotated[Design, Parameter(name="*", group="Model")]


def command(
    data: Data,
    /,
    *,
    events: EventFile = None,
    out: Path | None = None,
    choice: Choice = DEFAULT_EVENTS,
    design: Model = DEFAULT_DESIGN,
    reading: Reading = DEFAULT_READING,
    report: Report = None,
    json: Json = False,
) -> None:
    """Compare online optimisers at forecasting prices after events.

    Parameters
    ----------
    out
        Also save each event, with its status and each method's loss, to this .csv or .parquet file.
    """
    from driftwise.writing import check_table_path, write_table

    if out:
        check_outputs([data, events], [check_table_path(out)])
    check_report(report, [data, events])
    market = read_market(data, reading)
    result = dw.study(market, events, date_order=reading.date_order, **asdict(choice), **asdict(design))
    if out:
        write_table(result.events.join(result.losses), out)
    if json:
        print_json(result.to_dict())
    else:
        print_study(result)
    save_report(result, report)


def print_study(result: "Study", published: Mapping[str, Mapping[str, float]] | None = None) -> None:
    """The table, with `published` figures beside it if there are any, and the verdict."""
    from driftwise.forecasting.events.finding import describe_counts

    tests, references = result.tests["p_holm"].to_dict(), result.tests.index.unique("against")
    beside = ["step", *(f"p against\n{name}" for name in references)]
    if published:  # all the columns would not fit a terminal
        beside = ["poster's\nmean ± SE", "poster's\nmedian ± MAD"]
    headers, rows = ["method", "mean ± SE", "median ± MAD", *beside], []
    for method in result.table.index:
        row = [method, *_spreads(result.table.loc[method].to_dict())]
        if published:
            row += _spreads(published[method]) if method in published else ["", ""]
        else:
            row.append(f"{result.step_sizes[method]:.2g}" if method in result.step_sizes else "")
            row += [_p_text(tests.get((name, method), math.nan)) for name in references]
        rows.append(row)
    title = (
        f"Squared error over the {result.design.horizon} bars after events, {result.design.penalty} penalty"
    )
    print_table(headers, rows, title)
    print(f"Events: {describe_counts(result.counts)}.\n{result.verdict}")


def _spreads(figures: Mapping[Any, float]) -> list[str]:
    return [
        f"{figures[a]:.3f} ± {figures[b]:.3f}".removesuffix(" ± nan")
        for a, b in (("mean", "se"), ("median", "mad"))
    ]


def _p_text(p: float) -> str:
    return "" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"
