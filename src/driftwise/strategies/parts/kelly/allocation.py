"""The growth-optimal portfolio under fees, to second order.

It maximises Σ value·x − ½ risk·(x − equal)² − cost·|x − held| over the simplex, below a cap. Given the budget's
multiplier, each asset has an interval within which it is left alone, and is otherwise traded to the nearer end.
"""

from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.numerics.jit import compiled, kernel
from driftwise.numerics.simplex import total

BISECTIONS = 80
TOLERANCE = 1e-14


class Choice(NamedTuple):
    """The terms of the objective, by asset. Risks are positive, and the caps sum to the budget or more."""

    values: Floats
    risks: Floats
    costs: Floats
    held: Floats
    caps: Floats


@kernel
def _respond(choice: Choice, equal: float, price: float, weights: Floats) -> float:
    values, risks, costs, held, caps = choice
    for i in range(len(weights)):
        give = 1.0 / risks[i]
        buy_up_to = equal + (values[i] - price - costs[i]) * give
        sell_down_to = equal + (values[i] - price + costs[i]) * give
        weights[i] = max(min(max(held[i], buy_up_to), sell_down_to, caps[i]), 0.0)
    return total(weights)


@compiled
def allocate(choice: Choice, equal: float, budget: float, weights: Floats) -> None:
    """Write the best weights that sum to `budget`, by bisection on its multiplier."""
    low, high = np.inf, -np.inf
    for i in range(len(weights)):
        if choice.caps[i] > 0.0:
            low = min(low, choice.values[i] - choice.costs[i] - choice.risks[i])
            high = max(high, choice.values[i] + choice.costs[i] + choice.risks[i])
    for _ in range(BISECTIONS):
        price = 0.5 * (low + high)
        excess = _respond(choice, equal, price, weights) - budget
        if abs(excess) <= TOLERANCE:
            return
        low, high = (price, high) if excess > 0.0 else (low, price)
    _respond(choice, equal, low, weights)
