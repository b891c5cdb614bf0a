"""Keeps a run within reach of Ctrl-C and within memory, and says when it will be long."""

import logging
from time import perf_counter

from driftwise.engine.strategy import Effort
from driftwise.errors import InputError

GIB = 2**30
MOST_MEMORY = 4 * GIB
LONG_RUN = 60.0  # seconds
SECONDS_TO_JUDGE = 2.0
SECONDS_A_CALL = 0.1  # compiled code cannot hear Ctrl-C or move a progress bar
BRIEF_CALL = 0.001  # seconds; in a shorter one, the call itself is a cost worth saving
FIRST_CELLS = 1000  # in the first call, before its speed is known
BYTES_A_CALL = 1e9


def check_memory(effort: Effort, name: str, assets: int, periods: int) -> None:
    if effort.memory > MOST_MEMORY:
        raise InputError(
            f"{name} would need {effort.memory / GIB:,.1f} GiB for {assets:,} assets over {periods:,} periods, "
            f"and the limit is {MOST_MEMORY // GIB} GiB. {effort.advice}"
        )


class Pace:
    """How many rows to run in the next call, from how long the earlier ones took."""

    def __init__(self, effort: Effort, name: str, assets: int, periods: int) -> None:
        self._effort, self._name, self._left, self._spent = effort, name, periods, -1.0
        # A clock cannot foresee steps that turn dear after a cheap start, but a step seldom outweighs its state.
        self._most = 1 + int(BYTES_A_CALL / max(effort.memory, 1.0))
        self.rows = min(16, 1 + FIRST_CELLS // assets, self._most)
        self._announce(effort.seconds)
        self._began = perf_counter()

    def ran(self, rows: int) -> None:
        now = perf_counter()
        seconds, self._began, self._left = now - self._began, now, self._left - rows
        # It grows slowly, as steps may get dearer with the cube of the history.
        growing = 6 * self.rows if seconds < BRIEF_CALL else 3 * self.rows // 2 + 1
        self.rows = max(1, int(min(rows * SECONDS_A_CALL / max(seconds, 1e-9), growing, self._most)))
        if self._spent < 0:  # the first call may have compiled
            self._spent, self._window = 0.0, 0
            return
        self._spent, self._window = self._spent + seconds, self._window + rows
        if self._spent > SECONDS_TO_JUDGE and self._window >= 30:
            self._announce(self._left * self._spent / self._window)
            self._spent, self._window = 0.0, 0

    def _announce(self, seconds: float) -> None:
        if seconds > LONG_RUN and self._name:
            minutes = max(2, round(seconds / 60))
            duration = f"{minutes} minutes" if minutes < 120 else f"{minutes / 60:,.0f} hours"
            logging.getLogger("driftwise").warning(
                "%s may take about %s. %s", self._name, duration, self._effort.advice
            )
            self._name = ""
