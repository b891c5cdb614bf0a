"""A layer of Anticor experts, one for each window from 2 to the longest.

An expert compares its newer block of periods with the older block before it. Weight passes only to assets that grew
no more, so with the assets in order of growth, half of the correlations are never needed. Zeros stand for flat prices
before an asset lists.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.engine.strategy import Effort
from driftwise.numerics.jit import compiled, kernel, pasted
from driftwise.numerics.lanes import (
    LANES,
    empty_rows,
    lane_total,
    load,
    plus,
    store,
    times_plus,
    zero_unless_below,
)
from driftwise.numerics.simplex import normalise
from driftwise.parameters import parameter
from driftwise.strategies.parts.mixture import compound

# The rule jumps at a zero variance, at a zero correlation and at equal means. Rounding must not decide those.
LOG_ROUNDING = 1e-14
LEAST_CORRELATION = 1e-9
GIVERS = 4  # are taken together, so that each score that is loaded serves several products


class AnticorLayer(NamedTuple):
    expert_weights: Floats
    log_wealths: Floats
    logs: Floats  # assets by periods, the latest first
    scales: Floats  # a ring of periods, by experts and assets: see `_advance`


class _Lineup(NamedTuple):
    """The assets in order of their mean in the newer block. Tables cut that order into rows of `LANES`."""

    order: Ints
    means: Floats
    reversals: Floats  # minus the correlation with its own older block, if that is positive
    moved: Floats
    claims: Floats  # for each row, one a giver
    scores: Floats  # for each row, one a period of the newer block: of length 1 about the mean, or 0 if flat


class _Giver(NamedTuple):
    asset: int
    scale: float  # of its older block
    reversal: float
    highest_mean: float  # of those that may claim


def longest_window_parameter() -> Any:
    return parameter(30, "The longest window. There is an expert for each from 2 up.", low=2, high=1000)


def new_layer(window: int, assets: int) -> AnticorLayer:
    experts = window - 1
    return AnticorLayer(
        np.full((experts, assets), 1.0 / assets),
        np.zeros(experts),
        np.zeros((assets, 2 * window)),
        np.zeros((window + 1, experts, assets)),
    )


def layers_effort(window: int, widths: list[int]) -> Effort:
    """`widths` has the number of assets in each layer."""
    return Effort(8 * window**2 * sum(widths), advice="Use fewer assets or a shorter window.")


@compiled
def advance_layer(layer: AnticorLayer, number: int, relatives: Floats) -> None:
    """Let every expert earn and drift through period `number`, and then move its weights."""
    assets, rows = len(relatives), (len(relatives) - 1) // LANES + 1
    lineup = _Lineup(
        np.empty(assets, np.int64),
        empty_rows(rows),
        empty_rows(rows),
        empty_rows(rows),
        empty_rows(rows * GIVERS),
        empty_rows(rows * layer.logs.shape[1] // 2),
    )
    _advance(layer, number, relatives, lineup, np.empty(assets), np.empty(assets))


@kernel
def _advance(
    layer: AnticorLayer, number: int, relatives: Floats, lineup: _Lineup, means: Floats, squares: Floats
) -> None:
    """Each newer block is the one before and one more period, so Welford's update serves them all in one pass.

    A scale is 1 over the root of the block's sum of squares about its mean, or 0 if it is flat.
    """
    expert_weights, log_wealths, logs, scales = layer
    compound(log_wealths, expert_weights, relatives)
    for i in range(len(relatives)):
        means[i] = later = math.log(relatives[i])
        squares[i] = 0.0
        for k in range(logs.shape[1]):
            logs[i, k], later = later, logs[i, k]
    for expert in range(len(log_wealths)):
        weights, window, added = expert_weights[expert], expert + 2, logs[:, expert + 1]
        newer, older = scales[number % len(scales), expert], scales[(number - window) % len(scales), expert]
        for i in range(len(weights)):
            gap = added[i] - means[i]
            means[i] += gap / window
            squares[i] += gap * (added[i] - means[i])
        for i in range(len(weights)):
            weights[i] *= relatives[i]
            newer[i] = 1.0 / math.sqrt(squares[i]) if squares[i] > window * LOG_ROUNDING**2 else 0.0
        normalise(weights)
        if number >= 2 * window:
            _sort(lineup, means)
            _standardise(lineup, logs, window, means, newer, older)
            _transfer(lineup, logs, window, older, weights)


@pasted
def _sort(lineup: _Lineup, means: Floats) -> None:
    """Counting the lower means is quadratic, but takes no branches, and so is quicker."""
    order, table = lineup.order, lineup.means
    store(table, len(table) - 1, math.inf)
    for i in range(len(order)):
        order[i], table[i // LANES, i % LANES] = -1, means[i]
    for i in range(len(order)):
        lower = plus(0.0, 0.0)
        for row in range(len(table)):
            lower = plus(lower, zero_unless_below(1.0, load(table, row), means[i]))
        place = int(lane_total(lower))
        while order[place] >= 0:
            place += 1
        order[place] = i


@pasted
def _standardise(
    lineup: _Lineup, logs: Floats, window: int, means: Floats, scales: Floats, old_scales: Floats
) -> None:
    for k in range(window):
        store(lineup.scores, (len(lineup.means) - 1) * window + k, 0.0)
    for place in range(len(lineup.order)):
        i, row, lane, echo = lineup.order[place], place // LANES, place % LANES, 0.0
        scores, newer, older = lineup.scores[row * window :, lane], logs[i], logs[i, window:]
        mean, scale = means[i], scales[i]
        for k in range(window):
            scores[k] = score = (newer[k] - mean) * scale
            echo += score * older[k]
        lineup.means[row, lane], lineup.reversals[row, lane] = mean, max(-echo * old_scales[i], 0.0)


@kernel
def _transfer(lineup: _Lineup, logs: Floats, window: int, old_scales: Floats, weights: Floats) -> None:
    """Pass each asset's weight to those that grew less and have tended to follow it."""
    order, means, _, moved, claims, scores = lineup
    rows, zero, older = 0, plus(0.0, 0.0), logs[:, window:]
    for row in range(len(moved)):
        store(moved, row, zero)
    for place in range(0, len(order), GIVERS):
        a, b = _giver(lineup, place, old_scales), _giver(lineup, place + 1, old_scales)
        c, d = _giver(lineup, place + 2, old_scales), _giver(lineup, place + 3, old_scales)
        while rows < len(means) and means[rows, 0] < d.highest_mean:
            rows += 1
        on_a = on_b = on_c = on_d = zero
        for row in range(rows):
            with_a = with_b = with_c = with_d = zero
            for k in range(window):
                newer = load(scores, row * window + k)
                with_a = times_plus(newer, older[a.asset, k], with_a)
                with_b = times_plus(newer, older[b.asset, k], with_b)
                with_c = times_plus(newer, older[c.asset, k], with_c)
                with_d = times_plus(newer, older[d.asset, k], with_d)
            on_a = plus(on_a, _claim(lineup, row, 0, a, with_a))
            on_b = plus(on_b, _claim(lineup, row, 1, b, with_b))
            on_c = plus(on_c, _claim(lineup, row, 2, c, with_c))
            on_d = plus(on_d, _claim(lineup, row, 3, d, with_d))
        shares = (
            _give(weights, a, on_a),
            _give(weights, b, on_b),
            _give(weights, c, on_c),
            _give(weights, d, on_d),
        )
        for row in range(rows):
            received = load(moved, row)
            for slot in range(GIVERS):
                received = times_plus(load(claims, row * GIVERS + slot), shares[slot], received)
            store(moved, row, received)
    for place in range(len(order)):
        weights[order[place]] += moved[place // LANES, place % LANES]


@pasted
def _giver(lineup: _Lineup, place: int, old_scales: Floats) -> _Giver:
    """The last one fills the places beyond it, where it has nothing left to give."""
    place = min(place, len(lineup.order) - 1)
    asset, cell = lineup.order[place], (place // LANES, place % LANES)
    return _Giver(asset, old_scales[asset], lineup.reversals[cell], lineup.means[cell] + LOG_ROUNDING)


@pasted
def _claim(lineup: _Lineup, row: int, slot: int, giver: _Giver, products: Any) -> Any:
    claims = times_plus(products, giver.scale, plus(giver.reversal, load(lineup.reversals, row)))
    claims = zero_unless_below(claims, LEAST_CORRELATION / giver.scale, products)
    claims = zero_unless_below(claims, load(lineup.means, row), giver.highest_mean)
    store(lineup.claims, row * GIVERS + slot, claims)
    return claims


@pasted
def _give(weights: Floats, giver: _Giver, claims: Any) -> float:
    """Take its weight if there are claims on it. Returns the weight for each unit of claim."""
    claimed: float = lane_total(claims)
    share = weights[giver.asset] / claimed if claimed > 0.0 else 0.0
    weights[giver.asset] *= not claimed > 0.0
    return share
