from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import driftwise as dw
from driftwise.cli.files import check_outputs
from driftwise.cli.inputs import read_market
from driftwise.cli.options import DEFAULT_READING, Data, Json, Reading
from driftwise.cli.output import print_json, print_table
from driftwise.forecasting.options import DEFAULT_EVENTS, EventOptions

EventFile = Annotated[
    Path | None, Parameter(help="A file of ticker, time and optional headline, in place of the jump test.")
]
Choice = Annotated[EventOptions, Parameter(name="*", group="Events")]

_MOST_ROWS = 1000


def command(
    data: Data,
    /,
    *,
    events: EventFile = None,
    out: Path | None = None,
    choice: Choice = DEFAULT_EVENTS,
    reading: Reading = DEFAULT_READING,
    json: Json = False,
) -> None:
    """Find large price moves, or place your own events on the bars.

    Parameters
    ----------
    out
        Also save the events to this .csv or .parquet file.
    """
    from driftwise.forecasting.events.finding import describe_counts
    from driftwise.markets.calendar import date_text
    from driftwise.writing import check_table_path, write_table

    if out:
        check_outputs([data, events], [check_table_path(out)])
    found = dw.find_events(
        read_market(data, reading), events, date_order=reading.date_order, **asdict(choice)
    )
    if out:
        write_table(found, out, index=False)
    counts = found["note"].replace("", "usable").value_counts()
    formats = {"time": date_text, "known": date_text}
    if not json:
        formats |= {"move": "{:+.1%}".format, "score": "{:+.1f}".format}
    cells = found.astype(object).where(found.notna(), None)
    rows = [
        {
            name: cell if cell is None or name not in formats else formats[name](cell)
            for name, cell in row.items()
        }
        for row in cells.to_dict("records")
    ]
    if json:
        print_json({"counts": counts.to_dict(), "events": rows})
        return
    shown = rows[-_MOST_ROWS:]
    columns = [name for name in found.columns if name != "note" or found["note"].any()]
    print_table(columns, [[row[name] or "" for name in columns] for row in shown], text=columns.index("move"))
    if len(shown) < len(rows):
        print(f"These are the last {len(shown)} of {len(rows):,}. --out FILE.csv and --json give them all.")
    print(f"Events: {describe_counts(counts)}.")
