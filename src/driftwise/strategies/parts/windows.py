"""The search for past windows of periods that resemble the latest one.

A window's distance to an earlier one is that of their last periods, plus that of the two shorter windows
which ended a period before. So one pass over the history serves every length, and correlations follow from it.
"""

import math
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.numerics.jit import compiled, kernel, vectorised

CONSTANT = 1e-12  # a window whose variance is a smaller share of its mean squared return has only rounding
BINS, BIN_SHIFT = 512, 47  # 32 to each doubling of a score


class History(NamedTuple):
    """Every period so far, with room for more. Row k of the tables is for windows of k + 1 periods."""

    relatives: Floats  # periods by assets
    distances: Floats  # squared, from the latest window to the one that ended so many periods earlier
    sums: Floats  # of the returns in the window that ends at each period
    squares: Floats  # of the same returns


def history_of(relatives: Floats, longest: int, room: int) -> History:
    """The history after `relatives`, for windows of up to `longest` periods, with `room` for periods in all."""
    history = History(np.zeros((room, relatives.shape[1])), *(np.zeros((longest, room)) for _ in range(3)))
    if len(relatives):
        _replay(history, relatives)
    return history


def with_room(history: History, room: int) -> History:
    extra = room - len(history.relatives)
    if extra <= 0:
        return history
    relatives, *tables = history
    return History(
        np.pad(relatives, [(0, extra), (0, 0)]), *(np.pad(each, [(0, 0), (0, extra)]) for each in tables)
    )


@kernel
def remember(history: History, period: int, relatives: Floats) -> None:
    """Add the relatives of `period`, which is counted from 0 and follows the last one remembered."""
    _store(history, period, relatives)
    _measure(history, period)


@kernel
def fill_distances(history: History, window: int, scores: Floats) -> None:
    """Score each period by the squared distance from the window before it to the latest. Infinite if it has none."""
    for period in range(len(scores)):
        scores[period] = history.distances[window - 1, len(scores) - period] if period >= window else np.inf


@kernel
def to_correlations(history: History, window: int, scores: Floats) -> None:
    """Turn the scores of `fill_distances` into minus the correlations. Infinite if either window is constant."""
    count, latest = window * history.relatives.shape[1], len(scores) - 1
    total, square = history.sums[window - 1, latest], history.squares[window - 1, latest]
    spread = square - total * total / count
    sums, squares, later = history.sums[window - 1], history.squares[window - 1], scores[1:]
    for end in range(len(later)):
        other = squares[end] - sums[end] * sums[end] / count
        covariance = (square + squares[end] - later[end]) / 2 - total * sums[end] / count
        defined = (spread > CONSTANT * square) & (other > CONSTANT * squares[end])
        later[end] = -covariance / math.sqrt(spread * other) if defined else np.inf


@kernel
def keep_within(scores: Floats, rows: Ints, limit: float, spare: Ints) -> int:
    """Move to the front, in order, the rows that score at most `limit`. Returns how many there are."""
    kept = 0
    for k in range(len(rows)):
        row = rows[k]
        rows[np.uint64(kept)] = spare[np.uint64(k - kept)] = row
        kept += scores[np.uint64(row)] <= limit
    dropped = rows[kept:]
    for k in range(len(dropped)):
        dropped[k] = spare[k]
    return kept


@compiled
def order_by_rank(scores: Floats, ranks: Ints, rows: Ints, bins: Ints) -> None:
    """Order the rows so that the first `ranks[k]` score lowest. Earlier rows win ties, and no score is negative.

    Rows are counted into bins by their scores' leading bits, and only the bins in which a rank falls are split.
    """
    bits, ends, top = scores.view(np.int64), np.zeros(BINS + 1, np.int64), 0
    for row in range(len(rows)):
        bins[row] = bits[row] >> BIN_SHIFT
        top = max(top, bins[row] if scores[row] < np.inf else 0)
    for row in range(len(rows)):
        bins[row] = min(max(bins[row] - top + BINS - 2, 0), BINS - 1)
        ends[np.uint64(bins[row] + 1)] += 1
    for each in range(BINS):
        ends[each + 1] += ends[each]
    for row in range(len(rows)):
        rows[np.uint64(ends[np.uint64(bins[row])])] = row
        ends[np.uint64(bins[row])] += 1
    each = start = 0
    for rank in ranks:
        while ends[each] < rank:
            start, each = ends[each], each + 1
        _select(scores, rows[start : ends[each]], rank - start)
        start = rank


@kernel
def _select(scores: Floats, rows: Ints, count: int) -> None:
    """A quickselect, which moves to the front the `count` rows that come first by score and then by time."""
    while 0 < count < len(rows):
        middle, below = len(rows) // 2, 0
        pivot, rows[middle] = rows[middle], rows[-1]
        for k in range(len(rows) - 1):
            row = rows[k]
            rows[k], rows[below] = rows[below], row
            below += (scores[row] < scores[pivot]) | ((scores[row] == scores[pivot]) & (row < pivot))
        rows[-1] = rows[below]
        rows[below] = pivot
        rows, count = (rows[:below], count) if count <= below else (rows[below + 1 :], count - below - 1)


@kernel
def _replay(history: History, relatives: Floats) -> None:
    for period in range(len(relatives)):
        _store(history, period, relatives[period])
        if period >= len(relatives) - len(history.distances):
            _measure(history, period)


@kernel
def _store(history: History, period: int, relatives: Floats) -> None:
    total = square = 0.0
    for i in range(len(relatives)):
        history.relatives[period, i] = relatives[i]
        total += relatives[i] - 1.0
        square += (relatives[i] - 1.0) ** 2
    for k in range(min(len(history.sums), period + 1)):
        history.sums[k, period] = total + (history.sums[k - 1, period - 1] if k else 0.0)
        history.squares[k, period] = square + (history.squares[k - 1, period - 1] if k else 0.0)


@kernel
def _measure(history: History, period: int) -> None:
    distances, relatives = history.distances, history.relatives
    for k in range(len(distances) - 1, 0, -1):
        for lag in range(period + 1):
            distances[k, lag] = distances[k - 1, lag]
    for lag in range(period + 1):
        distances[0, lag] = _squared_distance(relatives[period], relatives[period - lag])
    for k in range(1, len(distances)):
        for lag in range(period + 1):
            distances[k, lag] += distances[0, lag]


@vectorised
def _squared_distance(first: Floats, second: Floats) -> float:
    total = 0.0
    for i in range(len(first)):
        total += (first[i] - second[i]) ** 2
    return total
