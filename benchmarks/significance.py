"""How often the tests call a lead real, on simulated markets without an edge and with a planted one."""

import sys

import numpy as np

import driftwise as dw

PERIODS = 1000
GRID = {"window": "2:51", "epsilon": "1.001:1.01:0.001"}
COMPARED = ["olmar", "olmar-e", "pamr", "eg", "crp"]
# A concentrated portfolio grows more slowly by about half its variance. Only calm markets make that negligible,
# so they are the boundary at which a test should reject at its full stated rate.
CALM, WILD = {"volatility": 0.0005}, {"volatility": 0.015, "wild": True}


def simulate(seed, assets, volatility, wild=False, reversal=0.0):
    """Assets with a common factor and drift. `wild` adds fat tails and clustered volatility (GARCH)."""
    random = np.random.default_rng(seed)
    shape = (PERIODS, assets + 1)
    shocks = random.standard_t(4, shape) / np.sqrt(2) if wild else random.standard_normal(shape)
    variance = np.ones(assets + 1)
    for row in shocks if wild else ():
        row *= np.sqrt(variance)
        variance = 0.02 + 0.08 * row**2 + 0.9 * variance
    own = shocks[:, 1:] - reversal * np.vstack([np.zeros(assets), shocks[:-1, 1:]])
    returns = 0.0003 + volatility * (0.5 * shocks[:, :1] + own)
    return dw.load(np.maximum(returns, -0.9), kind="returns")


def growth(market, seed):
    evidence = dw.evidence(dw.compare(COMPARED, market), resamples=499, seed=seed)
    alone = evidence.table["p_value"] <= 0.05
    return {
        "`crp`": alone["crp"],
        "`eg`": alone["eg"],
        "`olmar`": alone["olmar"],
        "any of five": evidence.significant,
    }


def sweeps(market, _):
    table = dw.sweep("olmar", market, GRID, jobs=1, store=False)
    winner = table.winners.iloc[0]
    return {
        "best of 500, by a t-test alone": table.loc[table["wealth"].idxmax(), "alpha_p"] <= 0.05,
        "best of 500": winner["significant"],
        "walk-forward": winner["walk_forward_p"] <= 0.05,
    }


def risk(market, seed):
    """One asset against another from the same distribution."""
    result = dw.backtest("crp:weights=0:1", market, benchmark="1")
    row = dw.evidence(result, resamples=499, seed=seed).risk_table.iloc[0]
    return {"lower volatility": row["volatility_p"] <= 0.05, "higher Sharpe ratio": row["sharpe_p"] <= 0.05}


CASES = {
    growth: [
        *(
            (name, assets, 1000, kind)
            for name, kind in {"calm": CALM, "wild": WILD}.items()
            for assets in (2, 3, 10, 30)
        ),
        ("wild, 10% of each move reverses", 10, 200, WILD | {"reversal": 0.1}),
    ],
    sweeps: [("calm", 2, 100, CALM), ("wild", 10, 100, WILD)],
    risk: [("calm", 2, 1000, CALM), ("wild", 2, 1000, WILD)],
}

if __name__ == "__main__":
    for test, cases in CASES.items():
        if test.__name__ not in (sys.argv[1:] or [test.__name__]):
            continue
        for number, (name, assets, markets, kind) in enumerate(cases):
            calls = [test(simulate(seed, assets, **kind), seed) for seed in range(markets)]
            if not number:
                print(
                    f"\n| market | assets | markets | {' | '.join(calls[0])} |\n|---{'|--:' * (2 + len(calls[0]))}|"
                )
            rates = " | ".join(f"{np.mean([each[key] for each in calls]):.1%}" for key in calls[0])
            print(f"| {name} | {assets} | {markets:,} | {rates} |", flush=True)
