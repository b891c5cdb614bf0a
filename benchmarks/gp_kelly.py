"""gp-kelly beside the best rivals, on markets with no edge, and on planted signals beside cvxportfolio.

    python benchmarks/gp_kelly.py [rivals] [shuffled] [aside] [signals] [--data FOLDER] [--peer PYTHON] [--keep FOLDER]

FOLDER holds the files that docs/figures.md names. Without it there are only the six classic datasets. PYTHON is an
interpreter that has cvxportfolio, whose weights and time are kept in --keep so that it runs once for each setting.
"""

import argparse
import subprocess
import sys
from functools import cache
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import driftwise as dw

RIVALS = "crp ons anticor2 pamr cwmr olmar olmar-e rmr ppt sspo rprt tco".split()  # noqa: SIM905
RULES = {"no fee": {}, "10 bps": {"fee": 0.001}, "10 bps, lag 1": {"fee": 0.001, "lag": 1}}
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
    "the planted file": (0.065, 0.9, (0.4,)),
    "other stocks": (0.065, 0.9, (0.2, 0.4, 0.7)),
    "half the strength": (0.0325, 0.9, (0.2, 0.4, 0.7)),
    "fast decay": (0.065, 0.7, (0.4, 0.7, 1.2)),
    "slow decay": (0.065, 0.97, (0.1, 0.2, 0.4)),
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


def beside_rivals(title, panels, runs={}):  # noqa: B006  # tables share their runs
    def log_growth(spec, rules, market, since):
        if (key := (spec, str(rules), market.digest)) not in runs:
            runs[key] = pd.Series(dw.backtest(spec, market, **rules).record.log_growth, market.periods)
        return runs[key].loc[since:].sum()

    def log_wealths(spec, rules):
        return np.array([log_growth(spec, rules, *panel) for panel in panels.values()])

    rows = []
    for label, rules in RULES.items():
        ours, best = (
            log_wealths("gp-kelly", rules),
            np.max([log_wealths(each, rules) for each in RIVALS], axis=0),
        )
        for name, other in (("the best rival", best), ("`lr=0`", log_wealths("gp-kelly:lr=0", rules))):
            rows.append([f"{label}, over {name}", *np.exp(ours - other), np.exp(np.mean(ours - other))])
    table(title, ["", *panels, "geometric mean"], rows)


def rivals():
    beside_rivals("Final wealth", {name: (market, None) for name, market in markets().items()})


def aside():
    from skfolio.datasets import load_factors_dataset, load_sp500_dataset

    prices = dw.load(given.data / "us-large-caps-2017-2022.csv.gz").prices
    unseen = prices.drop(columns=list(markets()["bars"].assets), errors="ignore")
    panels = {f"{name} from 2019": (markets()[name], "2019") for name in RECENT}
    panels |= {f"large caps {k + 1}": (dw.load(unseen.iloc[:, k::10]), None) for k in range(2)}
    panels |= {
        "20 stocks": (dw.load(load_sp500_dataset(), splits="real"), None),
        "5 ETFs": (dw.load(load_factors_dataset()), None),
    }
    beside_rivals("Set aside", panels)


def shuffled():
    random, ratios = np.random.default_rng(2024), []
    for market in list(markets().values()) * 2:
        moves = pd.DataFrame(random.permutation(market.relatives.to_numpy())).add_prefix("A")
        noise = pd.DataFrame(
            lfilter([1], [1, -0.9], random.normal(size=moves.shape), axis=0), columns=moves.columns
        )
        market = dw.load(moves, kind="relatives", signals={"noise": noise})
        ours, crp = (
            [dw.backtest(spec, market, fee=fee).log_wealth for fee in (0, 0.001)]
            for spec in ("gp-kelly", "crp")
        )
        ratios.append(np.subtract(ours, crp))
    rows = [
        [label, *(f"{np.exp(of(each)):.3f}" for of in (np.mean, np.min, np.max))]
        for label, each in zip(RULES, np.transpose(ratios), strict=False)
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


def peer_weights(name, market, score, strength, aversion):
    """Its single-period optimiser is told the signal's true slope. Returns weights and seconds a period."""
    path = given.keep / f"{name}, {aversion}.pkl"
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


def signals():
    whole, file = dw.load(given.data / BARS), pd.read_parquet(given.data / "planted-signal.parquet")
    rows = []
    for seed, (name, (strength, decay, aversions)) in enumerate(SIGNALS.items()):
        plain = whole.select([each for each in whole.assets if (each in file) == (seed == 0)])
        score = planted(plain.relatives - 1, strength, decay, seed) if seed else file
        market = dw.load(plain, signals={"score": score})

        def growth(strategy, market=market):
            result = dw.backtest(strategy, market, **TRADING)
            return result.log_wealth / len(result.returns) * 252

        without, began = growth("gp-kelly:without=signals"), process_time()
        row, seconds = [name, growth("crp"), without, growth("gp-kelly")], process_time() - began
        known = [each for each in aversions if given.peer or (given.keep / f"{name}, {each}.pkl").exists()]
        runs = [peer_weights(name, market, score, strength, each) for each in known]
        best = max((growth(dw.Targets(weights)) for weights, _ in runs), default="")
        rows.append([*row, best, runs[0][1] / seconds * len(market.periods) if runs else ""])
    header = ["signal", "crp", "`without=signals`", "gp-kelly", "cvxportfolio", "its time over ours"]
    table("Annual log growth, 2016 to 2022", header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("tables", nargs="*", default=["rivals"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--peer")
    parser.add_argument("--keep", type=Path, default=Path("build/gp-kelly"))
    given = parser.parse_args()
    for each in given.tables:
        getattr(sys.modules[__name__], each)()
