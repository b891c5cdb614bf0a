"""The one gate between the data and the orders: every doubt that holds them, as a question to the user."""

import math
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from driftwise.arrays import Floats
from driftwise.engine.rules import CASH
from driftwise.errors import DataError, InputError
from driftwise.live.book import Book
from driftwise.live.currencies import currency_of_ticker
from driftwise.live.head import Head, Question, Topic
from driftwise.live.matching import Download
from driftwise.live.rows import Rows, differ, label
from driftwise.live.splicing import Splice

# A move is in doubt beyond LARGE, unless the asset is wild. For a calm asset the limit comes down to NOTABLE.
NOTABLE, LARGE = math.log(1.15), math.log(1.25)
WILD, CALM = 10, 30  # times the asset's median move
CLOSES_SEEN, CLOSES_NEEDED = 60, 20  # for that median
INCOME = 0.01  # the share of the value by which cash may change between statements, and be no deposit
SAME_MOVE = 0.1  # a partial bar and the final one are this near
FAR = math.log(1.4)  # between two prices of one asset. A purchase price is often nearer, and no split is
STALE_DAYS = 5
SPLITS = (1.5, 2.5, *range(2, 11), 12, 15, 20, 25, 30, 40, 50)  # 100 may be pence for pounds
QUESTIONS_SHOWN = 10


class OrdersHeld(DataError):
    """An input is in doubt, so there are no orders until `questions` are answered or the input is corrected."""

    def __init__(self, questions: Sequence[Question], folder: object = "ACCOUNT") -> None:
        super().__init__(questions, folder)
        self.questions, self.folder = list(questions), folder

    def __str__(self) -> str:
        lines = ["The orders are held."]
        for question in self.questions[:QUESTIONS_SHOWN]:
            choices = {shlex.quote(answer): meaning for answer, meaning in question.choices.items()}
            width = max(map(len, choices))
            lines += [question.text, *(f"    {each:{width}}  {meaning}" for each, meaning in choices.items())]
        if (more := len(self.questions) - QUESTIONS_SHOWN) > 0:
            lines.append(f"There are {more} more. The asset * stands for all, as in '*=real'.")
        command = f"driftwise live answer {shlex.quote(str(self.folder))} ANSWER ..."
        return "\n".join([*lines, f"Correct the input and run again, or answer with: {command}"])


def hold(book: Book, questions: Iterable[Question]) -> None:
    if asked := list(questions):
        raise OrdersHeld(asked, book.file.path.parent)


def split_ratio(factor: float, tolerance: float) -> float | None:
    """The new shares for each old one, if dividing a price by `factor` looks like a split."""
    if not 0 < factor < math.inf:
        return None
    ratio = min((each**sign for each in SPLITS for sign in (1, -1)), key=lambda each: apart(each, factor))
    return float(ratio) if apart(ratio, factor) < tolerance else None


def doubt_download(book: Book, spliced: Splice, download: Download, known: int) -> Iterator[Question]:
    """The assets from position `known` on are new."""
    head = book.head
    strangers = list(_doubt_new_assets(book, spliced, download, known))
    yield from strangers
    asked = {question.asset for question in strangers}
    stored = ~np.isnan(spliced.old.moves)  # a price that only comes late contradicts nothing
    changes, compared = ((cells & stored).sum(axis=0) for cells in (spliced.changed, spliced.compared))
    for column in np.flatnonzero((changes >= 4) & (2 * changes > compared) & (not download.replay)).tolist():
        asset, seen = head.assets[column], {"close": int(spliced.new.keys[-1])}
        if seen not in _confirmed(head, "history", asset):
            asked.add(asset)
            text = (
                f"{download.name} disagrees with {changes[column]} of {compared[column]} past returns of {asset}. "
                "It may be another asset, or have bars of another length."
            )
            yield Question("history", asset, text, {f"{asset}=real": "take the file's history"}, seen)
    yield from (
        each for each in doubt_moves(book, spliced.merged, spliced.old.moves) if each.asset not in asked
    )


@np.errstate(divide="ignore", invalid="ignore")
def doubt_moves(book: Book, rows: Rows, accepted: Floats) -> list[Question]:
    """One question for each asset with large moves, but for those that are `accepted` or were confirmed."""
    head, sizes = book.head, np.abs(np.log(rows.moves))
    if not (notable := sizes > NOTABLE).any():
        return []
    familiar = (rows.moves == accepted) | (np.abs(np.log(rows.moves / accepted)) < SAME_MOVE)
    for question in head.questions:  # those of `init` are about moves that are stored
        if question.topic == "move" and question.asset in head.assets:
            familiar[np.isin(rows.keys, question.seen["closes"]), head.assets.index(question.asset)] = False
    if not (notable := notable & ~familiar).any():
        return []
    questions = []
    past = np.vstack([np.abs(np.log(book.rows_before(int(rows.keys[0]), CLOSES_SEEN).moves)), sizes])
    for column in np.flatnonzero(notable.any(axis=0)).tolist():
        asset, moves = head.assets[column], rows.moves[:, column]
        confirmed = [
            pair
            for seen in _confirmed(head, "move", asset)
            for pair in zip(seen["closes"], seen["moves"], strict=True)
        ]
        doubted = [
            row
            for row in np.flatnonzero(notable[:, column]).tolist()
            if sizes[row, column] > _limit(past[: len(past) - len(rows) + row, column])
            and not any(
                key == rows.keys[row] and apart(move, moves[row]) < SAME_MOVE for key, move in confirmed
            )
        ]
        if doubted:
            questions.append(_move_question(book, rows, column, doubted))
    return questions


def _limit(earlier: Floats) -> float:
    """The largest move that needs no answer, from the sizes of those before it."""
    sizes = earlier[np.isfinite(earlier)][-CLOSES_SEEN:]
    typical = float(np.median(sizes)) if len(sizes) >= 5 else 0.0
    calm = CALM * typical if typical and len(sizes) >= CLOSES_NEEDED else LARGE
    return max(min(calm, LARGE), WILD * typical)


def _move_question(book: Book, rows: Rows, column: int, doubted: list[int]) -> Question:
    asset, keys, moves = (
        book.head.assets[column],
        rows.keys[doubted].tolist(),
        rows.moves[doubted, column].tolist(),
    )
    price = float(rows.prices[doubted[0], column])
    earlier = [each for each in rows.prices[: doubted[0], column].tolist() if each > 0]
    before = price / moves[0] if price > 0 else earlier[-1] if earlier else book.head.prices.get(asset)
    told = [
        f"{'rose' if move > 1 else 'fell'} {abs(move - 1):.0%} at {book.text(key)}"
        for key, move in zip(keys[:3], moves, strict=False)
    ]
    seen: dict[str, Any] = {"closes": keys, "moves": moves}
    choices = {f"{asset}=real": "the move is real", f"{asset}=bad": "the price is false: go on without it"}
    if before:
        told[0] += f", from {before:.6g} to {price:.6g}"
        seen |= {"price": price, "before": before}
        choices[f"{asset}=PRICE"] = "the price is false, and this is the true one"
    if moves[0]:
        seen["ratio"] = split_ratio(1 / moves[0], 0.1)
        choices |= _split_choice(asset, seen["ratio"])
    return Question("move", asset, f"{asset} {', and '.join(told)}.", choices, seen)


def _split_choice(asset: str, ratio: float | None) -> dict[str, str]:
    written = (
        "{}:{}".format(*Fraction(ratio).limit_denominator(100).as_integer_ratio()) if ratio else "NEW:OLD"
    )
    return {f"{asset}=split:{written}": "it split, with so many new shares for old ones"}


def _doubt_new_assets(book: Book, spliced: Splice, download: Download, known: int) -> Iterator[Question]:
    head, old, new = book.head, spliced.old, spliced.new
    if known == len(head.assets):
        return
    silent = [
        at
        for at in np.flatnonzero(np.isnan(new.moves[-1, :known])).tolist()
        if head.assets[at] in head.weights
    ]
    theirs = Rows(old.keys, old.planes[:, :, silent], old.fields)
    for column, asset in enumerate(head.assets[known:], known):
        ours = Rows(new.keys, new.planes[:, :, [column] * len(silent)], new.fields)
        telling = ~np.isnan(theirs.moves * ours.moves) & (ours.moves != 1)
        agreeing = 2 * (telling & ~differ(theirs, ours)).sum(axis=0) > telling.sum(axis=0)
        alike = agreeing | (~telling.any(axis=0) & (theirs.prices == ours.prices).any(axis=0))
        twins = [head.assets[silent[at]] for at in np.flatnonzero(alike)]
        if asset in head.roles or ("*" in head.roles and not twins):
            continue
        text = f"{download.name} has a new asset, {asset}"
        text += f", with the history of {twins[0]}, which has no last price." if twins else "."
        choices = {
            f"{each}=rename:{asset}": f"it is {each} under a new name"
            for each in twins or [head.assets[at] for at in silent[:3]]
        }
        choices |= {f"{asset}=add": "trade it", f"{asset}=ignore": "leave it out"}
        yield Question("new asset", asset, text, choices)


def check_date(book: Book, as_of: Any) -> None:
    """Refuse a last close that is too old, or yet to come."""
    head = book.head
    try:
        today = pd.Timestamp("now" if as_of is None else str(as_of)).tz_localize(None).normalize()
    except (ValueError, AttributeError):
        raise InputError(f"as_of must be a date such as 2024-05-15; got {as_of!r}.") from None
    if not head.dated:
        return
    age = (today - label(head.last, True).normalize()).days
    bar_days = int(np.diff(book.rows_before(head.last + 1, 6).keys).min() // 86_400e6)
    if not -1 <= age < STALE_DAYS + max(bar_days, 1):
        when = f"{age} days old" if age > 0 else f"after {today:%Y-%m-%d}"
        raise DataError(
            f"The orders are held: the last close, {book.text(head.last)}, is {when}. Update the account, or give "
            f"--as-of {label(head.last, True):%Y-%m-%d} (as_of= in Python) for the orders of that day."
        )


def doubt_holdings(unknown: Mapping[str, str]) -> Iterator[Question]:
    for name, place in unknown.items():
        choices = {
            f"{name}=ignore": "it lies outside the strategy",
            f"{name}=cash": "its value is cash",
            f"{name}=rename:ASSET": "it is that asset of the account",
        }
        yield Question("holding", name, f"{place}: Unknown asset {name!r}.", choices)


def doubt_shares(head: Head, shares: dict[str, float], cash: float) -> Iterator[Question]:
    """After a split, holdings must show the new shares. A count that is known to be old is multiplied in `shares`."""
    positions = head.positions
    for asset, rescaling in head.rescalings.items():
        count, factor = shares.get(asset, 0.0), rescaling.factor
        if not rescaling.split:
            continue
        if count == rescaling.old_count:
            shares[asset] = count * factor
            continue
        expected = [
            positions.shares.get(asset, 0.0),
            positions.listed.goal.get(asset, 0.0) if positions.listed else 0.0,
        ]
        if (
            not positions.shares
            and 0 < abs(weight := head.weights.get(asset, 0.0)) < 1
            and head.prices.get(asset)
        ):
            rest = cash + sum(
                held * head.prices.get(each, 0.0) for each, held in shares.items() if each != asset
            )
            expected.append(rest * weight / (1 - weight) / head.prices[asset])
        as_new, as_old = (min(apart(each, count * scale) for each in expected) for scale in (1, factor))
        if not count or (as_new < abs(math.log(factor)) / 3 and 2 * as_new < as_old):
            rescaling.shown = True
            continue
        choices = {
            f"{asset}=split": f"they are old shares, and now {count * factor:,.10g}",
            f"{asset}=real": "they are new shares",
        }
        text = (
            f"{asset} has split, {factor:g} for 1, and the {count:,.10g} shares held may be from before that."
        )
        yield Question("shares", asset, text, choices, {"close": head.last, "count": count})


def doubt_counts(
    head: Head, shares: Mapping[str, float], cash: float, prices: Mapping[str, float]
) -> Iterator[Question]:
    """Shares that multiplied with no money paid have split at the broker, and not yet in the data."""
    positions = head.positions
    goal = positions.listed.goal if positions.listed else positions.shares
    unpaid = _unpaid(head, shares, cash, prices)
    for asset, count in shares.items():
        seen = {"close": head.last, "count": count}
        if asset in head.rescalings or count in (goal.get(asset), positions.shares.get(asset)):
            continue
        for known in {goal.get(asset), positions.shares.get(asset)}:
            gain = (count - known) * prices.get(asset, 0.0) if known else 0.0
            if known and abs(unpaid - gain) < abs(gain) / 4 and split_ratio(count / known, 0.002):
                if seen not in _confirmed(head, "count", asset):
                    text = (
                        f"{asset} went from {known:,.10g} to {count:,.10g} shares unpaid for. Has it split?"
                    )
                    yield Question(
                        "count", asset, text, {f"{asset}=real": "it has not: else update the account"}, seen
                    )
                break


def doubt_absences(head: Head, shares: Mapping[str, float], cash: float) -> Iterator[Question]:
    """Positions or cash that were to be kept, and are gone with no money for them, may be rows that an export lost."""
    positions, listed = head.positions, head.positions.listed
    if not listed or listed.close == head.last:
        return
    gone = {
        asset: count * head.prices.get(asset, 0.0)
        for asset, count in listed.goal.items()
        if count and asset in positions.shares and asset in head.weights and not shares.get(asset)
    }
    if not cash and positions.cash > INCOME * positions.value and not gone:
        gone[CASH] = positions.cash
    lost, seen = sum(gone.values()), {"close": head.last, "count": 0.0}
    if lost and _unpaid(head, shares, cash, head.prices) / lost < -3 / 4:
        for asset in gone:
            if seen not in _confirmed(head, "count", asset):
                text = f"The holdings lack {asset}, and the money for it. Is the file whole?"
                yield Question("count", asset, text, {f"{asset}=real": "it has left the account"}, seen)


def _unpaid(head: Head, shares: Mapping[str, float], cash: float, prices: Mapping[str, float]) -> float:
    """What these holdings are worth beyond the recorded ones."""
    recorded = head.positions
    gains = (
        (shares.get(asset, 0.0) - recorded.shares.get(asset, 0.0)) * prices.get(asset, 0.0)
        for asset in {*shares, *recorded.shares}
    )
    return sum(gains) + cash - recorded.cash


def doubt_prices(head: Head, given: Mapping[str, float], shown: Mapping[str, float]) -> Iterator[Question]:
    """Prices that were `given` replace the last closes. Those `shown` in the holdings only check them."""
    closes = {asset: price for asset in head.weights if (price := head.prices.get(asset))}
    from_data = [asset for asset in closes if asset not in given]
    for asset, rescaling in head.rescalings.items():
        if not rescaling.split and asset in from_data:
            ratio = split_ratio(rescaling.factor, 0.05)
            text = f"{asset} closes at {closes[asset]:.6g}, and its past prices were divided by {rescaling.factor:.4g}."
            choices = {f"{asset}=real": "shares are as they were, and the new prices are right"}
            yield Question("scale", asset, text, choices | _split_choice(asset, ratio), {"ratio": ratio})
    for asset in given.keys() & closes.keys() if not is_index(head, given) else ():
        yield from _doubt_price(head, asset, given[asset], closes[asset], "its last close")
    used = closes | dict(given)
    for asset, price in shown.items():
        has_split = asset in head.rescalings and head.rescalings[asset].split  # then its shares are checked
        if asset in used and not has_split:
            yield from _doubt_price(head, asset, used[asset], price, "its price in the holdings")
    yield from _doubt_currencies(head, from_data)


def _doubt_price(head: Head, asset: str, used: float, other: float, what: str) -> Iterator[Question]:
    explained = [1.0, *(seen["ratio"] for seen in _confirmed(head, "price", asset))]
    if all(apart(other / used, ratio) > FAR for ratio in explained):
        text = f"{asset} would trade at {used:.6g}, but {what} is {other:.6g}: a split, a slip or another currency?"
        yield Question(
            "price", asset, text, {f"{asset}=real": f"{used:.6g} is right"}, {"ratio": other / used}
        )


def _doubt_currencies(head: Head, assets: Sequence[str]) -> Iterator[Question]:
    """Among the assets that trade at the data's closes."""
    examples = {currency_of_ticker(asset): asset for asset in assets}
    by_name = [f"{asset} in {currency}" for currency, asset in examples.items()]
    confirmed = {
        name for each in head.answers if each.topic == "currency" for name in each.seen["currencies"]
    }
    for currencies, told in (list(examples), by_name), (head.currencies, head.currencies):
        if assets and len(currencies) > 1 and set(currencies) - confirmed:
            asset = next((asset for currency, asset in examples.items() if currency != "dollars"), assets[0])
            text = f"The data's prices seem to be in two currencies: {', and '.join(told)}."
            choices = {f"{asset}=real": "the account's assets are all in one currency"}
            yield Question("currency", asset, text, choices, {"currencies": currencies})


def is_index(head: Head, given: Mapping[str, float]) -> bool:
    """Whether most given prices are so far from the closes that those cannot be what shares trade at."""
    far = [
        apart(head.prices[each], given[each]) > LARGE
        for each in head.weights
        if each in given and head.prices.get(each)
    ]
    return 2 * sum(far) > len(far)


def _confirmed(head: Head, topic: Topic, asset: str) -> list[dict[str, Any]]:
    return [
        each.seen for each in head.answers if (each.topic, each.asset, each.verdict) == (topic, asset, "real")
    ]


def apart(first: float, second: float) -> float:
    return 0.0 if first == second else abs(math.log(first / second)) if first * second > 0 else math.inf
