"""What the names of columns mean. Each list is in order of preference, and spelled as `key` spells."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

# fmt: off
DATE = ("date", "datetime", "timestamp", "opentime", "tradedate", "dates", "datum", "fecha", "日期")
CALENDAR = ("time", "closetime", "day", "week", "month", "quarter", "year", "period")
COUNTER = ("", "unnamed0", "index", "row", "step")
TICKER = ("ticker", "symbol", "tickers", "symbols", "tic", "permno")
ASSET = ("asset", "instrument", "security", "stock", "code", "isin", "pair", "coin", "fund", "id", "name")
CLOSE = (
    "adjclose", "adjustedclose", "closeadj", "closeadjusted", "adjusted", "adjprice", "adjustedprice",
    "close", "closelast", "closeprice", "closingprice", "pxlast", "lastprice", "schlusskurs", "zamkniecie",
)
PRICE = ("price", "last", "settle", "nav", "prc", "value", "zuletzt", "kurs", "dernier", "ultimo", "收盘")
RETURN = ("return", "returns", "ret", "relative", "relatives")
VOLUME = ("volume", "vol", "adjvolume", "volumen", "wolumen", "totalvolume", "turnover", "openint", "marketcap")
BAR = ("open", "high", "low", "adjopen", "adjhigh", "adjlow", "change", "dividends", "stocksplits")
# fmt: on
FIELDS = frozenset(CLOSE + PRICE + VOLUME + BAR)
KNOWN = FIELDS.union(DATE, CALENDAR, TICKER, ASSET, RETURN)

_FIELD = r"adj(?:usted)?[ ._]?close|adjusted|close|open|high|low|volume"
_COMPOUNDS = (
    re.compile(rf"(?P<field>{_FIELD})[ ._:-]+(?P<asset>.+)", re.I),
    re.compile(rf"(?P<asset>.+?)[ ._:-]+\(?(?P<field>{_FIELD})\)?", re.I),
)


@lru_cache(maxsize=2**15)
def key(name: str) -> str:
    """A name without its case, accents, spaces and punctuation: "<Adj. Close>" is "adjclose"."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold()))


def identity(asset: str) -> str:
    """What all the ways to type one asset's name have in common."""
    return unicodedata.normalize("NFKC", asset).casefold().rstrip(".")


def could_be_ticker(name: str) -> bool:
    """LOW, OPEN, DAY and COIN are traded, so a short name in capitals means nothing by itself."""
    return name.isupper() and len(name) <= 4 and name not in ("DATE", "LAST", "VOL")


@lru_cache(maxsize=2**15)
def split_compound(name: str) -> tuple[str, str] | None:
    """The field and the asset of a name such as "AAPL.Close" or "Volume_AAPL"."""
    found = [match for pattern in _COMPOUNDS if (match := pattern.fullmatch(name))]
    if not found or key(name) in KNOWN:
        return None
    match = min(found, key=lambda match: could_be_ticker(match["field"]))  # as in LOW.Close
    return match["field"], match["asset"]


@lru_cache(maxsize=64)
def are_plain(header: tuple[str, ...]) -> bool:
    """Whether these are distinct names that can only be assets, so that no column needs a role."""
    special = KNOWN.union(COUNTER)
    return len(set(header)) == len(header) and not (
        any(name == "t" or (key(name) in special and not could_be_ticker(name)) for name in header)
        or any(map(split_compound, header))
        or are_bars(header)
    )


def are_bars(header: Sequence[str]) -> bool:
    """Whether these are the fields of one asset, and not assets of which some are called LOW or NAV."""
    keys = {key(name) for name in header}
    plain = {key(name) for name in header if not could_be_ticker(name)}
    return bool(
        keys.intersection(CLOSE)
        or keys.issuperset(("open", "high", "low"))
        or {"o", "h", "l", "c"}.issubset(header)  # in capitals, all four are tickers
        or (plain.intersection(PRICE) and keys <= FIELDS)
        or (plain.intersection(("price", "last")) and plain.intersection(VOLUME + BAR))
        or plain.intersection(("zuletzt", "dernier", "ultimo", "收盘"))
    )
