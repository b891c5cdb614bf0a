"""Starting an account, and taking a download into it."""

import logging
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from driftwise.engine.strategy import Strategy
from driftwise.live import gate
from driftwise.live.answers import apply_answers
from driftwise.live.book import Book
from driftwise.live.head import Head, Positions, Rescaling
from driftwise.live.matching import Download, match
from driftwise.live.positions import record_split, revalue
from driftwise.live.results import Correction, Decision
from driftwise.live.rows import Rows, label
from driftwise.live.settings import describe
from driftwise.live.splicing import RESCALED, Splice, same_rows, splice
from driftwise.live.store import FIRST, AccountFile
from driftwise.markets.calendar import date_text

if TYPE_CHECKING:
    from driftwise.backtesting.setup import Setup

logger = logging.getLogger("driftwise")

FINDINGS_SHOWN = 3
DOUBTED_AT_START = 5  # closes. Earlier ones are history, of which the data check speaks


def start(
    file: AccountFile,
    strategy: Strategy,
    setup: "Setup",
    source: Any,
    reading: dict[str, Any],
    benchmark: str | None,
) -> None:
    market, download = setup.market, Download.of(setup.market, source)
    rows = download.rows
    head = Head(
        describe(strategy),
        strategy.spec,
        asdict(setup.rules),
        reading,
        market.dated,
        first=int(rows.keys[0]),
        first_trade=int(rows.keys[setup.warmup]),
        settled=int(rows.keys[-2]),
        last=int(rows.keys[-1]),
        opened=int(rows.keys[-1]),
        zone=None if market.zone is None else str(market.zone),
        span=market.span,
        benchmark=benchmark,
        assets=list(market.assets),
        fields=list(rows.fields),
        currencies=download.currencies,
        positions=Positions(done=len(rows) - 2),
    )
    book = Book(file, head, strategy)
    book.rewrite(rows, same=0, replaced=0)
    book.catch_up()
    recent = rows.take(slice(-DOUBTED_AT_START, None))
    head.questions = gate.doubt_moves(book, recent, np.full_like(recent.moves, np.nan))
    if head.questions:
        file.put_large("download", 0, download.pack())
        logger.warning("The account is made, but a recent price is in doubt, so its orders are held.")
    for finding in market.findings[:FINDINGS_SHOWN]:
        logger.warning("Data check: %s", finding)
    book.note("init", source=market.name, new_periods=head.closes - 1)


def update(book: Book, download: Download, answered: bool = False) -> Decision:
    """Raises OrdersHeld if the download is in doubt, having written nothing but the download itself."""
    head = book.head
    before = replace(head, assets=list(head.assets), fields=list(head.fields))
    read = match(book, download)
    waiting = [question for question in head.questions if question.about_download]
    doubted = [key for question in waiting for key in question.seen.get("closes", ())]
    if not len(read) or read.keys[-1] < max(doubted, default=FIRST):  # an old file settles nothing
        gate.hold(book, waiting)
        return Decision.of(before)
    apply_answers(head, read, download.priced)
    spliced = splice(book, read, download, len(before.assets))
    if questions := list(gate.doubt_download(book, spliced, download, len(before.assets))):
        book.file.put_large("download", 0, download.pack())
        gate.hold(book, questions)
    if settling := bool(waiting or answered):
        book.file.delete_large("download")

    history, rows = spliced.history, spliced.merged.without_empty()
    same = same_rows(history, rows, slice(None))
    edited = not same == len(history) == len(rows)
    if edited:
        # New prices alone move no decision.
        unmoved = same if book.fields_used or same == len(history) else same_rows(history, rows, slice(1))
        book.file.delete_large("snapshots", int(rows.keys[unmoved - 1]) + 1 if unmoved else int(rows.keys[0]))
        book.rewrite(rows, same, len(history))
    else:
        head.assets, head.fields = before.assets, before.fields
    if download.replay:
        book.file.delete_large("snapshots")
    if edited or not book.saved_trader():
        book.catch_up()

    new_periods = max(head.closes - before.closes, 0) if head.last > before.last else 0
    if new_periods:
        head.settled = int(rows.keys[-new_periods - 1])
        head.rescalings = {asset: each for asset, each in head.rescalings.items() if not each.shown}
    corrections = _corrections(head, spliced)
    splits = _follow_rescalings(head, spliced) if edited else {}
    head.questions, head.currencies = [], download.currencies
    redecided = (head.weights, head.log_wealth) != (before.weights, before.log_wealth)
    if edited or redecided or settling:
        revalue(book)
        revision = "prices" if splits else "correct"
        action = "replay" if download.replay else "update" if new_periods else revision
        details = {"splits": splits} if splits else {}
        book.note(action, source=download.name, new_periods=new_periods, changes=len(corrections), **details)
    elif head != book.reread().head:
        book.save()
    if new_periods:
        _warn_of_absences(head, rows, download.name)
    if corrections:
        _tell_of_corrections(corrections, download.name)
    return Decision.of(
        head,
        new_periods=new_periods,
        joined=[asset for asset in head.weights if asset not in before.weights],
        left=[asset for asset in before.weights if asset not in head.weights],
        corrections=corrections,
    )


def _follow_rescalings(head: Head, spliced: Splice) -> dict[str, float]:
    """A past that was divided by a split's ratio is a split. Any other large factor is left for the gate."""
    splits = {}
    sizes = np.abs(np.log(spliced.rescaled))
    for column in np.flatnonzero(sizes > np.log(RESCALED)).tolist():
        asset, factor = head.assets[column], float(spliced.rescaled[column])
        told = (each.number for each in head.answers if (each.asset, each.verdict) == (asset, "split"))
        ratio = next(
            (each for each in told if each and gate.apart(each, factor) < 0.05),
            gate.split_ratio(factor, 0.01),
        )
        earlier = head.rescalings.get(asset)
        if ratio and (not earlier or earlier.split):
            splits[asset] = ratio
            record_split(head, asset, ratio)
            logger.info("%s has split, %g for 1.", asset, ratio)
        elif (
            earlier
            and not earlier.split
            and gate.apart(factor := factor * earlier.factor, 1) < np.log(RESCALED)
        ):
            del head.rescalings[asset]
        else:
            head.rescalings[asset] = Rescaling(factor, split=False)
    return splits


def _corrections(head: Head, spliced: Splice) -> list[Correction]:
    rows, columns = np.nonzero(spliced.changed)
    cells = zip(
        spliced.old.keys[rows],
        columns,
        spliced.old.moves[rows, columns],
        spliced.new.moves[rows, columns],
        strict=True,
    )
    return [
        Correction(label(key, head.dated), head.assets[at], old - 1, new - 1) for key, at, old, new in cells
    ]


def _warn_of_absences(head: Head, rows: Rows, name: str) -> None:
    silent = (head.assets[column] for column in np.flatnonzero(np.isnan(rows.moves[-1])))
    if halted := [asset for asset in silent if asset in head.weights]:
        logger.warning(
            "%s has no last price for %s. An asset without one is not traded, and is sold after %d such closes.",
            name,
            ", ".join(halted[:10]) + (f" and {len(halted) - 10} more" if len(halted) > 10 else ""),
            head.rules["delist_after"],
        )


def _tell_of_corrections(corrections: list[Correction], name: str) -> None:
    worst = max(corrections, key=lambda each: abs(np.nansum([each.new, -each.old])))
    logger.info(
        "Took %d corrected return(s) from %s. The largest change is that of %s at %s, from %s to %s.",
        len(corrections),
        name,
        worst.asset,
        date_text(worst.close),
        *("no price" if np.isnan(each) else f"{each:+.3%}" for each in (worst.old, worst.new)),
    )
