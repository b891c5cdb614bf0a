"""The default forecaster against the last price, and its bands against a Gaussian random walk's.

Without arguments it scores synthetic series and the bundled datasets that played no part in choosing the
forecaster's constants. With a file it scores that file's events. Errors are in log prices.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.stats import norm

import driftwise as dw

HORIZON, LEVEL, LEAST_HISTORY = 10, 0.9, 130


def interval_score(outcome, lower, upper):
    missed = np.maximum(lower - outcome, 0) + np.maximum(outcome - upper, 0)
    return np.mean(upper - lower + 2 / (1 - LEVEL) * missed)


def score(prices):
    """Forecast the last HORIZON prices from the others."""
    past, outcome = np.split(np.log(prices.to_numpy()), [-HORIZON])
    centre, lower, upper = np.log(dw.forecast(prices.iloc[:-HORIZON], HORIZON, LEVEL)).to_numpy().T
    walk = norm.ppf((1 + LEVEL) / 2) * np.diff(past[-61:]).std(ddof=1) * np.sqrt(np.arange(1, HORIZON + 1))
    return {
        "error": np.mean((outcome - centre) ** 2),
        "last error": np.mean((outcome - past[-1]) ** 2),
        "covered": np.mean((lower <= outcome) & (outcome <= upper)),
        "walk covered": np.mean(np.abs(outcome - past[-1]) <= walk),
        "score": interval_score(outcome, lower, upper),
        "walk score": interval_score(outcome, past[-1] - walk, past[-1] + walk),
    }


def around_events(market, start=None, end=None):
    """Each usable event's prices, up to the end of its test bars."""
    events = dw.find_events(market, start=start, end=end).query("note == ''")
    for asset, known in zip(events["asset"], events["known"], strict=True):
        prices = market.prices[asset].dropna()
        stop = prices.index.get_loc(known) + 1 + HORIZON
        if LEAST_HISTORY + HORIZON <= stop <= len(prices):
            yield prices.iloc[:stop]


def synthetic(count=100, bars=300):
    noise, time = np.random.default_rng(0).normal(size=(count, bars)), np.arange(bars)
    return {
        "line rising 0.5 a bar, noise 1": 100 + 0.5 * time + noise,
        "random walk, drift 1%, noise 1%": np.exp((0.01 + 0.01 * noise).cumsum(1)),
        "random walk, no drift": np.exp(0.01 * noise.cumsum(1)),
    }


def report(name, series):
    scores = pd.DataFrame(map(score, series))
    mean = scores.mean()
    print(
        f"| {name} | {len(scores)} | {mean['error'] / mean['last error']:.3f} | {mean['covered']:.1%} "
        f"| {mean['walk covered']:.1%} | {mean['score'] / mean['walk score']:.3f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?")
    parser.add_argument("--start")
    parser.add_argument("--end")
    parser.add_argument("--alternate", action="store_true", help="only the 2nd, 4th, 6th... asset")
    given = parser.parse_args()
    print(
        "| series | forecasts | error / last price's | covered | covered by the walk | interval score / walk's |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    if given.data:
        market = dw.load(given.data)
        market = dw.load(market, assets=market.assets[1::2]) if given.alternate else market
        report(market.name, around_events(market, given.start, given.end))
        return
    for name, series in synthetic().items():
        report(name, map(pd.Series, series))
    for name in ("sp500", "msci", "nyse-n"):
        report(name, around_events(dw.load(name)))


if __name__ == "__main__":
    main()
