"""A spline that follows a stream of log prices, with its penalties tuned one round a bar."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from driftwise.arrays import Floats
from driftwise.bilevel import OBBO, Box, MovingAverage
from driftwise.forecasting.tuning import LOG_PENALTIES, make_spline, optimizer_named

HISTORY = 1000  # bars that a forecast looks back on
VALIDATION = 10
_WINDOWS = (10, 20, 40)  # a young series takes the longest that it can fill
# A stiff, lasting trend. A spline that starts flat has no gradient toward one.
_START = {"ridge": -5.0, "slope": -5.0, "curvature": 7.0}


class Tracker:
    """Series in step with one another, each with the forecasts that its spline made along the way.

    Attributes
    ----------
    logs : ndarray of shape (series, bars)
        The latest `HISTORY` log prices.
    paths : ndarray of shape (series, bars, 1 + reach)
        What the spline made of each bar when it was the last: its fit, then its forecasts, less that bar.
    """

    def __init__(self, series: int, horizon: int, penalty: str, optimizer: str, lr: float) -> None:
        self.spline, self._reach = make_spline(penalty), max(horizon, VALIDATION)
        kind = optimizer_named(optimizer)
        self.optimizer = kind(
            self.spline,
            hyper=[_START[name] for name in self.spline.penalties],
            batch=series,
            lr=lr,
            constraint=Box(*LOG_PENALTIES),
            history=0,
            paper=True,
            # Adagrad's steps would die out on a long stream.
            **({"step": MovingAverage(0.95), "window": 5} if issubclass(kind, OBBO) else {}),
        )
        self.logs, self.paths = np.empty((series, 0)), np.empty((series, 0, 1 + self._reach))

    def extend(self, new: Floats) -> None:
        """Take in new bars, series by bars."""
        logs, kept = np.hstack([self.logs, new]), self.logs.shape[1]
        ends = np.arange(kept, logs.shape[1]) + 1
        hypers = np.empty((*new.shape, len(self.spline.penalties)))
        paths = np.zeros((*new.shape, 1 + self._reach))
        for at, end in enumerate(ends.tolist()):
            if end >= _WINDOWS[0] + VALIDATION:
                train = max(window for window in _WINDOWS if window + VALIDATION <= end)
                bars = _standardised(logs[:, end - train - VALIDATION : end])
                self.optimizer.step(bars[:, :train], bars[:, train:])
            hypers[:, at] = self.optimizer.hyper
        for window, longer in zip(_WINDOWS, (*_WINDOWS[1:], np.inf), strict=True):
            if (fits := (window <= ends) & (ends < longer)).any():
                windows = sliding_window_view(logs, window, axis=1)[:, ends[fits] - window]
                for row, (own, hyper) in enumerate(zip(windows, hypers[:, fits], strict=True)):
                    paths[row, fits] = self._extrapolate(own, hyper)
        self.logs = logs[:, -HISTORY:]
        self.paths = np.concatenate([self.paths, paths], axis=1)[:, -HISTORY:]

    def penalties(self, row: int) -> dict[str, float]:
        return dict(zip(self.spline.penalties, np.exp(self.optimizer.hyper[row]).tolist(), strict=True))

    def _extrapolate(self, windows: Floats, hypers: Floats) -> Floats:
        centred = _centred(windows)
        fitted, ahead = self.spline.predict(hypers, centred, self._reach)
        paths: Floats = np.hstack([fitted[:, -1:], ahead]) - centred[:, -1:]
        return paths


def _centred(rows: Floats) -> Floats:
    moves = rows - rows[:, -1:]  # exactly zero where prices are constant
    centred: Floats = moves - moves.sum(1, keepdims=True) / rows.shape[1]
    return centred


def _standardised(rows: Floats) -> Floats:
    """So that one step size suits every market and bar size."""
    centred = _centred(rows)
    scaled: Floats = centred / (np.sqrt(np.vecdot(centred, centred) / rows.shape[1])[:, None] + 1e-12)
    return scaled
