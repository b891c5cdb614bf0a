"""The default forecaster against the last price, and its bands against a Gaussian random walk's.

Without arguments it scores synthetic series and the bundled datasets that played no part in choosing the
forecaster's constants. With a file it scores that file's events. Errors are in log prices.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.stats import norm

import driftwise as dw
from driftwise.forecasting.scoring import interval_score

HORIZON, LEVEL, LEAST_HISTORY = 10, 0.9, 130


def scores(market, chosen, **period):
    """Each bar ahead of the `chosen` pairs of origin and asset, forecast from the market's earlier prices."""
    table = dw.score_forecasts(market, HORIZON, LEVEL, every=1, **period).forecasts
    table = table[table.index.droplevel("ahead").isin(chosen)].dropna()
    logs, origins = np.log(market.prices), table.index.droplevel("ahead")
    last, volatility = (
        each.stack().reindex(origins).to_numpy() for each in (logs, logs.diff().rolling(60).std())
    )
    centre, lower, upper, outcome = np.log(table.to_numpy()).T - last
    walk = norm.ppf((1 + LEVEL) / 2) * volatility * np.sqrt(table.index.get_level_values("ahead").to_numpy())
    return pd.DataFrame(
        {
            "error": (outcome - centre) ** 2,
            "last error": outcome**2,
            "covered": (lower <= outcome) & (outcome <= upper),
            "walk covered": np.abs(outcome) <= walk,
            "score": interval_score(outcome, lower, upper, LEVEL),
            "walk score": interval_score(outcome, -walk, walk, LEVEL),
        },
        table.index,
    ).dropna()


def after_jumps(market, alone=False):
    events = dw.find_events(market).query("note == ''")
    events = events[events["known"].between(*market.closes[[LEAST_HISTORY, -HORIZON - 1]])]
    chosen = pd.MultiIndex.from_frame(events[["known", "asset"]])
    markets = [market.select([asset]) for asset in events["asset"].unique()] if alone else [market]
    return pd.concat(scores(each, chosen) for each in markets)


def synthetic(count=100, bars=300):
    noise, time = np.random.default_rng(0).normal(size=(count, bars)), np.arange(bars)
    return {
        "line rising 0.5 a bar, noise 1": 100 + 0.5 * time + noise,
        "random walk, drift 1%, noise 1%": np.exp((0.01 + 0.01 * noise).cumsum(1)),
        "random walk, no drift": np.exp(0.01 * noise.cumsum(1)),
    }


def report(name, table):
    mean = table.mean()
    print(
        f"| {name} | {len(table) // HORIZON} | {mean['error'] / mean['last error']:.3f} | {mean['covered']:.1%} "
        f"| {mean['walk covered']:.1%} | {mean['score'] / mean['walk score']:.3f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?")
    parser.add_argument("--alone", action="store_true", help="forecast each asset without the others")
    parser.add_argument("--alternate", action="store_true", help="only the 2nd, 4th, 6th... asset")
    given = parser.parse_args()
    print(
        "| series | forecasts | error / last price's | covered | covered by the walk | interval score / walk's |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    if given.data:
        market = dw.load(given.data, splits="real")
        market = dw.load(market, assets=market.assets[1::2]) if given.alternate else market
        table = after_jumps(market, given.alone)
        years = table.index.get_level_values("origin").year
        report(market.name, table)
        report("without 2020", table[years != 2020])
        for year, part in table.groupby(years):
            report(year, part)
        return
    for name, series in synthetic().items():
        origin = series.shape[1] - HORIZON - 1
        markets = [dw.load(pd.Series(each, name="A"), kind="prices") for each in series]
        report(name, pd.concat(scores(each, [(origin, "A")], start=origin) for each in markets))
    for name in ("sp500", "msci", "nyse-n"):
        report(name, after_jumps(dw.load(name), given.alone))


if __name__ == "__main__":
    main()
