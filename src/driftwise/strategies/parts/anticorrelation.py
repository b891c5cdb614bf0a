"""A layer of Anticor experts, one for each window from 2 to the longest.

An expert compares its newer block of periods with the older block before it. The sums of products slide along,
so that a step costs the same for any window. Zeros stand for flat prices before an asset lists.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.strategy import Effort
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import normalise, total
from driftwise.parameters import parameter
from driftwise.strategies.parts.mixture import compound

# The rule jumps at a zero variance, at a zero correlation and at equal means. Rounding must not decide those.
LOG_ROUNDING = 1e-14
LEAST_CORRELATION = 1e-9


class AnticorLayer(NamedTuple):
    expert_weights: Floats
    log_wealths: Floats
    logs: Floats  # a ring of periods, by assets
    means: Floats  # a ring of periods, by experts and assets: of the newer block that ended then
    scales: Floats  # likewise: 1 over the root of its sum of squares about the mean, or 0 if it is flat
    products: Floats  # experts by assets in the older block by assets in the newer
    scratch: Floats


def longest_window_parameter() -> Any:
    return parameter(30, "The longest window. There is an expert for each from 2 up.", low=2, high=1000)


def new_layer(window: int, assets: int) -> AnticorLayer:
    experts = window - 1
    return AnticorLayer(
        np.full((experts, assets), 1.0 / assets),
        np.zeros(experts),
        np.zeros((2 * window + 1, assets)),
        np.zeros((window + 1, experts, assets)),
        np.zeros((window + 1, experts, assets)),
        np.zeros((experts, assets, assets)),
        np.zeros((3, assets)),
    )


def layers_effort(window: int, widths: list[int]) -> Effort:
    """`widths` has the number of assets in each layer."""
    cells = sum(window * width**2 + 2 * window**2 * width for width in widths)
    return Effort(8 * cells, advice="Use fewer assets or a shorter window.")


@kernel
def advance_layer(layer: AnticorLayer, number: int, relatives: Floats) -> None:
    """Let every expert earn and drift through period `number`, and then move its weights."""
    compound(layer.log_wealths, layer.expert_weights, relatives)
    latest = layer.logs[number % len(layer.logs)]
    for i in range(len(relatives)):
        latest[i] = math.log(relatives[i])
    _describe_blocks(layer, number)
    for expert in range(len(layer.log_wealths)):
        weights, window = layer.expert_weights[expert], expert + 2
        for i in range(len(weights)):
            weights[i] *= relatives[i]
        normalise(weights)
        if number > window:
            _slide_products(layer, expert, number)
        if number >= 2 * window:
            _transfer(layer, expert, number)


@kernel
def _describe_blocks(layer: AnticorLayer, number: int) -> None:
    """Each block is the one before and one older period, so Welford's update serves them all in one pass."""
    mean, squares = layer.scratch[0], layer.scratch[1]
    means, scales = layer.means[number % len(layer.means)], layer.scales[number % len(layer.scales)]
    for i in range(len(mean)):
        mean[i], squares[i] = layer.logs[number % len(layer.logs), i], 0.0
    for expert in range(len(means)):
        window = expert + 2
        logs = layer.logs[(number - window + 1) % len(layer.logs)]
        for i in range(len(mean)):
            gap = logs[i] - mean[i]
            mean[i] += gap / window
            squares[i] += gap * (logs[i] - mean[i])
        for i in range(len(mean)):
            means[expert, i] = mean[i]
            scales[expert, i] = 1.0 / math.sqrt(squares[i]) if squares[i] > window * LOG_ROUNDING**2 else 0.0


@kernel
def _slide_products(layer: AnticorLayer, expert: int, number: int) -> None:
    logs, window = layer.logs, expert + 2
    latest, middle = logs[number % len(logs)], logs[(number - window) % len(logs)]
    oldest = logs[(number - 2 * window) % len(logs)]
    for i in range(len(latest)):
        products, entering, leaving = layer.products[expert, i], middle[i], oldest[i]
        for j in range(len(latest)):
            products[j] += entering * latest[j] - leaving * middle[j]


@kernel
def _transfer(layer: AnticorLayer, expert: int, number: int) -> None:
    """Pass each asset's weight to those that grew less and have tended to follow it."""
    weights, products, window = layer.expert_weights[expert], layer.products[expert], expert + 2
    now, before = number % len(layer.means), (number - window) % len(layer.means)
    means, scales = layer.means[now, expert], layer.scales[now, expert]
    old_means, old_scales = layer.means[before, expert], layer.scales[before, expert]
    reversals, claims, moved = layer.scratch[0], layer.scratch[1], layer.scratch[2]
    for i in range(len(weights)):
        reversals[i] = max(
            0.0, (window * old_means[i] * means[i] - products[i, i]) * scales[i] * old_scales[i]
        )
        moved[i] = 0.0
    for i in range(len(weights)):
        if weights[i] == 0.0:
            continue
        row, old_sum, old_scale = products[i], window * old_means[i], old_scales[i]
        reversal, highest_mean = reversals[i], means[i] + LOG_ROUNDING
        for j in range(len(weights)):
            correlation = (row[j] - old_sum * means[j]) * scales[j] * old_scale
            claim = correlation + reversal + reversals[j]
            claims[j] = claim if (correlation > LEAST_CORRELATION) & (means[j] <= highest_mean) else 0.0
        claimed = total(claims)
        if claimed > 0.0:
            share = weights[i] / claimed
            for j in range(len(weights)):
                moved[j] += share * claims[j]
        else:
            moved[i] += weights[i]
    for i in range(len(weights)):
        weights[i] = moved[i]
