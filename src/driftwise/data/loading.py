"""Turn whatever the user has into a Market."""

from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd

from driftwise.data.market import Market
from driftwise.data.options import ReadOptions

BUNDLED = ("djia", "msci", "sp500", "tse", "nyse-o", "nyse-n")


def load(source: Any, **options: Any) -> Market:
    """Read a bundled dataset, a file, a folder, a DataFrame or an array. Options are those of ReadOptions."""
    if isinstance(source, Market):
        return source
    kind = ReadOptions(**options).kind
    name = source if isinstance(source, str) else "market"
    if name in BUNDLED:
        with (files("driftwise.data") / "bundled" / f"{name}.npz").open("rb") as file:
            frame, kind = pd.DataFrame(np.load(file)["relatives"]), "relatives"
    elif isinstance(source, str):
        frame = pd.read_csv(source, index_col=0, parse_dates=True)
    else:
        frame = pd.DataFrame(source)
    values, closes, prices = frame.to_numpy(float), frame.index, None
    if kind in ("relatives", "returns"):
        moves = np.vstack([np.ones(values.shape[1]), values + (kind == "returns")])
        closes = pd.RangeIndex(len(moves))
    else:
        prices = values
        moves = (frame / frame.ffill().shift().fillna(frame)).to_numpy(float)
    return Market(np.array(moves, order="C"), closes, tuple(map(str, frame.columns)), name, "", prices)
