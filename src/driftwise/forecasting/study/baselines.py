"""Ways to choose the spline's penalty without an online optimiser."""

from itertools import product

import numpy as np

from driftwise.arrays import Floats
from driftwise.bilevel import SmoothingSpline
from driftwise.forecasting.trend import LOG_PENALTIES


def best_fixed_penalty(spline: SmoothingSpline, train: Floats, test: Floats) -> Floats:
    """The log penalties with the least error on these events. With no events, penalties of 1."""
    if not len(train):
        return np.zeros(len(spline.penalties))
    grid = _grid(spline)
    errors = [np.sum((spline.predict(hyper, train, test.shape[1])[1] - test) ** 2) for hyper in grid]
    best: Floats = grid[np.argmin(errors)]
    return best


def gcv_penalties(spline: SmoothingSpline, train: Floats) -> Floats:
    """For each row, the log penalties with the least generalised cross-validation score, RSS / (n − tr S)²."""
    grid, bars = _grid(spline), train.shape[1]
    scores = np.empty((len(grid), len(train)))
    for score, hyper in zip(scores, grid, strict=True):
        freedom = bars - np.trace(spline.predict(hyper, np.eye(bars), 1)[0])
        score[:] = ((spline.predict(hyper, train, 1)[0] - train) ** 2).sum(1) / freedom**2
    chosen: Floats = grid[scores.argmin(0)]
    return chosen


def _grid(spline: SmoothingSpline) -> Floats:
    count = len(spline.penalties)
    return np.array(list(product(np.linspace(*LOG_PENALTIES, 49 if count == 1 else 13), repeat=count)))
