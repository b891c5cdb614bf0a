"""Table 3 of Nyikosa, Osborne and Roberts, "Adaptive Bayesian Optimisation for Online Portfolio Selection"."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import loky
import numpy as np
import pandas as pd

from driftwise import progress
from driftwise.backtesting.run import backtest
from driftwise.reading.loading import load

DATASETS = ("sp500", "djia", "tse", "msci")
ROUNDING = 0.005  # the paper gives two decimals
CLOSE = 0.03


class Row(NamedTuple):
    method: str  # as the paper names it
    spec: str
    published: tuple[float, float, float, float]
    note: str = ""  # what is known of the differences
    seeds: int = 0  # runs to average, for a strategy whose result depends much on chance

    @property
    def runs(self) -> list[str]:
        return [f"{self.spec}:seed={seed}" for seed in range(self.seeds)] or [self.spec]


_INEXACT = (
    "Each portfolio here is the exact optimum. The OLPS toolbox leaves it to a general local solver, "
    "which is the likely cause."
)

ROWS = (
    Row("Equally weighted", "bah", (1.34, 0.76, 1.61, 0.91)),
    Row("Best-stock", "best", (3.78, 1.19, 6.28, 1.50)),
    Row("BCRP", "bcrp", (4.04, 1.24, 6.78, 1.51), "The OLPS toolbox also finds 4.07 on sp500."),
    Row(
        "UP",
        "up",
        (1.64, 0.81, 1.59, 0.92),
        "Both figures are estimates from a random sample of portfolios, and differ in the last digit.",
    ),
    Row("EG", "eg", (1.63, 0.81, 1.60, 0.92), "The last digit differs. The OLPS toolbox agrees with ours."),
    Row("ONS", "ons", (3.34, 1.53, 1.62, 0.86)),
    Row("BK", "bk", (2.24, 0.68, 1.62, 2.64), _INEXACT),
    Row(
        "BNN",
        "bnn",
        (3.07, 0.88, 2.27, 13.47),
        f"{_INEXACT} It also never compounds the wealth of the expert that uses the whole history.",
    ),
    Row("CORN", "corn-u", (6.35, 0.84, 3.56, 26.10), _INEXACT),
    Row(
        "AntiCor",
        "anticor2",
        (5.89, 2.29, 39.36, 3.22),
        "Its second layer compares experts that are equal or nearly so, where rounding decides the order.",
    ),
    Row("PAMR", "pamr", (5.09, 0.68, 264.86, 15.23)),
    Row(
        "CWMR",
        "cwmr",
        (5.90, 0.68, 332.62, 17.28),
        "The OLPS toolbox agrees with ours. Why the paper differs is unknown.",
    ),
    Row(
        "OLMAR-S",
        "olmar",
        (8.63, 2.12, 424.80, 16.39),
        "Does not reproduce, while the OLPS toolbox agrees with ours. The paper's tse and msci figures come out "
        "of a forecast that sums four prices and divides by five. Its sp500 figure is the same as OLMAR-E's.",
    ),
    Row(
        "OLMAR-E",
        "olmar-e:epsilon=5",
        (8.63, 1.20, 678.44, 21.29),
        "The OLPS toolbox agrees with ours. The row fits an epsilon of 5, where the default is 10.",
    ),
    Row(
        "ABO",
        "abo",
        (13.01, 107.39, 1682.0, 342.83),
        "Does not reproduce, and the cause is unknown. Both figures are means of five runs, here seeds 0 to 4. "
        "The paper leaves several settings open, and we found no code for it.",
        seeds=5,
    ),
)


def paper_table() -> pd.DataFrame:
    """The ABO paper's table of final wealth without fees, computed on all cores, beside the published figures.

    Returns
    -------
    pandas.DataFrame
        A row for each `method` and `dataset`, with the `spec` that was run, the `published` and `computed` wealth,
        their relative `difference`, and a `verdict`: "same" to the paper's two decimals, "close" within 3%, or
        "different". Where it is not the same, `note` says what is known of the cause.
    """
    wealths = _run_all([run for row in ROWS for run in row.runs])
    table = pd.DataFrame(
        (
            row.method,
            dataset,
            row.spec,
            published,
            np.mean([wealths[run, dataset] for run in row.runs]),
            row.note,
        )
        for row in ROWS
        for dataset, published in zip(DATASETS, row.published, strict=True)
    ).set_axis(["method", "dataset", "spec", "published", "computed", "note"], axis="columns")
    table["difference"] = table["computed"] / table["published"] - 1
    same = (table["computed"] - table["published"]).abs() <= ROUNDING
    table["verdict"] = np.select([same, table["difference"].abs() <= CLOSE], ["same", "close"], "different")
    table["note"] = table.pop("note").mask(same, "")
    return table


def _run_all(specs: list[str]) -> dict[tuple[str, str], float]:
    """Final wealth by spec and dataset. Threads do, since the compiled loop releases the GIL."""
    markets = {dataset: load(dataset) for dataset in DATASETS}
    futures: dict[tuple[str, str], Future[float]] = {}
    pool = ThreadPoolExecutor(loky.cpu_count())
    try:
        with progress.task("Table 3", len(specs) * len(markets)) as advance:
            for spec in specs:
                backtest(
                    spec, markets["djia"], end=1
                )  # compiles on this thread, the one that Ctrl-C can stop
                for dataset, market in markets.items():
                    futures[spec, dataset] = pool.submit(lambda *run: backtest(*run).wealth, spec, market)
                    futures[spec, dataset].add_done_callback(lambda _: advance(1))
            return {run: future.result() for run, future in futures.items()}
    finally:
        pool.shutdown(cancel_futures=True)
