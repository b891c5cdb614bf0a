from typing import Annotated, Any

from cyclopts import Parameter

import driftwise as dw
from driftwise.cli.inputs import read_market
from driftwise.cli.options import DEFAULT_READING, DEFAULT_RULES, Json, Reading, Report, Trading
from driftwise.cli.output import print_json, print_table, print_text
from driftwise.cli.reports import check_report, save_report
from driftwise.cli.results import describe, setting, warn_of_delistings
from driftwise.errors import InputError
from driftwise.report.formats import HEADLINE, metric_name, metric_text

DEFAULT_SPECS = ("gp-kelly", "abo", "olmar", "pamr", "bah", "crp", "best", "bcrp")


def command(
    *data: str,
    strategy: Annotated[tuple[str, ...], Parameter(name=["--strategy", "-s"])] = DEFAULT_SPECS,
    rules: Trading = DEFAULT_RULES,
    reading: Reading = DEFAULT_READING,
    report: Report = None,
    json: Json = False,
) -> None:
    """Run several strategies over each market, and say whether the best result is luck.

    Parameters
    ----------
    data
        Bundled datasets (djia, msci, sp500, tse, nyse-o, nyse-n), files or folders.
    strategy
        A spec, once for each strategy, or `all`.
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
    markets, reported = [read_market(each, reading) for each in data], []
    document: dict[str, list[Any]] = {"results": [], "evidence": []}
    for market in markets:
        comparison = dw.compare(chosen, market, **rules.changed())
        results, evidence = list(comparison.results.values()), dw.evidence(comparison)
        warn_of_delistings(results[0])
        if report:
            reported.append(comparison)
        if json:
            document["results"] += map(describe, results)
            document["evidence"].append({"dataset": market.name, **evidence.summary()})
            continue
        ranked = comparison.sort_values("wealth", ascending=False, kind="stable")
        rows = [
            [label, *(metric_text(key, row[key]) for key in HEADLINE)] for label, row in ranked.iterrows()
        ]
        print_table(["strategy", *map(metric_name, HEADLINE)], rows, setting(results[0]))
        print_text(f"{evidence.verdict}\n")
    if json:
        print_json(document)
    save_report(reported, report)
