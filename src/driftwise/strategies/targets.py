import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from driftwise.arrays import Floats, Ints
from driftwise.engine.strategy import Period, Strategy
from driftwise.errors import DataError, InputError, unknown_choice
from driftwise.markets.calendar import date_text, stamps_of
from driftwise.numerics.jit import kernel
from driftwise.parameters import parameter
from driftwise.reading.signals import known_from, read_dated

WEEK = (
    7 * 86_400_000_000
)  # in microseconds. Weights dated over a holiday may come just before the first close


@dataclass(frozen=True)
class Schedule:
    """Dates by assets, with 0 for an empty cell. Two are equal if their contents are."""

    frame: pd.DataFrame = field(compare=False, repr=False)
    digest: str

    def __str__(self) -> str:
        return self.digest[:8]


def _read_schedule(source: Any) -> Schedule:
    if isinstance(source, Schedule):
        return source
    if isinstance(source, str | Path) and not Path(source).expanduser().exists():
        raise DataError(f"targets: there is no file {str(source)!r}.")
    frame = read_dated(source).fillna(0.0)
    contents = (
        repr(list(frame.columns)).encode() + stamps_of(frame.index).tobytes() + frame.to_numpy().tobytes()
    )
    return Schedule(frame, hashlib.sha256(contents).hexdigest())


class TargetsState(NamedTuple):
    weights: Floats
    table: Floats  # rows by the schedule's assets, and a last column of zeros
    columns: Ints  # of each listed asset
    times: Ints  # from which each row is known
    seen: Ints  # one entry: how many rows are
    digest: int  # so that a saved state does not outlive its table


@kernel
def _take_in(state: TargetsState, time: int, again: bool) -> None:
    """Order the latest row if it is new, or if asked `again`. Otherwise place no order."""
    while state.seen[0] < len(state.times) and state.times[state.seen[0]] <= time:
        state.seen[0] += 1
        again = True
    for i in range(len(state.weights)):
        state.weights[i] = state.table[state.seen[0] - 1, state.columns[i]] if again else np.nan


class Targets(Strategy):
    """Your own dated weights, each row traded as given at the first close that knows it."""

    as_given = True
    needs_input = True

    weights: Any = parameter(
        None,
        "In Python, a frame of dates by assets.",
        read=lambda given: given if given is None else _read_schedule(given),
    )
    file: str = parameter("", "A file of dates by assets, wide or long.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.file and self.weights:
            raise InputError("targets: give weights or a file, not both.")
        vars(self)["_schedule"] = _read_schedule(self.file) if self.file else self.weights

    @property
    def schedule(self) -> Schedule:
        schedule: Schedule | None = vars(self)["_schedule"]
        if schedule is None:
            raise InputError("targets needs weights: targets:file=weights.csv, or Targets(frame) in Python.")
        return schedule

    def init(self, assets: Sequence[str]) -> TargetsState:
        frame = self.schedule.frame
        table = np.ascontiguousarray(np.column_stack([frame.to_numpy(), np.zeros(len(frame))]))
        counts = np.zeros(len(frame), np.int64), np.zeros(1, np.int64)
        return TargetsState(
            np.full(len(assets), np.nan),
            table,
            self._columns(assets),
            *counts,
            int(self.schedule.digest[:15], 16),
        )

    def begin(self, state: TargetsState, period: Period) -> TargetsState:
        frame, calendar = self.schedule.frame, period.feed.calendar
        if (state.table < -1e-9).any() and not period.bounds.short:
            row, column = np.argwhere(state.table < -1e-9)[0]
            raise InputError(
                f"targets: {frame.columns[column]} has a weight of {state.table[row, column]:g} at "
                f"{date_text(frame.index[row])}. Negative weights need --short (short=True in Python)."
            )
        state.times[:] = stamps_of(known_from(frame.index, calendar))
        if state.times[0] > calendar.stamps[-1] or state.times[-1] < calendar.stamps[0] - WEEK:
            theirs, ours = (
                " to ".join(map(date_text, each[[0, -1]])) for each in (frame.index, calendar.closes)
            )
            raise DataError(f"targets: the weights' dates, {theirs}, are outside the market's, {ours}.")
        _take_in(state, period.feed.stamp, False)
        return state

    @staticmethod
    @kernel
    def step(state: TargetsState, period: Period) -> None:
        _take_in(state, period.time, False)

    def resize(self, state: TargetsState, old: Sequence[str], new: Sequence[str]) -> TargetsState:
        """An asset that the latest row wanted before it had a price is bought when it gets one."""
        columns = self._columns(new)
        wanted = state.seen[0] > 0 and state.table[state.seen[0] - 1, columns[len(old) :]].any()
        resized = state._replace(weights=np.empty(len(new)), columns=columns)
        _take_in(resized, np.iinfo(np.int64).min, bool(wanted or not np.isnan(state.weights[0])))
        return resized

    def check_market(self, assets: Sequence[str], periods: int) -> None:
        names = self.schedule.frame.columns
        if unknown := sorted(set(range(len(names))) - set(self._columns(assets).tolist())):
            raise unknown_choice("asset in the targets", names[unknown[0]], assets)

    def _columns(self, assets: Sequence[str]) -> Ints:
        """Letter case counts only where it must."""
        names = self.schedule.frame.columns
        listed = set(assets)
        columns = {name if name in listed else name.casefold(): column for column, name in enumerate(names)}
        return np.array([columns.get(asset, columns.get(asset.casefold(), len(names))) for asset in assets])
