"""gp-kelly beside the best rivals, without each of its parts, on markets with no edge, and on held-out stocks.

    python benchmarks/gp_kelly.py [PRICES]

PRICES, for the held-out table, is a file of daily closes of US large caps from 2017 to 2022. Every third ticker
in sorted order, from the first, shaped the defaults up to the end of 2020, and is left out here.
The last table needs the `bench` extra.
"""

import sys
import warnings
from importlib.util import find_spec
from time import perf_counter

import numpy as np
import pandas as pd

import driftwise as dw
from driftwise.strategies.gp_kelly.features import PARTS

MARKETS = {name: dw.load(name) for name in ("sp500", "djia", "tse", "msci", "nyse-o", "nyse-n")}
RIVALS = (
    "crp",
    "anticor2",
    "pamr",
    "cwmr",
    "olmar",
    "olmar-e",
    "rmr",
    "ppt",
    "sspo",
    "rprt",
    "tco",
    "corn-k",
)
SLOW_RIVALS, LONG = {"corn-k"}, 2000  # these sit out the markets of more periods
FEE = 0.001
RULES = {
    "no fee": {},
    "10 bps": {"fee": FEE},
    "no fee, lag 1": {"lag": 1},
    "10 bps, lag 1": {"fee": FEE, "lag": 1},
}
VARIANTS = [
    *(f"without={part}" for part in PARTS),
    "without=" + "+".join(part for part in PARTS if part != "trend"),
    "lr=0",
    "scale=0.002",
    "scale=0.002,lr=0",
    "memory=200",
    "memory=200,lr=0",
    "horizon=1",
    "hurdle=0",
    "floor=0",
    "kelly=0.25",
    "cap=0.2",
]
SHUFFLES, PANELS = 10, 50
BET = 0.25  # a run counts as betting if it trades this share of wealth in some period


def table(title, header, rows):
    print(f"\n### {title}\n")
    for cells in (header, ["---", *["--:"] * (len(header) - 1)], *rows):
        print("|", " | ".join(cell if isinstance(cell, str) else f"{cell:.3g}" for cell in cells), "|")


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def wealths(spec, **rules):
    return np.array([dw.backtest(spec, market, **rules).wealth for market in MARKETS.values()])


def best_rival(market, **rules):
    entered = [name for name in RIVALS if name not in SLOW_RIVALS or len(market.periods) < LONG]
    return max((dw.backtest(name, market, **rules).wealth, name) for name in entered)


def against_rivals():
    rows = []
    for label, rules in RULES.items():
        ours, best = (
            wealths("gp-kelly", **rules),
            [best_rival(market, **rules) for market in MARKETS.values()],
        )
        rows.append([f"gp-kelly, {label}", *ours, geometric_mean(ours / [wealth for wealth, _ in best])])
        rows.append([f"best rival, {label}", *(f"{wealth:.3g} {name}" for wealth, name in best), 1])
    table("Final wealth", ["", *MARKETS, "geometric mean over the best"], rows)


def ablations():
    fees = (0.0, FEE, 3 * FEE)
    defaults = {fee: wealths("gp-kelly", fee=fee) for fee in fees}
    rows = [
        [
            f"`{change}`",
            *(geometric_mean(wealths(f"gp-kelly:{change}", fee=fee) / defaults[fee]) for fee in fees),
        ]
        for change in VARIANTS
    ]
    table(
        "Wealth over the default's, geometric mean of the six", ["change", "no fee", "10 bps", "30 bps"], rows
    )


def beside_crp(markets, **options):
    """Wealth over crp's (geometric mean, least, most), the share of runs that bet, and both turnovers."""
    ratios, betting, turnovers = [], [], []
    for market in markets:
        ours, crp = (dw.backtest(spec, market, **options) for spec in ("gp-kelly", "crp"))
        ratios.append(ours.wealth / crp.wealth)
        betting.append(ours.turnover[2:].max() > BET)
        turnovers.append([ours.turnover[2:].mean(), crp.turnover[2:].mean()])  # after the first purchase
    spread = (f"{value:.3f}" for value in (geometric_mean(ratios), min(ratios), max(ratios)))
    return [
        *spread,
        f"{sum(betting)} of {len(betting)}",
        *(f"{each:.2%}" for each in np.mean(turnovers, axis=0)),
    ]


BESIDE_CRP = ["over crp, geometric mean", "least", "most", "runs that bet", "turnover", "crp's"]


def no_edge():
    random = np.random.default_rng(2024)
    shuffled = [
        random.permutation(each.relatives.to_numpy()) for each in MARKETS.values() for _ in range(SHUFFLES)
    ]
    walks = [
        1 + random.standard_t(4, (2500, 40)) * random.uniform(0.005, 0.02, 40) for _ in range(3 * SHUFFLES)
    ]
    rows = [
        [f"{name}, {label}", *beside_crp(markets, kind="relatives", **RULES[label])]
        for name, markets in (("the six, periods shuffled", shuffled), ("random walks", walks))
        for label in ("no fee", "10 bps")
    ]
    table("Markets with no edge", ["", *BESIDE_CRP], rows)


def held_out(path):
    prices, random = dw.load(path).prices, np.random.default_rng(2024)
    unseen = [ticker for position, ticker in enumerate(sorted(prices.columns)) if position % 3]
    panels = [prices[random.choice(unseen, random.integers(30, 61), replace=False)] for _ in range(PANELS)]
    whole = [dw.load(panel) for panel in panels]
    rows = [[f"all dates, {label}", *beside_crp(whole, **rules)] for label, rules in RULES.items()]
    rows.append(["from 2021, learning from before, 10 bps", *beside_crp(whole, fee=FEE, start="2021")])
    rows.append(["from 2021 alone, 10 bps", *beside_crp([panel.loc["2021":] for panel in panels], fee=FEE)])
    rows.append([f"all {len(unseen)} stocks at once, 10 bps", *beside_crp([prices[unseen]], fee=FEE)])
    table(f"{PANELS} panels of 30 to 60 held-out stocks", ["", *BESIDE_CRP], rows)


def speed():
    from universal import algos

    warnings.filterwarnings("ignore", module="universal")
    shocks = np.random.default_rng(0).normal(0, 0.02, (2502, 500))
    prices = pd.DataFrame(
        np.exp(np.cumsum(shocks[1:] - 0.1 * shocks[:-1], axis=0))
    )  # an edge, so that it trades
    seconds = []
    for run in (
        lambda: dw.backtest("gp-kelly", prices, fee=FEE).weights,
        lambda: algos.PAMR().run(prices).weights,
    ):
        began = perf_counter()
        run()
        seconds.append(perf_counter() - began)
    header = ["assets, periods", "gp-kelly, s", "universal-portfolios' PAMR, s", "ratio"]
    table("Time", header, [["500, 2,500", *seconds, seconds[0] / seconds[1]]])


if __name__ == "__main__":
    against_rivals()
    ablations()
    no_edge()
    if len(sys.argv) > 1:
        held_out(sys.argv[1])
    if find_spec("universal"):
        speed()
