"""Pattern matching: the ABO paper's Table 3 beside two runs of universal-portfolios, and how time grows.

Needs the `bench` extra. Compiling is left out: each of ours runs once before it is timed.
"""

import warnings
from time import perf_counter

import numpy as np
from universal import algos

import driftwise as dw

SPECS = ("bk", "bnn", "corn", "corn-u", "corn-k")
LEAST_OVERLAP = 0.9  # the peer's CORN may hold cash, and its solver stops early


def timed(run, *arguments, **options):
    began = perf_counter()
    result = run(*arguments, **options)
    return perf_counter() - began, result


def beside_the_peer():
    prices = dw.load("djia").prices
    dw.paper_table()
    table_seconds, table = timed(dw.paper_table)
    assert set(table.loc[table["verdict"] == "different", "method"]) <= {"OLMAR-S", "ABO"}
    corn_seconds = np.median([timed(dw.backtest, "corn", prices)[0] for _ in range(20)])
    peer_bnn, _ = timed(algos.BNN().run, prices, log_progress=False)
    peer_corn, theirs = timed(algos.CORN().run, prices, log_progress=False)
    # The peer's first row stands for the first close. Its BNN, with ten neighbours, is none of our experts.
    ours = dw.backtest("corn", prices).weights.to_numpy()
    overlap = np.minimum(ours, theirs.B.iloc[1:].to_numpy()).sum(axis=1).mean()
    assert overlap >= LEAST_OVERLAP, f"The two CORNs share only {overlap:.1%} of their weights"

    ratio, share = peer_corn / corn_seconds, table_seconds / (peer_bnn + peer_corn)
    print("| work | seconds | note |\n|---|--:|---|")
    print(f"| the peer's BNN on djia, one expert | {peer_bnn:.2f} | |")
    print(f"| the peer's CORN on djia, one expert | {peer_corn:.2f} | |")
    print(
        f"| `corn` on djia | {corn_seconds:.4f} | {ratio:,.0f} times as fast; weights overlap {overlap:.1%} |"
    )
    print(f"| all of Table 3 | {table_seconds:.2f} | {share:.2f} of the peer's two runs (target under 2) |")


def random_market(assets, periods):
    random = np.random.default_rng(0)
    returns = random.normal(0, 0.015, (periods, assets)) + random.normal(0, 0.01, (periods, 1))
    return dw.load(np.exp(returns), kind="relatives")


def growth():
    markets = {name: dw.load(name) for name in ("djia", "nyse-o", "nyse-n")}
    sizes = [(30, 1000), (30, 2000), (30, 4000), (300, 1000), (3000, 1000)]
    rows = [*markets.items(), *(("random", random_market(*size)) for size in sizes)]
    print(
        f"\n| seconds on one core | assets | periods | {' | '.join(SPECS)} |\n|---|{'--:|' * (len(SPECS) + 2)}"
    )
    for name, market in rows:
        seconds = " | ".join(f"{timed(dw.backtest, spec, market)[0]:.3f}" for spec in SPECS)
        print(f"| {name} | {len(market.assets):,} | {len(market.periods):,} | {seconds} |", flush=True)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="universal")
    beside_the_peer()
    growth()
