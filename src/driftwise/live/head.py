"""The one record of an account that says where it stands. Closes are named by their keys; see Rows."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, Self

Topic = Literal["move", "history", "new asset", "scale", "shares", "count", "price", "currency", "holding"]


@dataclass(frozen=True)
class Question:
    """A doubt that holds the orders.

    Attributes
    ----------
    topic, asset, text
        What is in doubt, and a sentence that says what was seen.
    choices
        What each answer means, by the text that gives it, such as "A=real".
    seen
        The figures behind it, by which an answer finds the same case again.
    """

    topic: Topic
    asset: str
    text: str
    choices: dict[str, str]
    seen: dict[str, Any] = field(default_factory=dict)

    @property
    def about_download(self) -> bool:
        """If not, it is about holdings or prices, and is asked afresh by each call for orders."""
        return self.topic in ("move", "history", "new asset")


@dataclass
class Answer:
    topic: Topic
    asset: str
    verdict: str
    number: float | None  # a split's ratio, or the true price
    seen: dict[str, Any]


@dataclass
class Rescaling:
    """An asset's past prices were divided by `factor`, and its holders' shares may have been multiplied by it."""

    factor: float
    split: bool  # whether they surely were
    shown: bool = False  # whether holdings have shown the new shares
    old_count: float | None = None  # a count that the user has said is from before it


@dataclass
class OrderList:
    """The latest orders that were listed."""

    close: int
    clock: int  # the number of that close
    orders: list[dict[str, Any]]  # asset, signed shares, price and fee
    goal: dict[str, float]  # the shares that they lead to
    cause: str  # why they were listed out of turn, if they were
    whole: bool  # False if a halt left part of the trade out
    reported: bool = False  # whether fills or holdings have been given since


@dataclass
class Positions:
    """What the user really owns."""

    shares: dict[str, float] = field(default_factory=dict)
    cash: float = 0.0
    value: float = 0.0  # when it was last valued
    growth: float = 1.0  # of a unit of money that was there from the start
    owed: float = 0.0  # withdrawn here, and perhaps still in the broker's holdings
    from_fills: bool = False
    priced: bool = True  # whether the data's closes are what the shares trade at
    cause: str = ""  # why a trade is wanted out of turn
    done: int = -1  # the number of the close up to which every trade has been made
    listed: OrderList | None = None


@dataclass
class Head:
    strategy: dict[str, Any]
    spec: str
    rules: dict[str, Any]
    reading: dict[str, Any]
    dated: bool
    first: int
    first_trade: int
    settled: int  # the close before those that the last update added
    last: int
    opened: int  # the last close of `init`
    zone: str | None = None
    span: str = ""
    benchmark: str | None = None
    closes: int = 0
    entries: int = 0  # in the journal
    assets: list[str] = field(default_factory=list)  # all ever seen, without CASH
    fields: list[str] = field(default_factory=list)
    currencies: list[str] = field(default_factory=list)  # those that the latest file showed
    joined: dict[str, int] = field(default_factory=dict)  # the close of each one's first price
    prices: dict[str, float] = field(default_factory=dict)  # each one's latest
    weights: dict[str, float] = field(default_factory=dict)  # of the assets listed now
    log_wealth: float = 0.0
    opening_log_wealth: float | None = None  # unknown from a migration until the history has run again
    turns: list[int] = field(
        default_factory=list
    )  # the numbers of the latest closes at which the model trades
    questions: list[Question] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=dict)  # "add", "ignore" or "cash", by name
    aliases: dict[str, str] = field(default_factory=dict)  # the asset that another name stands for
    columns: dict[str, str] = field(default_factory=dict)  # as the user's holdings files name them
    rescalings: dict[str, Rescaling] = field(default_factory=dict)
    positions: Positions = field(default_factory=Positions)

    def pack(self) -> bytes:
        return json.dumps(self, default=vars).encode()

    @classmethod
    def unpack(cls, body: bytes) -> Self:
        stored = json.loads(body)
        listed = stored["positions"].pop("listed")
        parts = {
            "questions": [Question(**each) for each in stored["questions"]],
            "answers": [Answer(**each) for each in stored["answers"]],
            "rescalings": {asset: Rescaling(**each) for asset, each in stored["rescalings"].items()},
            "positions": Positions(**stored["positions"], listed=listed and OrderList(**listed)),
        }
        return cls(**stored | parts)
