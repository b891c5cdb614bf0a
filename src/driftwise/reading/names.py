"""What the names of columns mean. Each list is in order of preference, and spelled as `key` spells."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache

# fmt: off
DATE = ("date", "datetime", "timestamp", "opentime", "tradedate", "dates", "datum", "fecha", "日期")
CALENDAR = ("time", "closetime", "day", "week", "month", "quarter", "year", "period")
COUNTER = ("", "unnamed0", "index", "row", "step")
PERMANENT = ("permno", "permaticker")  # they outlast a change of ticker
TICKER = ("ticker", "symbol", "tickers", "symbols", "tic", *PERMANENT)
ASSET = ("asset", "instrument", "security", "stock", "code", "isin", "pair", "coin", "fund", "id", "name")
ADJUSTED = ("adjclose", "adjustedclose", "closeadj", "closeadjusted", "adjusted", "adjprice", "adjustedprice")
CLOSE = ("close", "closelast", "closeprice", "closingprice", "pxlast", "lastprice", "schlusskurs", "zamkniecie")
PRICE = ("price", "last", "settle", "nav", "prc", "value", "zuletzt", "kurs", "dernier", "ultimo", "收盘")
RETURN = ("return", "returns", "ret", "relative", "relatives")
VOLUME = ("volume", "vol", "pxvolume", "volumen", "wolumen")
OTHER_AMOUNTS = ("adjvolume", "totalvolume", "turnover", "openint", "marketcap")
ROLES = {
    "adjusted": ADJUSTED, "close": CLOSE + PRICE, "return": RETURN, "volume": VOLUME,
    **{bar: (bar, f"{bar}price", f"px{bar}", f"adj{bar}") for bar in ("open", "high", "low")},
    "listed split": ("stocksplits",), "split": ("splitcoefficient", "splitfactor", "splitratio", "splits", "split"),
    "dividend": ("dividends", "dividend", "dividendamount", "divcash", "divamt", "exdividend"),
    "divisor": ("cfacpr", "ajexdi"), "multiplier": ("adjfactor",), "delisting": ("dlret",),
}
# fmt: on
ADJUSTMENTS = frozenset(("listed split", "split", "dividend", "divisor", "multiplier"))
ROLE = {name: role for role, spellings in ROLES.items() for name in spellings}
FIELDS = frozenset(ROLE).difference(RETURN).union(OTHER_AMOUNTS, ["change"])
KNOWN = FIELDS.union(DATE, CALENDAR, TICKER, ASSET, RETURN)
_NOT_ASSETS = frozenset(DATE + CALENDAR + VOLUME + OTHER_AMOUNTS)

_FIELD = r"adj(?:usted)?[ ._]?close|adjusted|close|open|high|low|volume"
_COMPOUNDS = (
    re.compile(rf"(?P<field>{_FIELD})[ ._:-]+(?P<asset>.+)", re.I),
    re.compile(rf"(?P<asset>.+?)[ ._:-]+\(?(?P<field>{_FIELD})\)?", re.I),
)


@lru_cache(maxsize=2**15)
def key(name: str) -> str:
    """A name without its number, case, accents, spaces and punctuation: "5. Adj Close" is "adjclose"."""
    bare = unicodedata.normalize("NFKD", re.sub(r"^\d\d?[a-z]?\. ", "", name))
    return "".join(filter(str.isalnum, bare.casefold()))


def identity(asset: str) -> str:
    """What all the ways to type one asset's name have in common."""
    return unicodedata.normalize("NFKC", asset).casefold().rstrip(".")


def could_be_ticker(name: str) -> bool:
    """LOW, OPEN, DAY and COIN are traded, so a short name in capitals means nothing by itself."""
    return name.isupper() and len(name) <= 4 and name not in ("DATE", "LAST", "VOL")


def could_be_asset(name: str) -> bool:
    return key(name) not in _NOT_ASSETS or could_be_ticker(name)


@lru_cache(maxsize=2**15)
def split_compound(name: str) -> tuple[str, str] | None:
    """The field and the asset of a name such as "AAPL.Close" or "Volume_AAPL"."""
    found = [match for pattern in _COMPOUNDS if (match := pattern.fullmatch(name))]
    if not found or key(name) in KNOWN:
        return None
    match = min(found, key=lambda match: could_be_ticker(match["field"]))  # as in LOW.Close
    return match["field"], match["asset"]


@lru_cache(maxsize=64)
def are_tickers(header: tuple[str, ...]) -> bool:
    """Whether these are distinct names of which none says that its column is anything but an asset."""
    special = KNOWN.union(COUNTER)
    return len(set(header)) == len(header) and not (
        any(name == "t" or (key(name) in special and not could_be_ticker(name)) for name in header)
        or any(map(split_compound, header))
        or are_bars(header)
    )


def are_fields(names: list[str]) -> bool:
    """Whether most of these names are fields, such as Close and Volume."""
    return 2 * sum(key(name) in FIELDS for name in names) > len(names) - names.count("")


def are_bars(header: Collection[str]) -> bool:
    """Whether these name the fields of one asset, and not assets of which some are called LOW or NAV."""
    keys = {key(name) for name in header}
    plain = {key(name) for name in header if key(name) in FIELDS and not could_be_ticker(name)}
    return bool(
        keys.intersection(ADJUSTED + CLOSE)
        or {"open", "high", "low"}.issubset(map(ROLE.get, keys))
        or {"o", "h", "l", "c"}.issubset(header)  # in capitals, all four are tickers
        or (plain.intersection(PRICE) and keys <= FIELDS)
        or (keys.intersection(("price", "last", "prc")) and plain.intersection(FIELDS).difference(PRICE))
        or plain.intersection(("zuletzt", "dernier", "ultimo", "收盘"))
    )
