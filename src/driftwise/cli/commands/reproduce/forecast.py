from dataclasses import asdict, replace
from typing import Annotated

from cyclopts import Parameter

import driftwise as dw
from driftwise.cli.commands.events import Choice, EventFile
from driftwise.cli.commands.study import print_study
from driftwise.cli.inputs import read_market
from driftwise.cli.options import DEFAULT_READING, Data, Json, Reading
from driftwise.cli.output import print_json
from driftwise.forecasting.options import DEFAULT_EVENTS, Penalty
from driftwise.forecasting.study import poster


def command(
    data: Data = "sp500",
    /,
    *,
    events: EventFile = None,
    penalties: Annotated[tuple[Penalty, ...], Parameter(name="--penalty")] = ("ridge", "curvature"),
    choice: Choice = DEFAULT_EVENTS,
    reading: Reading = DEFAULT_READING,
    json: Json = False,
) -> None:
    """Run the OBBO poster's forecasting experiment, and print its table beside the poster's.

    Where the data covers it and no period is given, the poster's is used: 2021-01-01 to 2022-06-01.

    Parameters
    ----------
    penalties
        A penalty to run it with. Repeat it for several. The poster writes a ridge penalty, but calls its
        model a smoothing spline, which penalises curvature.
    """
    market = read_market(data, reading)
    first, last = (str(label)[:10] for label in market.closes[[0, -1]])
    covered = market.closes.dtype.kind == "M" and first <= poster.START and last >= poster.END
    if covered and choice.start is None and choice.end is None:
        choice = replace(choice, start=poster.START, end=poster.END)
    results = [
        dw.study(market, events, date_order=reading.date_order, penalty=penalty, **asdict(choice))
        for penalty in penalties
    ]
    if json:
        studies = [result.to_dict() for result in results]
        print_json({"start": choice.start, "end": choice.end, "studies": studies, "poster": poster.TABLE})
        return
    for result in results:
        print_study(result, poster.TABLE)
        print()
    print(
        f"These events run from {choice.start or first} to {choice.end or last}. The poster's {poster.SAMPLES} "
        "are private and its scaling is unknown, so compare the order of the optimisers, not the sizes."
    )
