"""`driftwise sweep`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import driftwise as dw
from driftwise.cli.files import check_outputs
from driftwise.cli.inputs import read_market
from driftwise.cli.options import DEFAULT_READING, DEFAULT_RULES, Json, Reading, Report, Trading
from driftwise.cli.output import print_json, print_table, print_text
from driftwise.cli.reports import check_report, save_report
from driftwise.errors import InputError
from driftwise.report.formats import counted, metric_name, metric_text

if TYPE_CHECKING:
    from driftwise.analysis.sweeping.table import Sweep

FIGURES = ("wealth", "sharpe", "max_drawdown", "break_even_fee")


def command(
    data: list[str],
    /,
    *,
    strategies: Annotated[list[str], Parameter(name=["--strategy", "-s"])],
    grid: list[str] | None = None,
    seeds: str | None = None,
    fees: str | None = None,
    folds: int = 5,
    out: Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    store: Path | None = None,
    no_store: bool = False,
    rules: Trading = DEFAULT_RULES,
    reading: Reading = DEFAULT_READING,
    report: Report = None,
    json: Json = False,
) -> None:
    """Run a grid of backtests, and judge the best setting out of sample.

    Parameters
    ----------
    data
        Bundled datasets, files or folders.
    strategies
        NAME or NAME:KEY=VALUE,... Repeat it for several.
    grid
        A parameter or rule and its values: window=2:30, epsilon=5,10, alpha=0.1:0.9:0.2 or noise=all.
        Ranges include both ends. Repeat it for several.
    seeds
        How many seeds (5), or which (3,7 or 10:19), for the strategies that take one.
    fees
        The fees to try, as 0,0.001,0.0025.
    folds
        How many times the walk-forward test chooses a setting.
    out
        Write every run to this .csv or .parquet file.
    jobs
        How many local cores to use. The default is all.
    scheduler
        Run on the Dask cluster at this address.
    store
        Keep finished runs in this folder. The default is the user's cache.
    no_store
        Neither read nor keep finished runs.
    """
    from driftwise.writing import check_table_path, write_table

    if out:
        check_outputs(data, [check_table_path(out)])
    check_report(report, data)
    table = dw.sweep(
        strategies,
        [read_market(each, reading) for each in data],
        _read_grid(grid or []),
        seeds=seeds,
        fees=fees,
        folds=folds,
        jobs=jobs,
        scheduler=scheduler,
        store=not no_store and (store or True),
        **rules.changed(),
    )
    if (table["error"] != "").all():
        raise InputError(f"No run finished. {table['error'].iloc[0]}")
    if out:
        write_table(table, out, index=False)
    if json:
        tables = {"winners": table.winners, "walk_forward": table.walk_forward, "runs": table}
        records = {name: frame.to_dict("records") for name, frame in tables.items()}
        print_json({"verdict": table.verdict, "resumed": table.resumed, **records})
    else:
        _print(table)
    save_report(table, report)


def _read_grid(entries: list[str]) -> dict[str, str]:
    grid = {}
    for entry in entries:
        key, equals, values = (part.strip() for part in entry.partition("="))
        if not equals or key in grid:
            raise InputError(
                f"Cannot read --grid {entry!r}. Write window=2:30 or epsilon=5,10, each name once."
            )
        grid[key.replace("-", "_")] = values
    return grid


def _print(table: "Sweep") -> None:
    from driftwise.analysis.wording import condition_text, place
    from driftwise.report.sweep_rows import richest_runs

    best = richest_runs(table)
    fixed = {name: table[name].iloc[0] for name in table.conditions if table[name].nunique() == 1}
    varied = [name for name in dict.fromkeys(["dataset", *table.plan.swept_rules]) if name not in fixed]
    rows = [
        [*(condition_text(name, run[name]) for name in varied), run["spec"]]
        + [metric_text(key, run[key]) for key in FIGURES]
        for run in best.to_dict("records")
    ]
    title = f"The best {len(best)} of {counted(len(table), 'run')}, in sample"
    if fixed:
        title += f" ({place(fixed)})"
    print_table([*varied, "run", *map(metric_name, FIGURES)], rows, title, text=len(varied) + 1)
    print_text(table.verdict)
