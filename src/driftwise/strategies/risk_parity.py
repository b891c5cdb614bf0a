import math

from driftwise.arrays import Bools, Floats
from driftwise.engine.strategy import Period
from driftwise.numerics.jit import kernel
from driftwise.strategies.min_variance import LowRiskState, MinVariance
from driftwise.strategies.parts.allocation import FEE, IMPACT, LEAST, MOST, WEIGHT, allocate


@kernel
def _pose_freely(terms: Floats, ranges: Floats, free: Bools, barrier: float) -> None:
    """With no limits and no costs. The last weights, at the size that suits a barrier of 1, are the start."""
    for i in range(len(free)):
        terms[FEE, i] = terms[IMPACT, i] = terms[LEAST, i] = 0.0
        terms[MOST, i] = math.inf if free[i] else 0.0
        terms[WEIGHT, i] *= 1.0 / math.sqrt(barrier) if barrier > 0.0 else 0.0
    for row in range(len(ranges)):
        ranges[row, 0], ranges[row, 1] = -math.inf, math.inf


class RiskParity(MinVariance):
    """Every asset carries the same share of the forecast variance, as nearly as limits and costs allow."""

    name = "risk-parity"

    def _barrier(self, state: LowRiskState, period: Period) -> float:
        """Any barrier alone leads to equal risks. This one leads to those that also invest all wealth."""
        call, plan = period.feed.shortcuts.call, state.plan
        call(_pose_freely, state, plan.terms, plan.ranges, state.free, state.barrier[0])
        call(allocate, state, plan, 1.0)
        size = plan.terms[WEIGHT].sum()
        shrink = min(period.bounds.leverage, 1.0) / size if size > 0.0 else 0.0
        plan.terms[WEIGHT] *= shrink
        state.barrier[0] = shrink**2
        return float(shrink**2)
