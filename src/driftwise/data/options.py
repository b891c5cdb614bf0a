"""What a file cannot say about itself. The CLI imports this for its help, so it loads no numerical library."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read market data.

    Parameters
    ----------
    kind
        What the numbers are. The default is prices.
    """

    kind: Literal["prices", "relatives", "returns"] | None = None
