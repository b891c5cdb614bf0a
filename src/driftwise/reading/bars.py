"""Tell which of an asset's columns is the close and which are its other fields, by name or by structure."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.errors import DataError
from driftwise.reading.dates import Times
from driftwise.reading.names import ADJUSTMENTS, ROLE, could_be_asset, key
from driftwise.reading.options import PlainOptions, ReadOptions
from driftwise.reading.table import Table

_ROWS, _COLUMNS = 120, 16  # that are looked at
_LETTERS = {"o": "open", "h": "high", "l": "low", "c": "close", "v": "volume"}
_RANK = {name: rank for rank, name in enumerate(ROLE)}
_NO_WORD = re.compile(r".?|[ -`]*|.*\d.*")  # as tickers and made-up names are
Roles = dict[str, int]  # the column of each role


class Shape(NamedTuple):
    """Columns that move as one asset's bars do."""

    columns: list[int]  # the high, the low, the open if there is one, and the close
    told: bool  # whether the close is sure, or might be the open


def find_roles(table: Table, fields: dict[int, str], shape: Shape | None, options: ReadOptions) -> Roles:
    """The column of each role among one asset's `fields`. The role "value" is the column to read."""
    letters = _LETTERS if not shape or set("ohlc") <= set(fields.values()) else {}
    keys = {at: key(letters.get(name, name)) for at, name in fields.items()}
    filled = [at for at in fields if table.columns[at].null_count < len(table)] or list(fields)
    known = sorted((at for at in filled if keys[at] in ROLE), key=lambda at: _RANK[keys[at]], reverse=True)
    roles = {ROLE[keys[at]]: at for at in known}
    if shape and shape.told and "adjusted" not in roles:
        roles.setdefault("close", shape.columns[-1])
    prices = options.kind in (None, "prices")
    order = ("adjusted", "close", "return") if prices else ("return", "adjusted", "close")
    choices = [roles[role] for role in order if role in roles][:1]
    if isinstance(options, PlainOptions):
        choices = [at for at in filled if keys[at] == key(options.column or "?")]
    elif (wanted := options.price_column) is not None:
        alike = (at for at in sorted(fields, key=lambda at: fields[at] != wanted) if keys[at] == key(wanted))
        choices = list(alike)[:1] or [table.require(wanted)]
    candidates = (at for at in filled if not prices or could_be_asset(fields[at]))
    if len(choices := choices or [at for at in candidates if not table.holds_words(at)]) != 1:
        cause = f"no column that is surely the close. Choose with --price-column among {table.label(*fields)}"
        if isinstance(options, PlainOptions):
            cause = f"several columns of numbers for an asset. Keep one of {table.label(*choices)}"
        bars = " They move as one asset's bars do. If they are assets, list them in --assets."
        raise DataError(f"{table.source} has {cause}.{bars if shape else ''}")
    value = roles["value"] = choices[0]
    if shape and (closes := {value, roles.get("close")}).intersection(shape.columns[2:]):
        others = [at for at in shape.columns if at not in closes]
        roles = dict(zip(("high", "low", "open"), others, strict=False)) | roles
    if not prices:
        return {role: roles[role] for role in roles.keys() & {"value", "delisting"}}
    adjusted = value == roles.get("adjusted")
    spare = {"return", *ADJUSTMENTS} if adjusted else {"return", "adjusted", "close"}
    for role in roles.keys() & {"open", "high", "low"}:  # they must be in the units of a close that there is
        if keys[roles[role]].startswith("adj") != (adjusted and "close" not in roles):
            spare.add(role)
    return {role: at for role, at in roles.items() if role not in spare}


def find_shape(table: Table, columns: list[int], times: Times | None, options: ReadOptions) -> Shape | None:
    """Bars among one asset's `columns`, where the names do not tell them."""
    named = {"high", "low", "close"} <= {ROLE.get(key(table.names[at])) for at in columns}
    if options.kind in (None, "prices") and len(columns) >= 3 and not named:
        rows = times.utc.argsort() if times else np.arange(len(table))
        sample = table.part(rows[-_ROWS:], columns[:_COLUMNS])
        with suppress(DataError):  # the prices will meet the same fault
            values = sample.matrix(range(len(sample.names)), options.decimal, lenient=True).values
            if shape := shape_of(values, sample.names, times is not None):
                return Shape([columns[at] for at in shape.columns], shape.told)
    return None


@np.errstate(all="ignore")
def shape_of(values: Floats, header: Sequence[str], dated: bool) -> Shape | None:
    """Neighbouring columns between a highest and a lowest, which are about as far apart as they move.

    Assets can keep such an order for a while too. But bars open where they last closed, and close anywhere in
    their range. Few rows show neither for sure, so a volume beside them counts too, and so do their names.
    """
    if dated and not any(header) and len(header) > 4 and _in_order(values[:, :4], high=1, low=2):
        return Shape([1, 2, 0, 3], True)  # as Binance and MetaTrader write bars
    logs = np.log(values[-_ROWS:, :_COLUMNS])
    steps = np.fmax(np.abs(logs[1:] - logs[:-1]), 0).sum(axis=0) / (len(logs) - 1)
    wild = steps > max(0.1, 5 * np.sort(steps[steps > 0])[:3].max(initial=0))  # as a volume is
    signed = (values[-_ROWS:, :_COLUMNS] < 0).any(axis=0)  # returns, signals or weights
    calm = np.flatnonzero((steps > 0) & ~wild & ~signed)
    distances = np.fmax(np.abs(np.diff(logs[:, calm])), 0).sum(axis=0) / len(logs)
    near = (distances < 5 * (steps[calm[1:]] + steps[calm[:-1]])).tolist()
    starts = [(at, width) for width in (4, 3) for at in range(len(calm) + 1 - width)]
    for span in (calm[at : at + width] for at, width in starts if all(near[at : at + width - 1])):
        bars = logs[np.isfinite(logs[:, span]).all(axis=1)][:, span]
        low, *inside, high = np.argsort(bars.sum(axis=0), kind="stable").tolist()
        if len(bars) < 2 or not _in_order(bars, high, low):
            continue
        gap, backwards = (np.abs(bars[1:, inside[at]] - bars[:-1, inside[~at]]).sum() for at in (0, -1))
        linked = (1.3 + 12 / len(bars)) * min(gap, backwards) < max(gap, backwards)
        inside = inside if gap < backwards else inside[::-1]
        places = (bars[:, inside[-1]] - bars[:, low]) / (bars[:, high] - bars[:, low])
        restless = len(places := places[~np.isnan(places)]) >= 30 and np.abs(np.diff(places)).mean() > 0.25
        alone, names = len(calm) <= len(span) + 1, [header[at] for at in span]
        volume = min(map(len, names)) > 1 and wild.any()
        named = not "".join(names).isascii() or (linked and not any(map(_NO_WORD.fullmatch, names)))
        moving = (linked and len(bars) >= 20) or (restless and (alone or len(span) == 4))
        if moving or (len(bars) < 30 and (volume or (alone and named and sum(near) < len(span)))):
            # Another column that only ends as the close does may be an adjusted close.
            apart = np.abs(np.delete(logs, span, axis=1) - logs[:, [span[inside[-1]]]])
            told = linked and dated and not ((apart[-1] == 0) & (apart > 0).any(axis=0)).any()
            return Shape(span[[high, low, *inside]].tolist(), bool(told))
    return None


def _in_order(bars: Floats, high: int, low: int) -> bool:
    """Whether nearly all the bars lie between their `high` and their `low`. Real ones have slips."""
    return bool(np.mean((bars[:, high] == bars.max(axis=1)) & (bars[:, low] == bars.min(axis=1))) >= 0.95)
