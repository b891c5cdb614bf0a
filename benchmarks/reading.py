"""Time driftwise.load beside pandas.read_csv, and beside another version of driftwise if one is given.

Each figure is the median of a fresh process's runs, after a small file has loaded the libraries.
"""

import argparse
import multiprocessing
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.csv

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
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    if layout == "folder of bars":
        path.mkdir()
        for asset, close in prices.items():
            bars = {"Open": close.shift().bfill(), "High": close * 1.05, "Low": close * 0.95, "Close": close}
            columns = {name: values.round(4).to_numpy() for name, values in bars.items()}
            table = pa.table({"Date": frame["Date"], **columns, "Volume": np.arange(len(close)) + 10**6})
            pyarrow.csv.write_csv(table, path / f"{asset}.csv", options)
        return
    if layout == "long":
        frame = frame.melt("Date", var_name="Ticker", value_name="Close")
    if layout == "decimal commas":
        frame.to_csv(path, sep=";", decimal=",", index=False)
    else:  # several times quicker than pandas
        pyarrow.csv.write_csv(pa.Table.from_pandas(frame), path, options)


def read_with_driftwise(path, layout, version=None):
    if version and version not in sys.path:
        sys.path.insert(0, version)
    import driftwise as dw

    return dw.load(path).prices


def read_with_pandas(path, layout):
    """Only the call of read_csv, and what it takes to make one table of dates by assets."""
    if layout == "folder of bars":
        return pd.concat([pd.read_csv(file, index_col=0)["Close"] for file in sorted(path.iterdir())], axis=1)
    if layout == "long":
        return pd.read_csv(path).pivot(index="Date", columns="Ticker", values="Close")
    dialect = {"sep": ";", "decimal": ","} if layout == "decimal commas" else {}
    return pd.read_csv(path, index_col=0, **dialect)


def measure(reader, small, path, layout, clock):
    """The median time, the peak of added memory, and a digest of the prices."""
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
    while len(times) < REPEATS and sum(times) < 5:
        start = clock()
        reader(path, layout)
        times.append(clock() - start)
    return np.median(times), max(sizes) - sizes[0], digest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="report CPU time, for a busy machine")
    parser.add_argument("--beside", metavar="SRC", help="the src folder of another version")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu else time.perf_counter
    readers = {"driftwise": read_with_driftwise, "pandas": read_with_pandas}
    if arguments.beside:
        readers["other version"] = partial(read_with_driftwise, version=arguments.beside)
    cases = [
        ("wide with gaps", 2520, 3000),
        ("long", 2520, 500),
        ("decimal commas", 2520, 500),
        ("folder of bars", 252, 3000),
    ]
    print("| file | rows | assets |", " | ".join(readers), "|")
    print("|---|--:|--:|" + "--:|" * len(readers))
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for layout, rows, assets in cases:
            with tempfile.TemporaryDirectory() as folder:
                small, path = Path(folder, "small.csv"), Path(folder, "prices.csv")
                write(make_prices(20, 3), small, layout)
                write(make_prices(rows, assets, "gaps" in layout), path, layout)
                runs = [pool.submit(measure, each, small, path, layout, clock) for each in readers.values()]
                seconds, peaks, digests = zip(*(run.result() for run in runs), strict=True)
            np.testing.assert_allclose(digests[1:], [digests[0]] * (len(runs) - 1), rtol=1e-12)
            cells = (f"{took:.3f} s, {peak / 1e6:.0f} MB" for took, peak in zip(seconds, peaks, strict=True))
            print(f"| {layout} | {rows:,} | {assets:,} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
