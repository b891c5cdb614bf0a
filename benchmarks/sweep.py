"""A sweep of 1,000 OLMAR settings beside universal-portfolios' `run_combination`, and two cores beside one.

Needs the `bench` extra. Ours keeps every run on disk and works out all its metrics; compiling is left out.
"""

import warnings
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd
from universal import algos

import driftwise as dw

WINDOWS, EPSILONS = list(range(3, 43)), list(range(2, 27))
PEER_WINDOWS, PEER_EPSILONS = (
    WINDOWS[::2],
    EPSILONS[::5],
)  # a tenth of the grid, or the peer would take minutes
SETTLED = 400  # the two start differently, so they are compared over this many last periods


def timed(market, grid, judged=False, **options):
    with TemporaryDirectory() as store:
        began = perf_counter()
        table = dw.sweep("olmar", market, grid, store=store, **options)
        if judged:
            assert table.verdict
        return perf_counter() - began, table


def beside_the_peer():
    prices, grid = dw.load("djia").prices, {"window": WINDOWS, "epsilon": EPSILONS}
    timed(prices, {"window": "4:5"}, judged=True)
    seconds = median(timed(prices, grid)[0] for _ in range(3)) / (len(WINDOWS) * len(EPSILONS))

    began = perf_counter()
    results = algos.OLMAR.run_combination(prices, window=PEER_WINDOWS, eps=PEER_EPSILONS)
    peer_seconds = (perf_counter() - began) / len(results)

    _, table = timed(prices, {"window": PEER_WINDOWS, "epsilon": PEER_EPSILONS}, start=len(prices) - SETTLED)
    gaps = np.abs(table["wealth"] / [result.r.iloc[-SETTLED:].prod() for result in results] - 1)
    assert gaps.max() < 1e-6, f"the two disagree by up to {gaps.max():.2%}"
    print("| OLMAR on djia, all cores | runs | ms a run | ratio |\n|---|--:|--:|--:|")
    print(f"| universal-portfolios | {len(results)} | {peer_seconds * 1e3:.1f} | 1 |")
    print(
        f"| driftwise | {len(WINDOWS) * len(EPSILONS):,} | {seconds * 1e3:.3f} | {peer_seconds / seconds:.0f} |"
    )
    print(f"\nTheir wealth over the last {SETTLED} periods agrees within {gaps.max():.0e}.\n")


def two_cores():
    print(
        "| long sweep, with its verdict | runs | one core, s | two cores, s | ratio |\n|---|--:|--:|--:|--:|"
    )
    for market, epsilons in {"djia": "2:800", "nyse-n": "2:75"}.items():
        grid = {"window": "2:101", "epsilon": epsilons}
        (one, first), (two, second) = (timed(market, grid, judged=True, jobs=jobs) for jobs in (1, 2))
        pd.testing.assert_frame_equal(first, second, check_exact=True)
        print(f"| OLMAR on {market} | {len(first):,} | {one:.1f} | {two:.1f} | {one / two:.2f} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the peer's use of pandas is out of date
    beside_the_peer()
    two_cores()
