from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from driftwise.arrays import Floats
from driftwise.covariance.model import BYTES_AN_ASSET, start_risk, update_risk
from driftwise.engine.states import State, carry_over
from driftwise.engine.strategy import Effort, Period, Strategy
from driftwise.errors import unknown_choice
from driftwise.markets.market import BAR_FIELDS
from driftwise.numerics.simplex import uniform
from driftwise.parameters import parameter
from driftwise.strategies.gp_kelly.bet import (
    BetSize,
    choose,
    empty_cushion,
    empty_problem,
    follow_lead,
    life_under_costs,
    spare_share,
)
from driftwise.strategies.gp_kelly.features import (
    PARTS,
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
from driftwise.strategies.parts.allocation import GROUPS, WEIGHT

OPTIONAL = (*PARTS, "signals")
HEAD_START = 4.0  # how much wider the first prior is where an edge is likeliest: on reversal, and on signals
YEARS_BETWEEN = {"weekly": 1 / 52, "monthly": 1 / 12, "quarterly": 1 / 4, "yearly": 1.0}


def _read_parts(value: Any) -> tuple[str, ...]:
    given = value if isinstance(value, list | tuple | set) else str(value or "").split("+")
    names = {str(name).strip().lower().replace("-", "_") for name in given} - {""}
    if unknown := names - set(OPTIONAL):
        raise unknown_choice("part of gp-kelly", min(unknown), OPTIONAL)
    return tuple(name for name in OPTIONAL if name in names)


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
        0.007, "The first prior scale of each coefficient.", low=SCALE_RANGE[0], high=SCALE_RANGE[1]
    )
    memory: float = parameter(2500.0, "The memory of the regression, in periods.", low=200, high=20_000)
    factors: int = parameter(6, "Common factors to track, for lead and lag.", low=0, high=100)
    without: Any = parameter(
        (), f"Parts to leave out, joined by +: {', '.join(OPTIONAL)}.", read=_read_parts, write="+".join
    )

    def init(self, assets: Sequence[str]) -> State:
        return self._start(len(assets), (), 0)

    def reads(self, fields: Sequence[str]) -> Sequence[str]:
        return [name for name in fields if name == "volume" or name not in BAR_FIELDS]

    def begin(self, state: State, period: Period) -> State:
        signals = () if "signals" in self.without else sorted(period.fields.keys() - set(BAR_FIELDS))
        return self._start(len(state.weights), tuple(signals), len(period.bounds.group_ranges) - 1)

    def resize(self, state: State, old: Sequence[str], new: Sequence[str]) -> State:
        fresh = self._start(len(new), state.signals, len(state.problem.ranges) - GROUPS)
        resized: State = carry_over(state, fresh, old, new)
        resized.problem = fresh.problem
        return resized

    def _start(self, assets: int, signals: tuple[str, ...], groups: int) -> State:
        parts, names = parts_of_rows(len(signals)), [*PARTS, *["signals"] * len(signals)]
        scales = self.scale * np.where(np.isin(names, ["reversal", "signals"]), HEAD_START, 1.0)
        model = ReturnForecaster(
            slopes=empty_slopes(assets, self.factors),
            regression=empty_regression(parts, self.memory),
            tuner=new_tuner(scales, self.lr),
            holding=HoldingValue(np.zeros((len(parts), assets)), np.zeros(len(parts)), np.zeros(assets)),
            record=TrackRecord(*(np.zeros(1) for _ in TrackRecord._fields)),
            waiting=empty_table(assets, len(parts), self.factors, DEPTH),
            variances=np.zeros(assets),
            used=np.array([name not in self.without for name in names])[parts],
        )
        return State(
            weights=uniform(assets),
            signals=signals,
            fields=np.zeros((1 + len(signals), assets)),
            paths=empty_paths(assets),
            averages=empty_averages(assets, len(signals)),
            axes=empty_factors(assets, self.factors),
            now=empty_table(assets, len(parts), self.factors),
            model=model,
            risk=start_risk(assets),
            cushion=empty_cushion(assets),
            problem=empty_problem(assets, groups),
            last_day=np.ones(assets),  # the last close over its open
            opportunity=np.zeros(1),
            life=1.0,
            years=0.0,
        )

    def step(self, state: State, period: Period) -> None:
        # A compiled step would compile the risk model and the solver twice more, into itself and into the loop.
        call, now, relatives, tradable = (
            period.feed.shortcuts.call,
            state.now,
            period.relatives,
            period.tradable,
        )
        for row, name in enumerate(("volume", *state.signals)):
            state.fields[row] = period.fields.get(name, np.nan)
        call(describe, state, state.paths, relatives, tradable, period.age, now)
        call(describe_fields, state, state.averages, state.fields[0], state.fields[1:], now)
        call(decompose, state, state.axes, period.age, now)

        since_fill, earned, delay = relatives, relatives, period.lag
        if period.feed.terms.at_open:  # an order earns from open to open, which is known one close later
            since_fill = np.where(tradable, relatives / period.feed.bar.to_open, relatives)
            earned, delay = state.last_day * relatives / since_fill, delay + 1
            state.last_day = since_fill
        call(forecast, state, state.model, now, earned, tradable, period.age, delay, 1.0 - 1.0 / state.life)
        call(update_risk, state, state.risk, np.where(tradable, relatives - 1.0, np.nan))
        positions, clock = (
            (period.holdings, state.weights),
            (period.age, period.lag, float(period.feed.bar.years)),
        )
        call(follow_lead, state, state.cushion, period.costs, *positions, relatives, since_fill, *clock)
        self._bet(state, period)

    def _bet(self, state: State, period: Period) -> None:
        call, costs, rule = period.feed.shortcuts.call, period.costs, period.feed.rules.rebalance
        model, problem, scales, risk = state.model, state.problem, state.now.scales, state.risk.covariance
        state.years += float(period.feed.bar.years)
        years, share = state.years / period.age, calibration(model.record)
        life = call(
            life_under_costs, state, state.opportunity, state.now.forecasts, scales, share, costs, period.age
        )
        state.life = max(
            min(life, self.horizon), float(rule) if isinstance(rule, int) else YEARS_BETWEEN[rule] / years
        )
        spare = spare_share(state.cushion, self.floor)
        stake = self.kelly * spare * trust(model.record, self.hurdle)
        size = BetSize(stake, share, state.life, state.life * years, spare, self.cap)

        forecasts = risk.loadings, risk.specific, scales, model.holding.values
        call(choose, state, problem, *forecasts, period.bounds, costs, period.holdings, size)
        state.weights = problem.terms[WEIGHT]

    def effort(self, assets: int, periods: int) -> Effort:
        return Effort((5000 + BYTES_AN_ASSET) * assets)

    def beliefs(self, state: State) -> Mapping[str, Floats | Mapping[str, float]]:
        model, now, regression = state.model, state.now, state.model.regression
        scales = np.where(now.scales > 0, now.scales, np.nan)
        terms = regression.coefficients[:, None] * now.features * scales
        names = [*PARTS, *(f"signal_{name}" for name in state.signals)]
        priors = zip(names, np.exp(model.tuner.log_scales).tolist(), strict=True)
        return {
            "forecast": now.forecasts * scales,
            "uncertainty": np.sqrt(model.variances + posterior_variances(regression, now.features)) * scales,
            "volatility": scales,
            **{
                f"from_{name}": terms[part == regression.parts].sum(axis=0) for part, name in enumerate(names)
            },
            "hyperparameters": {**{f"scale_{name}": scale for name, scale in priors}, "memory": self.memory},
            "sizing": {
                "t_statistic": t_statistic(model.record),
                "trust": trust(model.record, self.hurdle),
                "calibration": calibration(model.record),
                "spare": spare_share(state.cushion, self.floor),
                "horizon": state.life,
            },
        }
