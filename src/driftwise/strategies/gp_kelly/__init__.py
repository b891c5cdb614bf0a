from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.strategy import Effort, Period, Strategy
from driftwise.errors import unknown_choice
from driftwise.numerics.jit import compiled
from driftwise.numerics.simplex import uniform
from driftwise.parameters import parameter
from driftwise.strategies.gp_kelly.bet import Cushion, choose_weights, empty_cushion, follow_lead, spare_share
from driftwise.strategies.gp_kelly.features import (
    PART_OF,
    PARTS,
    empty_factors,
    empty_paths,
    empty_slopes,
    empty_snapshot,
)
from driftwise.strategies.gp_kelly.forecaster import (
    DEPTH,
    ReturnForecaster,
    TrackRecord,
    calibration,
    empty_plan,
    forecast,
    learn,
    t_statistic,
    trust,
)
from driftwise.strategies.gp_kelly.regression import MEMORY_RANGE, SCALE_RANGE, empty_posterior, new_tuner


def _read_parts(value: Any) -> tuple[str, ...]:
    given = value if isinstance(value, list | tuple | set) else str(value or "").split("+")
    names = {str(name).strip().lower().replace("-", "_") for name in given} - {""}
    if unknown := names - PARTS.keys():
        raise unknown_choice("part of gp-kelly", min(unknown), PARTS)
    return tuple(name for name in PARTS if name in names)


class GpKellyState(NamedTuple):
    weights: Floats
    model: ReturnForecaster
    cushion: Cushion
    kelly: float
    cap: float


class GPKelly(Strategy):
    """Forecast every asset with a Gaussian process, and bet for growth when a proven edge beats the fees.

    OBBO tunes the prior scales and the memory as it runs. Until the forecasts have worked on periods that the
    model had not seen, it stays near equal weights.
    """

    name = "gp-kelly"
    from_holdings = True

    kelly: float = parameter(1.0, "The fraction of the growth-optimal bet to take.", low=0, high=1)
    cap: float = parameter(
        1.0, "The most to hold in one asset, or the equal weight if more.", above=0, high=1
    )
    hurdle: float = parameter(3.5, "The t-statistic that forecasts need before any bet. 0 for none.", low=0)
    floor: float = parameter(
        0.75, "The share of equal weights' wealth to protect. 0 for none.", low=0, below=1
    )
    horizon: float = parameter(
        20.0, "The most periods over which a position repays its fees.", low=1, high=1000
    )
    lr: float = parameter(0.01, "OBBO's step size. 0 keeps scale and memory as given.", low=0, high=1)
    scale: float = parameter(
        0.02, "The first prior scale of each coefficient.", low=SCALE_RANGE[0], high=SCALE_RANGE[1]
    )
    memory: float = parameter(
        1500.0, "The first memory of the regression, in periods.", low=MEMORY_RANGE[0], high=MEMORY_RANGE[1]
    )
    factors: int = parameter(6, "Common factors to track, for lead and lag.", low=0, high=100)
    without: Any = parameter(
        (), f"Parts to leave out, joined by +: {', '.join(PARTS)}.", read=_read_parts, write="+".join
    )

    def init(self, assets: Sequence[str]) -> GpKellyState:
        size = len(assets)
        model = ReturnForecaster(
            paths=empty_paths(size),
            factors=empty_factors(size, self.factors),
            slopes=empty_slopes(size, self.factors),
            posterior=empty_posterior(),
            tuner=new_tuner(self.scale, self.memory, self.lr),
            plan=empty_plan(size, self.horizon),
            evidence=TrackRecord(np.zeros(2), np.zeros(2), self.hurdle),
            now=empty_snapshot(size, self.factors),
            waiting=empty_snapshot(size, self.factors, DEPTH),
            variances=np.zeros(size),
            used=np.array([float(name not in self.without) for name in PARTS])[PART_OF],
        )
        return GpKellyState(uniform(size), model, empty_cushion(size, self.floor), self.kelly, self.cap)

    @staticmethod
    @compiled
    def step(state: GpKellyState, period: Period) -> None:
        follow_lead(state.cushion, period, state.weights)
        learn(state.model, period)
        forecast(state.model, period)
        choose_weights(state.model, period, state.kelly, spare_share(state.cushion), state.cap, state.weights)

    def effort(self, assets: int, periods: int) -> Effort:
        return Effort(4000 * assets)

    def beliefs(self, state: GpKellyState) -> Mapping[str, Floats | Mapping[str, float]]:
        model = state.model
        scales = np.where(model.now.scales > 0, model.now.scales, np.nan)
        terms = model.posterior.coefficients[:, None] * model.now.features * scales
        names = [*(f"scale_{name}" for name in PARTS), "memory"]
        return {
            "forecast": model.now.forecasts * scales,
            "uncertainty": np.sqrt(model.variances) * scales,
            "volatility": scales,
            **{f"from_{name}": terms[part == PART_OF].sum(axis=0) for part, name in enumerate(PARTS)},
            "hyperparameters": dict(zip(names, np.exp(model.tuner.hyper).tolist(), strict=True)),
            "sizing": {
                "t_statistic": t_statistic(model.evidence),
                "trust": trust(model.evidence),
                "calibration": calibration(model.evidence),
                "spare": spare_share(state.cushion),
                "horizon": 1.0 / (1.0 - model.plan.persistence[0]),
            },
        }
