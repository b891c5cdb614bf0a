from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import driftwise as dw
from driftwise.cli.files import check_outputs
from driftwise.cli.inputs import read_market
from driftwise.cli.options import DEFAULT_READING, DEFAULT_RULES, Json, Reading, Report, Trading
from driftwise.cli.output import print_json, print_table, print_text
from driftwise.cli.reports import check_report, save_report
from driftwise.cli.results import describe, setting, warn_of_delistings
from driftwise.cli.second_core import compiling_ahead
from driftwise.errors import InputError
from driftwise.report.formats import HEADLINE, metric_name, metric_text

DEFAULT_SPECS = ("gp-kelly", "abo", "olmar", "pamr", "bah", "crp", "best", "bcrp")

_PAPERS = "For papers"
ForPapers = Annotated[Path | None, Parameter(group=_PAPERS)]


def command(
    *data: str,
    strategy: Annotated[tuple[str, ...], Parameter(name=["--strategy", "-s"])] = DEFAULT_SPECS,
    rules: Trading = DEFAULT_RULES,
    reading: Reading = DEFAULT_READING,
    report: Report = None,
    table: ForPapers = None,
    metric: Annotated[str, Parameter(group=_PAPERS)] = "wealth",
    figure: ForPapers = None,
    json: Json = False,
) -> None:
    """Run several strategies over each market, and say whether the best result is luck.

    Parameters
    ----------
    data
        Bundled datasets (see `driftwise list`), files or folders.
    strategy
        A spec, once for each strategy, or `all`.
    table
        Write strategies by datasets to this .tex or .md file.
    metric
        The figure in that table, such as sharpe.
    figure
        Draw wealth, with a panel for each dataset, to this .pdf, .svg or .png file.
    """
    from driftwise.strategies import as_strategy, self_contained_names

    if not data:
        raise InputError("Name at least one dataset, file or folder, as in: driftwise compare djia")
    chosen = [
        as_strategy(spec)
        for given in strategy
        for spec in (self_contained_names() if given == "all" else [given])
    ]
    check_report(report, data)
    if table or figure:
        from driftwise.report.static import check_figure_path
        from driftwise.report.summaries import check_summary

        check_outputs(data, [table and check_summary(table, metric), figure and check_figure_path(figure)])
    markets = [read_market(each, reading) for each in data]
    with compiling_ahead(chosen):
        everything = dw.compare(chosen, markets, **rules.changed())
    document: dict[str, list[Any]] = {"results": [], "evidence": []}
    for name, comparison in everything.by_market.items():
        evidence, results = dw.evidence(comparison), comparison.results
        warn_of_delistings(evidence.lineup.first)
        if json:
            document["results"] += [
                describe(run, comparison.seeds.get(label)) for label, run in results.items()
            ]
            document["evidence"].append({"dataset": name, **evidence.summary()})
        else:
            _print(comparison, evidence)
    if json:
        print_json(document)
    if table:
        dw.write_summary(everything, table, metric=metric)
    if figure:
        dw.write_figure([everything.plot(dataset=name) for name in everything.by_market], figure)
    save_report(everything, report)


def _print(comparison: "dw.Comparison", evidence: "dw.Evidence") -> None:
    ranked = comparison.sort_values("wealth", ascending=False, kind="stable")
    rows = {label: [metric_text(key, row[key]) for key in HEADLINE] for label, row in ranked.iterrows()}
    for label, spread in comparison.seeds.items():
        rows[label][HEADLINE.index("wealth")] += f" ({spread.wealth.min():.3g} to {spread.wealth.max():.3g})"
    cells = [[label, *row] for label, row in rows.items()]
    print_table(["strategy", *map(metric_name, HEADLINE)], cells, setting(evidence.lineup.first))
    print_text(f"{evidence.verdict}\n")
