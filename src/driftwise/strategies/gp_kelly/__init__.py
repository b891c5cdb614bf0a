from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.covariance.model import BYTES_AN_ASSET, RiskState, start_risk, update_risk
from driftwise.engine.states import State, carry_over
from driftwise.engine.strategy import Effort, Period, Strategy
from driftwise.errors import unknown_choice
from driftwise.markets.market import BAR_FIELDS
from driftwise.numerics.jit import kernel
from driftwise.numerics.simplex import uniform
from driftwise.parameters import parameter
from driftwise.strategies.gp_kelly.bet import (
    BetSize,
    Cushion,
    choose,
    empty_cushion,
    empty_problem,
    follow_lead,
    life_under_costs,
    spare_share,
)
from driftwise.strategies.gp_kelly.features import (
    PARTS,
    FeatureTable,
    FieldAverages,
    PricePaths,
    PrincipalAxes,
    decompose,
    describe,
    describe_fields,
    empty_averages,
    empty_factors,
    empty_paths,
    empty_slopes,
    empty_table,
    parts_of_rows,
)
from driftwise.strategies.gp_kelly.forecaster import (
    DEPTH,
    NO_HURDLE,
    HoldingValue,
    ReturnForecaster,
    TrackRecord,
    calibration,
    forecast,
    t_statistic,
    trust,
)
from driftwise.strategies.gp_kelly.regression import (
    SCALE_RANGE,
    empty_regression,
    new_tuner,
    posterior_variances,
)
from driftwise.strategies.parts.allocation import GROUPS, WEIGHT, Allocation

OPTIONAL = (*PARTS, "signals")
HEAD_START = 3.0  # how much wider the first prior is where an edge is likeliest: on reversal, and on signals
REVERSAL = -0.03  # the prior mean of its coefficient
PULL = 0.7  # holds a part's scale near its start. A signal's is free, since it may well be worth nothing
LEAST_STAKE = 0.005  # at the floor, weights still drift within their bands: forecasts may as well steer them
YEARS_BETWEEN = {"weekly": 1 / 52, "monthly": 1 / 12, "quarterly": 1 / 4, "yearly": 1.0}


def _read_parts(value: Any) -> tuple[str, ...]:
    given = value if isinstance(value, list | tuple | set) else str(value or "").split("+")
    names = {str(name).strip().lower().replace("-", "_") for name in given} - {""}
    if unknown := names - set(OPTIONAL):
        raise unknown_choice("part of gp-kelly", min(unknown), OPTIONAL)
    return tuple(name for name in OPTIONAL if name in names)


class Learnt(NamedTuple):
    paths: PricePaths
    averages: FieldAverages
    factors: PrincipalAxes
    now: FeatureTable
    model: ReturnForecaster
    risk: RiskState
    cushion: Cushion
    problem: Allocation
    last_day: Floats  # the last close over its open
    opportunity: Floats  # one entry
    scratch: Floats


class Sizing(NamedTuple):
    t_statistic: float = 0.0
    trust: float = 0.0
    calibration: float = 1.0
    spare: float = 0.0
    horizon: float = 1.0


class Timing(NamedTuple):
    at_open: bool
    years: float  # of this period
    usual_years: float
    life: float  # of a position, as last planned
    shortest_life: float


@kernel
def _step(
    learnt: Learnt,
    period: Period,
    ordered: Floats,
    since_fill: Floats,
    timing: Timing,
    options: tuple[float, ...],
) -> tuple[float, float, float, float, float]:
    """Leaves the weights in `learnt.problem`, and returns their `Sizing`."""
    paths, averages, factors, now, model, risk, cushion, problem, last_day, opportunity, scratch = learnt
    _, relatives, holdings, tradable, _, _, lag, _, fields, age, costs, bounds, _ = period
    kelly, cap, hurdle, floor, horizon = options
    describe(paths, relatives, tradable, age, now)
    if len(fields):
        describe_fields(averages, fields[0], fields[1:], ordered, now)
    decompose(factors, age, now)

    returns, earned = scratch[0], scratch[1]
    for i in range(len(relatives)):
        returns[i] = relatives[i] - 1.0 if tradable[i] else np.nan
        # At the open, an order earns from open to open, which is known one close later.
        earned[i] = last_day[i] * relatives[i] / since_fill[i] if timing.at_open else relatives[i]
        last_day[i] = since_fill[i]
    forecast(model, now, factors.axes, earned, tradable, age, lag + timing.at_open, 1.0 - 1.0 / timing.life)
    update_risk(risk, returns)
    wanted = problem.terms[WEIGHT]
    follow_lead(cushion, costs, holdings, wanted, relatives, since_fill, age, lag, timing.years)

    t, share, spare = t_statistic(model.record), calibration(model.record), spare_share(cushion, floor)
    life = life_under_costs(opportunity, now.forecasts, now.scales, share, costs, age)
    life, trusted = max(min(life, horizon), timing.shortest_life), trust(t, hurdle)
    stake = kelly * trusted * max(spare, LEAST_STAKE)
    size = BetSize(stake, share, life, life * timing.usual_years, spare, cap)
    values = model.holding.values
    choose(problem, risk.covariance, now.scales, values, bounds, costs, holdings, tradable, size)
    return t, trusted, share, spare, life


class GPKelly(Strategy):
    """Forecast every asset from its prices and your signals, and bet for growth after costs.

    The model is a Gaussian process, whose prior scales OBBO tunes as it runs. Until the forecasts have worked on
    periods that it had not seen, it stays near equal weights.
    """

    name = "gp-kelly"
    from_holdings = True

    kelly: float = parameter(1.0, "The fraction of the growth-optimal bet to take.", low=0, high=1)
    cap: float = parameter(
        1.0, "The most to hold in one asset, or the equal weight if more.", above=0, high=1
    )
    hurdle: float | None = parameter(
        None,
        "A t-statistic that forecasts need before any bet. Without one, bets grow with the evidence.",
        low=0,
    )
    floor: float = parameter(
        0.75, "The share of equal weights' wealth to protect. 0 for none.", low=0, below=1
    )
    horizon: float = parameter(
        20.0, "The most periods over which a position repays its fees.", low=1, high=1000
    )
    lr: float = parameter(0.02, "OBBO's step size. 0 keeps the prior scales as they start.", low=0, high=1)
    scale: float = parameter(
        0.008, "The first prior scale of each coefficient.", low=SCALE_RANGE[0], high=SCALE_RANGE[1]
    )
    memory: float = parameter(4000.0, "The memory of the regression, in periods.", low=200, high=20_000)
    factors: int = parameter(6, "Common factors to track, for lead and lag.", low=0, high=100)
    without: Any = parameter(
        (), f"Parts to leave out, joined by +: {', '.join(OPTIONAL)}.", read=_read_parts, write="+".join
    )

    def init(self, assets: Sequence[str]) -> State:
        return self._start(len(assets), (), 0)

    def reads(self, fields: Sequence[str]) -> Sequence[str]:
        return [name for name in fields if name == "volume" or name not in BAR_FIELDS]

    def begin(self, state: State, period: Period) -> State:
        signals = [] if "signals" in self.without else sorted(period.fields.keys() - set(BAR_FIELDS))
        names = ("volume", *signals) if signals or "volume" in period.fields else ()
        return self._start(len(state.weights), names, len(period.bounds.group_ranges) - 1)

    def resize(self, state: State, old: Sequence[str], new: Sequence[str]) -> State:
        fresh = self._start(len(new), state.field_names, len(state.learnt.problem.ranges) - GROUPS)
        resized: State = carry_over(state, fresh, old, new)
        return resized

    def _start(self, assets: int, field_names: tuple[str, ...], groups: int) -> State:
        """The fields are the volume and then the signals, or none."""
        signals = field_names[1:]
        parts, names = parts_of_rows(len(signals)), np.array([*PARTS, *["signals"] * len(signals)])
        scales = self.scale * np.where(np.isin(names, ["reversal", "signals"]), HEAD_START, 1.0)
        expected, size = np.where(names == "reversal", REVERSAL, 0.0)[parts], len(parts)
        model = ReturnForecaster(
            slopes=empty_slopes(assets, self.factors),
            regression=empty_regression(parts, expected, self.memory),
            tuner=new_tuner(scales, np.where(names == "signals", 0.0, PULL), self.lr),
            holding=HoldingValue(np.zeros((size, assets)), np.zeros(size), np.zeros(size), np.zeros(assets)),
            record=TrackRecord(*(np.zeros(1) for _ in TrackRecord._fields)),
            waiting=empty_table(assets, size, self.factors, DEPTH),
            variances=np.zeros(assets),
            used=~np.isin(names, self.without)[parts],
            outcomes=np.zeros(assets),
        )
        learnt = Learnt(
            paths=empty_paths(assets),
            averages=empty_averages(assets, len(signals)),
            factors=empty_factors(assets, self.factors),
            now=empty_table(assets, size, self.factors),
            model=model,
            risk=start_risk(assets),
            cushion=empty_cushion(assets),
            problem=empty_problem(assets, groups),
            last_day=np.ones(assets),
            opportunity=np.zeros(1),
            scratch=np.zeros((2, assets)),
        )
        learnt.problem.terms[WEIGHT] = uniform(assets)
        return State(
            weights=uniform(assets),
            field_names=field_names,
            fields=np.zeros((len(field_names), assets)),
            learnt=learnt,
            sizing=Sizing(),
            years=0.0,
        )

    def step(self, state: State, period: Period) -> None:
        """Gathers what only a step in Python is shown: fields by name, the opens and the calendar."""
        feed, since_fill, rule = period.feed, period.relatives, period.feed.rules.rebalance
        for row, name in enumerate(state.field_names):
            state.fields[row] = period.fields.get(name, np.nan)
        if feed.terms.at_open:
            since_fill = np.where(period.tradable, since_fill / feed.bar.to_open, since_fill)
        state.years += (years := float(feed.bar.years))
        usual = state.years / period.age
        between = float(rule) if isinstance(rule, int) else YEARS_BETWEEN[rule] / usual
        timing = Timing(feed.terms.at_open, years, usual, state.sizing.horizon, between)
        options = (
            self.kelly,
            self.cap,
            NO_HURDLE if self.hurdle is None else self.hurdle,
            self.floor,
            self.horizon,
        )
        shown = period._replace(time=0, fields=state.fields, feed=None)
        ordered = np.sort(state.fields[1:])
        state.sizing = Sizing(
            *feed.shortcuts.call(_step, state, state.learnt, shown, ordered, since_fill, timing, options)
        )
        state.weights = state.learnt.problem.terms[WEIGHT]

    def effort(self, assets: int, periods: int) -> Effort:
        return Effort((5000 + BYTES_AN_ASSET) * assets)

    def beliefs(self, state: State) -> Mapping[str, Floats | Mapping[str, float]]:
        model, now, regression = state.learnt.model, state.learnt.now, state.learnt.model.regression
        scales = np.where(now.scales > 0, now.scales, np.nan)
        terms = regression.coefficients[:, None] * now.features * scales
        names = [*PARTS, *(f"signal_{name}" for name in state.field_names[1:])]
        priors = zip(names, np.exp(model.tuner.log_scales).tolist(), strict=True)
        return {
            "forecast": now.forecasts * scales,
            "uncertainty": np.sqrt(model.variances + posterior_variances(regression, now.features)) * scales,
            "volatility": scales,
            **{
                f"from_{name}": terms[part == regression.parts].sum(axis=0) for part, name in enumerate(names)
            },
            "hyperparameters": {**{f"scale_{name}": scale for name, scale in priors}, "memory": self.memory},
            "sizing": state.sizing._asdict(),
        }
