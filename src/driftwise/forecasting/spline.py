"""The poster's spline on a stream of prices, with any optimiser tuning its penalties one round a bar."""

from collections import defaultdict
from typing import Any

import numpy as np

from driftwise.arrays import Floats
from driftwise.bilevel import OBBO, OPTIMIZERS, Box, MovingAverage, SmoothingSpline
from driftwise.errors import unknown_choice
from driftwise.forecasting.trend import CLAIM, DECAY, FIRST_LOG_PENALTIES, LOG_PENALTIES, REACH, WINDOW

_TRAINING_BARS = (10, 20, 40)  # a young stream takes the most that it can fill
_RIDGE_SPACING = 5  # a ridge penalty does not smooth, so the knots have to


def make_spline(penalty: str, spacing: int | None = None) -> SmoothingSpline:
    if spacing is None:
        spacing = _RIDGE_SPACING if penalty == "ridge" else 1
    return SmoothingSpline(penalty.split("+"), spacing, "line" if penalty == "ridge" else "penalty")


def optimizer_named(name: str) -> Any:
    if name.strip().lower() not in OPTIMIZERS:
        raise unknown_choice("optimiser", name, OPTIMIZERS)
    return OPTIMIZERS[name.strip().lower()]


class SplineTrend:
    """Makes claims as `DampedTrend` does, from a fit to the latest bars."""

    def __init__(self, series: int, lr: float, penalty: str, optimizer: str) -> None:
        self._spline, kind = make_spline(penalty), optimizer_named(optimizer)
        self.names = tuple(self._spline.penalties)
        self._optimizer = kind(
            self._spline,
            hyper=[FIRST_LOG_PENALTIES[name] for name in self.names],
            batch=series,
            lr=lr,
            constraint=Box(*LOG_PENALTIES),
            history=0,
            paper=True,
            **({"step": MovingAverage(DECAY), "window": WINDOW} if issubclass(kind, OBBO) else {}),
        )
        self._logs = np.zeros((series, max(_TRAINING_BARS) + REACH))  # each less the series' last
        self._bars = 1

    @property
    def log_penalties(self) -> Floats:
        return np.asarray(self._optimizer.hyper)

    def extend(self, moves: Floats) -> Floats:
        claims = np.zeros((*moves.shape, len(CLAIM)))
        fits = defaultdict(list)
        for t, move in enumerate(moves):
            if not (priced := ~np.isnan(move)).any():
                continue
            self._logs[priced, :-1] = self._logs[priced, 1:] - move[priced, None]
            self._bars += 1
            if train := _training_bars(self._bars - REACH):
                bars = _centred(self._logs[:, -train - REACH :])
                bars /= bars.std(1, keepdims=True) + 1e-12  # so that one step size suits every market
                self._optimizer.step(bars[:, :train], bars[:, train:])
            if train := _training_bars(self._bars):
                fits[train].append((t, self.log_penalties.copy(), _centred(self._logs[:, -train:])))
        for alike in fits.values():  # which are solved as one batch
            rows, log_penalties, windows = zip(*alike, strict=True)
            made = self._claims(np.vstack(log_penalties), np.vstack(windows))
            claims[list(rows)] = made.reshape(len(rows), -1, len(CLAIM))
        return claims

    def _claims(self, log_penalties: Floats, bars: Floats) -> Floats:
        fitted, ahead = self._spline.predict(log_penalties, bars, REACH)
        first, last = ahead[:, 0] - fitted[:, -1], ahead[:, -1] - ahead[:, -2]
        kept = np.divide(last, first, out=np.zeros(len(bars)), where=first != 0).clip(0, 1)
        return np.column_stack([fitted[:, -1] - bars[:, -1], first, kept ** (1 / (REACH - 1))])


def _training_bars(available: int) -> int:
    return max((bars for bars in _TRAINING_BARS if bars <= available), default=0)


def _centred(rows: Floats) -> Floats:
    centred: Floats = rows - rows.mean(1, keepdims=True)
    return centred
