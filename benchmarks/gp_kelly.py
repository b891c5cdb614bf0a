"""gp-kelly beside the best rivals, on markets with no edge, and on planted signals beside cvxportfolio.

    python benchmarks/gp_kelly.py [rivals others aside shuffled signals speed] [--data FOLDER] [--aside FOLDER]
        [--peer PYTHON] [--keep FOLDER]

--data holds the files that docs/figures.md names. Without it there are only the six classic datasets. Each file in
--aside is a panel of prices. PYTHON is an interpreter that has cvxportfolio, whose weights are kept in --keep so that
it runs once for each setting.
"""

import argparse
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.signal import lfilter

import driftwise as dw

RIVALS = "crp ons anticor2 pamr cwmr olmar olmar-e rmr ppt sspo rprt tco".split()  # noqa: SIM905
RULES = {"no fee": {}, "10 bps": {"fee": 0.001}, "10 bps, lag 1": {"fee": 0.001, "lag": 1}}
UNTUNED = "lr=0", "lr=0,scale=0.015"
BARS = "us-bars-2005-2022.parquet"
RECENT = {
    "small caps": ("us-small-caps-2005-2022.csv.gz", "prices"),
    "bars": (BARS, "prices"),
    "ETFs": ("etf-returns-2006-2022.csv.gz", "returns"),
    "top25": ("top25-returns-2010-2022.csv.gz", "returns"),
}
TRADING = {
    "fee": 0.0005,
    "impact": 1,
    "capital": 1e7,
    "short": True,
    "leverage": 2,
    "borrow": 0.01,
    "start": "2016",
}
# Each signal's correlation with the next standardised return, its decay a day, and cvxportfolio's cost aversions.
SIGNALS = {
    "the planted file": (0.065, 0.9, (0.2, 0.4)),
    "other stocks": (0.065, 0.9, (0.1, 0.2, 0.4)),
    "half the strength": (0.0325, 0.9, (0.05, 0.1, 0.2)),
    "fast decay": (0.065, 0.7, (0.2, 0.4, 0.7)),
    "slow decay": (0.065, 0.97, (0.05, 0.1, 0.2)),
    "useless": (0.0, 0.9, ()),
}


def table(title, header, rows):
    print(f"\n### {title}\n")
    for cells in (header, ["---", *["--:"] * (len(header) - 1)], *rows):
        print(
            "|",
            " | ".join(cell if isinstance(cell, str) else f"{cell:.3g}" for cell in cells),
            "|",
            flush=True,
        )


@cache
def markets():
    classic = {name: dw.load(name) for name in ("sp500", "djia", "tse", "msci", "nyse-o", "nyse-n")}
    recent = RECENT.items() if given.data else ()
    return classic | {name: dw.load(given.data / file, kind=kind) for name, (file, kind) in recent}


def beside_rivals(title, panels):
    def log_wealths(spec, rules):
        return np.array([dw.backtest(spec, market, **rules).log_wealth for market in panels.values()])

    rows = []
    for label, rules in RULES.items():
        ours, best = (
            log_wealths("gp-kelly", rules),
            np.max([log_wealths(each, rules) for each in RIVALS], axis=0),
        )
        others = {f"`{each}`": log_wealths(f"gp-kelly:{each}", rules) for each in UNTUNED}
        for name, other in ({"the best rival": best} | others).items():
            rows.append([f"{label}, over {name}", *np.exp(ours - other), np.exp(np.mean(ours - other))])
    table(title, ["", *panels, "geometric mean"], rows)


def rivals():
    beside_rivals("Final wealth", markets())


def sectors(returns, count):
    """Equal-weight groups of the stocks that moved alike in the first year, from the second on."""
    first = returns.iloc[:252].sub(returns.iloc[:252].mean(axis=1), axis=0)
    groups = fcluster(linkage((first / first.std()).T, "ward"), count, "maxclust")
    return returns.iloc[252:].T.groupby(groups).mean().T.add_prefix("G")


def others():
    from skfolio.datasets import load_factors_dataset, load_sp500_dataset

    prices = dw.load(given.data / "us-large-caps-2017-2022.csv.gz").prices
    unseen = prices.drop(columns=list(markets()["bars"].assets), errors="ignore")
    tenths = [unseen.iloc[:, k::10] for k in range(2, 10)]
    panels = {f"40 large caps {k + 1}": dw.load(tenths[k]) for k in range(2)}
    panels["10 large caps"] = dw.load(tenths[2].iloc[:, :10])
    panels["12 sectors"] = dw.load(
        sectors(dw.load(pd.concat(tenths[3:], axis=1)).relatives - 1, 12), kind="returns"
    )
    for name, every in (("small caps", 4), ("ETFs", 2)):
        market = markets()[name].select(markets()[name].assets[1::every])
        panels[f"{len(market.assets)} {name}"] = market
    panels["20 stocks"] = dw.load(load_sp500_dataset(), splits="real")
    panels["5 ETFs"] = dw.load(load_factors_dataset())
    beside_rivals("Other panels", panels)


def aside():
    beside_rivals(
        "Set aside", {file.stem: dw.load(file, splits="real") for file in sorted(given.aside.iterdir())}
    )


def shuffled():
    random, ratios = np.random.default_rng(2024), []
    for market in list(markets().values()) * 4:
        moves = pd.DataFrame(random.permutation(market.relatives.to_numpy())).add_prefix("A")
        noise = pd.DataFrame(
            lfilter([1], [1, -0.9], random.normal(size=moves.shape), axis=0), columns=moves.columns
        )
        market = dw.load(moves, kind="relatives", signals={"noise": noise})
        runs = [("gp-kelly", 0), ("gp-kelly", 0.001), ("gp-kelly:kelly=0", 0.001)]
        crp = {fee: dw.backtest("crp", market, fee=fee).log_wealth for fee in (0, 0.001)}
        ratios.append([dw.backtest(spec, market, fee=fee).log_wealth - crp[fee] for spec, fee in runs])
    rows = [
        [label, *(f"{np.exp(of(each)):.3f}" for of in (np.mean, np.min, np.max))]
        for label, each in zip(("no fee", "10 bps", "10 bps, `kelly=0`"), np.transpose(ratios), strict=True)
    ]
    table("Shuffled, with a useless signal: wealth over crp's", ["", "geometric mean", "least", "most"], rows)


def planted(returns, strength, decay, seed):
    """A score of unit variance that decays so, and is built from FUTURE returns to correlate so with the next."""
    excess = returns.sub(returns.mean(axis=1), axis=0)
    coming = (excess / excess.std()).shift(-1, fill_value=0.0).to_numpy()
    root, noise = np.sqrt(1 - decay**2), np.random.default_rng(seed).normal(size=returns.shape)
    known, rest = (
        lfilter([root], [1, -decay], coming[::-1], axis=0)[::-1],
        lfilter([root], [1, -decay], noise, axis=0),
    )
    share = strength / root
    return pd.DataFrame(share * known + np.sqrt(1 - share**2) * rest, returns.index, returns.columns)


def peer_weights(path, market, score, strength, aversion):
    """Its single-period optimiser is told the signal's true slope. Returns weights and seconds a period."""
    if not path.exists():
        returns = market.relatives - 1
        spread = returns.sub(returns.mean(axis=1), axis=0).ewm(halflife=60).std()
        money = pd.DataFrame(market.money_traded, market.closes, market.assets)
        tables = (
            returns.shift(-1, fill_value=0.0),
            money.iloc[1:].shift(-1).ffill(),
            strength * score * spread,
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        inputs = pd.concat(
            [each.loc[returns.index] for each in tables], axis=1, keys=["returns", "money", "forecast"]
        )
        inputs.to_csv(path.with_suffix(".csv"))
        script = Path(__file__).with_name("gp_kelly_peer.py")
        subprocess.run([given.peer, script, path.with_suffix(".csv"), str(aversion), path], check=True)
    values, dates, seconds = pd.read_pickle(path)
    return pd.DataFrame(values, pd.to_datetime(dates), market.assets), seconds


def signalled():
    whole, file = dw.load(given.data / BARS), pd.read_parquet(given.data / "planted-signal.parquet")
    for seed, (name, (strength, decay, aversions)) in enumerate(SIGNALS.items()):
        plain = whole.select([each for each in whole.assets if (each in file) == (seed == 0)])
        score = planted(plain.relatives - 1, strength, decay, seed) if seed else file
        yield name, dw.load(plain, signals={"score": score}), score, strength, aversions


def growth(strategy, market):
    result = dw.backtest(strategy, market, **TRADING)
    return result.log_wealth / len(result.returns) * 252


def signals():
    rows = []
    for name, market, score, strength, aversions in signalled():
        peer = {}
        for each in aversions:
            if (path := given.keep / f"{name}, {each}.pkl").exists() or given.peer:
                peer[each] = growth(dw.Targets(peer_weights(path, market, score, strength, each)[0]), market)
        ours = [growth(spec, market) for spec in ("crp", "gp-kelly:without=signals", "gp-kelly")]
        rows.append([name, *ours, ", ".join(f"{value:.3f} at {each}" for each, value in peer.items())])
    header = ["signal", "crp", "`without=signals`", "gp-kelly", "cvxportfolio, by cost aversion"]
    table("Annual log growth, 2016 to 2022", header, rows)


def speed():
    """Both sides choose and settle a portfolio in every period. Ours also learns its forecasts."""
    _, market, score, strength, aversions = next(signalled())
    with TemporaryDirectory() as folder:
        theirs = peer_weights(Path(folder, "run.pkl"), market, score, strength, aversions[0])[1]
    times = []
    for _ in range(5):
        began = perf_counter()
        growth("gp-kelly", market)
        times.append((perf_counter() - began) / len(market.periods))
    ours = np.median(times)
    table(
        "A period",
        ["gp-kelly, µs", "cvxportfolio, ms", "times faster"],
        [[ours * 1e6, theirs * 1e3, theirs / ours]],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("tables", nargs="*", default=["rivals"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--aside", type=Path)
    parser.add_argument("--peer")
    parser.add_argument("--keep", type=Path, default=Path("build/gp-kelly"))
    given = parser.parse_args()
    for each in given.tables:
        getattr(sys.modules[__name__], each)()
