"""The least risky portfolio that the limits allow and the costs justify."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from driftwise.arrays import Bools, Floats
from driftwise.covariance.factor_form import risk_shares, variances
from driftwise.covariance.model import BYTES_AN_ASSET, FACTORS, RiskState, start_risk, update_risk
from driftwise.covariance.risk_model import lr_parameter
from driftwise.engine.scaling import risky_returns
from driftwise.engine.states import carry_over
from driftwise.engine.strategy import Effort, Period, Strategy
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import dot, total, uniform
from driftwise.parameters import parameter
from driftwise.strategies.parts.allocation import (
    GROUPS,
    HELD,
    SPECIFIC,
    WEIGHT,
    Allocation,
    allocate,
    empty_allocation,
    pose_trading,
)

STALE = 4  # periods without a move, after which a price is taken to be frozen rather than riskless
RIDGE = 1e-9  # the least specific variance, over the mean variance


class LowRiskState(NamedTuple):
    weights: Floats
    risk: RiskState
    plan: Allocation
    still: Floats  # the periods since each asset's price last moved
    free: Bools  # which assets it may trade
    years: Floats  # one entry: the time seen
    barrier: Floats  # one entry: the latest


@kernel
def _mark_free(relatives: Floats, tradable: Bools, cash: int, still: Floats, free: Bools) -> None:
    for i in range(len(free)):
        still[i] = still[i] + 1.0 if relatives[i] == 1.0 else 0.0
        free[i] = tradable[i] and still[i] < STALE and i != cash


@kernel
def _pose_risk(loadings: Floats, specific: Floats, posed: Floats, terms: Floats) -> float:
    """Copy the covariance in the unit of its mean variance, and return that unit."""
    unit = total(specific)
    for k in range(len(loadings)):
        unit += dot(loadings[k], loadings[k])
    unit /= len(specific)
    scale = 1.0 / math.sqrt(unit)
    for k in range(len(loadings)):
        for i in range(len(specific)):
            posed[k, i] = scale * loadings[k, i]
    for i in range(len(specific)):
        terms[SPECIFIC, i] = max(specific[i] / unit, RIDGE)
    return unit


class MinVariance(Strategy):
    """The portfolio with the least forecast variance, within the limits and net of costs."""

    name = "min-variance"
    from_holdings = True

    aversion: float = parameter(
        10.0, "Removing a variance v is worth a cost of aversion × v / 2.", low=1e-3, high=1e6
    )
    horizon: float = parameter(5.0, "The periods over which a trade must repay its cost.", low=1, high=1e6)
    lr: float = lr_parameter()

    def init(self, assets: Sequence[str]) -> LowRiskState:
        size = len(assets)
        return LowRiskState(
            uniform(size),
            start_risk(size, self.lr),
            empty_allocation(FACTORS, size, 0),
            np.full(size, np.inf),
            np.zeros(size, dtype=np.bool_),
            np.zeros(1),
            np.zeros(1),
        )

    def begin(self, state: LowRiskState, period: Period) -> LowRiskState:
        if period.costs.cash >= 0:
            state.weights[period.costs.cash] = 0.0
        state.weights[np.isinf(period.costs.impact)] = 0.0  # an order for these could not fill
        state.weights[:] /= state.weights.sum() or 1.0
        groups = len(period.bounds.group_ranges) - 1
        return state._replace(plan=empty_allocation(FACTORS, len(state.weights), groups))

    def step(self, state: LowRiskState, period: Period) -> None:
        # A compiled step would compile the model and the solver twice more, into itself and into the loop.
        call, plan, costs = period.feed.shortcuts.call, state.plan, period.costs
        call(update_risk, state, state.risk, risky_returns(period))
        call(_mark_free, state, period.relatives, period.tradable, costs.cash, state.still, state.free)
        covariance = state.risk.covariance
        unit = call(_pose_risk, state, covariance.loadings, covariance.specific, plan.loadings, plan.terms)
        barrier = self._barrier(state, period)

        state.years[0] += period.feed.bar.years
        scale, years = 1.0 / (self.aversion * self.horizon * unit), self.horizon * state.years[0] / period.age
        plan.terms[HELD] = period.holdings
        if costs.cash >= 0:
            plan.terms[HELD, costs.cash] = 0.0
        call(pose_trading, state, plan, period.bounds, costs, state.free, scale, years)
        call(allocate, state, plan, barrier)
        state.weights[:] = plan.terms[WEIGHT]

    def _barrier(self, state: LowRiskState, period: Period) -> float:
        """How hard each weight is pushed away from 0."""
        return 0.0

    def resize(self, state: LowRiskState, old: Sequence[str], new: Sequence[str]) -> LowRiskState:
        """An asset that lists is left alone until the next step."""
        fresh = self.init(new)._replace(
            plan=empty_allocation(FACTORS, len(new), len(state.plan.ranges) - GROUPS)
        )
        resized: LowRiskState = carry_over(state, fresh, old, new)
        resized.weights[:] = pd.Series(state.weights, list(old)).reindex(list(new), fill_value=0.0)
        return resized

    def reads(self, fields: Sequence[str]) -> Sequence[str]:
        return ()

    def effort(self, assets: int, periods: int) -> Effort:
        return Effort(2 * BYTES_AN_ASSET * assets)

    def beliefs(self, state: LowRiskState) -> Mapping[str, Floats]:
        covariance = state.risk.covariance
        return {
            "volatility": np.sqrt(variances(covariance)),
            "risk share": risk_shares(covariance, state.weights),
        }
