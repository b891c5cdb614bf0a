"""Signs that prices are in more than one currency, which orders would add up one for one."""

import os
import re
from pathlib import Path
from typing import Any

from driftwise.reading.cells import is_value

_CODES = "USD|EUR|GB[PXp]|CHF|JPY|CAD|AUD|HKD|SEK|NOK|DKK|INR|CNY|SGD"
_MARK = re.compile(rf"[$€£¥₹₩]|(?<=\d)p$|^(?:{_CODES})$")
_SIGNS = {"USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "GBX": "p", "GBp": "p"}
_EXCHANGES = {
    "pounds or pence": "L",
    "euros": "AS BR DE F HE IR LS MC MI PA VI",
    "francs": "SW",
    "yen": "T",
    "Hong Kong dollars": "HK",
    "Canadian dollars": "TO V",
    "Australian dollars": "AX",
    "rupees": "BO NS",
}
_BY_SUFFIX = {suffix: currency for currency, suffixes in _EXCHANGES.items() for suffix in suffixes.split()}
_SCANNED = 2**20  # bytes


def currency_of_ticker(asset: str) -> str:
    """By its exchange, as in VOD.L."""
    return _BY_SUFFIX.get(asset.partition(".")[2], "dollars")


def currency_of_cell(cell: str) -> str | None:
    """The sign of an amount, or of a cell that is a currency's code."""
    marked = _MARK.search(cell) if len(cell) == 3 or is_value(cell.removesuffix("p")) else None
    return _SIGNS.get(marked[0], marked[0]) if marked else None


def currencies_in(source: Any) -> list[str]:
    """The signs beside the numbers of a text file, and the codes in its column of currencies."""
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else Path()
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return []
    with path.open("rb") as file:
        data = file.read(_SCANNED)
    text = data.decode(
        "utf-8" if data.isascii() or b"\xc2\xa3" in data or b"\xe2\x82" in data else "cp1252", "replace"
    )
    found = {sign for sign in "$€£¥₹₩" if sign in text and re.search(rf"[{sign}] ?\d|\d ?[{sign}]", text)}
    if "currency" in text[:2000].lower():
        found |= {
            _SIGNS.get(code, code) for code in re.findall(rf"(?<=[,;\t\"])(?:{_CODES})(?=[,;\t\"\r\n])", text)
        }
    return sorted(found)
