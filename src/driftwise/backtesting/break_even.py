"""What a run's trades would have cost at another fee or capital, and where its lead vanishes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.costs import Costs
from driftwise.engine.ledger import delisting_loss, paid, settle, update_rates
from driftwise.engine.rules import Rules
from driftwise.engine.trader import Record
from driftwise.numerics.jit import kernel

HIGHEST_FEE = 1.0 - 1e-9
HIGHEST_CAPITAL = 1e16
NO_LEAD = 1e-11  # in log wealth: rounding


@dataclass(frozen=True, eq=False)
class Trades:
    """A run's trades, which can be settled again under other costs with the weights held fixed."""

    record: Record
    rules: Rules
    moves: Floats  # by period, as is `to_open`
    to_open: Floats | None

    @cached_property
    def holdings(self) -> Floats:
        """What was held before each period's trade."""
        record, held = self.record, np.empty(self.record.weights.shape)
        moves = self.moves
        if self.to_open is not None:  # from one open to the next
            nights = np.nan_to_num(self.to_open, nan=1.0)
            moves = np.nan_to_num(moves, nan=1.0) / nights
            moves[:-1] *= nights[1:]
        _drift(record.weights, moves, self._growth_to_next_trade, held)
        for each in record.delistings:
            held[each.period + 1 : each.period + 2, record.assets.index(each.asset)] = 0.0
        return held

    @cached_property
    @np.errstate(all="ignore")
    def _growth_to_next_trade(self) -> Floats:
        record = self.record
        growth = np.exp(record.log_growth) / (record.kept * record.overnight)
        growth[:-1] *= record.overnight[1:]
        return np.asarray(growth)

    def log_wealth(self, costs: Costs) -> float:
        record, before = self.record, self._before_costs
        if not before[-1] > -math.inf:  # ruined
            return -math.inf
        left = self._log_left_by_sales(costs) - self._own_sales if record.delistings else 0.0
        if costs.impact_scale or costs.fees.any():
            left += _log_left(
                costs, self.holdings, record.weights, record.illiquidity, before, record.turnover
            )
        return float(before[-1] + left)

    @cached_property
    def _unit_costs(self) -> Costs:
        return self.rules.with_fee(1.0).costs_of(self.record.assets)

    @cached_property
    @np.errstate(divide="ignore", invalid="ignore")
    def _before_costs(self) -> Floats:
        """Log wealth at each trade, and at the end, had trading been free."""
        return np.log(np.append(self.record.overnight[0], self._growth_to_next_trade)).cumsum()

    @cached_property
    def _own_sales(self) -> float:
        return self._log_left_by_sales(self.rules.costs_of(self.record.assets))

    def _log_left_by_sales(self, costs: Costs) -> float:
        assets = self.record.assets
        losses = (
            delisting_loss(costs, assets.index(each.asset), each.weight) for each in self.record.delistings
        )
        return sum(math.log1p(-min(loss, HIGHEST_FEE)) for loss in losses)

    def log_round_trip(self, period: int, log_wealth: float) -> float:
        """The log of what is left after selling everything and buying anew, spread evenly and at the highest fee."""
        rules, record = self.rules, self.record
        costs = rules.with_fee(max([rules.fee, *rules.named_fees.values()])).costs_of(record.assets)
        spread = np.ones(len(record.assets))
        if rules.impact:
            update_rates(costs, record.illiquidity[period], log_wealth)
            spread *= (costs.impact > 0) & (costs.impact < np.inf)
        if rules.cash:
            spread[costs.cash] = 0.0
        spread /= max(spread.sum(), 1.0)
        sale, purchase = settle(costs, spread, 0 * spread, 1.0)[0], settle(costs, 0 * spread, spread, 1.0)[0]
        return math.log(sale * purchase) if sale * purchase > 0 else -math.inf

    def at_fee(self, fee: float) -> float:
        """Final log wealth if every asset had this fee."""
        return self.log_wealth(self._unit_costs._replace(fees=fee * self._unit_costs.fees))


def break_even_fee(ours: Trades, theirs: Trades, lead: float) -> float:
    """The fee, the same on every asset, at which two runs end level if they trade as they did.

    It is 0 where there is no lead even without fees, and infinite where no fee removes the lead.
    """
    if not math.isfinite(lead):
        return math.nan if math.isnan(lead) else max(lead, 0.0)
    extra_trading = float(ours.record.turnover.sum() - theirs.record.turnover.sum())
    return _where_gone(lambda fee: ours.at_fee(fee) - theirs.at_fee(fee), extra_trading, HIGHEST_FEE)


def capacity(ours: Trades, theirs: Trades) -> float:
    """The capital at which impact makes two runs end level if they trade as they did. NaN without impact."""
    if not ours.rules.impact:
        return math.nan

    def lead(root: float) -> float:  # impact grows with the root of the capital
        mine, other = (
            each.log_wealth(replace(each.rules, capital=root**2 or 1e-300).costs_of(each.record.assets))
            for each in (ours, theirs)
        )
        return mine - other if mine > -math.inf else mine

    root = math.sqrt(ours.rules.capital)
    return _where_gone(lead, float(ours.record.charges.impact.sum()) / root, math.sqrt(HIGHEST_CAPITAL)) ** 2


def _where_gone(lead_at: Callable[[float], float], slope: float, highest: float) -> float:
    """Where a lead that falls at about `slope` reaches 0. It falls almost in line, so secants find it at once."""
    lead = lead_at(0.0)
    if not lead >= NO_LEAD:
        return 0.0
    low, high, previous = 0.0, math.inf, 0.0
    point = min(lead / slope, highest) if slope > 0 else highest
    for _ in range(200):
        previous_lead, lead = lead, lead_at(point)
        low, high = (point, high) if lead > 0 else (low, point)
        if low == highest:
            return math.inf
        change = previous_lead - lead
        step = lead * (point - previous) / change if change and math.isfinite(change) else math.inf
        if abs(step) < 1e-6 * point * (1 - point / highest):
            return point + step
        previous, point = point, point + step
        if not low < point < min(high, highest):
            point = min((low + high) / 2, highest)
    return point


@kernel
def _drift(weights: Floats, moves: Floats, growth: Floats, held: Floats) -> None:
    for i in range(held.shape[1]):
        held[0, i] = 0.0
    for period in range(len(held) - 1):
        scale = 1.0 / growth[period] if growth[period] > 0.0 else 0.0
        for i in range(held.shape[1]):
            move = moves[period, i]
            held[period + 1, i] = weights[period, i] * scale * (move if move >= 0.0 else 1.0)


@kernel
def _log_left(
    costs: Costs, held: Floats, weights: Floats, illiquidity: Floats, before_costs: Floats, turnover: Floats
) -> float:
    log_left = 0.0
    for period in range(len(turnover)):
        if turnover[period] == 0.0:
            continue
        if len(illiquidity):
            update_rates(costs, illiquidity[period], before_costs[period] + log_left)
        log_left += math.log(max(1.0 - paid(settle(costs, held[period], weights[period], 1.0)[1]), 0.0))
    return log_left
