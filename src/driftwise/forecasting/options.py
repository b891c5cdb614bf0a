"""Settings of the jump test and the study. The CLI's help imports this, so it loads no numerical library."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal

from driftwise.errors import InputError

Penalty = Literal["ridge", "slope", "curvature", "slope+curvature"]
Model = Literal["default", Penalty]


@dataclass(frozen=True, kw_only=True)
class EventOptions:
    """Which events to use.

    Parameters
    ----------
    threshold
        A move is an event if it is more than this many times the trailing volatility.
    lookback
        The bars over which that volatility is measured.
    close
        The time of day at which daily bars close. Later news counts from the next bar.
    start
        The first date, or period number, whose events count.
    end
        The last date, or period number, whose events count.
    """

    threshold: float = 4.5
    lookback: int = 60
    close: str = "16:00"
    start: str | None = None
    end: str | None = None


@dataclass(frozen=True, kw_only=True)
class Design:
    """The model and the windows of a study.

    Parameters
    ----------
    penalty
        What the spline's penalty falls on. The poster writes a ridge penalty; curvature gives the usual
        smoothing spline.
    spacing
        Bars from one knot to the next. The default is 5 under a ridge penalty, and otherwise 1.
    train
        Bars in a training window.
    validation
        Bars in a validation window.
    rounds
        Rounds of tuning before each event. The windows move one bar a round.
    horizon
        Bars to forecast after each event.
    optimizers
        The optimisers to compare, of obbo, sobbo, oagd, sobow, adam and sgdm.
    keep_splits
        Also use events whose history holds what looks like an unadjusted split.
    """

    penalty: Penalty = "curvature"
    spacing: int | None = None
    train: int = 60
    validation: int = 10
    rounds: int = 120
    horizon: int = 10
    optimizers: str = "obbo,oagd,sobow,adam,sgdm"
    keep_splits: bool = False

    @property
    def history(self) -> int:
        """The bars that an event needs, up to and including its own."""
        return self.train + self.validation + self.rounds - 1


def check_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_positive(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0.0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}.")


DEFAULT_EVENTS = EventOptions()
DEFAULT_DESIGN = Design()
