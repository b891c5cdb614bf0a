"""The rival strategies beside universal-portfolios, from a DataFrame of prices to weights and final wealth.

Needs the `bench` extra. Compiling is left out: each of ours runs once before it is timed.
"""

import math
import statistics
import warnings
from time import perf_counter

import numpy as np
import pandas as pd
from universal import algos

import driftwise as dw

# The peer's counterpart, and the least overlap of weights that counts as the same strategy. Its CWMR bounds the
# logarithm of growth, its RMR stops the median early, and its warm-ups differ, so not all can agree exactly.
PAIRS = {
    "eg": (algos.EG, 0.9999),
    "pamr": (algos.PAMR, 0.9999),
    "olmar": (algos.OLMAR, 0.98),
    "cwmr": (lambda: algos.CWMR(eps=math.log(0.5), confidence=statistics.NormalDist().cdf(2)), 0.85),
    "rmr": (lambda: algos.RMR(eps=5), 0.9),
    "rprt": (algos.RPRT, 0.98),
    "tco": (algos.TCO1, 0.9999),
    "ons": (algos.ONS, 0.99),
    "up": (algos.UP, 0.99),
    "corn": (algos.CORN, 0.9),
}
AT_SCALE = ("abo", "gp-kelly", "ons", "cwmr", "rmr", "sspo", "olmar")
BUDGET = 1.0  # seconds of repeats, for each timing


def timed(run, *arguments):
    """The median time of a call, and what it returned."""
    times = []
    while sum(times) < BUDGET:
        began = perf_counter()
        result = run(*arguments)
        times.append(perf_counter() - began)
    return statistics.median(times), result


def ours(spec, prices):
    result = dw.backtest(spec, prices, splits="real")  # simulated tails can look like splits
    return result.weights, result.wealth


def theirs(make, prices):
    result = make().run(prices, log_progress=False)
    return result.B.iloc[1:], result.total_wealth  # its first row stands for the first close, not a period


def same_work():
    prices = dw.load("djia").prices
    print("| djia | driftwise, ms | peer, ms | ratio | overlap of weights | wealth | peer's wealth |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    ratios = []
    for spec, (make, least_overlap) in PAIRS.items():
        ours(spec, prices)
        seconds, (weights, wealth) = timed(ours, spec, prices)
        peer_seconds, (peer_weights, peer_wealth) = timed(theirs, make, prices)
        overlap = np.minimum(weights.to_numpy(), peer_weights.to_numpy()).sum(axis=1).mean()
        assert overlap >= least_overlap, (
            f"{spec} and its counterpart share only {overlap:.2%} of their weights"
        )
        ratios.append(peer_seconds / seconds)
        print(
            f"| {spec} | {seconds * 1e3:.2f} | {peer_seconds * 1e3:,.0f} | {ratios[-1]:,.1f} "
            f"| {overlap:.2%} | {wealth:.4f} | {peer_wealth:.4f} |"
        )
    print(
        f"\nGeometric mean {statistics.geometric_mean(ratios):.0f} (target 100); least {min(ratios):.1f} (target 5)."
    )


def random_prices(assets, periods):
    random = np.random.default_rng(0)
    market = random.normal(0.0003, 0.01, (periods + 1, 1)) * random.uniform(0.5, 1.5, assets)
    own = random.standard_t(4, (periods + 1, assets)) * random.uniform(0.005, 0.02, assets)
    return pd.DataFrame(100 * np.exp((market + own).cumsum(axis=0)))


def at_scale(assets=500, periods=2500):
    prices = random_prices(assets, periods)
    peer_seconds, _ = timed(theirs, algos.PAMR, prices)
    print(f"\n| {assets} assets, {periods:,} periods | seconds | over the peer's PAMR (target at most 30) |")
    print(f"|---|--:|--:|\n| the peer's PAMR | {peer_seconds:.3f} | 1 |")
    for spec in AT_SCALE:
        ours(spec, prices.iloc[:100, :10])
        seconds, _ = timed(ours, spec, prices)
        print(f"| {spec} | {seconds:.3f} | {seconds / peer_seconds:.2f} |")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="universal")
    same_work()
    at_scale()
