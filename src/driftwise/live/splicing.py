"""Joining a download to an account's history, so that no return is ever taken across two files.

Each asset has a joint: a close at which both have a price, before the first on which they disagree and before the
account's last. The account keeps its own closes up to there, and takes the download's after it.
"""

from typing import NamedTuple

import numpy as np

from driftwise.arrays import Bools, Floats, Ints
from driftwise.errors import DataError
from driftwise.live.book import Book
from driftwise.live.matching import Download
from driftwise.live.rows import Rows, differ
from driftwise.live.store import FIRST, LAST

RESCALED = 1.15  # a factor that rounding and ordinary dividends do not reach


class Splice(NamedTuple):
    """All but `history` are on the closes that either side has, from the download's first on."""

    history: Rows
    old: Rows
    new: Rows
    merged: Rows
    compared: Bools  # where both sides can speak of a return
    changed: Bools
    rescaled: Floats  # by asset: what its past prices were divided by


@np.errstate(invalid="ignore", divide="ignore")
def splice(book: Book, read: Rows, download: Download, known: int) -> Splice:
    """The assets from position `known` on are new."""
    head = book.head
    history = book.rows(int(read.keys[0]))
    keys = np.union1d(history.keys, read.keys)
    old, new = history.on(keys), read.on(keys)
    row, end, columns = np.arange(len(keys))[:, None], len(keys), np.arange(len(head.assets))
    renewed = FIRST if download.replay else head.settled + 1 if download.correct else head.last
    start, last = np.searchsorted(keys, [renewed, head.last]).tolist()
    joined = np.array([head.joined.get(asset, LAST) for asset in head.assets])

    # An asset's first cell in a file says that it has a price there, and nothing of its move.
    opening = _first(~np.isnan(new.moves))
    if not download.priced:
        implied = (row == opening) & (keys[:, None] > joined)
        new.moves[implied] = old.moves[implied]
    stored, offered = ~np.isnan(old.moves), ~np.isnan(new.moves)
    shared, latest = stored & offered, _last(stored)
    meeting = _first(shared) if download.priced else opening
    compared = (row > meeting) & (row <= last) & (stored | offered) & (keys[:, None] > joined)
    changed = differ(old, new) & compared

    taken_from = np.minimum(_first(changed), start)
    joints = np.maximum(_last(shared & (row < taken_from)) if download.priced else taken_from - 1, meeting)
    joints[meeting == end] = last
    for column in np.flatnonzero((meeting == end) & (joined < LAST) & (_last(offered) > latest)).tolist():
        joints[column] = _resumption(book, new, column, latest[column], download.name) - 1
    earlier = (opening < end) & (keys[opening % end] < joined) & ((joined == LAST) | download.replay)
    joints[earlier] = opening[earlier] - 1
    if known < len(columns) and not download.replay:  # a new asset lists at the first new close
        first_new = np.where(download.priced or opening != last, min(last + 1, end - 1), last)
        joints[known:] = np.maximum(joints, first_new - 1)[known:]

    merged = Rows(keys, np.where(row > joints, new.planes, old.planes), new.fields)
    for name, values in merged.named.items():  # a short file of signals says nothing of earlier ones
        np.copyto(values, old.named[name], where=np.isnan(values) & (stored == offered))
    rescaled = np.ones(len(columns))
    if download.priced:
        at = joints.clip(0, last)
        since = np.nanprod(np.where(row > joints, old.moves, 1.0), axis=0)
        ratios = old.prices[latest, columns] / since / new.prices[at, columns]
        rescaled = np.where((joints >= 0) & (ratios > 0) & (ratios < np.inf), ratios, 1.0)
        _correct_first_prices(
            merged, old, new, changed, joints, (joints == opening) & (keys[at] > joined), rescaled
        )
        # An adjustment only rounds the past anew, so the moves stay. Orders need the latest price on its new scale.
        if not download.replay and (adjusted := (np.abs(rescaled - 1) > 1e-9) & ~changed.any(axis=0)).any():
            np.copyto(merged.moves, old.moves, where=adjusted & shared)
        np.copyto(
            merged.planes[1:], new.planes[1:], where=(row == latest) & shared & ~np.isnan(new.planes[1:])
        )
    return Splice(history, old, new, merged, compared, changed, rescaled)


def same_rows(history: Rows, merged: Rows, planes: slice) -> int:
    """How many of the first closes are as they were, in these planes."""
    count = min(len(history), len(merged))
    before, after = history.planes[planes, :count], merged.planes[planes, :count]
    same = ((before == after) | (np.isnan(before) & np.isnan(after))).all(axis=(0, 2))
    same &= history.keys[:count] == merged.keys[:count]
    return count if same.all() else int(same.argmin())


def _first(mask: Bools) -> Ints:
    """By column, the first row that is set, or one past the end."""
    return np.where(mask.any(axis=0), mask.argmax(axis=0), len(mask))


def _last(mask: Bools) -> Ints:
    return len(mask) - 1 - _first(mask[::-1])


def _resumption(book: Book, new: Rows, column: int, latest: int, name: str) -> int:
    """Where an asset goes on that has no price in common with the account. Its move must no longer matter."""
    resumes = latest + 1 + int(np.isnan(new.moves[latest + 1 :, column]).argmin())
    closes = book.rules.delist_after - int((new.keys[:resumes] > book.head.last).sum())
    moves = book.rows_before(int(new.keys[resumes]), max(closes, 0)).moves[:, column]
    if new.moves[resumes, column] != 0 and (moves[~np.isnan(moves)][-1:] > 0).any():
        raise DataError(
            f"{name} leaves a gap for {book.head.assets[column]}: it lacks the last price that the account "
            "has for it, so the move since then is unknown. Give a file that starts earlier."
        )
    return resumes


def _correct_first_prices(
    merged: Rows, old: Rows, new: Rows, changed: Bools, joints: Ints, at_opening: Bools, rescaled: Floats
) -> None:
    """A download's first price may be a corrected one, and not an adjusted one. The move to it then changes too."""
    differing = at_opening & (np.abs(rescaled - 1) > 1e-9)
    if not differing.any():
        return
    later = np.arange(len(old))[:, None] > joints
    alone = ~(later & ~np.isnan(old.moves)).any(axis=0)
    # A later price that has stayed shows a correction. So does any rise, since a dividend only lowers the past.
    corrected = (later & changed & (old.prices == new.prices)).any(axis=0)
    small = alone & (np.abs(np.log(rescaled)) < np.log(RESCALED))
    if (rescaled[differing & small] < 1).any() and np.ptp(rescaled) > 1e-9:
        corrected |= small
    for column in np.flatnonzero(differing & corrected).tolist():
        merged.moves[joints[column], column] /= rescaled[column]
        merged.prices[joints[column], column] = new.prices[joints[column], column]
        rescaled[column] = 1.0
