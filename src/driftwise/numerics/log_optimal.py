"""The log-optimal portfolio: the b on the simplex that maximises Σ log b·x over some periods' relatives x.

Few assets are held at the optimum, so Newton's method runs on a shortlist. Every other asset has a ceiling on its
gradient, Σ (x / b·x − 1), and is looked at only when that is above 0. The ceilings outlast the addition of periods,
so a series of growing selections costs little more than the largest.
"""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.numerics.jit import kernel, vectorised
from driftwise.numerics.simplex import dot, normalise
from driftwise.numerics.simplex_qp import Face, minimise

NEWCOMERS = 3  # a round may add this many assets, or as many as are held
MOST_CHECKS = 64  # with more assets in doubt, it is quicker to go through all the rows again
TOLERANCE = 1e-13  # of a gradient, for each period
# Steps are measured by the root mean square of the change in the periods' growth.
STALE = 0.02  # after steps of this much, the curvature is worked out again
PRECISION = 3e-12  # of a gradient, for each period
MOST_ROUNDS = MOST_STEPS = 200
BLOCK = 256  # periods whose products are summed while they are in the fastest cache


class _Search(NamedTuple):
    relatives: Floats
    rows: Ints
    columns: Floats  # assets by rows, filled only as far as each is needed
    copied: Ints  # how far that is
    shortlist: Ints  # those held come first
    weights: Floats
    ceilings: Floats
    squares: Floats  # Σ (x − 1)², by asset
    inverse: Floats  # 1 / b·x, by period
    earlier: Floats  # the same, for the portfolio that the ceilings hold for
    growth: Floats  # room for b·x


class _Newton(NamedTuple):
    face: Face
    curvature: Floats
    excesses: Floats  # x / b·x − 1, for a block of periods
    vectors: Floats


def maximise_growth(relatives: Floats, rows: Ints, stops: Ints, portfolios: Floats) -> None:
    """Fill `portfolios[k]` with one that is log-optimal over `relatives[rows[:stops[k]]]`. The `stops` ascend.

    Relatives are above 0, or with one stop at least 0 and not all 0 in any row. Assets that moved alike in every row
    get equal weights. This can be compiled, but from Python need not be.
    """
    assets, size, solved = relatives.shape[1], 32, False
    sums, by_row, lists = np.empty((3, assets)), np.empty((3, stops[-1])), np.empty((4, assets), np.int64)
    columns = np.empty((assets, (stops[-1] | 63) + 9))  # aligned, and of a size that recurs
    search = _Search(
        relatives,
        rows,
        columns,
        lists[3],
        lists[0],
        sums[0],
        sums[1],
        sums[2],
        by_row[0],
        by_row[1],
        by_row[2],
    )
    while not solved:
        face = Face(lists[1, :1], lists[2], np.empty((size, size)), np.empty((2, size)))
        newton = _Newton(face, np.empty((size, size)), np.empty((size, BLOCK)), np.empty((3, size)))
        solved, size = _solve(search, newton, stops, portfolios), 4 * size


@kernel
def _solve(search: _Search, newton: _Newton, stops: Ints, portfolios: Floats) -> bool:
    """False if a shortlist is too long for `newton`."""
    weights, ceilings, shortlist, done = search.weights, search.ceilings, search.shortlist, 0
    for i in range(len(weights)):
        weights[i], ceilings[i], search.squares[i], search.copied[i] = 1.0 / len(weights), 0.0, 0.0, 0
    for level in range(len(stops)):
        if stops[level] > done:
            _add_periods(search, done, stops[level])
            done = stops[level]
            for _ in range(MOST_ROUNDS):
                size = _draw_up_shortlist(search, done)
                if not size:
                    break
                if size > len(newton.curvature):
                    return False
                _optimise_shortlist(search, newton, size, done)
                _raise_ceilings(search, done)
                for j in range(size):
                    ceilings[shortlist[j]] = 0.0  # only rounding is left there
        for i in range(len(weights)):
            portfolios[level, i] = weights[i]
        _share_among_twins(search.relatives, search.rows[:done], portfolios[level], shortlist)
    return True


@kernel
def _add_periods(search: _Search, start: int, stop: int) -> None:
    """The first periods are measured against cash, and then choose the start."""
    if not start:
        for k in range(stop):
            search.earlier[k] = 1.0
        _sum_rows(search, 0, stop)
        _concentrate(search.relatives, search.rows[:stop], _largest(search.ceilings), search.weights)
    held, inverse, earlier = _list_held(search), search.inverse[start:stop], search.earlier[start:stop]
    for j in range(held):
        _copy_column(search, search.shortlist[j], stop)
    _fill_growth(search, held, start, stop)
    _invert(search.growth[start:stop], inverse)
    if start:
        for k in range(len(inverse)):
            earlier[k] = inverse[k]
        _sum_rows(search, start, stop)
    else:
        _raise_ceilings(search, stop)


@kernel
def _sum_rows(search: _Search, start: int, stop: int) -> None:
    """Add rows to every asset's ceiling and squares, two at a time to halve the writes."""
    ceilings, squares, relatives, rows = search.ceilings, search.squares, search.relatives, search.rows
    for k in range(start, stop, 2):
        other = k + 1 if k + 1 < stop else k
        a, b, p, q = relatives[rows[k]], relatives[rows[other]], search.earlier[k], search.earlier[other]
        paired = float(other - k)
        for i in range(len(ceilings)):
            ceilings[i] += (p * a[i] - 1.0) + paired * (q * b[i] - 1.0)
            squares[i] += (a[i] - 1.0) ** 2 + paired * (b[i] - 1.0) ** 2


@kernel
def _copy_column(search: _Search, asset: int, stop: int) -> None:
    for k in range(np.uint64(search.copied[asset]), np.uint64(stop)):
        search.columns[np.uint64(asset), k] = search.relatives[np.uint64(search.rows[k]), np.uint64(asset)]
    search.copied[asset] = stop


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
def _draw_up_shortlist(search: _Search, stop: int) -> int:
    """List those held, and those of which more would help most. Returns the length, or 0 at the optimum."""
    ceilings, shortlist, tolerance = search.ceilings, search.shortlist, TOLERANCE * stop
    doubtful = 0
    for i in range(len(ceilings)):
        shortlist[doubtful] = i
        doubtful += ceilings[i] > tolerance
    if doubtful > MOST_CHECKS:
        for i in range(len(ceilings)):
            ceilings[i] = search.squares[i] = 0.0
        _sum_rows(search, 0, stop)
    else:
        for asset in shortlist[:doubtful]:
            _copy_column(search, asset, stop)
            ceilings[asset] = _gradient(search.columns[asset], search.inverse[:stop])
    if not ceilings[_largest(ceilings)] > tolerance:
        return 0
    size = held = _list_held(search)
    for j in range(held):
        ceilings[shortlist[j]] = 0.0
    for _ in range(held if held > NEWCOMERS else NEWCOMERS):
        asset = _largest(ceilings)
        if ceilings[asset] > tolerance:
            _copy_column(search, asset, stop)
            shortlist[size], ceilings[asset] = asset, 0.0
            size += 1
    return size


@kernel
def _raise_ceilings(search: _Search, stop: int) -> None:
    """If 1 / b·x moves by d, a gradient moves by Σ d + Σ (x − 1) d. Cauchy and Schwarz bound the second sum."""
    shift, square = _sum_and_square_of_change(search.earlier[:stop], search.inverse)
    for i in range(len(search.ceilings)):
        search.ceilings[i] += shift + 1.000001 * math.sqrt(search.squares[i] * square)  # despite rounding
    for k in range(stop):
        search.earlier[k] = search.inverse[k]


@kernel
def _optimise_shortlist(search: _Search, newton: _Newton, size: int, stop: int) -> None:
    """Newton's method, each step of which solves a quadratic on the simplex. Keeps `inverse` up to date."""
    assets, weights, inverse, growth = (
        search.shortlist,
        search.weights,
        search.inverse[:stop],
        search.growth[:stop],
    )
    face, curvature, excesses, vectors = newton
    point, slope, target = vectors[0, :size], vectors[1], vectors[2, :size]
    drift = last = STALE
    spread = 0.0
    for _ in range(MOST_STEPS):
        if drift >= STALE:
            spread = _fill_curvature(search.columns, assets[:size], inverse, excesses, curvature)
            face.size[0], drift = 0, 0.0
        for j in range(size):
            point[j] = target[j] = weights[assets[j]]
        for j in range(size):
            slope[j] = _gradient(search.columns[assets[j]], inverse) + dot(point, curvature[j])
        minimise(face, curvature, slope, target)
        for j in range(size):
            weights[assets[j]] = target[j]
        _fill_growth(search, size, 0, stop)
        step, halved = _measure_step(inverse, growth)
        if halved:  # a Newton step that at most halves any period's growth is sure to raise the objective
            for j in range(size):
                weights[assets[j]] = (point[j] + target[j]) / 2
            _fill_growth(search, size, 0, stop)
        _invert(growth, inverse)
        if spread * step * (step / last if step < last else 1.0) < PRECISION:  # the next would shrink alike
            break
        drift, last = STALE if halved else drift + step, step


@kernel
def _fill_curvature(
    columns: Floats, assets: Ints, inverse: Floats, excesses: Floats, curvature: Floats
) -> float:
    """Returns the root mean square of x / b·x − 1, summed over the assets: a step times that bounds a gradient."""
    size, trace = len(assets), 0.0
    for start in range(0, len(inverse), BLOCK):
        block = inverse[start : start + BLOCK]
        for j in range(size):
            column, row = columns[assets[j], start:], excesses[j, : len(block)]
            for k in range(len(block)):
                row[k] = column[k] * block[k] - 1.0
            for i in range(j + 1):
                curvature[i, j] = curvature[j, i] = dot(row, excesses[i]) + (
                    curvature[j, i] if start else 0.0
                )
    for j in range(size):
        trace += curvature[j, j]
    return math.sqrt(trace / len(inverse))


@kernel
def _fill_growth(search: _Search, listed: int, start: int, stop: int) -> None:
    growth = search.growth[start:stop]
    for k in range(len(growth)):
        growth[k] = 0.0
    for j in range(listed):
        weight, column = search.weights[search.shortlist[j]], search.columns[search.shortlist[j], start:]
        for k in range(len(growth) if weight > 0.0 else 0):
            growth[k] += weight * column[k]


@kernel
def _invert(growth: Floats, inverse: Floats) -> None:
    for k in range(len(growth)):
        inverse[k] = 1.0 / growth[k]


@vectorised
def _gradient(relatives: Floats, inverse: Floats) -> float:
    """At the optimum it is 0 for the assets held, and at most 0 for the others."""
    total = 0.0
    for k in range(len(inverse)):
        total += relatives[k] * inverse[k] - 1.0
    return total


@vectorised
def _sum_and_square_of_change(before: Floats, after: Floats) -> tuple[float, float]:
    total = square = 0.0
    for k in range(len(before)):
        total += after[k] - before[k]
        square += (after[k] - before[k]) ** 2
    return total, square


@vectorised
def _measure_step(inverse: Floats, growth: Floats) -> tuple[float, bool]:
    """Its size, and whether it would more than halve some period's growth."""
    square, halved = 0.0, 0
    for k in range(len(growth)):
        square += (growth[k] * inverse[k] - 1.0) ** 2
        halved += growth[k] * inverse[k] < 0.5
    return math.sqrt(square / len(growth)), halved > 0


@kernel
def _share_among_twins(relatives: Floats, rows: Ints, weights: Floats, leaders: Ints) -> None:
    """Settle the commonest tie between optima, which the order of the assets would otherwise decide."""
    for i in range(len(weights)):
        leaders[i] = -1
    stop = len(rows)
    for leader in range(len(weights) if stop else 0):
        if weights[leader] == 0.0 or leaders[leader] >= 0:
            continue
        leaders[leader], twins, total = leader, 1, weights[leader]
        for i in range(len(weights)):
            alike = 0
            while (
                i != leader and alike < stop and relatives[rows[alike], i] == relatives[rows[alike], leader]
            ):
                alike += 1
            if alike == stop:
                leaders[i], twins, total = leader, twins + 1, total + weights[i]
        for i in range(len(weights) if twins > 1 else 0):
            if leaders[i] == leader:
                weights[i] = total / twins


@kernel
def _list_held(search: _Search) -> int:
    held = 0
    for i in range(len(search.weights)):
        if search.weights[i] > 0.0:
            search.shortlist[held] = i
            held += 1
    return held


@kernel
def _largest(values: Floats) -> int:
    position, largest = 0, values[0]
    for i in range(len(values)):
        if values[i] > largest:
            position, largest = i, values[i]
    return position
