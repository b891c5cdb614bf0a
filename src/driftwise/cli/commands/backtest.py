from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import driftwise as dw
from driftwise.cli.files import check_outputs
from driftwise.cli.inputs import read_market
from driftwise.cli.options import (
    DEFAULT_READING,
    DEFAULT_RULES,
    Data,
    Json,
    Reading,
    Report,
    Spec,
    Trading,
)
from driftwise.cli.output import print_json, print_table, print_text
from driftwise.cli.reports import check_report, save_report
from driftwise.cli.results import describe, setting, warn_of_delistings
from driftwise.cli.second_core import compiling_ahead
from driftwise.report.formats import metric_name, metric_text, next_holdings

SHOWN_WEIGHTS = 10

Saved = Annotated[Path | None, Parameter(group="Saving (.csv or .parquet)")]


def command(
    data: Data,
    /,
    *,
    strategy: Spec,
    rules: Trading = DEFAULT_RULES,
    reading: Reading = DEFAULT_READING,
    save_weights: Saved = None,
    save_trades: Saved = None,
    save_wealth: Saved = None,
    report: Report = None,
    json: Json = False,
) -> None:
    """Run one strategy over a market, and say whether its result is luck.

    Parameters
    ----------
    save_weights
        What was held during each period.
    save_trades
        The share of wealth bought or sold at the start of each period.
    save_wealth
        Wealth at each close.
    """
    from driftwise.strategies import as_strategy
    from driftwise.writing import check_table_path, write_table

    chosen = as_strategy(strategy)
    wanted = {"weights": save_weights, "trades": save_trades, "wealth_path": save_wealth}
    outputs = {table: path for table, path in wanted.items() if path}
    check_outputs([data], map(check_table_path, outputs.values()))
    check_report(report, [data])

    with compiling_ahead([chosen]):
        result = dw.backtest(chosen, read_market(data, reading), **rules.changed())
        evidence = dw.evidence(result)
    warn_of_delistings(result)
    for table, path in outputs.items():
        write_table(getattr(result, table), path)
    if json:
        print_json(describe(result) | {"evidence": evidence.summary()})
    else:
        _print(result, evidence.verdict)
    save_report(result, report)


def _print(result: "dw.Result", verdict: str) -> None:
    from driftwise.analysis.wording import when
    from driftwise.backtesting.metrics import COSTS

    unused = {
        key
        for key in (*COSTS, "in_cash", "capacity")
        if not result.figures[key] or (key == "capacity" and not result.rules.impact)
    }
    figures = [
        (metric_name(key), metric_text(key, value))
        for key, value in result.figures.items()
        if key not in unused
    ]
    print_table(["", result.strategy.label], figures, setting(result))
    print_text(
        f"Hold next: {next_holdings(result, SHOWN_WEIGHTS)}, as of {when(result.periods[-1])}.\n\n{verdict}"
    )
