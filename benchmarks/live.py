"""Time a live update: one step in Python, and the whole command beside importing its libraries.

With `--stops PRICES`, count instead how often real prices hold the orders of accounts that are fed day by day.
"""

import argparse
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
import pandas as pd

import driftwise as dw

LIBRARIES = "chardet, clevercsv, cyclopts, numba, numpy, pandas, pyarrow.csv, rich.table, sqlite3"
STEPS, RUNS, OVERLAP, FEE = 30, 7, 5, 0.001
CASES = [
    ("olmar", 30, 250),
    ("olmar", 30, 2500),
    ("olmar", 30, 25_000),
    ("olmar", 3000, 250),
    ("ons", 500, 250),
    ("abo", 30, 250),
    ("abo", 30, 2500),
    ("corn", 30, 250),
    ("corn", 30, 2500),
]


def make_prices(periods, assets):
    moves = np.random.default_rng(0).normal(0, 0.01, (periods + 1, assets))
    dates = pd.bdate_range("1925-01-01", periods=periods + 1, name="Date")
    return pd.DataFrame(100 * np.exp(moves.cumsum(axis=0)), dates).add_prefix("S")


def seconds(work, *arguments):
    began = perf_counter()
    work(*arguments)
    return perf_counter() - began


def time_steps(scratch):
    print("| strategy | assets | periods of history | `update` in Python, saved to disk |\n|---|---|---|---|")
    for number, (spec, assets, periods) in enumerate(CASES):
        prices = make_prices(periods + STEPS, assets)
        account = dw.LiveAccount.init(scratch / str(number), spec, prices[: periods + 1], fee=FEE)
        days = [dw.load(prices[last - OVERLAP : last + 1]) for last in range(periods + 1, len(prices))]
        step = median(seconds(account.update, day) for day in days)
        assert account.weights.equals(dw.backtest(spec, prices, fee=FEE).next_weights)
        print(f"| `{spec}` | {assets:,} | {periods:,} | {1000 * step:.1f} ms |", flush=True)


def time_command(scratch):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}

    def python(*arguments):
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=environment)

    print("\n| strategy | periods of history | `driftwise live update` | importing its libraries | ratio |")
    print("|---|---|---|---|---|")
    for spec, periods in ("olmar", 2500), ("olmar", 25_000), ("abo", 2500):
        prices, file = make_prices(periods + 1, 30).round(4), scratch / "latest.csv"
        before, folder = scratch / f"{spec}-{periods}", scratch / "account"
        dw.LiveAccount.init(before, spec, prices[:-1], fee=FEE)
        prices[-20:].to_csv(file)
        command, imports = [], []
        for _ in range(RUNS):
            shutil.copytree(before, folder, dirs_exist_ok=True)
            command.append(seconds(python, "-m", "driftwise", "live", "update", folder, file))
            imports.append(seconds(python, "-c", f"import {LIBRARIES}"))
        assert dw.LiveAccount(folder).weights.equals(dw.backtest(spec, prices, fee=FEE).next_weights)
        ours, theirs = min(command), min(imports)
        print(f"| `{spec}` | {periods:,} | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.2f} |", flush=True)
    print(f"\nThe libraries: {LIBRARIES}.")


def count_stops(scratch, file, accounts, start):
    """Each account has 20 assets drawn at random. A stop is a day on which the update or the orders are held."""
    logging.disable()
    prices, random, rates = dw.load(file).prices, np.random.default_rng(0), []
    first = int(prices.index.searchsorted(start))
    years = (prices.index[-1] - prices.index[first]).days / 365.25
    for number in range(accounts):
        chosen = prices[random.choice(prices.columns[prices.iloc[first - 1].notna()], 20, replace=False)]
        account, stops = dw.LiveAccount.init(scratch / str(number), "crp", chosen[:first]), []
        account.deposit(1e6)
        for last in range(first, len(prices)):
            try:
                account.update(chosen[last - 21 : last + 1])
                if last % 21 == 0:
                    account.orders(as_of=prices.index[last])
                    account.fill()
            except dw.OrdersHeld as held:
                stops.append(" ".join(question.text for question in held.questions))
                account.answer("*=real")
        rates.append(len(stops) / years)
        print(f"{rates[-1]:.2f} stops a year.", *stops, flush=True)
    print(f"{accounts} accounts over {years:.1f} years: mean {np.mean(rates):.2f}, most {max(rates):.2f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stops", metavar="PRICES")
    parser.add_argument("--accounts", type=int, default=5)
    parser.add_argument("--start", default="2021-01-01")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if options.stops:
            count_stops(Path(directory), options.stops, options.accounts, options.start)
        else:
            time_steps(Path(directory))
            time_command(Path(directory))
