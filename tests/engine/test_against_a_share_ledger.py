"""The engine keeps shares of wealth. This ledger counts shares and cash, and finds fees by bisection."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

import driftwise as dw


class ByName(dw.Strategy):
    """Plays a table of targets, closes by assets."""

    table: object = None

    def init(self, assets):
        return dw.State(weights=self.table.iloc[0][list(assets)], assets=list(assets), close=0)

    def step(self, state, period):
        state.close = period.number
        state.weights = self.table.iloc[state.close][state.assets]

    def resize(self, state, old, new):
        return dw.State(weights=self.table.iloc[state.close][list(new)], assets=list(new), close=state.close)


def share_ledger(prices, targets, fees, lag, every, delist_after, haircut):
    """Wealth at each close after the first, and the weights and trades of each period."""
    assets = prices.shape[1]
    shares, cash, last, silent = np.zeros(assets), 1.0, np.zeros(assets), np.full(assets, np.inf)
    orders, wealths, weights, trades = {}, [], [], []
    for close, row in enumerate(prices):
        quoted = row > 0
        last = np.where(np.isnan(row), last, row)
        silent = np.where(quoted, 0, np.where(row == 0, np.inf, silent + 1))
        gone = silent >= delist_after
        cash += (shares * last * (1 - haircut) * (1 - fees))[gone].sum()
        shares[gone] = 0
        for order in orders.values():
            order[gone] = 0
        if close % every == 0:
            orders[close + lag] = targets[close] * ~gone
        held = shares * last
        wealths.append(cash + held.sum())
        target = orders.pop(close, np.zeros(assets)) * quoted
        free = cash + held[quoted].sum()
        if target.any() and free > 0:
            target /= target.sum()

            def unspent(spent, free=free, held=held, target=target, quoted=quoted):
                return free - spent - (fees * abs(held - spent * target))[quoted].sum()

            spent = brentq(unspent, 0, free * 1.001, xtol=1e-15)
            shares[quoted], cash = (spent * target)[quoted] / row[quoted], 0.0
        weights.append(shares * last / (cash + shares @ last))
        trades.append((shares * last - held) / wealths[-1])
    return wealths[1:], np.array(weights), np.array(trades[:-1])


@pytest.mark.parametrize("seed", range(40))
def test_random_gaps_fees_and_lags(seed):
    random = np.random.default_rng(seed)
    closes, names = 40, list("ABCDE")
    prices = 50 * np.exp(random.normal(0, 0.1, (closes, 5)).cumsum(axis=0))
    prices[:, 1:][random.random((closes, 4)) < 0.25] = np.nan
    prices[: random.integers(20), 1] = np.nan
    prices[random.integers(10, 40) :, 2] = np.nan
    failure = random.integers(20, 39)
    prices[failure - 1 :, 3] = [30.0, 0.0, *[np.nan] * (closes - failure - 1)]
    prices[0, 2], prices[-1, 1], prices[5, 4] = 50.0, 50.0, 50.0
    targets = random.dirichlet(np.ones(5), closes)
    fees = random.uniform(0, 0.05, 5) * (seed % 4 > 0)
    lag, every, delist_after = (int(random.integers(low, 4)) for low in (0, 1, 1))

    result = dw.backtest(
        ByName(pd.DataFrame(targets, columns=names)),
        pd.DataFrame(prices, columns=names),
        fee=dict(zip(names, fees, strict=True)),
        lag=lag,
        rebalance=every,
        delist_after=delist_after,
        haircut=0.2,
    )
    wealths, weights, trades = share_ledger(prices, targets, fees, lag, every, delist_after, 0.2)
    np.testing.assert_allclose(result.wealth_path, wealths, rtol=1e-11)
    np.testing.assert_allclose(result.weights, weights[:-1], atol=1e-11)
    np.testing.assert_allclose(result.next_weights, weights[-1], atol=1e-11)
    np.testing.assert_allclose(result.trades, trades, atol=1e-11)
    np.testing.assert_allclose(result.turnover, abs(trades).sum(axis=1), atol=1e-11)
