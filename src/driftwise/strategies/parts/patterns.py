"""Pattern matching: each expert plays the log-optimal portfolio of the periods that followed similar windows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.engine.states import carry_over
from driftwise.engine.strategy import Effort, Period, Strategy
from driftwise.numerics.jit import compiled
from driftwise.numerics.log_optimal import maximise_growth
from driftwise.numerics.simplex import uniform
from driftwise.parameters import parameter
from driftwise.strategies.parts import windows
from driftwise.strategies.parts.mixture import blend, compound

WITHIN_DISTANCE, NEAREST, CORRELATED = range(3)
ROUNDING = 1e-10  # so that a perfect correlation reaches a threshold of 1

_maximise_growth = compiled(maximise_growth)


class Experts(NamedTuple):
    """One expert for each cutoff and each window from `shortest` up."""

    match: int
    cutoffs: (
        Floats  # squared distances, shares of the history or correlations; those that select fewest first
    )
    shortest: int = 1
    whole_history: bool = False  # whether there is one more, who selects every period
    richest: int = 0  # how many are averaged; 0 for all


class PatternState(NamedTuple):
    weights: Floats
    expert_weights: Floats
    log_wealths: Floats
    history: windows.History
    experts: Experts


class PatternMatching(Strategy):
    """What BK, BNN and CORN share: all but their choice of experts."""

    window: int = parameter(5, "The most periods that an expert compares.", low=1, high=1000)

    def experts(self) -> Experts:
        raise NotImplementedError

    def init(self, assets: Sequence[str]) -> PatternState:
        experts, equal = self.experts(), uniform(len(assets))
        count = self._count(experts)
        history = windows.history_of(np.empty((0, len(assets))), self.window, 0)
        return PatternState(equal, np.tile(equal, (count, 1)), np.zeros(count), history, experts)

    @staticmethod
    @compiled
    def step(state: PatternState, period: Period) -> None:
        history, experts, periods = state.history, state.experts, period.age
        if periods > len(history.relatives):
            raise IndexError("The history is full: call reserve before step.")
        compound(state.log_wealths, state.expert_weights, period.relatives)
        windows.remember(history, periods - 1, period.relatives)
        levels, longest = len(experts.cutoffs), len(history.distances)
        scores, rows, stops = (
            np.empty(periods),
            np.empty((2, periods), np.int64),
            np.empty(levels + 1, np.int64),
        )
        for window in range(experts.shortest, longest + 1):
            windows.fill_distances(history, window, scores)
            if experts.match == CORRELATED:
                windows.to_correlations(history, window, scores)
            _order(experts, scores, rows[0], rows[1], stops)
            for level in range(levels if window >= periods - 1 else 0):
                stops[level] = 0
            stops[levels] = periods if periods > 1 else 0  # the whole history follows the longest window
            count = levels + (experts.whole_history and window == longest)
            _maximise_growth(
                history.relatives,
                rows[0],
                stops[:count],
                state.expert_weights[(window - experts.shortest) * levels :],
            )
        blend(state.log_wealths, state.expert_weights, experts.richest, state.weights)

    def reserve(self, state: PatternState, periods: int) -> PatternState:
        return state._replace(history=windows.with_room(state.history, periods))

    def resize(self, state: PatternState, old: Sequence[str], new: Sequence[str]) -> PatternState:
        past = state.history.relatives[state.history.relatives[:, 0] > 0.0]
        # An average past makes a newcomer neither better nor safer than the others. A flat one would be cash.
        padded = np.column_stack([past, past.mean(axis=1)])
        column_of = {asset: column for column, asset in enumerate(old)}
        relatives = padded.take([column_of.get(asset, -1) for asset in new], axis=1)
        fresh = self.init(new)
        resized: PatternState = carry_over(state._replace(history=fresh.history), fresh, old, new)
        history = windows.history_of(relatives, self.window, len(state.history.relatives))
        return resized._replace(history=history)

    def effort(self, assets: int, periods: int) -> Effort:
        return Effort(
            memory=8 * (periods * (assets + 3 * self.window) + self._count(self.experts()) * assets),
            advice="Pattern matching searches the whole history each period: use fewer periods, assets or experts.",
        )

    def _count(self, experts: Experts) -> int:
        return (self.window - experts.shortest + 1) * len(experts.cutoffs) + experts.whole_history


@compiled
def _order(experts: Experts, scores: Floats, rows: Ints, spare: Ints, stops: Ints) -> None:
    """Order the periods so that each level selects the first `stops[level]` of `rows`."""
    cutoffs = experts.cutoffs
    if experts.match == NEAREST:
        for level in range(len(cutoffs)):
            stops[level] = int(cutoffs[level] * len(scores))
        windows.order_by_rank(scores, stops[: len(cutoffs)], rows, spare)
        return
    for row in range(len(rows)):
        rows[row] = row
    kept = len(rows)
    for level in range(len(cutoffs) - 1, -1, -1):
        limit = ROUNDING - cutoffs[level] if experts.match == CORRELATED else cutoffs[level]
        stops[level] = kept = windows.keep_within(scores, rows[:kept], limit, spare)
