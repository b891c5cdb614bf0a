"""What a strategy is, and all that it is shown."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from driftwise.arrays import Bools, Floats
from driftwise.engine.effort import Effort
from driftwise.engine.states import carry_over, conform_weights
from driftwise.errors import StrategyError
from driftwise.parameters import Options, parameters_of


class Period(NamedTuple):
    """The period that has just closed. Arrays follow the order of the `assets` given to `init` or `resize`."""

    number: int
    """How many periods have closed, this one included."""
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


class Strategy(Options):
    """Parameters as fields, an `init` that sees no market data, and a `step` that sees one period.

    The state is a `State`, or a NamedTuple if `step` is compiled. Its `weights` are the portfolio wanted next.
    In a NamedTuple, scalars are parameters and arrays are what has been learnt.
    """

    name: ClassVar[str] = "strategy"
    hindsight: ClassVar[bool] = False
    from_holdings: ClassVar[bool] = False
    """Whether the weights are a change to `Period.holdings`. Under a lag, only the change is then traded."""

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

    def step(self, state: Any, period: Period) -> None:
        """Learn from `period`, and leave the next portfolio in `state.weights`."""
        raise NotImplementedError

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
        """What a run would take. One that needs too much memory is refused, and a long one is announced."""
        return Effort(memory=0.0, seconds=5e-9 * (assets + 20) * periods)

    def beliefs(self, state: Any) -> Mapping[str, Floats | Mapping[str, float]]:
        """What lies behind the current weights: arrays with an entry an asset, or groups of named numbers."""
        return {}


class Hindsight(Strategy):
    """A benchmark that is chosen with the whole market in view, so that nobody could have traded it."""

    hindsight = True

    def fit(self, relatives: Floats, assets: Sequence[str]) -> Strategy:
        """The online strategy that it amounts to on these relatives, which are 1 where there is no price."""
        raise NotImplementedError
