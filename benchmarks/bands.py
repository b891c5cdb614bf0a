"""The forecast's bands beside GJR-GARCH-t's (`arch`) and a Gaussian walk's: scores, coverage and speed.

DATA holds daily prices from 2009 to 2022. Three stocks in every eight shaped the model, and the other five are
scored: an origin every 10 days from 2017, and bands for 1 to 10 days on log prices. GARCH is fitted once, on 2009
to 2016. Scores are in units of each stock's mean absolute return.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from statistics import NormalDist, median
from tempfile import gettempdir
from timeit import repeat

import numpy as np
import pandas as pd
from arch import arch_model

import driftwise as dw

HORIZON, LEVELS, FITTED_FROM, START = 10, (0.5, 0.9, 0.99), "2009", "2017-01-01"
CRASH = slice("2020-02-20", "2020-04-30")
ONE_SERIES = """
import statistics, timeit, numpy, pandas, driftwise
prices = pandas.Series(100 * numpy.exp(0.01 * numpy.random.default_rng(0).standard_t(4, 1500).cumsum()))
print(statistics.median(timeit.repeat(lambda: driftwise.forecast(prices), number=1, repeat=15)))
"""


def roll_garch(prices):
    fit = arch_model(100 * np.log(prices).diff().dropna(), o=1, dist="t").fit(last_obs=START, disp="off")
    return fit, fit.forecast(horizon=HORIZON, start=START, reindex=False)


def garch(prices):
    """Bands as `ForecastScores.forecasts` holds them, from every origin."""
    tables = {}
    for asset, own in prices.items():
        fit, ahead = roll_garch(own)
        centre, spread = ahead.mean.to_numpy().cumsum(1), np.sqrt(ahead.variance.to_numpy().cumsum(1))
        last, ends = own[ahead.mean.index].to_numpy()[:, None], {}
        for level in LEVELS:
            half = spread * fit.model.distribution.ppf((1 + level) / 2, [fit.params["nu"]])
            ends[f"lower_{100 * level:g}"] = (last * np.exp((centre - half) / 100)).ravel()
            ends[f"upper_{100 * level:g}"] = (last * np.exp((centre + half) / 100)).ravel()
        tables[asset] = pd.DataFrame(
            ends, pd.MultiIndex.from_product([ahead.mean.index, range(1, HORIZON + 1)])
        )
    return pd.concat(tables, names=["asset", "origin", "ahead"]).swaplevel(0, 1)


def cached_garch(market):
    path = Path(gettempdir()) / f"driftwise-garch-{market.digest[:16]}.parquet"
    if not path.exists():
        garch(market.prices).to_parquet(path)
    return pd.read_parquet(path)


def walk(prices, index):
    spread = at_origins(np.log(prices).diff().rolling(60).std(), index) * np.sqrt(
        index.get_level_values("ahead")
    )
    last, ends = at_origins(prices, index), {}
    for level in LEVELS:
        half = NormalDist().inv_cdf((1 + level) / 2) * spread
        ends |= {
            f"lower_{100 * level:g}": last * np.exp(-half),
            f"upper_{100 * level:g}": last * np.exp(half),
        }
    return pd.DataFrame(ends, index)


def at_origins(table, index):
    return table.stack().reindex(index.droplevel("ahead")).to_numpy()


def judge(bands, outcome, prices, level=0.9):
    """Each forecast's interval score, and whether it was covered. Apart from the library's scoring on purpose."""
    lower, upper = (
        np.log(bands[f"{end}_{100 * level:g}"][outcome.index] / outcome) for end in ("lower", "upper")
    )
    score = upper - lower + 2 / (1 - level) * (lower.clip(lower=0) - upper.clip(upper=0))
    unit = at_origins(np.log(prices).diff().abs().ewm(halflife=120).mean(), outcome.index)
    return pd.DataFrame({"score": score / unit, "covered": (lower <= 0) & (upper >= 0)})


def ours(market, every, **options):
    return dw.score_forecasts(market, HORIZON, LEVELS, start=START, every=every, **options).forecasts.dropna()


def accuracy(market, every):
    prices, together = market.prices, ours(market, every)
    outcome = together["price"]
    methods = {
        "Gaussian walk": walk(prices, outcome.index),
        "GJR-GARCH-t": cached_garch(market),
        "driftwise, each stock alone": pd.concat(
            ours(market.select([asset]), every) for asset in market.assets
        ),
        "driftwise": together,
    }
    judged = {
        name: {level: judge(bands, outcome, prices, level) for level in LEVELS}
        for name, bands in methods.items()
    }
    print(
        "| bands | score / walk's | score / GARCH's | covered at 50% | 90% | 99% | 90% in the crash |\n|---|"
        + "--:|" * 6
    )
    for name, by_level in judged.items():
        ratios = [
            by_level[0.9]["score"].sum() / judged[peer][0.9]["score"].sum() for peer in list(methods)[:2]
        ]
        covered = [each["covered"].mean() for each in (*by_level.values(), by_level[0.9].loc[CRASH])]
        print(
            f"| {name} | "
            + " | ".join([*map("{:.3f}".format, ratios), *map("{:.1%}".format, covered)])
            + " |"
        )


def earnings(market, file, every):
    """Only the bands that hold both an earnings date and the day after it."""
    events = pd.read_csv(file, names=["asset", "date"], header=0, parse_dates=["date"])
    events = events[events["asset"].isin(market.assets) & (events["date"] <= market.closes[-1])]
    flags = pd.crosstab(market.closes[market.closes.searchsorted(events["date"])], events["asset"].to_numpy())
    flags = flags.reindex(index=market.closes, columns=market.assets, fill_value=0)
    print(
        "\n| bands that span earnings | forecasts | covered | score / that without dates |\n|---|--:|--:|--:|"
    )
    scores = []
    for name, given in {"without dates": None, "with dates": events}.items():
        bands = ours(market, every, events=given)
        rows, columns = (
            labels.get_indexer(bands.index.get_level_values(level))
            for labels, level in ((flags.index, "origin"), (flags.columns, "asset"))
        )
        seen, ends = flags.cumsum().to_numpy(), rows + bands.index.get_level_values("ahead")
        spanning = bands[seen[ends - 1, columns] > seen[rows, columns]]
        score, covered = judge(spanning, spanning["price"], market.prices).mean()
        scores.append(score)
        print(f"| {name} | {len(spanning):,} | {covered:.1%} | {score / scores[0]:.3f} |")


def speed(market, released):
    def seconds(work, repeats=5):
        return median(repeat(work, number=1, repeat=repeats))

    def one_series(**environment):
        command = [sys.executable, "-c", ONE_SERIES]
        return float(subprocess.check_output(command, env=os.environ | environment))

    pairs = {
        f"rolling backtest of {len(market.assets)} stocks, beside arch": (
            seconds(lambda: dw.score_forecasts(market, HORIZON, start=START).table),
            seconds(lambda: [roll_garch(own) for _, own in market.prices.items()], 3),
        )
    }
    if released:
        pairs["one series, beside the released code"] = one_series(), one_series(PYTHONPATH=released)
    print("| job | seconds | the other's | times faster |\n|---|--:|--:|--:|")
    for name, (own, other) in pairs.items():
        print(f"| {name} | {own:.4f} | {other:.3f} | {other / own:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--earnings", help="score bands around the dates of this CSV of ticker and date")
    parser.add_argument("--alternate", action="store_true", help="score the 2nd, 4th, 6th... stock instead")
    parser.add_argument("--every", type=int, default=10, help="days from one origin to the next")
    parser.add_argument("--speed", action="store_true", help="time the backtest")
    parser.add_argument("--released", help="with --speed: the src folder of an older driftwise")
    given = parser.parse_args()
    market = dw.load(given.data, splits="real")
    aside = [asset for at, asset in enumerate(market.assets) if (at % 2 if given.alternate else at % 8 >= 3)]
    market = market.select(aside).rows(market.closes.searchsorted(FITTED_FROM))
    if given.speed:
        speed(market, given.released)
    elif given.earnings:
        earnings(market, given.earnings, given.every)
    else:
        accuracy(market, given.every)


if __name__ == "__main__":
    main()
