"""The user's answers to the gate: reading them, keeping them, and applying them to every later download."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from driftwise.errors import InputError, unknown_choice
from driftwise.live.book import Book
from driftwise.live.gate import apart
from driftwise.live.head import Answer, Head, Question
from driftwise.live.matching import known_names, renew_moves
from driftwise.live.positions import record_split
from driftwise.live.rows import Rows
from driftwise.live.settings import renamed
from driftwise.parameters import Parameter, read_pairs
from driftwise.reading.options import ReadOptions, listed

ROLES = ("add", "ignore", "cash")
_VERDICTS = {
    "move": ("real", "bad", "split", "price"),
    "scale": ("real", "split"),
    "shares": ("real", "split"),
}
_POSITIVE = Parameter(0.0, above=0, kind=float)


def record_answers(book: Book, given: str | Mapping[str, Any] | Iterable[str]) -> None:
    head = book.head
    pairs = given if isinstance(given, str | Mapping) else [each.rpartition("=")[::2] for each in given]
    answers = {
        name: str(text).strip() for name, text in read_pairs(pairs, "Write answers as ASSET=ANSWER").items()
    }
    if not answers:
        raise InputError("Give at least one answer, such as A=real.")
    asked = [question.text for question in head.questions]
    for name in sorted(answers, key=lambda name: name == "*"):
        verdict, _, detail = answers[name].partition(":")
        known = [*head.assets, *(question.asset for question in head.questions)]
        _record(book, known_names([name], known, {})[0], verdict.lower(), detail.strip())
    book.note("answer", questions=asked, answers=answers)


def _record(book: Book, name: str, verdict: str, detail: str) -> None:
    head = book.head
    if verdict in ROLES or verdict == "rename":
        if verdict == "rename":
            _rename(book, name, detail)
        elif name in head.assets:
            raise InputError(
                f"{name} is one of the account's assets already, so {verdict} cannot apply to it."
            )
        else:
            head.roles[name] = verdict
        head.questions = [each for each in head.questions if each.topic != "holding" or each.asset != name]
        return
    if verdict[:1].isdigit() or verdict.startswith("."):
        verdict, detail = "price", verdict
    elif verdict not in ("real", "bad", "split"):
        raise unknown_choice(
            "answer", verdict, ["real", "bad", "split:NEW:OLD", "rename:NAME", *ROLES, "a price"]
        )
    questions = [
        each
        for each in head.questions
        if name in ("*", each.asset)
        and each.topic not in ("new asset", "holding")
        and verdict in _VERDICTS.get(each.topic, ("real",))
    ]
    if not questions:
        choices = ", ".join(choice for each in head.questions[:10] for choice in each.choices)
        raise InputError(f"No open question takes {name}={verdict}. The choices now: {choices or 'none'}.")
    for question in questions:
        _settle(head, question, verdict, _number(question, verdict, detail))
        head.questions.remove(question)


def _number(question: Question, verdict: str, detail: str) -> float | None:
    if verdict == "price":
        if "price" not in question.seen:
            raise InputError(
                f"The data has no prices, so it cannot take one for {question.asset}. Correct the file."
            )
        return float(_POSITIVE.checked(detail, f"The price of {question.asset}"))
    if verdict != "split" or question.topic == "shares":
        return None
    if not (detail or question.seen.get("ratio")):
        raise InputError(
            f"Give the split's ratio, as in {question.asset}=split:3:2 for 3 new shares for 2 old."
        )
    new, _, old = (detail or str(question.seen["ratio"])).partition(":")
    ratio = float(
        _POSITIVE.checked(new, "A split's new shares") / _POSITIVE.checked(old or 1, "A split's old shares")
    )
    if (
        question.topic == "move"
        and not apart(move := question.seen["moves"][0], 1 / ratio) < apart(move, 1) / 2
    ):
        raise InputError(f"A split of {ratio:g} for 1 does not explain this: {question.text}")
    return ratio


def _settle(head: Head, question: Question, verdict: str, number: float | None) -> None:
    asset = question.asset
    if question.topic == "shares" and verdict == "split":
        head.rescalings[asset].old_count = question.seen["count"]
    elif question.topic in ("shares", "scale"):
        del head.rescalings[asset]
        if number:
            record_split(head, asset, number)
        elif question.topic == "shares":  # so that the count is not doubted on other grounds
            head.answers.append(Answer("count", asset, verdict, None, question.seen))
    else:
        head.answers.append(Answer(question.topic, asset, verdict, number, question.seen))
        if (
            verdict != "real" and question.seen.get("price") == 0
        ):  # else the next file, in which it recovers, is refused
            head.reading["missing"] = ReadOptions(missing=[*listed(head.reading.get("missing")), "0"]).missing  # type: ignore[arg-type]


def _rename(book: Book, old: str, new: str) -> None:
    """Give an asset a new name, or learn another name for one."""
    head = book.head
    if not new or (old in head.assets) == (new in head.assets):
        raise InputError(f"In {old}=rename:{new}, just one of the two names must be an asset of the account.")
    head.aliases = {
        name: new if asset == old else asset for name, asset in head.aliases.items() if name != new
    }
    head.aliases[old] = new
    if new in head.assets:
        return
    head.assets[head.assets.index(old)] = new
    positions, rules = head.positions, head.rules
    by_asset: list[Any] = [head.joined, head.prices, head.weights, head.rescalings, positions.shares]
    by_asset += [
        positions.listed and positions.listed.goal,
        *map(rules.get, ("asset_fees", "limits", "groups")),
    ]
    for values in by_asset:
        if isinstance(values, dict) and old in values:
            values[new] = values.pop(old)
    for record in [*map(vars, head.answers), *(positions.listed.orders if positions.listed else ())]:
        record["asset"] = new if record["asset"] == old else record["asset"]
    head.strategy, head.spec = renamed(head.strategy, old, new), renamed(head.spec, old, new)
    head.benchmark = new if head.benchmark == old else head.benchmark
    book.file.delete_large("snapshots")  # the history runs again under the new name


def apply_answers(head: Head, rows: Rows, priced: bool) -> None:
    """Take false prices and unadjusted splits out of a download, for as long as the vendor leaves them in."""
    for answer in head.answers:
        if answer.topic == "move" and answer.verdict != "real" and answer.asset in head.assets:
            row, column = (
                int(np.searchsorted(rows.keys, answer.seen["closes"][0])),
                head.assets.index(answer.asset),
            )
            if row < len(rows) and rows.keys[row] == answer.seen["closes"][0]:
                (_adjust if answer.verdict == "split" else _replace)(answer, rows, row, column, priced)


def _adjust(answer: Answer, rows: Rows, row: int, column: int, priced: bool) -> None:
    ratio, moves = answer.number or 1.0, rows.moves[:, column]
    row += int(np.isnan(moves[row:]).argmin())
    if apart(moves[row], 1 / ratio) < apart(moves[row], 1.0):
        for values in (
            rows.prices,
            *(values for name, values in rows.named.items() if name in ("open", "high", "low")),
        ):
            values[:row, column] /= ratio
        moves[row] *= ratio
        if priced:
            renew_moves(moves, rows.prices[:, column])


def _replace(answer: Answer, rows: Rows, row: int, column: int, priced: bool) -> None:
    moves, prices, seen = rows.moves[:, column], rows.prices[:, column], answer.seen
    earlier = prices[:row][prices[:row] > 0]
    unchanged = prices[row] == seen.get("price") or apart(moves[row], seen["moves"][0]) < 0.02
    # A file's first price has no move to know it by, and the account does not need it.
    if not (unchanged or math.isnan(moves[row]) or (priced and not len(earlier))):
        return
    moves[row] = prices[row] = np.nan
    if answer.number and len(earlier):
        scale = earlier[-1] / seen["before"]
        prices[row] = answer.number * (1.0 if apart(scale, 1.0) < 1e-9 else scale)
    if priced:
        renew_moves(moves, prices)
