"""Pattern matching: each expert plays the log-optimal portfolio of the periods that followed similar windows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats, Ints
from driftwise.engine.states import carry_over
from driftwise.engine.strategy import Effort, Period, Strategy
from driftwise.numerics.jit import compiled, kernel
from driftwise.numerics.log_optimal import maximise_growth
from driftwise.numerics.simplex import uniform
from driftwise.parameters import parameter
from driftwise.strategies.parts import windows
from driftwise.strategies.parts.mixture import blend, compound

WITHIN_DISTANCE, NEAREST, CORRELATED = range(3)
ROUNDING = 1e-10  # so that a perfect correlation reaches a threshold of 1


class Experts(NamedTuple):
    """One expert for each cutoff and each window from `shortest` up."""

    match: int
    cutoffs: Floats  # squared distances, shares of the history or correlations; those that select most first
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
        scores, spare, levels = np.empty(periods), np.empty(periods), len(experts.cutoffs)
        for window in range(experts.shortest, min(len(history.distances) + 1, periods - 1)):
            windows.fill_distances(history, window, scores)
            if experts.match == CORRELATED:
                windows.to_correlations(history, window, scores)
            portfolios, rows = (
                state.expert_weights[(window - experts.shortest) * levels :],
                np.arange(periods),
            )
            for level in range(levels):
                # Each selects among the rows of the level before, and starts from its answer.
                kept, portfolio = _narrow(experts, level, scores, rows, spare), portfolios[level]
                for i in range(len(portfolio)):
                    portfolio[i] = portfolios[max(level - 1, 0), i] if kept else 1.0 / len(portfolio)
                if kept and (level == 0 or kept < len(rows)):
                    maximise_growth(history.relatives, rows[:kept], portfolio)
                rows = rows[:kept]
        if experts.whole_history and periods > 1:
            maximise_growth(history.relatives, np.arange(periods), state.expert_weights[-1])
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


@kernel
def _narrow(experts: Experts, level: int, scores: Floats, rows: Ints, spare: Floats) -> int:
    """Move the rows that this level selects to the front. Returns how many there are."""
    cutoff = experts.cutoffs[level]
    if experts.match == NEAREST:
        return windows.keep_lowest(scores, rows, int(cutoff * len(scores)), spare)
    return windows.keep_within(scores, rows, ROUNDING - cutoff if experts.match == CORRELATED else cutoff)
