"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from driftwise.engine.rules import Rules
from driftwise.reading.options import ReadOptions

Data = Annotated[
    str, Parameter(help="A bundled dataset (djia, msci, sp500, tse, nyse-o, nyse-n), file or folder.")
]
Spec = Annotated[
    str, Parameter(name=["--strategy", "-s"], help="NAME or NAME:KEY=VALUE,... See `driftwise list`.")
]
Reading = Annotated[ReadOptions, Parameter(name="*", group="Reading")]
Trading = Annotated[Rules, Parameter(name="*", group="Trading")]
Start = Annotated[
    str | None, Parameter(group="Trading", help="The first period to trade. Earlier rows are warm-up.")
]
End = Annotated[str | None, Parameter(group="Trading", help="The last period to trade.")]
Json = Annotated[bool, Parameter(name="--json", help="Print JSON in place of tables.")]
Report = Annotated[Path | None, Parameter(help="Also write a self-contained HTML report to this file.")]

DEFAULT_READING = ReadOptions()
DEFAULT_RULES = Rules()
