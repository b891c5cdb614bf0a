"""What a run's trades would have cost at another fee, and the fee at which its lead vanishes."""

import math
from typing import TYPE_CHECKING

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.engine.ledger import wealth_after_fees
from driftwise.engine.rules import CASH
from driftwise.numerics.jit import kernel

if TYPE_CHECKING:
    from driftwise.backtesting.result import Result

HIGHEST_FEE = 1.0 - 1e-9
NO_LEAD = 1e-11  # in log wealth: rounding


def break_even_fee(result: "Result") -> float:
    """The fee, the same on every asset, at which `result` and buy-and-hold end level if they trade as they did.

    It is 0 where there is no lead even without fees, and infinite where no fee removes the lead.
    """
    benchmark = result.buy_and_hold
    lead = result.log_wealth - benchmark.log_wealth
    if not math.isfinite(lead):
        return math.nan if math.isnan(lead) else max(lead, 0.0)
    ours, theirs = FeeCurve(result), FeeCurve(benchmark)
    lead = ours.free - theirs.free
    if lead < NO_LEAD:
        return 0.0
    # The lead falls almost in line with the fee, so the secant method needs two or three passes.
    low, high, previous = 0.0, math.inf, 0.0
    extra_trading = float(result.record.turnover.sum() - benchmark.record.turnover.sum())
    fee = min(lead / extra_trading, HIGHEST_FEE) if extra_trading > 0 else HIGHEST_FEE
    for _ in range(100):
        previous_lead, lead = lead, ours.log_wealth(fee) - theirs.log_wealth(fee)
        low, high = (fee, high) if lead > 0 else (low, fee)
        if low == HIGHEST_FEE:
            return math.inf
        step = lead * (fee - previous) / (previous_lead - lead) if lead != previous_lead else math.inf
        if abs(step) < 1e-6 * fee * (1 - fee):
            return fee + step
        previous, fee = fee, fee + step
        if not low < fee < min(high, HIGHEST_FEE):
            fee = min((low + high) / 2, HIGHEST_FEE)
    return fee


class FeeCurve:
    """A run's final log wealth as a function of the fee, with its weights held fixed. `free` is that at no fee."""

    def __init__(self, result: "Result") -> None:
        record, rules = result.record, result.rules
        self.record, self.haircut = record, rules.haircut
        self.moves = result.moves
        self.charged = np.ones(len(record.assets))
        if rules.cash:
            self.charged[record.assets.index(CASH)] = 0.0
        self.trading = np.flatnonzero(record.turnover)
        before_fees = record.log_growth - np.log1p(-record.fees)
        self.growth = np.exp(before_fees)
        self.free = float(before_fees.sum())
        if record.delistings:
            self.free -= self._log_left_by_sales(rules.fees_of([each.asset for each in record.delistings]))

    def log_wealth(self, fee: float) -> float:
        assets = len(self.charged)
        room = np.empty(assets), np.empty(assets, dtype=np.int64)
        fees = fee * self.charged
        trades = _log_left_by_trades(self.record.weights, self.moves, self.growth, self.trading, fees, *room)
        return self.free + trades + self._log_left_by_sales([fee] * len(self.record.delistings))

    def _log_left_by_sales(self, fees: list[float]) -> float:
        """What fees leave of wealth when delisted positions are sold."""
        sold = (each.weight for each in self.record.delistings)
        shares = (weight * (1 - self.haircut) / max(1 - weight * self.haircut, 1e-300) for weight in sold)
        return sum(math.log1p(-min(share, 1.0) * fee) for share, fee in zip(shares, fees, strict=True))


@kernel
def _log_left_by_trades(
    weights: Floats, moves: Floats, growth: Floats, trading: Ints, fees: Floats, held: Floats, halted: Ints
) -> float:
    log_left = 0.0
    for period in trading:
        scale = 1.0 / growth[period - 1] if period > 0 else 0.0
        before, opening = weights[period - 1], moves[period]
        for i in range(len(held)):
            quoted = opening[i] > 0.0
            halted[i] = not quoted
            held[i] = before[i] * scale * (opening[i] if quoted else 0.0)
        log_left += math.log(wealth_after_fees(held, halted, weights[period], 1.0, fees))
    return log_left
