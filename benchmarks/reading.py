"""Time driftwise.load beside pandas.read_csv, and show how time and memory grow with the rows.

Each figure comes from a fresh process, after a small file has loaded the libraries.
"""

import argparse
import multiprocessing
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.csv

import driftwise as dw

REPEATS = 3


def make_prices(rows, assets, gaps=False):
    generator = np.random.default_rng(0)
    prices = (100 * np.exp(generator.normal(0, 0.01, (rows, assets)).cumsum(axis=0))).round(4)
    if gaps:
        prices[np.arange(rows)[:, None] < generator.integers(-rows, rows // 2, assets)] = np.nan
        prices[generator.random(prices.shape) < 0.01] = np.nan
    dates = pd.bdate_range("1925-01-01", periods=rows, name="Date")
    return pd.DataFrame(prices, dates, [f"S{asset:04}" for asset in range(assets)])


def write(prices, path, layout):
    frame = prices.set_axis(prices.index.strftime("%Y-%m-%d")).reset_index()
    if layout == "long":
        frame = frame.melt("Date", var_name="Ticker", value_name="Close")
    if layout == "decimal commas":
        frame.to_csv(path, sep=";", decimal=",", index=False)
    else:  # several times quicker than pandas
        options = pyarrow.csv.WriteOptions(quoting_style="none")
        pyarrow.csv.write_csv(pa.Table.from_pandas(frame), path, options)


def read_with_driftwise(path, layout):
    return dw.load(path).prices


def read_with_pandas(path, layout):
    """Only the call of read_csv, but for a long table, which is no use until it is pivoted."""
    if layout == "long":
        return pd.read_csv(path).pivot(index="Date", columns="Ticker", values="Close")
    dialect = {"sep": ";", "decimal": ","} if layout == "decimal commas" else {}
    return pd.read_csv(path, index_col=0, **dialect)


def measure(reader, small, path, layout, clock):
    """The least time, the peak of added memory, and a digest of the prices."""
    reader(small, layout)
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.002):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    digest = np.nansum(reader(path, layout).to_numpy(), axis=0)
    done.set()
    watcher.join()
    times = []
    for _ in range(REPEATS):
        start = clock()
        reader(path, layout)
        times.append(clock() - start)
    return min(times), max(sizes) - sizes[0], digest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="report CPU time, for a busy machine")
    clock = time.process_time if parser.parse_args().cpu else time.perf_counter
    cases = [
        ("wide", 252, 3000),
        ("wide", 2520, 3000),
        ("wide with gaps", 2520, 3000),
        ("wide", 2520, 300),
        ("wide", 25200, 300),
        ("long", 2520, 500),
        ("decimal commas", 2520, 500),
    ]
    print("| file | rows | assets | driftwise (s) | pandas (s) | ratio | driftwise (MB) | pandas (MB) |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool,
    ):
        small, path = Path(folder, "small.csv"), Path(folder, "prices.csv")
        for layout, rows, assets in cases:
            write(make_prices(20, 3), small, layout)
            write(make_prices(rows, assets, "gaps" in layout), path, layout)
            (ours, our_peak, digest), (theirs, their_peak, expected) = (
                pool.submit(measure, reader, small, path, layout, clock).result()
                for reader in (read_with_driftwise, read_with_pandas)
            )
            np.testing.assert_allclose(digest, expected, rtol=1e-12)
            print(
                f"| {layout} | {rows:,} | {assets:,} | {ours:.3f} | {theirs:.3f} | {ours / theirs:.2f} "
                f"| {our_peak / 1e6:.0f} | {their_peak / 1e6:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
