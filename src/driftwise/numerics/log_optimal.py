"""The log-optimal portfolio: the b on the simplex that maximises Σ log b·x over some periods' relatives x.

Few assets are held at the optimum. So Newton's method runs on a shortlist, and a pass over all the assets
either proves the answer optimal or names those to add.
"""

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.numerics.jit import compiled, kernel
from driftwise.numerics.log_newton import optimise_shortlist
from driftwise.numerics.simplex import normalise

WIDEST_START = 64  # from more assets than this, it is quicker to start afresh
NEWCOMERS = 3  # a round may add this many assets, or as many as are held
GRADIENT_TOLERANCE = 1e-13
MOST_ROUNDS = 200


@compiled
def maximise_growth(relatives: Floats, rows: Ints, weights: Floats) -> None:
    """Move the portfolio `weights` to one that is log-optimal over `relatives[rows]`.

    Relatives are at least 0, and not all 0 in any row. Assets that moved alike in every row get equal weights.
    """
    inverse_growth, gradient = np.empty(len(rows)), np.empty(len(weights))
    shortlist = np.empty(len(weights), dtype=np.int64)
    held = _list_held(weights, shortlist)
    if not _invert_growth(relatives, rows, weights, shortlist[:held], inverse_growth):
        held = len(weights)
        for i in range(held):
            weights[i], shortlist[i] = 1.0 / held, i
        _invert_growth(relatives, rows, weights, shortlist, inverse_growth)
    _fill_gradient(relatives, rows, inverse_growth, gradient)
    steepest = _steepest(gradient)
    if steepest >= 0 and (held == len(weights) or held > WIDEST_START):
        _concentrate(relatives, rows, steepest, weights)
        held = _list_held(weights, shortlist)
        _invert_growth(relatives, rows, weights, shortlist[:held], inverse_growth)
        _fill_gradient(relatives, rows, inverse_growth, gradient)

    for _ in range(MOST_ROUNDS):
        if _steepest(gradient) < 0:
            break
        size = _list_newcomers(gradient, shortlist, _list_held(weights, shortlist))
        optimise_shortlist(relatives, rows, shortlist[:size], inverse_growth, weights)
        if size == len(weights):
            break
        _fill_gradient(relatives, rows, inverse_growth, gradient)
        for asset in shortlist[:size]:
            gradient[asset] = 0.0  # only rounding is left there
    _share_among_twins(relatives, rows, weights, shortlist)


@kernel
def _share_among_twins(relatives: Floats, rows: Ints, weights: Floats, leaders: Ints) -> None:
    """Settle the commonest tie between optima, which the start or the order of the assets would otherwise decide."""
    for i in range(len(weights)):
        leaders[i] = -1
    for leader in range(len(weights)):
        if weights[leader] == 0.0 or leaders[leader] >= 0:
            continue
        leaders[leader], twins, total = leader, 1, weights[leader]
        for i in range(len(weights)):
            if i != leader and _moved_alike(relatives, rows, i, leader):
                leaders[i], twins, total = leader, twins + 1, total + weights[i]
        for i in range(len(weights) if twins > 1 else 0):
            weights[i] = total / twins if leaders[i] == leader else weights[i]


@kernel
def _moved_alike(relatives: Floats, rows: Ints, first: int, second: int) -> bool:
    alike = 0
    while alike < len(rows) and relatives[rows[alike], first] == relatives[rows[alike], second]:
        alike += 1
    return alike == len(rows)


@kernel
def _list_held(weights: Floats, shortlist: Ints) -> int:
    held = 0
    for i in range(len(weights)):
        shortlist[held] = i
        held += weights[i] > 0.0
    return held


@kernel
def _list_newcomers(gradient: Floats, shortlist: Ints, held: int) -> int:
    """Add the most promising assets after the `held` first. Returns the new length, and spoils `gradient`."""
    for asset in shortlist[:held]:
        gradient[asset] = 0.0
    longest = held + max(held, NEWCOMERS)
    for size in range(held, longest):
        asset = _steepest(gradient)
        if asset < 0:
            return size
        shortlist[size], gradient[asset] = asset, 0.0
    return longest


@kernel
def _steepest(gradient: Floats) -> int:
    """The asset of which more would help most, or -1 if none would."""
    steepest = _largest(gradient)
    return steepest if gradient[steepest] > GRADIENT_TOLERANCE else -1


@kernel
def _largest(values: Floats) -> int:
    position, largest = 0, values[0]
    for i in range(len(values)):
        if values[i] > largest:
            position, largest = i, values[i]
    return position


@kernel
def _concentrate(relatives: Floats, rows: Ints, asset: int, weights: Floats) -> None:
    """Hold `asset`, and for each period that would ruin it, that period's best asset."""
    for i in range(len(weights)):
        weights[i] = i == asset
    for row in rows:
        if relatives[row, asset] == 0.0:
            weights[_largest(relatives[row])] = 1.0
    normalise(weights)


@kernel
def _invert_growth(relatives: Floats, rows: Ints, weights: Floats, held: Ints, inverse: Floats) -> bool:
    """Fill `inverse` with 1 / b·x. False if some period ruins the portfolio."""
    survives = True
    for k in range(len(rows)):
        row, growth = relatives[np.uint64(rows[k])], 0.0
        for asset in held:
            growth += weights[np.uint64(asset)] * row[np.uint64(asset)]
        inverse[k] = 1.0 / growth
        survives &= growth > 0.0
    return survives


@kernel
def _fill_gradient(relatives: Floats, rows: Ints, inverse: Floats, gradient: Floats) -> None:
    """The mean of x / b·x − 1, which at the optimum is 0 for the assets held and at most 0 for the others."""
    for i in range(len(gradient)):
        gradient[i] = 0.0
    whole = len(rows) - len(rows) % 4
    for k in range(0, whole, 4):  # four rows at a time make a quarter of the writes
        a, b, c, d = (
            relatives[rows[k]],
            relatives[rows[k + 1]],
            relatives[rows[k + 2]],
            relatives[rows[k + 3]],
        )
        p, q, r, s = inverse[k], inverse[k + 1], inverse[k + 2], inverse[k + 3]
        for i in range(len(gradient)):
            gradient[i] += (p * a[i] + q * b[i]) + (r * c[i] + s * d[i]) - 4.0
    for k in range(whole, len(rows)):
        a, p = relatives[rows[k]], inverse[k]
        for i in range(len(gradient)):
            gradient[i] += p * a[i] - 1.0
    for i in range(len(gradient)):
        gradient[i] /= len(rows)
