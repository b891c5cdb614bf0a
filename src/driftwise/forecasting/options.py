"""The options of forecasts, events and studies. The CLI's help imports this, so it loads no numerical library."""

from collections.abc import Iterable
from dataclasses import KW_ONLY
from typing import Any, Literal

from driftwise.errors import InputError
from driftwise.parameters import Options, Parameter, parameter
from driftwise.reading.options import DateOrder

Penalty = Literal["ridge", "slope", "curvature", "slope+curvature"]
Model = Literal["default", Penalty]

_LEVEL = Parameter(0.9, kind=float, above=0, below=1)
_CLOSE = "The time of day at which daily bars close. Later news counts from the next bar."
_MOST_LEVELS = 50


def _levels(given: Any) -> float | tuple[float, ...]:
    """One level as a number, or several in ascending order."""
    if isinstance(given, str) and "," in given:
        given = given.split(",")
    if isinstance(given, str) or not isinstance(given, Iterable):
        return float(_LEVEL.checked(given, "level"))
    levels = tuple(sorted({_LEVEL.checked(each, "level") for each in given}))
    if not 1 <= len(levels) <= _MOST_LEVELS:
        raise InputError(f"level takes 1 to {_MOST_LEVELS} levels; got {len(levels):,}.")
    return levels


def _names(given: Any) -> str:
    return ",".join(map(str, given)) if isinstance(given, list | tuple) else str(given)


class ForecastOptions(Options):
    """What to forecast, and with which model."""

    horizon: int = parameter(10, "Bars to forecast.", low=1, high=1000)
    level: str | Any = parameter(
        0.9, "The chance that a price falls within its band. Give several as 0.5,0.9 or a list.", read=_levels
    )
    _: KW_ONLY
    model: Model = parameter(
        "default",
        "The default follows a trend only as far as its past forecasts have been right. The others are the OBBO "
        "poster's spline with that penalty, followed without reserve.",
    )
    optimizer: str = parameter("obbo", "What tunes the penalties: obbo, sobbo, oagd, sobow, adam or sgdm.")
    lr: float = parameter(0.1, "The optimiser's step size.", above=0)
    events: str | Any = parameter(
        None,
        "A table of ticker and date or time, past and coming, such as earnings. Bands widen on those bars.",
    )
    close: str = parameter("16:00", _CLOSE)

    @property
    def bands(self) -> dict[float, tuple[str, str]]:
        """Each level, with the names of the columns that hold its ends."""
        if isinstance(self.level, tuple):
            return {each: (f"lower_{100 * each:.10g}", f"upper_{100 * each:.10g}") for each in self.level}
        return {float(self.level): ("lower", "upper")}

    @property
    def percents(self) -> str:
        return ", ".join(f"{100 * level:g}%" for level in self.bands)

    @property
    def columns(self) -> list[str]:
        return ["forecast", *(end for ends in self.bands.values() for end in ends)]


class OriginOptions(Options):
    """From which bars to forecast."""

    _: KW_ONLY
    start: str | Any = parameter(None, "The first date, or period number, to forecast from.")
    end: str | Any = parameter(None, "The last date, or period number, to forecast from.")
    every: int | None = parameter(
        None, "Bars from one origin to the next. The default is the horizon.", low=1
    )


class EventOptions(Options):
    """Which events to use."""

    _: KW_ONLY
    threshold: float = parameter(
        4.5, "A move is an event if it is more than this many times the trailing volatility.", above=0
    )
    lookback: int = parameter(60, "The bars over which that volatility is measured.", low=5)
    close: str = parameter("16:00", _CLOSE)
    start: str | Any = parameter(None, "The first date, or period number, whose events count.")
    end: str | Any = parameter(None, "The last date, or period number, whose events count.")


class Design(Options):
    """The model and the windows of a study."""

    _: KW_ONLY
    penalty: Penalty = parameter(
        "curvature",
        "What the spline's penalty falls on. The poster writes a ridge penalty; curvature gives the usual "
        "smoothing spline.",
    )
    spacing: int | None = parameter(
        None,
        "Bars from one knot to the next. The default is 5 under a ridge penalty, and otherwise 1.",
        low=1,
    )
    train: int = parameter(60, "Bars in a training window.", low=5, high=2000)
    validation: int = parameter(10, "Bars in a validation window.", low=1)
    rounds: int = parameter(
        120, "Rounds of tuning before each event. The windows move one bar a round.", low=1
    )
    horizon: int = parameter(10, "Bars to forecast after each event.", low=1)
    optimizers: str = parameter(
        "obbo,oagd,sobow,adam,sgdm",
        "The optimisers to compare, of obbo, sobbo, oagd, sobow, adam and sgdm.",
        read=_names,
    )
    keep_splits: bool = parameter(False, "Also use events whose history holds a move of the size of a split.")

    @property
    def history(self) -> int:
        """The bars that an event needs, up to and including its own."""
        return self.train + self.validation + self.rounds - 1


class _EventDates(Options):
    _: KW_ONLY
    date_order: DateOrder | None = parameter(None, "How to read event dates such as 01/02/2024.")


class _Prices(Options):
    prices: Any = parameter(help="A Series of positive prices, or anything else that `driftwise.load` takes.")


class _EventInputs(Options):
    data: Any = parameter(help="Anything that `driftwise.load` takes.")
    events: Any = parameter(
        None,
        "A file or DataFrame of ticker, time and perhaps a headline. Without it, the jump test finds events.",
    )


class ForecastArguments(_EventDates, ForecastOptions, _Prices):
    """All that `forecast` and `Forecaster` take."""


class RollingArguments(OriginOptions, ForecastArguments):
    """All that `score_forecasts` takes."""


class EventArguments(_EventDates, EventOptions, _EventInputs):
    """All that `find_events` takes."""


class StudyArguments(Design, EventArguments):
    """All that `study` takes."""


DEFAULT_FORECAST = ForecastOptions()
DEFAULT_ORIGINS = OriginOptions()
DEFAULT_EVENTS = EventOptions()
DEFAULT_DESIGN = Design()
