"""Each event's bars, scaled on its history alone, and the reasons why an event cannot be used."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.forecasting.events.finding import SPLIT, add_note, spans_split
from driftwise.forecasting.options import Design
from driftwise.markets.market import Market


class Windows(NamedTuple):
    """Log prices less `centre`, over `scale`, one row an event. `history` ends at the event's bar."""

    history: Floats
    test: Floats
    centre: Floats
    scale: Floats

    def prices(self, row: int, scaled: Floats) -> Floats:
        prices: Floats = np.exp(self.centre[row] + self.scale[row] * scaled)
        return prices


def note_unusable(market: Market, events: pd.DataFrame, design: Design) -> None:
    """Give a note to each event whose history or test bars are not all there."""
    prices, columns = market.prices.to_numpy(), events["column"].to_numpy()
    bars = events["bar"].to_numpy().clip(0, len(prices) - 1)
    first, last = bars + 1 - design.history, bars + design.horizon

    def count(flags: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """How many bars are flagged after each event's first bar, up to `stop`."""
        totals = np.cumsum(flags, axis=0, dtype=np.int32)
        return np.asarray(totals[stop.clip(0, len(prices) - 1), columns] - totals[first.clip(0), columns])

    missing = np.isnan(prices)
    add_note(events, first < missing.argmin(axis=0)[columns], "too little history")
    add_note(events, last >= len(prices), "too few later bars")
    add_note(events, count(prices == 0, last) > 0, "price fell to zero")
    add_note(events, (count(missing, last) > 0) | missing[first.clip(0), columns], "gap in the prices")
    add_note(events, count(market.moves != 1, bars) == 0, "constant history")
    if not design.keep_splits:
        add_note(events, spans_split(market, events, design.history - 2, 0), SPLIT)


def cut_windows(market: Market, events: pd.DataFrame, design: Design) -> Windows:
    rows = events["bar"].to_numpy()[:, None] + np.arange(1 - design.history, design.horizon + 1)
    logs = np.log(market.prices.to_numpy()[rows, events["column"].to_numpy()[:, None]])
    history = logs[:, : design.history]
    centre, scale = history.mean(1), history.std(1)
    scaled = (logs - centre[:, None]) / scale[:, None]
    return Windows(scaled[:, : design.history], scaled[:, design.history :], centre, scale)
