"""What a study found."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.errors import InputError
from driftwise.forecasting.events.finding import describe_counts, spans_split
from driftwise.forecasting.options import Design, EventOptions
from driftwise.forecasting.study.rolling import Rolled
from driftwise.forecasting.study.statistics import date_clusters, paired_tests, summarise
from driftwise.forecasting.study.windows import Windows
from driftwise.markets.calendar import date_text
from driftwise.markets.market import Market
from driftwise.plottable import Plottable
from driftwise.reading.options import DateOrder

LAST_PRICE, FIXED, GCV = "Last price", "Fixed penalty", "GCV penalty"
SCORED, TUNING = "scored", "used for tuning"
_LEVEL = 0.05


class EventChoice(NamedTuple):
    """How a study's events were chosen. `source` is the user's file or table, or None for the jump test."""

    source: Any
    options: EventOptions
    date_order: DateOrder | None


@dataclass(frozen=True, eq=False, repr=False)
class Study(Plottable):
    """The result of `driftwise.study`. An event is named by its row in `events`.

    Attributes
    ----------
    step_sizes : Series
        Each optimiser's step size.
    trials : DataFrame
        The mean loss on the tuning events, for each step size and optimiser.
    fixed_penalty : Series
        The penalties of the fixed baseline.
    """

    drawn_by = "driftwise.report.forecasting:study_figure"

    market: Market
    design: Design
    selection: EventChoice
    _events: pd.DataFrame
    _windows: Windows
    _forecasts: dict[str, Floats]
    _rolled: dict[str, Rolled]
    step_sizes: "pd.Series[float]"
    trials: pd.DataFrame
    fixed_penalty: "pd.Series[float]"

    @cached_property
    def events(self) -> pd.DataFrame:
        """Every event, with its `status`: scored, used for tuning, or why it is neither."""
        return self._events.drop(columns=["bar", "column"]).rename_axis("event")

    @cached_property
    def counts(self) -> "pd.Series[int]":
        """The number of events of each status."""
        return self._events["status"].value_counts()

    @cached_property
    def losses(self) -> pd.DataFrame:
        """Scored events by methods: the mean squared error of log prices, standardised on their history."""
        errors = {name: ((path - self._windows.test) ** 2).mean(1) for name, path in self._forecasts.items()}
        return pd.DataFrame(errors, self.events.index[self.events["status"] == SCORED])

    @cached_property
    def table(self) -> pd.DataFrame:
        """The poster's table: each method's `mean` loss and its `se`, and its `median` and `mad`."""
        return summarise(self.losses)

    @cached_property
    def tests(self) -> pd.DataFrame:
        """Paired tests against OBBO and against the last price. A positive `difference` favours those."""
        bars = self._events["bar"].to_numpy()[self.losses.index]
        clusters = date_clusters(self.market.closes, bars, self.design.horizon)
        return paired_tests(
            self.losses, clusters, [name for name in ("OBBO", LAST_PRICE) if name in self.losses]
        )

    @cached_property
    def regret(self) -> pd.DataFrame:
        """Rounds by optimisers: bilevel local regret, as the median over the scored events."""
        medians = {name: np.median(run.regret, axis=0) for name, run in self._rolled.items()}
        return pd.DataFrame(medians, self._rounds)

    def penalties(self, event: int | None = None) -> pd.DataFrame:
        """The penalties after each round, by optimiser and kind: one event's, or the median over events."""
        rows = slice(None) if event is None else [self._row(event)]
        paths = {name: np.median(run.log_penalties[rows], axis=0) for name, run in self._rolled.items()}
        kinds = self.fixed_penalty.index
        frames = {name: pd.DataFrame(np.exp(path), self._rounds, kinds) for name, path in paths.items()}
        return pd.concat(frames, axis=1)

    def forecasts(self, event: int) -> pd.DataFrame:
        """An event's `Price` over its history and test bars, and each method's forecast of the latter."""
        row, windows = self._row(event), self._windows
        bar = self._events["bar"].iloc[event]
        bars = self.market.closes[bar + 1 - self.design.history : bar + 1 + self.design.horizon]
        paths = {name: windows.prices(row, path[row]) for name, path in self._forecasts.items()}
        frame = pd.DataFrame(paths, bars[self.design.history :]).reindex(bars)
        frame.insert(0, "Price", windows.prices(row, np.append(windows.history[row], windows.test[row])))
        return frame

    @cached_property
    def verdict(self) -> str:
        """In plain words: whether OBBO leads, whether the last price is beaten, and whether that is luck."""
        means, sentences = self.table["mean"], []
        optimizers = means[list(self._rolled)].sort_values(kind="stable").index
        if "OBBO" in optimizers and len(optimizers) > 1:
            rival = optimizers.drop("OBBO")[0]
            figures = f"{means['OBBO']:.3g} against {rival}'s {means[rival]:.3g}"
            place = f"it is number {optimizers.tolist().index('OBBO') + 1} of {len(optimizers)}"
            lead = (
                "OBBO leads the optimisers"
                if means["OBBO"] < means[rival]
                else f"OBBO does not lead: {place}"
            )
            sentences.append(f"{lead}, with a mean loss of {figures}. {self._significance('OBBO', rival)}")
        best = str(means.drop(LAST_PRICE).idxmin())
        figures = f"{means[best]:.3g} against {means[LAST_PRICE]:.3g}"
        if means[best] < means[LAST_PRICE]:
            sentences.append(f"{best} beats the last price, with {figures}.")
        else:
            sentences.append(f"Nothing beats the last price: the nearest is {best}, with {figures}.")
        sentences.append(self._significance(LAST_PRICE, best))
        if TUNING not in self.counts:
            sentences.append(
                "No event precedes those scored, so the step sizes are untuned and rank nothing."
            )
        return " ".join(sentences + self._split_warning())

    def to_dict(self) -> dict[str, Any]:
        """What `driftwise study --json` prints."""
        return {
            "data": self.market.name,
            "penalty": self.design.penalty,
            "counts": self.counts.to_dict(),
            "table": self.table.to_dict("index"),
            "tests": self.tests.reset_index().to_dict("records"),
            "step_sizes": self.step_sizes.to_dict(),
            "fixed_penalty": self.fixed_penalty.to_dict(),
            "verdict": self.verdict,
        }

    def __repr__(self) -> str:
        return f"Events: {describe_counts(self.counts)}.\n{self.table.round(3)}\n{self.verdict}"

    @property
    def _rounds(self) -> pd.Index:
        return pd.RangeIndex(1, self.design.rounds + 1, name="round")

    def _row(self, event: int) -> int:
        if event not in self.losses.index:
            raise InputError(f"Event {event!r} was not scored. The index of `losses` lists those that were.")
        return int(self.losses.index.searchsorted(event))

    def _split_warning(self) -> list[str]:
        """Leaving these events out would choose them by their outcome, since a crash looks the same."""
        scored = self._events.loc[self.losses.index]
        suspect = spans_split(self.market, scored, -1, self.design.horizon)
        if self.design.keep_splits or not suspect.any():
            return []
        first = scored[suspect].iloc[0]
        return [
            f"A crash or an unadjusted split lies in the test bars of {suspect.sum():,} of the scored events, such "
            f"as {first['asset']} at {date_text(first['known'])}. If it is a split, the means and tests are "
            "wrong: adjust the prices."
        ]

    def _significance(self, against: str, method: str) -> str:
        p = self.tests["p_holm"].to_dict()[against, method]
        if np.isnan(p):
            return "The events fall on too few dates to test that."
        shown = "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
        return f"That gap is {'significant' if p < _LEVEL else 'not significant, and may be luck'} ({shown})."
