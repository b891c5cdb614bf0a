"""How often the tests call a lead real, on simulated markets without an edge and with a planted one."""

import numpy as np

import driftwise as dw

PERIODS, ASSETS = 1000, 10
GRID = {"window": "2:51", "epsilon": "1.001:1.01:0.001"}
COMPARED = ["olmar", "olmar-e", "pamr", "eg", "crp"]


def simulate(seed, volatility, wild=False, reversal=0.0):
    """Assets with a common factor and drift. `wild` adds fat tails and clustered volatility (GARCH)."""
    random = np.random.default_rng(seed)
    shape = (PERIODS, ASSETS + 1)
    shocks = random.standard_t(4, shape) / np.sqrt(2) if wild else random.standard_normal(shape)
    variance = np.ones(ASSETS + 1)
    for row in shocks if wild else ():
        row *= np.sqrt(variance)
        variance = 0.02 + 0.08 * row**2 + 0.9 * variance
    own = shocks[:, 1:] - reversal * np.vstack([np.zeros(ASSETS), shocks[:-1, 1:]])
    returns = 0.0003 + volatility * (0.5 * shocks[:, :1] + own)
    return dw.load(np.maximum(returns, -0.9), kind="returns")


def rates(markets, sweeps, **kind):
    alone, alpha, together, naive, swept, deflated = [], [], [], [], [], []
    for seed in range(markets):
        market = simulate(seed, **kind)
        comparison = dw.compare(COMPARED, market)
        evidence = dw.evidence(comparison, resamples=999, seed=seed)
        alone.append(evidence.table.loc["olmar", "p_value"] <= 0.05)
        alpha.append(comparison.loc["olmar", "alpha_p"] <= 0.05)
        together.append(evidence.significant)
        if seed < sweeps:
            table = dw.sweep("olmar", market, GRID, jobs=1, store=False)
            winner = table.winners.iloc[0]
            naive.append(table.loc[table["wealth"].idxmax(), "alpha_p"] <= 0.05)
            swept.append(winner["significant"])
            deflated.append(winner["deflated_sharpe"] >= 0.95)
    return [np.mean(each) for each in (alone, alpha, together, naive, swept, deflated)]


if __name__ == "__main__":
    # A concentrated portfolio grows more slowly by about half its variance. Only calm markets make that negligible,
    # so they are the boundary at which a test should reject at its full stated rate.
    cases = {
        "no edge, calm": (1000, 100, {"volatility": 0.0005}),
        "no edge, calm, fat tails and GARCH": (1000, 100, {"volatility": 0.0005, "wild": True}),
        "no edge, 1.5% a day, fat tails and GARCH": (1000, 100, {"volatility": 0.015, "wild": True}),
        "10% of each move reverses, 1.5% a day": (
            200,
            30,
            {"volatility": 0.015, "wild": True, "reversal": 0.1},
        ),
    }
    print("Share of markets in which a lead is called real at the 5% level.\n")
    print(
        "| market | markets, sweeps | `olmar`: bootstrap | `olmar`: alpha's t-test | five strategies: SPA "
        "| best of 500: t-test alone | best of 500: SPA | best of 500: deflated Sharpe |\n" + "|---" * 8 + "|"
    )
    for name, (markets, sweeps, kind) in cases.items():
        cells = " | ".join(f"{rate:.1%}" for rate in rates(markets, sweeps, **kind))
        print(f"| {name} | {markets}, {sweeps} | {cells} |", flush=True)
