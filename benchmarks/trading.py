"""Real trading: the same long-short weights here and in cvxportfolio's simulator, then what costs leave of each rival.

python benchmarks/trading.py peer BARS             needs the `bench` extra
python benchmarks/trading.py rivals BARS CLOSES    daily bars with volumes, and closes of thinly traded stocks
"""

import statistics
import sys
from time import perf_counter

import numpy as np
import pandas as pd

import driftwise as dw

FEE, CAPITAL, BORROW, WARMUP, PERIODS = 0.0005, 1e7, 0.01, 300, 1750
RIVALS = (
    "crp",
    "ons",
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
    "gp-kelly",
)
THIN = 2e6  # money traded a day, assumed for closes that come without volumes


def timed(run):
    began = perf_counter()
    result = run()
    return perf_counter() - began, result


def peer(bars):
    import cvxportfolio as cvx

    whole = dw.load(bars)
    market = whole.select(whole.assets[::2][:40]).rows(-WARMUP - PERIODS - 1)
    dates, returns = market.closes[WARMUP:-1], market.relatives - 1
    tilts = pd.DataFrame(
        np.random.default_rng(0).normal(size=market.moves.shape), market.closes, market.assets
    )
    tilts = tilts.ewm(alpha=0.1).mean().loc[dates]
    tilts = tilts.sub(tilts.mean(axis=1), axis=0)
    weights = 1 / 40 + 0.99 * tilts.div(tilts.abs().sum(axis=1), axis=0)
    money = pd.DataFrame(market.money_traded, market.closes, market.assets)

    def ours(**costs):
        return dw.backtest(
            dw.Targets(weights), market, short=True, capital=CAPITAL, start=str(dates[1]), **costs
        )

    def theirs(targets, volumes, *costs):
        ahead = returns.set_axis(market.closes[:-1]).reindex(market.closes, fill_value=0.0).assign(cash=0.0)
        data = cvx.UserProvidedMarketData(ahead, volumes, cash_key="cash", min_history=pd.Timedelta(0))
        policy = cvx.FixedWeights(targets.assign(cash=1 - targets.sum(axis=1)))
        run = cvx.MarketSimulator(market_data=data, costs=costs).backtest(
            policy, dates[0], initial_value=CAPITAL
        )
        return run.v.iloc[-1] / CAPITAL

    print("| costs | driftwise | cvxportfolio, on the same definitions | difference |\n|---|--:|--:|--:|")
    sigma = (returns**2).rolling(252).mean().pow(0.5).dropna()
    for costs in ({}, {"fee": FEE, "impact": 1}, {"fee": FEE, "impact": 1, "borrow": BORROW}):
        result = ours(**costs)
        trading = cvx.TransactionCost(a=costs.get("fee", 0.0), b=costs.get("impact"), sigma=sigma)
        holding = cvx.HoldingCost(short_fees=100 * costs.get("borrow", 0.0))
        before_costs = weights.mul(result.record.kept, axis=0)
        wealth = theirs(before_costs, money.rolling(20, min_periods=1).mean(), trading, holding)
        print(
            f"| {', '.join(costs) or 'none'} | {result.wealth:.6f} | {wealth:.6f} | {wealth / result.wealth - 1:.0e} |"
        )

    mine = statistics.median(timed(lambda: ours(**costs).wealth)[0] for _ in range(51))
    defaults = cvx.TransactionCost(a=FEE, b=1.0), cvx.HoldingCost(short_fees=100 * BORROW)
    times, wealths = zip(*(timed(lambda: theirs(weights, money, *defaults)) for _ in range(3)), strict=True)
    other = statistics.median(times)
    print(f"\nOn its own definitions it ends at {wealths[0]:.6f}.")
    print(
        f"A period: {mine / PERIODS * 1e6:.2f} µs against {other / PERIODS * 1e3:.2f} ms, {other / mine:,.0f} times"
    )


def rivals(bars, closes):
    large, small = dw.load(bars), dw.load(closes)
    small = dw.load(small, volume=THIN / small.prices)
    settings = [
        ("bars: free", large, {}),
        ("5 bps, next open", large, {"fee": FEE, "fill": "open"}),
        ("and impact at $1M", large, {"fee": FEE, "fill": "open", "impact": 1}),
        ("thin: free", small, {}),
        ("10 bps, lag 1", small, {"fee": 0.001, "lag": 1}),
        ("and impact at $1M ", small, {"fee": 0.001, "lag": 1, "impact": 1}),
    ]
    leads = {
        title: {
            spec: run.wealth / run.benchmark.wealth
            for spec, run in dw.compare(RIVALS, market, **costs).results.items()
        }
        for title, market, costs in settings
    }
    print(f"| wealth over buy-and-hold's | {' | '.join(map(str.strip, leads))} |\n|---|{'--:|' * len(leads)}")
    for spec in RIVALS:
        print(f"| `{spec}` | {' | '.join(f'{each[spec]:.3g}' for each in leads.values())} |")


if __name__ == "__main__":
    {"peer": peer, "rivals": rivals}[sys.argv[1]](*sys.argv[2:])
