"""Reading holdings, prices and fills, as people type them and as brokers export them.

One rule finds the table in any file. Its header is a row without numbers that names the amounts wanted, and it runs to
the next such row. Its assets are in the column with most of the account's names. Each of its rows is an asset, cash, a
total or a remark, or else is reported: none is skipped in silence.
"""

import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from driftwise.errors import DataError, InputError
from driftwise.live.currencies import currency_of_cell
from driftwise.live.matching import bare_name
from driftwise.live.positions import Execution
from driftwise.reading import names
from driftwise.reading.cells import BadCell, is_date, is_value, is_word, to_numbers
from driftwise.reading.files import read_rows
from driftwise.reading.options import Decimal

# Spelled as `names.key` spells, in order of preference.
_HEADERS = {
    "asset": "|".join(["asset", *names.TICKER, "symbol.*", *names.ASSET, "product"]),
    "shares": "shares|quantity.*|qty.*|numberofshares|sharesheld|units.*|position|holding|anzahl|stuck|aantal|amount",
    "price": "price|lastprice|currentprice|marketprice|shareprice|closeprice|tprice|fillprice|last|close|closing|kurs",
    "value": "value|currentvalue|marketvalue|mktval.*|totalvalue|valuein.*|wert.*",
    "currency": "currency|ccy",
    "side": "side|action|buysell|transactiontype",
    "fee": "fees?|commissions?|commfee|feescomm",
    "date": "date|tradedate|datetime|time",
}
_CASH = re.compile(r"\W*cash\b(?!.*\d)|.*\bcash\W*$", re.I)
_CASH_FUND = re.compile(r"money market|\bsweep\b", re.I)
_TOTAL = re.compile(r"((account|grand|portfolio) |sub)?totals?\b(?! \w+ \w)|sum$", re.I)
_SIDES = {"buy": 1, "bought": 1, "bot": 1, "b": 1, "sell": -1, "sold": -1, "sld": -1, "s": -1}
PROBLEMS_SHOWN = 30


@dataclass(frozen=True)
class Vocabulary:
    """What the user has said of their files."""

    aliases: Mapping[str, str] = field(default_factory=dict)
    roles: Mapping[str, str] = field(default_factory=dict)  # "cash" or "ignore", by name
    columns: Mapping[str, str] = field(default_factory=dict)


class Holdings(NamedTuple):
    shares: dict[str, float]
    prices: dict[str, float]  # those that the holdings show
    cash: float
    unknown: dict[str, str]  # where each name stands that is no asset


class _Line(NamedTuple):
    place: str
    name: str  # as the account spells it, if it is an asset
    cells: list[str]
    text: dict[str, str]  # by the role of the column
    numbers: dict[str, float]  # NaN where there is none


def read_holdings(
    source: Any,
    cash: float | None,
    assets: Sequence[str],
    decimal: Decimal | None,
    words: Vocabulary | None = None,
) -> Holdings:
    """Lots of one asset add up. Without `words` there is nobody to ask, so a name that is no asset is refused."""
    found = Holdings({}, {}, cash or 0.0, {})
    if source is None:
        return found
    table = _Export(source, "The holdings", "shares", assets, decimal, words or Vocabulary())
    roles, known, amounts, used = table.words.roles, set(assets), [], []
    summarised = {line.name for line in table.lines if "Summary" in line.cells}
    for line in table.lines:
        shares, price, value = (line.numbers[role] for role in ("shares", "price", "value"))
        if line.name in known:
            if math.isnan(shares) or price <= 0:
                fault = (
                    "holding of {} must be a number"
                    if math.isnan(shares)
                    else "price of {} must be above 0, or empty"
                )
                table.problems.append(f"{line.place}: the {fault.format(line.name)}.")
            elif line.name not in summarised or "Summary" in line.cells:  # else it is a lot of that row
                found.shares[line.name] = found.shares.get(line.name, 0.0) + shares
                found.prices.update({line.name: price} if price > 0 else {})
            used.append(line)
        elif roles.get(line.name) == "ignore":
            continue
        elif (
            roles.get(line.name) == "cash"
            or _CASH.match(line.name)
            or any(map(_CASH_FUND.search, line.cells))
        ):
            amounts.append(_cash_amount(table, line))
            used.append(line)
        elif not _is_total(line) and not (shares == 0 and not abs(value) > 0):
            found.unknown.setdefault(line.name, line.place)
    if amounts and cash is not None:
        table.problems.append("The cash is given twice, as an option and in a row. Leave one out.")
    if not table.lines and table.rows_left_out:
        table.problems.append(f"{table.title} has a header, and no position that can be read.")
    table.check_currency(used)
    if table.problems or words is None:
        table.problems += [f"{place}: Unknown asset {name!r}." for name, place in found.unknown.items()]
    table.report()
    return found._replace(cash=found.cash + sum(amounts))


def read_prices(
    source: Any, assets: Sequence[str], decimal: Decimal | None, words: Vocabulary
) -> dict[str, float]:
    """Those of other assets are spare, and an empty one is none."""
    table, known = _Export(source, "The prices", "price", assets, decimal, words), set(assets)
    lines = [line for line in table.lines if line.name in known and not math.isnan(line.numbers["price"])]
    prices: dict[str, float] = {}
    for line in lines:
        if (price := line.numbers["price"]) <= 0 or prices.setdefault(line.name, price) != price:
            table.problems.append(
                f"{line.place}: the price of {line.name} must be one number above 0, or empty."
            )
    table.check_currency(lines)
    table.report()
    return prices


def read_fills(
    source: Any, assets: Sequence[str], decimal: Decimal | None, words: Vocabulary
) -> list[Execution]:
    """A sale has negative shares, or a side that says so."""
    table, known, fills = (
        _Export(source, "The fills", "shares", assets, decimal, words, trades=True),
        set(assets),
        [],
    )
    lines = [line for line in table.lines if line.name in known]
    for line in table.lines:
        if line.name not in known and line.name not in words.roles and not _is_total(line):
            table.problems.append(f"{line.place}: Unknown asset {line.name!r}.")
    for line in lines:
        shares, price, fee = (line.numbers[role] for role in ("shares", "price", "fee"))
        signs = {_SIDES[word] for word in line.text["side"].lower().split() if word in _SIDES}
        if math.isnan(shares) or not price > 0:
            table.problems.append(
                f"{line.place}: a fill of {line.name} needs its shares and a price above 0."
            )
        elif "side" in table.columns and len(signs) != 1:
            table.problems.append(f"{line.place}: {line.text['side']!r} is neither buy nor sell.")
        elif shares:
            signed = signs.pop() * abs(shares) if signs else shares
            fills.append(
                Execution(line.name, signed, price, 0.0 if math.isnan(fee) else abs(fee), line.text["date"])
            )
    table.check_currency(lines)
    table.report()
    return fills


def _is_total(line: _Line) -> bool:
    return bool(_TOTAL.match(line.name) or (not line.text["asset"] and any(map(_TOTAL.match, line.cells))))


def _cash_amount(table: "_Export", line: _Line) -> float:
    shares, price, value = (line.numbers[role] for role in ("shares", "price", "value"))
    if not math.isnan(value):
        return value
    if math.isnan(shares):
        table.problems.append(
            f"{line.place}: {line.name} has no amount. Name its column with --columns value=NAME."
        )
    elif not math.isnan(price) and price != 1 and _CASH.match(line.name):  # as in CASH,12,500
        table.problems.append(
            f"{line.place}: the row {line.name} has a price of {price:g}. Leave that empty, and write the amount "
            "without a thousands mark."
        )
    return shares * (1.0 if math.isnan(price) else price)


class _Export:
    """The one table of a source that has the `wanted` amounts, and every problem found in it."""

    def __init__(
        self,
        source: Any,
        title: str,
        wanted: str,
        assets: Sequence[str],
        decimal: Decimal | None,
        words: Vocabulary,
        trades: bool = False,
    ) -> None:
        self.words, self.problems = words, list[str]()
        self.title, rows, separator = _cells(source, title, wanted)
        header, body = self._find_table(
            [(number, [cell.strip() for cell in row]) for number, row in enumerate(rows, 1)], wanted, trades
        )
        self.columns = self._roles(header)
        filled = [(number, row) for number, row in body if any(row)]
        body = [
            (number, row + [""] * (len(header) - len(row))) for number, row in filled if not _is_remark(row)
        ]
        self.rows_left_out = len(filled) - len(body)

        known, others = set(assets), {at for role, at in self.columns.items() if role != "asset"}
        choices = [self.columns["asset"]] if "asset" in self.columns else []
        choices += [at for at in range(len(header)) if at not in others and "asset" not in words.columns]
        if not choices:
            raise DataError(f"{self.title} has no column of assets. Name it with --columns asset=NAME.")
        spelled = {at: _spelled([row[at] for _, row in body], assets, words.aliases) for at in choices}
        self.columns["asset"] = max(choices, key=lambda at: sum(name in known for name in spelled[at]))

        self.lines = []
        for (number, row), name in zip(body, spelled[self.columns["asset"]], strict=True):
            text = {role: row[self.columns[role]] if role in self.columns else "" for role in _HEADERS}
            self.lines.append(
                _Line(f"{self.title}, row {number}", name or next(filter(None, row)), row, text, {})
            )
            if any(row[len(header) :]):
                self.problems.append(
                    f"{self.lines[-1].place}: a cell lies past the header. Quote a cell that holds the separator."
                )
        self._read_numbers(
            ["shares", "price", "fee" if trades else "value"] if wanted == "shares" else ["price"],
            decimal,
            separator,
        )

    def check_currency(self, lines: Sequence[_Line]) -> None:
        """No column may show two, among the rows that are used."""
        seen: dict[int, dict[str, str]] = {}
        for line in lines:
            for at, cell in enumerate(line.cells):
                sign = currency_of_cell(cell) or (cell if at == self.columns.get("currency") else None)
                if sign and at != self.columns["asset"]:
                    seen.setdefault(at, {}).setdefault(sign, f"{line.name} in {sign}")
        if mixed := next((marks for marks in seen.values() if len(marks) > 1), None):
            told = ", and ".join(mixed.values())
            self.problems.append(f"{self.title} has prices in two currencies: {told}. Convert them to one.")

    def report(self) -> None:
        if self.problems:
            more = len(self.problems) - PROBLEMS_SHOWN
            raise DataError(
                "\n".join(self.problems[:PROBLEMS_SHOWN] + ([f"There are {more} more."] if more > 0 else []))
            )

    def _roles(self, header: list[str]) -> dict[str, int]:
        keys, columns = list(map(names.key, header)), {}
        for role, spellings in _HEADERS.items():
            own = [re.escape(names.key(self.words.columns[role]))] if role in self.words.columns else []
            found = (
                at
                for pattern in own + spellings.split("|")
                for at, key in enumerate(keys)
                if re.fullmatch(pattern, key)
            )
            if (column := next(found, None)) is not None:
                columns[role] = column
        return columns

    def _find_table(
        self, rows: list[tuple[int, list[str]]], wanted: str, trades: bool
    ) -> tuple[list[str], list[tuple[int, list[str]]]]:
        tables = [(header, body) for header, body in self._tables(rows) if wanted in self._roles(header)]
        # A statement lists its trades too. They have a side, or a date of trade.
        fitting = [each for each in tables if _lists_trades(self._roles(each[0]), each[0]) == trades] or (
            tables if trades else []
        )
        if len({tuple(header) for header, _ in fitting}) > 1:
            raise DataError(f"{self.title} has several tables with {wanted}. Keep only one.")
        if fitting:
            return fitting[0][0], [row for _, body in fitting for row in body]
        if tables:
            raise DataError(
                f"{self.title} lists trades, and not what is held. Record trades with `driftwise live fill`."
            )
        plain = [row for _, row in rows if any(row) and not _is_remark(row)]
        if (
            plain
            and not trades
            and all(not any(row[2:]) for row in plain)
            and is_value("".join(plain[0][1:2]))
        ):
            return ["asset", wanted], rows
        raise DataError(
            f"{self.title} has no column named {wanted} or the like. Name it with --columns {wanted}=NAME, or start "
            "the file with a header such as asset,shares,price."
        )

    def _tables(
        self, rows: list[tuple[int, list[str]]]
    ) -> Iterator[tuple[list[str], list[tuple[int, list[str]]]]]:
        """A row without numbers is a header if it names an amount, or says that it is one."""
        starts = [
            at
            for at, (_, row) in enumerate(rows)
            if not any(map(is_value, row))
            and len(row) > 1
            and (self._roles(row).keys() & {"shares", "price"} or "Header" in row)
        ]
        for start, stop in zip(starts, [*starts[1:], len(rows)], strict=False):
            titled = stop < len(rows) and not any(
                rows[stop - 2][1] + rows[stop - 1][1][1:]
            )  # the next one is
            yield rows[start][1], rows[start + 1 : stop - titled]

    def _read_numbers(self, roles: list[str], decimal: Decimal | None, separator: str) -> None:
        """All at once, since they share a decimal mark."""
        cells = []
        for line in self.lines:
            line.numbers.update(dict.fromkeys(_HEADERS, math.nan))
            for role in roles if self.words.roles.get(line.name) != "ignore" else ():
                cell = re.sub(r"(?<=\d)p$", "", line.text[role])
                if is_value(cell) and not is_date(cell) and "%" not in cell:
                    cells.append((line, role, cell))
                elif (is_word(cell) or is_value(cell)) and not _is_total(line):
                    self.problems.append(f"{line.place}: {cell!r} under {role} is not a number.")
        while cells:
            try:
                numbers = to_numbers([cell for *_, cell in cells], decimal, separator).tolist()
            except BadCell as bad:
                self.problems.append(
                    f"{cells.pop(bad.position)[0].place}: {str(bad).partition(' Correct it')[0]}"
                )
                if len(self.problems) > PROBLEMS_SHOWN:
                    self.report()
            else:
                for (line, role, _), number in zip(cells, numbers, strict=True):
                    line.numbers[role] = number
                return


def _spelled(cells: list[str], assets: Sequence[str], aliases: Mapping[str, str]) -> list[str]:
    """As the account spells them. Unlike a download's columns, two spellings may be of one asset."""
    known, counts = set(assets), Counter(map(bare_name, assets))
    spellings = {bare_name(asset): asset for asset in assets if counts[bare_name(asset)] == 1}
    given = (aliases.get(name, name) for name in (cell.removeprefix("'") for cell in cells))
    return [name if name in known else spellings.get(bare_name(name), name) for name in given]


def _lists_trades(columns: Mapping[str, int], header: list[str]) -> bool:
    return "side" in columns or ("date" in columns and names.key(header[columns["date"]]) != "date")


def _is_remark(row: list[str]) -> bool:
    """A sentence alone in its row. One or two words may be a position that lacks its separator."""
    return not any(row[1:]) and (row[0].startswith("#") or len(row[0].split()) > 3)


def _cells(source: Any, title: str, wanted: str) -> tuple[str, list[list[str]], str]:
    """What messages call the source, its rows, and the separator, which hints at the decimal mark."""
    if isinstance(source, str | os.PathLike):
        rows, path = read_rows(source), Path(source).expanduser()
        with path.open("rb") as file:
            return str(source), rows, ";" if b";" in file.read(300) else ","
    if isinstance(source, Mapping | pd.Series):
        return title, [["asset", wanted], *([str(name), str(amount)] for name, amount in source.items())], ","
    if not isinstance(source, pd.DataFrame):
        raise InputError(f"{title} must be a file, a DataFrame, or numbers by asset; got {source!r}.")
    frame = source if source.index.dtype.kind == "i" else source.reset_index()
    return title, [list(map(str, row)) for row in [frame.columns, *frame.to_numpy(object)]], ","
