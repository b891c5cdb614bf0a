"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from driftwise.backtesting.options import TradingOptions
from driftwise.reading.options import ReadOptions

Data = Annotated[str, Parameter(help="A bundled dataset (see `driftwise list`), file or folder.")]
Spec = Annotated[
    str,
    Parameter(
        name=["--strategy", "-s"], help="NAME, NAME:KEY=VALUE,... or FILE.py:CLASS. See `driftwise list`."
    ),
]
Reading = Annotated[ReadOptions, Parameter(name="*", group="Reading")]
Trading = Annotated[TradingOptions, Parameter(name="*", group="Trading")]
Json = Annotated[bool, Parameter(name="--json", help="Print JSON in place of tables.")]
Report = Annotated[Path | None, Parameter(help="Also write a self-contained HTML report to this file.")]

DEFAULT_READING = ReadOptions()
DEFAULT_RULES = TradingOptions()
