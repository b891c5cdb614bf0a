"""The poster's model: a spline whose penalty an optimiser tunes while its windows roll toward an event."""

from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.bilevel import Box, LocalRegret
from driftwise.forecasting.options import Design
from driftwise.forecasting.spline import make_spline, optimizer_named
from driftwise.forecasting.trend import LOG_PENALTIES

_BARS_AT_ONCE = 32_768  # more would leave the processor's cache, and delay Ctrl-C


class Rolled(NamedTuple):
    """What an optimiser made of each event."""

    forecasts: Floats  # events by horizon
    log_penalties: Floats  # events by rounds by penalties, after each round
    regret: Floats  # events by rounds


def roll(name: str, lr: float, history: Floats, design: Design, record: bool = True) -> Rolled:
    """Tune on each row of `history`, one bar a round, then fit its last bars and extrapolate.

    Without `record`, the paths of the penalties and of regret have no rounds.
    """
    spline = make_spline(design.penalty, design.spacing)
    events, recorded = len(history), design.rounds if record else 0
    rolled = Rolled(
        np.empty((events, design.horizon)),
        np.empty((events, recorded, len(spline.penalties))),
        np.empty((events, recorded)),
    )
    at_once = max(16, _BARS_AT_ONCE // design.train)
    for start in range(0, events, at_once):
        rows = slice(start, start + at_once)
        bars = np.asfortranarray(history[rows])  # the solver wants the events side by side
        optimizer = optimizer_named(name)(
            spline,
            hyper=np.zeros(len(spline.penalties)),
            batch=len(bars),
            lr=lr,
            constraint=Box(*LOG_PENALTIES),
            regret=record and LocalRegret(window=10, lr=1.0),
            history=0,
            paper=True,
        )
        for done in range(design.rounds):
            split = done + design.train
            optimizer.step(bars[:, done:split], bars[:, split : split + design.validation])
            if record:
                rolled.log_penalties[rows, done], rolled.regret[rows, done] = (
                    optimizer.hyper,
                    optimizer.regret,
                )
        rolled.forecasts[rows] = spline.predict(optimizer.hyper, bars[:, -design.train :], design.horizon)[1]
    return rolled
