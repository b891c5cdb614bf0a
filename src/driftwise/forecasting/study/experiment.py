"""The poster's experiment: every optimiser tunes a spline before each event, and forecasts what follows."""

import logging

import numpy as np
import pandas as pd

from driftwise import progress
from driftwise.arrays import Floats
from driftwise.errors import DataError, InputError
from driftwise.forecasting.events.finding import SPLIT, add_note, describe_counts, locate, spans_split
from driftwise.forecasting.options import Design, EventOptions, StudyArguments
from driftwise.forecasting.spline import make_spline, optimizer_named
from driftwise.forecasting.study.baselines import best_fixed_penalty, gcv_penalties
from driftwise.forecasting.study.result import FIXED, GCV, LAST_PRICE, SCORED, TUNING, EventChoice, Study
from driftwise.forecasting.study.rolling import roll
from driftwise.forecasting.study.windows import Windows, cut_windows, note_unusable
from driftwise.forecasting.timing import bars_between
from driftwise.markets.market import Market
from driftwise.parameters import takes
from driftwise.reading.loading import load

STEP_SIZES = 10.0 ** np.arange(-3, 2.5, 0.5)
_UNTUNED_STEP_SIZE = 0.1
_TUNING_SHARE = 0.3  # of the time that the events span
_MOST_TUNING_EVENTS = 256
_MOST_NUMBERS = 50_000_000


@takes(StudyArguments)
def study(arguments: StudyArguments) -> Study:
    """Compare online optimisers, and three baselines, at forecasting the bars after events.

    Step sizes and the fixed penalty are chosen on events whose test bars end before the first scored event:
    those before `start`, or without it those in the first 30% of the time.

    If no event can be scored, a DataError counts the reasons.
    """
    design = Design.of(arguments)
    names = list(dict.fromkeys(optimizer_named(name).__name__ for name in design.optimizers.split(",")))
    spline = make_spline(design.penalty, design.spacing)
    market = load(arguments.data)
    table = _assign_roles(market, arguments)
    tuning, scored = (
        cut_windows(market, table[table["status"] == role], design) for role in (TUNING, SCORED)
    )
    if not len(tuning.test):
        logging.getLogger("driftwise").warning("No event precedes those scored, so nothing could be tuned.")

    rolled, trials = {}, pd.DataFrame(np.nan, pd.Index(STEP_SIZES, name="step_size"), names)
    step_sizes = pd.Series(_UNTUNED_STEP_SIZE, names, name="step_size")
    with progress.task("Tuning and forecasting", len(names) * (len(STEP_SIZES) + 1)) as advance:
        for name in names:
            if len(tuning.test):
                for lr in STEP_SIZES:
                    trials.loc[lr, name] = _tuning_error(name, lr, tuning, design)
                    advance(1)
                step_sizes[name] = STEP_SIZES[trials[name].argmin()]
            rolled[name] = roll(name, step_sizes[name], scored.history, design)
            advance(1)

    train = scored.history[:, -design.train :]
    fixed = best_fixed_penalty(spline, tuning.history[:, -design.train :], tuning.test)
    forecasts: dict[str, Floats] = {name: run.forecasts for name, run in rolled.items()}
    forecasts[FIXED] = spline.predict(fixed, train, design.horizon)[1]
    forecasts[GCV] = spline.predict(gcv_penalties(spline, train), train, design.horizon)[1]
    forecasts[LAST_PRICE] = np.repeat(train[:, -1:], design.horizon, axis=1)
    fixed_penalty = pd.Series(np.exp(fixed), list(spline.penalties), name="penalty")
    selection = EventChoice(arguments.events, EventOptions.of(arguments), arguments.date_order)
    return Study(
        market, design, selection, table, scored, forecasts, rolled, step_sizes, trials, fixed_penalty
    )


def _assign_roles(market: Market, choice: StudyArguments) -> pd.DataFrame:
    """Every event, with a `status`: scored, used for tuning, or the reason why it is neither."""
    design, source = Design.of(choice), choice.events
    needs = (
        f"An event needs {design.history} bars of history and {design.horizon} after it; "
        "lower --rounds, --train or --horizon to need fewer."
    )
    if design.history + design.horizon > len(market.closes):
        raise DataError(f"{market.name} has only {len(market.closes)} bars. {needs}")
    period = bars_between(market, choice.start, choice.end)
    events = locate(market, choice, period)
    bars = events["bar"]
    add_note(events, bars >= period.stop, "after the period")
    note_unusable(market, events, design)
    usable, first = events["note"] == "", period.start
    if choice.start is None and usable.any():
        # Detected events are split by the calendar, because their number depends on later prices.
        span = (design.history, period.stop) if source is None else (bars[usable].min(), bars[usable].max())
        first = int(span[0] + _TUNING_SHARE * (span[1] - span[0]))
        first = first if (bars[usable] >= first).any() else 0
    add_note(events, bars >= first, SCORED)
    add_note(events, bars + design.horizon >= first, "too close to the scored period")
    if not design.keep_splits:  # these events' test bars are past by the time that any is scored
        add_note(events, spans_split(market, events, -1, design.horizon), SPLIT)
    earlier = bars[events["note"] == ""].sort_values(kind="stable").index
    spread = np.linspace(0, len(earlier) - 1, min(len(earlier), _MOST_TUNING_EVENTS)).round().astype(int)
    add_note(events, events.index.isin(earlier[spread]), TUNING)
    add_note(events, True, "earlier, not needed for tuning")
    events = events.rename(columns={"note": "status"})
    count = int((events["status"] == SCORED).sum())
    if not count:
        examples = f"The assets are named like {', '.join(market.assets[:3])}."
        advice = examples if (events["column"] < 0).all() else needs
        raise DataError(
            f"No event can be scored: {describe_counts(events['status'].value_counts())}. {advice}"
        )
    if count * (design.history + design.horizon) > _MOST_NUMBERS:
        raise InputError(
            f"{count:,} events of {design.history + design.horizon:,} bars are over the limit of "
            f"{_MOST_NUMBERS:,} bars in all. Raise --threshold, or shorten the period or the windows."
        )
    return events


def _tuning_error(name: str, lr: float, tuning: Windows, design: Design) -> float:
    return float(np.mean((roll(name, lr, tuning.history, design, record=False).forecasts - tuning.test) ** 2))
