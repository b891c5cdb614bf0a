"""The record of what an optimiser asked and was told, and the clock that it reads from their times."""

import math
from bisect import insort
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.bayesopt.shocks import Shock
from driftwise.errors import InputError

Time = float | date | np.datetime64 | str
Moment = Any  # a checked time: a number, or a Timestamp

PACED_BY = 200  # the latest results, whose times set the pace
SAME_POINT = 1e-6  # in unit coordinates; allows for single precision
ROUNDED = 1e-3  # a point this near a pending one is that one, written with fewer digits


@dataclass(eq=False)
class Trial:
    units: Floats
    time: Moment  # None while a point that was asked for without a time is pending
    asked: bool
    status: Literal["pending", "done", "failed"] = "pending"
    value: float = math.nan
    shock: Shock = None
    optimum: Floats | None = None  # the unit point that was thought best when this one was asked for


class Trials:
    """Times are kept as given. The model sees them in paces, so their unit and origin do not matter."""

    def __init__(self) -> None:
        self.all: list[Trial] = []
        self.pending: list[Trial] = []
        self.finished: list[Trial] = []  # in order of time
        self._by_point: dict[bytes, list[Trial]] = {}
        self._first: Moment = None

    def add(self, trial: Trial) -> None:
        self.all.append(trial)
        self._file(trial)

    def restore(self, trials: list[Trial], finished: list[int]) -> None:
        """`finished` keeps the order in which results of one time were told."""
        for trial in trials:
            self.add(trial)
        self.finished = [trials[number] for number in finished]

    def finish(self, units: Floats, value: float, time: Time | None) -> Trial:
        """Record a result, NaN for a failure, against the pending trial at that point if there is one."""
        now = self.moment(time)
        waiting = self._waiting(units, SAME_POINT)
        # An ask for a later time does not explain a second result for this one.
        if all(time is not None and each.time is not None and each.time > now for each in waiting):
            self._refuse_repeat(units, value, None if time is None else now)
        if waiting := waiting or self._waiting(units, ROUNDED):
            trial = min(waiting, key=lambda each: (each.time != now, np.abs(each.units - units).max()))
            self.pending.remove(trial)
            trial.time = trial.time if time is None and trial.time is not None else now
            if np.abs(trial.units - units).max() > SAME_POINT:
                trial.units = units
        else:
            self.all.append(trial := Trial(units, now, asked=False))
        trial.status, trial.value = "failed" if math.isnan(value) else "done", value
        self._file(trial)
        return trial

    def moment(self, time: Time | None) -> Moment:
        """`time`, checked. By default, one pace after the latest result."""
        if time is None:
            if not self.finished:
                return 0 if self._first is None else self._first
            latest, pace = self.finished[-1].time, self._pace() or 1
            if isinstance(latest, pd.Timestamp):
                return latest + pd.Timedelta(seconds=pace)
            return latest + (int(pace) if pace % 1 == 0 else pace)
        now = _checked(time)
        if self._first is not None and _kind(now) != _kind(self._first):
            raise InputError(f"time must be {_kind(self._first)}, as the earlier times were; got {time!r}.")
        return now

    def paces(self, times: Sequence[Moment]) -> Floats:
        """How long after the latest result each time is, in the usual time that an evaluation takes."""
        elapsed = self._elapsed(times)
        # While all results share one time, any other time is a round of evaluations away.
        pace = self._pace()
        paces = elapsed / pace if pace else np.sign(elapsed) * len(self.finished)
        rounded: Floats = paces.clip(-1e9, 1e9).round(
            3
        )  # so that a unit's rounding errors change no decision
        return rounded

    def _pace(self) -> float:
        """Taken over long runs of results, so that neither batches nor pauses mislead it. 0 if unknown.

        A far slower pace of late takes over, or the results after a first burst would all seem unrelated.
        """
        times = self._elapsed([each.time for each in self.finished[-PACED_BY:]])
        gaps = _mean_gaps(times)
        pace = float(np.median(gaps[gaps > 0])) if gaps.any() else 0.0
        for latest in (32, 8):
            if len(times) > latest and (recent := float(np.median(_mean_gaps(times[-latest:])))) > 4 * pace:
                pace = recent
        return pace

    def _elapsed(self, times: Sequence[Moment]) -> Floats:
        latest = self.finished[-1].time
        if isinstance(latest, pd.Timestamp):
            return np.array([(time.value - latest.value) / 1e9 for time in times], dtype=float)
        return np.array([time - latest for time in times], dtype=float)

    def _file(self, trial: Trial) -> None:
        self._first = trial.time if self._first is None else self._first
        if trial.status == "pending":
            self.pending.append(trial)
        else:
            insort(self.finished, trial, key=lambda each: each.time)
            self._by_point.setdefault(_key(trial.units), []).append(trial)

    def _waiting(self, units: Floats, within: float) -> list[Trial]:
        return [each for each in self.pending if np.abs(each.units - units).max() <= within]

    def _refuse_repeat(self, units: Floats, value: float, time: Moment) -> None:
        """A point that was asked for has one result. Others may be measured again at the same time."""
        for earlier in self._by_point.get(_key(units), ()):
            same_value = np.array_equal(earlier.value, value, equal_nan=True)
            if time in (None, earlier.time) if earlier.asked else time == earlier.time and same_value:
                raise InputError(
                    f"This point's result at time {earlier.time} has already been told. "
                    "If this is a new evaluation, give its own time."
                )


def _mean_gaps(times: Floats) -> Floats:
    """Within each run of a quarter of the times."""
    run = max(len(times) // 4, 1)
    return (times[run:] - times[:-run]) / run


def _key(units: Floats) -> bytes:
    return (np.round(units, 9) + 0.0).tobytes()


def _checked(time: Any) -> Moment:
    if (
        isinstance(time, Real)
        and not isinstance(time, bool | np.timedelta64)
        and -1e300 < (time if isinstance(time, int) else float(time)) < 1e300
    ):
        return int(time) if isinstance(time, Integral) else float(time)
    if isinstance(time, date | np.datetime64 | str):
        try:
            stamp = pd.Timestamp(pd.to_datetime(time, format="ISO8601")).as_unit("ns")
        except (ValueError, AttributeError):
            pass
        else:
            if not pd.isna(stamp):
                return stamp.tz_convert("UTC") if stamp.tz else stamp
    raise InputError(f"time must be a finite number or a timestamp such as '2024-01-31 16:00'; got {time!r}.")


def _kind(time: Moment) -> str:
    if not isinstance(time, pd.Timestamp):
        return "a number"
    return "a timestamp with a time zone" if time.tz else "a timestamp without a time zone"
