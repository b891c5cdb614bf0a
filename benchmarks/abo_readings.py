"""ABO's final wealth under each fair reading of the paper, over its five seeds or the number given."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import driftwise as dw

SEEDS = int(sys.argv[1]) if sys.argv[1:] else 5
PAPER = {"sp500": 13.01, "djia": 107.39, "tse": 1682, "msci": 342.83}
READINGS = (
    "",
    "q=1",
    "q=2",
    "q=20",
    "response=log",
    "response=gross",
    "response=excess",
    "incumbent=observation",
    "noise=false",
    "first=mixed",
    "design={inputs}",
    "window={five_times_assets}",
    "prior_width=0.3",
    "prior_width=3",
    "iterations=50",
)


def wealths(pool, reading, market):
    assets = len(market.assets)
    settings = reading.format(inputs=assets + 1, five_times_assets=5 * assets)
    return np.array(
        list(pool.map(lambda seed: dw.backtest(f"abo:seed={seed},{settings}", market).wealth, range(SEEDS)))
    )


def main():
    markets = [dw.load(name) for name in PAPER]
    print(f"Each cell: the mean / the best of {SEEDS} seeds.\n")
    print("| reading |", " | ".join(PAPER), "|\n|---|---|---|---|---|")
    print("| paper, mean of 5 |", " | ".join(map(str, PAPER.values())), "|")
    print("| `crp` |", " | ".join(f"{dw.backtest('crp', market).wealth:.2f}" for market in markets), "|")
    with ThreadPoolExecutor(2) as pool:
        for reading in READINGS:
            runs = [wealths(pool, reading, market) for market in markets]
            cells = [f"{run.mean():.2f} / {run.max():.1f}" for run in runs]
            label = reading.format(inputs="m+1", five_times_assets="5m")
            print(f"| {f'`{label}`' if label else 'default'} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
