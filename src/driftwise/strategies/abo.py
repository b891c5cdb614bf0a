import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Bools, Floats, Ints
from driftwise.bayesopt.acquisition import best_mean, choose, propose
from driftwise.bayesopt.fitting import Prior, refit, standardise
from driftwise.bayesopt.gp import NOISE_FLOOR, SCALES, predict
from driftwise.engine.strategy import Effort, Period, Strategy
from driftwise.numerics.draws import draw
from driftwise.numerics.jit import compiled, kernel
from driftwise.numerics.lbfgs import Curvature, no_curvature
from driftwise.numerics.portable import log
from driftwise.numerics.simplex import dot, total
from driftwise.parameters import parameter
from driftwise.strategies.parts.abo_history import MIXTURE, NOTHING, append, observations, random_mixture
from driftwise.strategies.parts.seed import Seed

RESPONSES = ("net", "log", "gross", "excess")
NET, LOG, GROSS, EXCESS = range(4)

# The priors' medians. Noise and signal start with equal shares of the responses' mean square.
NOISE_SHARE, SIGNAL_SHARE, LENGTH_PERIODS, CYCLE_PERIODS = 0.5, 0.5, 20.0, 60.0
NO_NOISE = 1e-30


class AboState(NamedTuple):
    weights: Floats
    holding: Ints  # one entry: the asset that `weights` holds, or MIXTURE
    held: Ints  # the window, oldest first
    responses: Floats
    hyper: Floats
    prior: Prior
    curvature: Curvature
    unit: Floats  # one entry: the responses' root mean square
    mean: Floats
    deviation: Floats
    proposal: Floats  # the order in which assets were proposed, from 1; 0 if not
    q: int
    nu: int
    seed: int
    design: int
    mixed_design: bool
    response: int
    best_observation: bool
    iterations: int


@kernel
def _hold(state: AboState, asset: int) -> None:
    state.holding[0] = asset
    for i in range(len(state.weights)):
        state.weights[i] = 1.0 if i == asset else 0.0


@kernel
def _hold_at_random(state: AboState, period: int, asset: int) -> None:
    _hold(state, asset)
    if state.mixed_design:
        state.holding[0] = MIXTURE
        random_mixture(state.seed, period, state.weights)


@kernel
def _random_asset(seed: int, period: int, tradable: Bools) -> int:
    asset = int(draw(seed, period, 0) * len(tradable))
    for _ in range(len(tradable)):
        if not tradable[asset]:
            asset = (asset + 1) % len(tradable)
    return asset


@kernel
def _observe(state: AboState, period: Period) -> None:
    """The one number that ABO learns from: how its own portfolio did."""
    growth, holding = dot(state.weights, period.relatives), state.holding[0]
    if state.response == LOG:
        growth = log(growth)
    elif state.response != GROSS:
        growth -= 1.0 if state.response == NET else total(period.relatives) / len(period.relatives)
    halted = holding >= 0 and not period.tradable[holding]
    append(state.held, state.responses, NOTHING if halted else holding, growth)


class ABO(Strategy):
    """Adaptive Bayesian optimisation: a Gaussian process over portfolios and time picks one asset a period.

    After Nyikosa, Osborne and Roberts, "Adaptive Bayesian Optimisation for Online Portfolio Selection".
    """

    seed: int = parameter(Seed.ANY, "Seeds the first portfolios and the breaking of ties.", low=0)
    q: int = parameter(5, "Proposals a period.", low=1, high=1000)
    nu: int = parameter(
        1, "How many periods ahead the posterior is taken: the paper's ν.", low=1, high=10_000
    )
    window: int = parameter(0, "Periods remembered. 0 is 5 × (assets + 1).", low=0, high=100_000)
    response: str = parameter(
        "net", "The return that is modelled. excess is over the market.", choices=RESPONSES
    )
    incumbent: str = parameter(
        "mean", "What to improve on: the best posterior mean or observation.", choices=("mean", "observation")
    )
    design: int = parameter(5, "Random portfolios held before the model chooses.", low=1)
    first: str = parameter(
        "single", "Those portfolios: single assets or mixtures.", choices=("single", "mixed")
    )
    noise: bool = parameter(True, "Fit a noise term. The paper's kernel has none.")
    prior_width: float = parameter(1.0, "Deviation of the priors on log hyperparameters.", low=0.01, high=10)
    iterations: int = parameter(5, "The most L-BFGS steps in a period's refit.", low=0, high=1000)

    def init(self, assets: Sequence[str]) -> AboState:
        count = len(assets)
        window = self.window or 5 * (count + 1)
        noise = NOISE_SHARE if self.noise else NO_NOISE
        centre = np.array([*map(log, (noise, SIGNAL_SHARE, LENGTH_PERIODS, CYCLE_PERIODS)), *[0.0] * count])
        state = AboState(
            weights=np.zeros(count),
            holding=np.zeros(1, dtype=np.int64),
            held=np.full(window, NOTHING, dtype=np.int64),
            responses=np.zeros(window),
            hyper=centre.copy(),
            prior=Prior(centre, self.prior_width),
            curvature=no_curvature(len(centre)),
            unit=np.full(1, np.nan),
            mean=np.full(count, np.nan),
            deviation=np.full(count, np.nan),
            proposal=np.zeros(count),
            q=self.q,
            nu=self.nu,
            seed=int(self.seed),
            design=self.design,
            mixed_design=self.first == "mixed",
            response=RESPONSES.index(self.response),
            best_observation=self.incumbent == "observation",
            iterations=self.iterations,
        )
        _hold_at_random(state, 1, _random_asset(state.seed, 1, np.ones(count, dtype=np.bool_)))
        return state

    @staticmethod
    @compiled
    def step(state: AboState, period: Period) -> None:
        _observe(state, period)
        assets, now = len(state.weights), period.age + state.nu
        favoured = _random_asset(state.seed, period.age + 1, period.tradable)
        if period.age < state.design or not period.tradable[favoured]:
            _hold_at_random(state, period.age + 1, favoured)
            return

        data, vertices = observations(state.held, state.responses, period.age, assets, state.seed)
        unit = state.unit[0] = standardise(data.responses)
        fit = refit(data, state.hyper, state.prior, state.curvature, state.iterations, now)
        posterior = predict(data, fit, vertices, now)
        if state.best_observation and len(data.responses):
            incumbent = best_mean(data.responses, np.ones(len(data.responses), dtype=np.bool_))
        else:
            incumbent = best_mean(posterior.mean, period.tradable)
        # Expected improvement is convex in the weights, so its maximum over the simplex is at a vertex.
        proposals = propose(fit, vertices, posterior, period.tradable, incumbent, state.q, favoured)
        _hold(state, choose(proposals, posterior.mean))

        for i in range(assets):
            state.mean[i] = unit * posterior.mean[i]
            state.deviation[i] = unit * math.sqrt(posterior.variance[i])
            state.proposal[i] = 0.0
        for order, asset in enumerate(proposals):
            state.proposal[asset] = order + 1

    def resize(self, state: AboState, old: Sequence[str], new: Sequence[str]) -> AboState:
        """Keep the observations of the single assets that stay, in a window that suits the new number."""
        resized, position = self.init(new), {asset: index for index, asset in enumerate(new)}
        # The last two entries are where MIXTURE and NOTHING index.
        moved = np.array([position.get(asset, NOTHING) for asset in old] + [NOTHING, NOTHING])
        kept, shared = np.flatnonzero(moved >= 0), len(state.hyper) - len(old)
        periods = min(len(state.held), len(resized.held))
        resized.held[-periods:] = moved[state.held[-periods:]]
        resized.responses[-periods:] = state.responses[-periods:]
        resized.hyper[: shared + len(kept)] = np.r_[state.hyper[:shared], state.hyper[shared + kept]]
        resized.unit[:] = state.unit
        for name in ("mean", "deviation", "proposal"):
            getattr(resized, name)[: len(kept)] = getattr(state, name)[kept]
        holding = moved[state.holding[0]]
        _hold(resized, int(holding if holding >= 0 else np.nan_to_num(resized.mean).argmax()))
        return resized

    def effort(self, assets: int, periods: int) -> Effort:
        window = min(self.window or 5 * (assets + 1), periods)
        entries = (
            window * 160.0
        )  # so many periods are within reach of each other, at the prior's length scale
        if (
            self.response == "gross"
        ):  # returns near 1 look constant, so the length scale grows to fill the blocks
            entries += window**2 / assets
        if self.first == "mixed":  # the assets share one block until the mixtures have left the window
            entries += assets * (assets + window) / 7
        return Effort(56 * entries, advice="Use a shorter window, or first=single.")

    def beliefs(self, state: AboState) -> Mapping[str, Floats | Mapping[str, float]]:
        """The posterior, the proposals, and the hyperparameters in the units of the returns."""
        noise, signal, length, cycle = np.exp(state.hyper[:SCALES])
        square = state.unit[0] ** 2
        return {
            "mean": state.mean,
            "deviation": state.deviation,
            "proposal": state.proposal,
            "length_scale": 1 / (square * signal * np.exp(state.hyper[SCALES:])),
            "hyperparameters": {
                "time_length_scale": length,
                "period": cycle,
                "noise_variance": square * (noise + NOISE_FLOOR),
            },
        }
