"""Events, found by the jump test or given by the user, each at the first bar at which it was known."""

from typing import Any

import numpy as np
import pandas as pd

from driftwise.errors import DataError
from driftwise.forecasting.events.files import open_events, read_events
from driftwise.forecasting.events.jumps import jump_scores
from driftwise.forecasting.options import EventArguments, EventOptions
from driftwise.forecasting.timing import bars_between
from driftwise.markets.findings import check
from driftwise.markets.market import Market
from driftwise.parameters import takes
from driftwise.reading.loading import load

SPLIT = "suspected split"
_SPLIT_LOOKBACK = 250


@takes(EventArguments)
def find_events(arguments: EventArguments) -> pd.DataFrame:
    """Find large moves, or place your own events on the bars.

    The result has one row an event: `asset`; `known`, the first bar at which it could have been known; that bar's
    `move`, and its `score` in trailing volatilities; and a `note`, empty unless something is wrong with it. Your
    own events are all there, in your order, with their `time` and `headline`.

    If no move passes the test, a DataError says how to loosen it.
    """
    market = load(arguments.data)
    period = bars_between(market, arguments.start, arguments.end)
    found = locate(market, arguments, period)
    inside = found["bar"].between(period.start, period.stop - 1)
    if arguments.events is None:
        found = found[inside].reset_index(drop=True)
    else:
        add_note(found, ~inside, "outside the period")
    add_note(found, spans_split(market, found, 0, 0), SPLIT)
    return found.drop(columns=["bar", "column"])


def locate(market: Market, options: EventArguments, period: range) -> pd.DataFrame:
    """Events in and out of `period`, with the positions of their `bar` and `column`."""
    scores = jump_scores(market, min(options.lookback, 2 * len(market.closes) + 2))
    if options.events is None:
        sizes = np.nan_to_num(np.abs(scores), posinf=np.inf)
        if (largest := sizes[period.start : period.stop].max()) <= options.threshold:
            raise DataError(_no_events(largest, options))
        bars, columns = np.nonzero(sizes > options.threshold)
        events = pd.DataFrame({"asset": pd.Index(market.assets)[columns], "bar": bars})
    else:
        events = read_events(open_events(options.events), market, options.close, options.date_order)
        bars, columns = (
            events["bar"].to_numpy(),
            pd.Index(market.assets).get_indexer(pd.Index(events["asset"])),
        )
    rows = bars.clip(0, len(market.closes) - 1)
    placed = (rows == bars) & (columns >= 0)
    labels = pd.Series(market.closes[rows])
    events = events.assign(
        known=(labels.astype("Int64") if labels.dtype.kind == "i" else labels).where(rows == bars),
        move=np.where(placed & (bars > 0), market.moves[rows, columns] - 1, np.nan),
        score=np.where(placed, scores[rows, columns], np.nan),
        note="",
        column=columns,
    )
    add_note(events, columns < 0, "unknown ticker")
    add_note(events, bars < 0, "before the first bar")
    add_note(events, bars > rows, "after the last bar")
    add_note(events, events.duplicated(["column", "bar"]), "same bar as another event")
    add_note(events, np.isnan(market.moves[rows, columns]), "no price at its bar")
    return events


def add_note(events: pd.DataFrame, where: Any, note: str) -> None:
    """Say why these events are left out, unless there is a reason already."""
    events.loc[(events["note"] == "") & where, "note"] = note


def describe_counts(counts: "pd.Series[int]") -> str:
    return "; ".join(f"{count:,} {status}" for status, count in counts.items())


def spans_split(market: Market, events: pd.DataFrame, before: int, after: int) -> Any:
    """Whether a move from `before` each event's bar to `after` it looked like a split on its own day."""
    bars, columns = events["bar"].to_numpy(), events["column"].to_numpy()
    spans = np.zeros(len(bars), bool)
    for finding in market.findings:
        if finding.kind in ("split", "spike"):
            bar = market.closes.get_indexer(pd.Index([finding.date]))[0]
            column, known = market.assets.index(finding.asset), slice(max(0, bar - _SPLIT_LOOKBACK), bar + 1)
            # The market's own check has seen whether the price came back.
            then = check(market.moves[known, [column]], market.closes[known], [finding.asset])
            if any((each.kind, each.date) == ("split", finding.date) for each in then):
                spans |= (columns == column) & (bars - before <= bar) & (bar <= bars + after)
    return spans


def _no_events(largest: float, options: EventOptions) -> str:
    if not largest:
        return (
            f"No events: no price moves after {options.lookback // 2} bars of history, which the jump test "
            "needs. Lower --lookback, or give your own events with --events."
        )
    return (
        f"No events: the largest move is {largest:.2f} times its trailing volatility, and the threshold is "
        f"{options.threshold:g}. Lower it, for example to --threshold {0.75 * largest:.2g}, widen the period, "
        "or give your own events with --events."
    )
