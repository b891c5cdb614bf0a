"""What a position is worth over the periods for which fees will keep it in place."""

from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.numerics.jit import compiled, kernel
from driftwise.numerics.simplex import total
from driftwise.strategies.parts.kelly.layout import FEATURES, Snapshot
from driftwise.strategies.parts.kelly.posterior import Posterior, correlate, predict, solve
from driftwise.strategies.parts.kelly.rows import copy

OPPORTUNITY_MEMORY = 50.0


class Plan(NamedTuple):
    """A second regression on the same features, whose outcome is the discounted sum of the coming returns."""

    traces: Floats  # discounted sums of past features, which spare waiting for that sum
    cross: Floats
    opportunity: Floats  # one entry: the running mean of the best forecast
    persistence: Floats  # one entry: the chance that a position is kept for another period
    longest_persistence: float


def empty_plan(assets: int, horizon: float) -> Plan:
    return Plan(
        np.zeros((FEATURES, assets)), np.zeros(FEATURES), np.zeros(1), np.zeros(1), 1.0 - 1.0 / horizon
    )


@compiled
def learn_values(plan: Plan, features: Floats, outcomes: Floats, decay: float, spacing: int) -> None:
    discount, cross = plan.persistence[0] ** float(spacing), np.empty(FEATURES)
    for row in range(FEATURES):
        for i in range(len(outcomes)):
            plan.traces[row, i] = discount * plan.traces[row, i] + features[row, i]
    correlate(plan.traces, outcomes, cross)
    for row in range(FEATURES):
        plan.cross[row] = decay * plan.cross[row] + cross[row]


@kernel
def revise_persistence(plan: Plan, now: Snapshot, calibration: float, fees: Floats, number: int) -> None:
    """Positions last as long as a switch, a sale and a purchase, is dear beside the edge on offer."""
    best = 0.0
    for i in range(len(fees)):
        best = max(best, calibration * now.forecasts[i] * now.scales[i])
    plan.opportunity[0] += (best - plan.opportunity[0]) / min(number, OPPORTUNITY_MEMORY)
    switch = 2.0 * total(fees) / len(fees)
    persistence = switch / (switch + plan.opportunity[0]) if switch > 0.0 else 0.0
    plan.persistence[0] = min(persistence, plan.longest_persistence)


@compiled
def position_values(plan: Plan, posterior: Posterior, now: Snapshot) -> Floats:
    """Each asset's expected excess return over the life of a position."""
    coefficients, values = np.empty(FEATURES), np.empty(len(now.scales))
    copy(plan.cross, coefficients)
    solve(posterior, coefficients)
    predict(coefficients, now.features, values)
    for i in range(len(values)):
        values[i] *= now.scales[i]
    return values
