"""Joining a file to an account's history, so that no return is ever taken across two files."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from driftwise.arrays import Bools, Floats, Ints
from driftwise.errors import DataError
from driftwise.live.book import Book
from driftwise.live.changes import differ
from driftwise.live.rows import Rows, labels
from driftwise.live.store import LAST


class Splice(NamedTuple):
    rows: Rows  # the account's closes from the file's first on, as they should now be
    stored: int  # how many it has there today
    same: int  # how many of those stay as they are
    changes: pd.DataFrame | None


def splice(book: Book, read: Rows, keep: int, priced: bool, name: str) -> Splice:
    """Keep the account's closes up to the key `keep`, and take the later ones from the file."""
    head = book.head
    history = book.rows(int(read.keys[0]))
    keys = np.union1d(history.keys, read.keys)
    old, new = history.on(keys), read.on(keys)
    row = np.arange(len(keys))[:, None]
    cut, last = (np.searchsorted(keys, [keep, head.last], side="right") - 1).tolist()
    joined = np.array([head.joined.get(asset, LAST) for asset in head.assets])

    # An asset's first cell in a file says that it has a price there, and nothing of its move.
    offered = ~np.isnan(new.moves)
    opening = np.where(offered.any(axis=0), offered.argmax(axis=0), len(keys))
    if not priced:
        implied = (row == opening) & (keys[:, None] > joined)
        new.moves[implied] = old.moves[implied]
    shared = ~np.isnan(old.moves * new.moves)

    cuts = np.where(opening < len(keys), cut, last)  # an asset that the file lacks keeps its past
    known = joined <= keys[cut] if cut >= 0 else joined < keys[0]
    if priced:
        # Where the file has no price in common with what is kept, its next one cannot be joined on.
        detached = known & offered[cut + 1 :].any(axis=0) & ~shared[: cut + 1].any(axis=0)
        for column in np.flatnonzero(detached).tolist():
            resumes = cut + 1 + int(offered[cut + 1 :, column].argmax())
            lost = new.moves[resumes, column] == 0
            if not shared[resumes, column] and (lost or not _was_listed(book, column, keys, resumes)):
                cuts[column] = resumes - 1
            elif shared[:, column].any():
                cuts[column] = shared[:, column].argmax()
            else:
                raise DataError(
                    f"{name} leaves a gap for {head.assets[column]}: it lacks the last price that the account "
                    "has for it, so the move since then is unknown. Give a file that starts earlier."
                )
    else:
        cuts[~known & (opening == cut)] -= 1  # a first return shows that the asset was listed a close before

    taken = row > cuts
    merged = Rows(keys, np.where(taken, new.moves, old.moves), np.where(taken, new.prices, old.prices))
    if cut >= 0:
        for column in np.flatnonzero(~shared[cut] & shared[:cut].any(axis=0)).tolist():
            _bridge(merged.moves[:, column], new.moves[:, column], shared[:, column], cut)

    comparable = (row > opening) & (keys[:, None] > joined) & (keys[:, None] <= min(head.last, read.keys[-1]))
    changed = differ(old, new) & comparable
    # An asset that returned after its sale may be stored as newly listed, since its move no longer mattered.
    relisted = changed[1:] & shared[1:] & np.isnan(old.moves[:-1]) & (old.moves[1:] == 1)
    for before, column in np.argwhere(relisted).tolist():
        changed[before + 1, column] = _was_listed(book, column, keys, before + 1)
    changes = _listed(book, old, new, changed, taken)

    in_history, in_file = np.isin(keys, history.keys), np.isin(keys, read.keys)
    wanted = ~np.isnan(merged.moves).all(axis=1) | (in_file & (in_history | (keys > head.last)))
    merged = merged.take(np.where(keys <= keep, in_history, wanted))
    return Splice(merged, len(history.keys), _same_rows(history, merged), changes)


def _was_listed(book: Book, column: int, keys: Ints, row: int) -> bool:
    """Whether an asset is still held in the account when its price returns at `row`."""
    closes = book.rules.delist_after - int((keys[:row] > book.head.last).sum())
    records = book.store.records_before("closes", int(keys[row]), max(closes, 0))
    moves = Rows.unpack(records, len(book.head.assets)).moves[:, column]
    return bool((moves[~np.isnan(moves)][-1:] > 0).any())


def _bridge(merged: Floats, read: Floats, shared: Bools, cut: int) -> None:
    """Where only one side had a price at the last closes, land the rest of the file's move on its next price."""
    since = slice(np.flatnonzero(shared[:cut])[-1] + 1, cut + 1)
    later = cut + 1 + np.flatnonzero(merged[cut + 1 :] > 0)
    owed, booked = np.nanprod(read[since]), np.nanprod(merged[since])
    if len(later) and owed > 0 and booked > 0:
        merged[later[0]] *= owed / booked


def _same_rows(history: Rows, merged: Rows) -> int:
    count = min(len(history.keys), len(merged.keys))
    before, after = history.moves[:count], merged.moves[:count]
    same = ((before == after) | (np.isnan(before) & np.isnan(after))).all(axis=1)
    same &= history.keys[:count] == merged.keys[:count]
    return count if same.all() else int(same.argmin())


def _listed(book: Book, old: Rows, new: Rows, changed: Bools, taken: Bools) -> pd.DataFrame | None:
    rows, columns = np.nonzero(changed)
    if not len(rows):
        return None
    return pd.DataFrame(
        {
            "close": labels(old.keys[rows], book.head.dated),
            "asset": np.array(book.head.assets, dtype=object)[columns],
            "old": old.moves[changed] - 1,
            "new": new.moves[changed] - 1,
            "applied": taken[changed],
        }
    )
