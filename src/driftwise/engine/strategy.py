"""What a strategy is, and all that it is shown."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from driftwise.arrays import Bools, Floats
from driftwise.engine.costs import Costs
from driftwise.engine.limits import Limits
from driftwise.engine.portfolio import Bar, Terms
from driftwise.engine.rules import Rules
from driftwise.engine.states import carry_over, conform_weights
from driftwise.errors import StrategyError
from driftwise.markets.market import Market
from driftwise.numerics.jit import Shortcuts, is_compiled
from driftwise.parameters import Options, parameters_of

_NO_FIELDS = np.empty((0, 0))


class Feed(NamedTuple):
    """What the engine itself had in a period, so that a wrapper can run other strategies in the same way."""

    rules: Rules
    terms: Terms
    bar: Bar
    stamp: int  # the time, as compiled steps see it
    shortcuts: Shortcuts
    calendar: Market | None = None  # for `begin`: the market's closes, with no assets


class Period(NamedTuple):
    """The period that has just closed. Arrays follow the order of the `assets` given to `init` or `resize`."""

    number: int
    """How many of the market's periods have closed, this one included."""
    relatives: Floats
    """Closing price over the last one before. 1 for a halted asset, and always within [1e-8, 1e8]."""
    holdings: Floats
    """Shares of wealth held now, or once the orders that wait out a lag have filled. All 0 before buying."""
    tradable: Bools
    """Which assets have a price at this close."""
    fees: Floats
    """The one-way fee of each asset."""
    limits: Floats
    """The most that a trade leaves in each asset; infinite where there is no limit."""
    lag: int
    """The closes that pass before today's weights are traded."""
    time: Any
    """The label of the close. A compiled step gets a date as microseconds since 1970."""
    fields: Any
    """This close's bars and signals, by name. A compiled step gets an array, with the rows that `reads` names."""
    age: int
    """How many periods this state has seen: `number`, unless a wrapper started it later."""
    costs: Costs
    """Every cost, as `settle` takes it."""
    bounds: Limits
    """Every limit."""
    feed: Any
    """A `Feed`, in a plain Python step."""


class Effort(NamedTuple):
    """What a whole run takes. Over 4 GiB is refused. A long run is announced: at once if `seconds` is given."""

    memory: float  # bytes of state
    seconds: float = 0.0
    advice: str = "Use fewer assets or periods."


class Strategy(Options):
    """Parameters as fields, an `init` that sees no market data, and a `step` that sees one period.

    The state is a `State`, or a NamedTuple if `step` is compiled. Its `weights` are the portfolio wanted next.
    In a NamedTuple, scalars are parameters and arrays are what has been learnt.
    """

    name: ClassVar[str] = "strategy"
    hindsight: ClassVar[bool] = False
    needs_input: ClassVar[bool] = False
    """Whether it cannot run on its defaults, and so is no part of "all" strategies."""
    sells_short: ClassVar[bool] = False
    """Whether it is sure to want negative weights, and so is refused without `short`."""
    from_holdings: ClassVar[bool] = False
    """Whether the weights are a change to `Period.holdings`. Under a lag, only the change is then traded."""
    as_given: ClassVar[bool] = False
    """Whether weights are traded unscaled, with the rest in cash. Zeros then sell all, and NaNs place no order."""

    def __init_subclass__(cls) -> None:
        if "__init__" in vars(cls):
            raise StrategyError(
                f"{cls.__name__} must not define __init__. Declare each parameter as a field, such as "
                "`window: int = 5`, and keep all else in the state that `init` returns."
            )
        super().__init_subclass__()
        if "name" not in vars(cls):
            cls.name = cls.__name__.lower()

    @classmethod
    def _noun(cls) -> str:
        return f"{cls.name} parameter"

    def _label(self, key: str) -> str:
        return f"{self.name}: {key}"

    @property
    def spec(self) -> str:
        """The text that names this strategy, with the parameters that differ from their defaults."""
        declared = parameters_of(type(self))
        changed = ",".join(f"{key}={declared[key].write(value)}" for key, value in self.changed().items())
        return f"{self.name}:{changed}" if changed else self.name

    @property
    def label(self) -> str:
        """The spec as results show it."""
        return f"{self.spec} (hindsight)" if self.hindsight else self.spec

    def init(self, assets: Sequence[str]) -> Any:
        """The state before any period, for the assets that are listed by then."""
        raise NotImplementedError

    def begin(self, state: Any, period: Period) -> Any:
        """The state once it has seen the first close: its time, its fields by name and the rules, but no move."""
        return state

    def step(self, state: Any, period: Period) -> None:
        """Learn from `period`, and leave the next portfolio in `state.weights`."""
        raise NotImplementedError

    def reads(self, fields: Sequence[str]) -> Sequence[str]:
        """Which of the market's fields `step` is shown: all in plain Python, and none if it is compiled."""
        return () if is_compiled(self.step) else fields

    def resize(self, state: Any, old: Sequence[str], new: Sequence[str]) -> Any:
        """The state after assets join at the end or leave (never both at once). See `carry_over`."""
        fresh = self.init(new)
        conform_weights(self.name, new, fresh)
        return carry_over(state, fresh, old, new)

    def reserve(self, state: Any, periods: int) -> Any:
        """The state with room for `periods` in all, for a compiled step that keeps the whole history."""
        return state

    def check_market(self, assets: Sequence[str], periods: int) -> None:
        """Refuse a market before the run starts."""

    def effort(self, assets: int, periods: int) -> Effort:
        """What a run would take."""
        return Effort(0.0)

    def beliefs(self, state: Any) -> Mapping[str, Floats | Mapping[str, float]]:
        """What lies behind the current weights: arrays with an entry an asset, or groups of named numbers."""
        return {}


class Hindsight(Strategy):
    """A benchmark that is chosen with the whole market in view, so that nobody could have traded it."""

    hindsight = True

    def fit(self, relatives: Floats, assets: Sequence[str]) -> Strategy:
        """The online strategy that it amounts to on these relatives, which are 1 where there is no price."""
        raise NotImplementedError


def nested(value: object) -> Iterator[Strategy]:
    """A strategy, and those among its parameters at any depth."""
    if isinstance(value, Strategy):
        yield value
        value = [getattr(value, key) for key in parameters_of(type(value))]
    if isinstance(value, tuple | list):
        for each in value:
            yield from nested(each)


def begun(strategy: Strategy, assets: Sequence[str], state: Any, period: Period) -> Any:
    """Run any strategy's `begin` from Python."""
    conform_weights(strategy.name, assets, state)
    state = strategy.begin(state, period)
    conform_weights(strategy.name, assets, state)
    return state


def show(strategy: Strategy, assets: Sequence[str], state: Any, period: Period) -> None:
    """Run any strategy's step from Python. One in plain Python gets copies, since it may keep what it is shown."""
    number, relatives, holdings, tradable, fees, limits, lag, time, fields, age, costs, bounds, feed = period
    if is_compiled(strategy.step):
        rows = [fields[name] for name in strategy.reads(tuple(fields))] if fields else None
        table = np.array(rows) if rows else _NO_FIELDS
        own = Period(*period[:7], feed.stamp, table, age, costs, bounds, None)
        return feed.shortcuts.call(strategy.step, state, state, own)  # type: ignore[no-any-return]
    copies = relatives.copy(), holdings.copy(), tradable.copy(), fees.copy(), limits.copy()
    fields = {name: values.copy() for name, values in fields.items()}
    own = Period(number, *copies, lag, time, fields, age, costs, bounds, feed)
    if strategy.step(state, own) is not None:  # type: ignore[func-returns-value]
        raise StrategyError(f"{strategy.name}: step must set state.weights, and return nothing.")
    conform_weights(strategy.name, assets, state)
