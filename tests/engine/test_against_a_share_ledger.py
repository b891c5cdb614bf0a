"""The engine keeps shares of wealth. This ledger counts shares and money, and finds costs by bisection."""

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


def illiquidity(prices, volumes, listed_at):
    """From each asset's rows since it last listed, which end at the present close."""
    answers = np.full(prices.shape[1], np.inf)
    for i, first in enumerate(listed_at):
        priced = ~np.isnan(prices[first:, i])
        own, traded = prices[first:, i][priced], volumes[first:, i][priced]
        if len(own) > 1:
            answers[i] = np.sqrt(
                np.mean((own[1:] / own[:-1] - 1)[-252:] ** 2) / np.mean((own * traded)[-20:])
            )
    return answers


def capped(weights, cap):
    """Long weights, with each excess passed on pro rata."""
    while (weights > cap + 1e-15).any():
        excess, weights = (weights - cap).clip(0).sum(), weights.clip(0, cap)
        room = weights * (weights < cap)
        weights = weights + (excess * room / room.sum() if room.any() else 0)
    return weights


def share_ledger(market, targets, rules, as_given):
    """Wealth at each close after the first, and each period's weights, trades and costs in money."""
    prices, opens, volumes = market.quoted_prices, *(market.field_values[key] for key in ("open", "volume"))
    closes, assets = prices.shape
    fees, years = np.array([rules.asset_fees[each] for each in market.assets]), market.years
    shares, cash, last, absent = np.zeros(assets), rules.capital, np.zeros(assets), np.full(assets, np.inf)
    listed_at, overdue, orders = np.zeros(assets, int), np.zeros(assets), {}
    wealths, weights, trades, costs = [], [], [], []
    for close, row in enumerate(prices):
        joining = (row > 0) & (absent >= rules.delist_after)
        listed_at[joining] = close
        last = np.where(np.isnan(row), last, row)
        absent = np.where(row > 0, 0, np.where(row == 0, np.inf, absent + 1))
        gone = absent >= rules.delist_after
        sale = shares * last * gone * np.where(shares > 0, 1 - rules.haircut, 1)
        cash += (sale - fees * abs(sale)).sum()
        shares[gone], overdue[gone] = 0, 0
        wealths.append(cash + shares @ last)
        if close == closes - 1:
            break
        for order, _, rates in orders.values():
            order[gone], rates[gone] = 0, np.inf
        rates = (
            illiquidity(prices[: close + 1], volumes[: close + 1], listed_at) if rules.impact else 0 * last
        )
        due = close % rules.rebalance == 0 or (close < 5 and joining.any())
        orders[close + rules.lag] = (
            targets[close] * ~gone,
            due,
            np.where(gone & (rules.impact > 0), np.inf, rates),
        )
        target, placed, rates = orders.pop(close, (np.zeros(assets), False, np.zeros(assets)))

        tradable, price = row > 0, last
        if rules.fill == "open":
            tradable = (opens[close + 1] > 0) & ~gone
            price = np.where(tradable, opens[close + 1], last)
        tradable = tradable & ((rates < np.inf) | (rules.impact == 0))
        held = shares * price
        wealth, fixed = cash + held.sum(), held[~tradable]
        due, blocked = placed or overdue.any(), ~tradable & ((target != 0) | (shares != 0))
        overdue = np.where(blocked, 5 if placed else (overdue - 1).clip(0), 0)

        target, free = target * tradable, wealth if as_given else wealth - fixed.sum()
        if as_given and target.any():
            target *= min(1, max(rules.most_leverage - abs(fixed).sum() / wealth, 0) / abs(target).sum())
        elif target.any():
            target = capped(target / target.sum() * free / wealth, rules.max_weight)
        distance = abs(target - held / wealth)[tradable]
        paid = np.zeros(3)
        if due and (as_given or (target.any() and free > 1e-13 * wealth)) and (distance > 1e-13).any():

            def charges(kept, held=held, wealth=wealth, target=target, tradable=tradable, rates=rates):
                size = abs(kept * target * wealth - held)[tradable]
                return fees[tradable] @ size, rules.impact * np.nan_to_num(rates[tradable]) @ size**1.5

            kept = brentq(lambda k, free=free, f=charges: free * (1 - k) - sum(f(k)), 0, 1.001, xtol=1e-15)
            paid[:2] = charges(kept)
            bought = np.where(tradable, kept * target * wealth - held, 0)
            shares[tradable] += bought[tradable] / price[tradable]
            shares[tradable & (target == 0)] = 0
            cash -= bought.sum() + paid.sum()
        after = cash + shares @ price
        weights.append(shares * price / after)
        trades.append((shares * price - held) / wealth)
        paid[2] = rules.borrow * years[close] * ((-shares * price).clip(0).sum() + max(-cash, 0))
        cash -= paid[2]
        costs.append(paid / [wealth, wealth, after])
    return np.array(wealths[1:]) / rules.capital, np.array(weights), np.array(trades), np.array(costs)


@pytest.mark.parametrize("seed", range(128))
def test_every_mix_of_options(seed, random_bars):
    fees, at_open, impact, short, gaps, borrow, limited = (seed >> bit & 1 for bit in range(7))
    market, random = random_bars(seed, gaps=gaps), np.random.default_rng(seed)
    targets = random.normal(0.1, 0.3, (60, 5)) if short else random.dirichlet(np.ones(5), 60)
    targets[:, 3] = targets[:, 3].clip(-0.2, 0.2)  # it becomes worthless
    frame = pd.DataFrame(targets, market.closes, market.assets)
    result = dw.backtest(
        dw.Targets(frame) if short else ByName(frame),
        market,
        fee=dict(zip(market.assets, random.uniform(0, 0.02, 5) * fees, strict=True)),
        fill="open" if at_open else "close",
        impact=impact,
        capital=3e6,
        short=short,
        borrow=0.3 * borrow,
        haircut=0.2,
        **({"leverage": 1.2} if short else {"max_weight": 0.3}) if limited else {},
        **{
            key: int(random.integers(low, 4))
            for key, low in {"lag": 0, "rebalance": 1, "delist_after": 1}.items()
        },
    )
    wealths, weights, trades, costs = share_ledger(market, targets, result.rules, short)
    np.testing.assert_allclose(result.weights, weights, atol=1e-10)
    np.testing.assert_allclose(result.wealth_path, wealths, rtol=1e-10)
    np.testing.assert_allclose(result.trades, trades, atol=1e-10)
    np.testing.assert_allclose(result.turnover, abs(trades).sum(axis=1), atol=1e-10)
    np.testing.assert_allclose(result.costs, costs, atol=1e-10)


def test_impact_forgets_old_returns_and_volumes(random_bars):
    market = random_bars(0, closes=300, gaps=False)
    targets = np.random.default_rng(0).dirichlet(np.ones(5), 300)
    frame = pd.DataFrame(targets, market.closes, market.assets)
    result = dw.backtest(dw.Targets(frame), market, impact=1, fee=dict.fromkeys(market.assets, 0))
    np.testing.assert_allclose(
        result.wealth_path, share_ledger(market, targets, result.rules, True)[0], rtol=1e-10
    )
