"""Time every feature, through Python and the CLI, over a grid of sizes, with and without gaps. Needs Linux.

Each case runs in a process of its own, after everything is compiled, and reports its peak memory. Making the input
is not timed. A case is skipped if a smaller one suggests that it would pass --limit.
"""

import argparse
import contextlib
import logging
import multiprocessing
import re
import signal
import subprocess
import sys
import tempfile
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import scipy.io

import driftwise as dw
from driftwise.bilevel import OPTIMIZERS, SmoothingSpline
from driftwise.strategies import self_contained_names

FEE = 0.001


class TooLargeError(Exception):
    """The input would take too long to write, or does not exist in this form."""


class Sample:
    """A synthetic market, and the files that hold it."""

    def __init__(self, assets, periods, gaps, folder):
        random = np.random.default_rng([assets, periods])
        steps = random.standard_t(4, (periods + 1, assets)) * random.uniform(0.005, 0.015, assets)
        steps += random.normal(0, 0.008, (periods + 1, 1))
        prices = (1e4 * np.exp(steps.clip(-0.2, 0.2).cumsum(axis=0))).round(6)  # no tail looks like a split
        if gaps:  # a tenth list late, a tenth leave, and one price in 200 is missing
            prices[:, 1:][random.random((periods + 1, assets - 1)) < 0.005] = np.nan
            for asset in range(1, assets - 1, 10):
                prices[: random.integers(periods), asset] = np.nan
                prices[random.integers(5, periods) :, asset + 1] = np.nan
        dates = pd.bdate_range("1925-01-01", periods=periods + 1, name="Date")
        self.prices, self.folder = pd.DataFrame(prices, dates, [f"S{i}" for i in range(assets)]), Path(folder)

    @cached_property
    def market(self):
        return dw.load(self.prices)

    def file(self, form="parquet"):
        write, most_cells = WRITERS[form]
        path = self.folder / f"prices.{form}"
        if self.prices.size > most_cells:
            raise TooLargeError
        if not path.exists():
            write(self.prices, path)
        return path

    def scratch(self, name):
        return Path(tempfile.mkdtemp(dir=self.folder)) / name


def write_csv(frame, path):
    with pa.output_stream(path) as stream:
        pyarrow.csv.write_csv(pa.table(frame.reset_index().astype({"Date": str})), stream)


def write_folder(prices, path):
    path.mkdir()
    for asset, closes in prices.items():
        write_csv(closes.dropna().to_frame("Close"), path / f"{asset}.csv")


WRITERS = {
    "parquet": (pd.DataFrame.to_parquet, 1e8),
    "csv": (write_csv, 2e7),
    "csv.gz": (write_csv, 2e6),
    "long.csv": (
        lambda prices, path: write_csv(
            prices.melt(var_name="ticker", value_name="close", ignore_index=False), path
        ),
        1e7,
    ),
    "folder": (write_folder, 1e7),
    "xlsx": (lambda prices, path: prices.to_excel(path), 3e5),
    "mat": (lambda prices, path: scipy.io.savemat(path, {"data": dw.load(prices).relatives.to_numpy()}), 2e7),
}


# Each case prepares its input, and returns a Python call or the arguments of a command.


def backtest(name, sample, cli):
    if cli:
        return ["backtest", sample.file(), "-s", name, "--fee", FEE]
    market = sample.market
    return lambda: dw.backtest(name, market, fee=FEE).wealth


def read(form, sample, cli):
    path = sample.file(form)
    return ["backtest", path, "-s", "crp"] if cli else lambda: dw.load(path).findings


def metrics(sample, cli):
    if cli:
        return ["compare", sample.file(), "-s", "olmar", "-s", "pamr", "-s", "crp", "--fee", FEE]
    result = dw.backtest("olmar", sample.market, fee=FEE)
    return lambda: (result.summary(), dw.evidence(result).verdict)


def report(sample, cli):
    page = sample.scratch("report.html")
    if cli:
        return [*backtest("olmar", sample, cli), "--report", page]
    return partial(dw.write_report, dw.backtest("olmar", sample.market, fee=FEE), page)


def sweep(sample, cli):
    if cli:
        return ["sweep", sample.file(), "-s", "olmar", "--grid", "window=2:21", "--no-store", "--jobs", 1]
    return partial(dw.sweep, "olmar", sample.market, {"window": "2:21"}, store=False, jobs=1)


def live_init(sample, cli):
    if cli:
        return ["live", "init", sample.scratch("account"), sample.file(), "-s", "olmar"]
    return partial(dw.LiveAccount.init, sample.scratch("account"), "olmar", sample.market)


def live_update(sample, cli):
    folder, latest = sample.scratch("account"), sample.scratch("latest.csv")
    dw.LiveAccount.init(folder, "olmar", sample.prices[:-1])
    write_csv(sample.prices[-30:].dropna(axis=1, how="all"), latest)
    return ["live", "update", folder, latest] if cli else lambda: dw.LiveAccount(folder).update(latest)


def forecasting(command, function, sample, cli):
    return [command, sample.file()] if cli else partial(function, sample.market)


def bilevel(name, sample, cli):
    """A spline for each asset, as one batch, and a round for each period."""
    if cli:
        raise TooLargeError
    logs = np.log(sample.prices.ffill().bfill().to_numpy().T, order="C")
    optimizer = OPTIMIZERS[name](SmoothingSpline(("slope", "curvature")), batch=len(logs), lr=0.1, history=0)
    return lambda: all(
        optimizer.step(logs[:, t : t + 60], logs[:, t + 60 : t + 70]) for t in range(logs.shape[1] - 70)
    )


CASES = {
    **{name: partial(backtest, name) for name in self_contained_names()},
    **{f"read {form}": partial(read, form) for form in WRITERS},
    "metrics and verdict": metrics,
    "report": report,
    "sweep of 20": sweep,
    "live init": live_init,
    "live update": live_update,
    "events": partial(forecasting, "events", dw.find_events),
    "forecast": partial(forecasting, "forecast", dw.forecast),
    "study": partial(forecasting, "study", dw.study),
    **{f"bilevel {name}": partial(bilevel, name) for name in OPTIMIZERS},
}


def memory_mb(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


# A forked child would inherit this process's peak memory, so the command reports its own.
COMMAND = """
import atexit, os
atexit.register(lambda: os.write(2, open("/proc/self/status", "rb").read()))
from driftwise.cli.app import run
run()
"""


def measure(case, sample, cli, limit):
    """The outcome, the seconds, and the peak memory: a command's whole, or what a call adds to its input's."""
    try:
        work = case(sample, cli)
        if cli:
            began = perf_counter()
            arguments = [sys.executable, "-c", COMMAND, *map(str, work)]
            done = subprocess.run(arguments, capture_output=True, text=True, timeout=limit)
            peak = int(re.search(r"VmHWM:\s*(\d+)", done.stderr)[1]) / 1024
            return {0: "ok", 2: "refused"}.get(done.returncode, "FAILED"), perf_counter() - began, peak
        Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
        before, began = memory_mb("VmRSS"), perf_counter()
        signal.setitimer(signal.ITIMER_REAL, limit)
        work()
        return "ok", perf_counter() - began, memory_mb("VmHWM") - before
    except TooLargeError:
        return "-", np.nan, np.nan
    except dw.InputError:
        return "refused", np.nan, np.nan
    except subprocess.TimeoutExpired:
        return "slow", np.nan, np.nan


def in_own_process(*arguments):
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=lambda: sender.send(measure(*arguments)))
    child.start()
    child.join()
    if child.exitcode == 0:
        return receiver.recv()
    return "slow" if child.exitcode == -signal.SIGALRM else "FAILED", np.nan, np.nan


def compile_all(cases):
    with tempfile.TemporaryDirectory() as folder:
        sample = Sample(12, 600, True, folder)
        for case in cases.values():
            with contextlib.suppress(dw.InputError):
                case(sample, False)()


def too_slow(rows, key, assets, periods, limit):
    """Whether a smaller case passed the limit, or one with fewer periods suggests that this one would."""
    smaller = [row for row in rows if row[:3] == key and row[3] <= assets and row[4] <= periods]
    shorter = [(row[4], row[6]) for row in smaller if row[3] == assets and row[5] == "ok"]
    if len(shorter) > 1:
        (_, before), (length, seconds) = shorter[-2:]
        if (seconds - before) * periods / length > limit:
            return True
    return any(row[5] == "slow" for row in smaller)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assets", type=int, nargs="+", default=[5, 100, 500, 3000])
    parser.add_argument("--periods", type=int, nargs="+", default=[250, 2500, 25_000])
    parser.add_argument("--gaps", nargs="+", choices=["none", "gaps"], default=["none", "gaps"])
    parser.add_argument("--through", nargs="+", choices=["python", "cli"], default=["python", "cli"])
    parser.add_argument("--only", default="", help="a regular expression for the features' names")
    parser.add_argument("--limit", type=float, default=15, help="seconds a case")
    parser.add_argument("--out", help="a CSV file for every measurement")
    given = parser.parse_args()
    logging.disable()
    cases, rows = {name: case for name, case in CASES.items() if re.search(given.only, name)}, []
    compile_all(cases)
    for gaps, assets, periods in product(given.gaps, sorted(given.assets), sorted(given.periods)):
        print(f"{assets} assets, {periods} periods, {gaps}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            sample = Sample(assets, periods, gaps == "gaps", folder)
            assert sample.market.assets  # loaded once, before forking
            for through, (name, case) in product(given.through, cases.items()):
                key, outcome = (through, gaps, name), ("slow", np.nan, np.nan)
                if not too_slow(rows, key, assets, periods, given.limit):
                    outcome = in_own_process(case, sample, through == "cli", given.limit)
                if through == "python" and outcome[1] < 0.5:  # a first touch of fresh memory can cost more
                    outcome = min(outcome, in_own_process(case, sample, False, given.limit))
                rows.append((*key, assets, periods, *outcome))
    table = pd.DataFrame(
        rows, columns=["through", "gaps", "feature", "assets", "periods", "outcome", "seconds", "mb"]
    )
    if given.out:
        table.to_csv(given.out, index=False)
    print_tables(table)


def print_tables(table):
    for (through, gaps), part in table.groupby(["through", "gaps"], sort=False):
        sizes = part[["assets", "periods"]].drop_duplicates().itertuples(index=False)
        headers = [
            f"{through}, {gaps}: seconds",
            *(f"{assets} × {periods}" for assets, periods in sizes),
            "peak MB",
        ]
        print("\n|", " | ".join(headers), "|\n|---" + "|--:" * (len(headers) - 1) + "|")
        for feature, runs in part.groupby("feature", sort=False):
            cells = [
                f"{float(f'{run.seconds:.2g}'):g}" if run.outcome == "ok" else run.outcome
                for run in runs.itertuples()
            ]
            if set(cells) != {"-"}:
                print(f"| {feature} |", " | ".join(cells), f"| {runs['mb'].max():,.0f} |")


if __name__ == "__main__":
    main()
