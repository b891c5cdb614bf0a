"""The user's real return beside the model's, and what makes up the gap."""

import json
import logging

import numpy as np
import pandas as pd

from driftwise.arrays import Floats, Ints
from driftwise.backtesting.options import BacktestOptions
from driftwise.backtesting.result import Result
from driftwise.backtesting.setup import Setup
from driftwise.errors import InputError
from driftwise.live.book import Book
from driftwise.live.positions import model_prices
from driftwise.live.results import Performance
from driftwise.live.settings import names_code
from driftwise.markets.calendar import labels_of
from driftwise.strategies.bah import BAH


def measure(book: Book, benchmark: object = None) -> Performance | None:
    """None until there are positions whose worth the data's closes tell."""
    head, positions = book.head, book.head.positions
    marks = {key: json.loads(body)[0] for key, body in book.file.records("marks", last=head.last)}
    if not marks or not positions.priced:
        return None
    keys = np.fromiter(marks, np.int64)
    periods = {key: json.loads(body) for key, body in book.file.records("model", int(keys[0]) + 1)}
    log_growth, model_costs = np.array([[0.0, 0.0], *periods.values()]).T
    model = np.exp(log_growth.cumsum())[np.searchsorted(np.fromiter(periods, np.int64), keys, "right")]
    paths = pd.DataFrame({"real": list(marks.values()), "model": model}, labels_of(keys, head.dated))
    if benchmark is not None:
        paths["benchmark"] = _benchmark_path(book, benchmark, keys)
    elif head.benchmark and not names_code(head.benchmark):
        try:
            paths["benchmark"] = _benchmark_path(book, head.benchmark, keys)
        except InputError as error:  # such as a file that is no longer kept up
            logging.getLogger("driftwise").warning("The benchmark is left out. %s", error)

    costs, timing = float(model_costs.sum()), 0.0
    for entry in book.entries():
        if entry.get("fills") and entry["value"] > 0:
            ratios = model_prices(book, entry["listed_at"])
            for fill in entry["fills"]:
                ratio = ratios.get(head.aliases.get(fill["asset"], fill["asset"]), 1.0)
                costs -= fill["fee"] / entry["value"]
                timing -= fill["shares"] * (fill["price"] - fill["listed"] * ratio) / entry["value"]
    gap = float(paths["real"].iloc[-1] - model[-1])
    shares = pd.Series(positions.shares, name="shares", dtype=float)
    return Performance(shares, positions.cash, positions.value, paths, costs, timing, gap - costs - timing)


def _benchmark_path(book: Book, benchmark: object, keys: Ints) -> Floats:
    """Bought at the first of these closes."""
    rows = book.rows()
    first = int(np.searchsorted(rows.keys, keys[0]))
    if first >= len(rows) - 1:
        return np.ones(len(keys))
    market = book.market(rows)
    options = BacktestOptions(**book.head.rules, start=market.periods[first], benchmark=benchmark)
    growth = Result.run(BAH(), Setup.of(market, options)).benchmark.wealth_path.to_numpy()[
        -(len(rows) - first - 1) :
    ]
    return np.asarray(np.r_[1.0, growth][np.searchsorted(rows.keys[first + 1 :], keys, "right")])
