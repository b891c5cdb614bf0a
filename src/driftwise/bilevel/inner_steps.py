"""How one inner step is taken: its direction, and its size when the user gives none.

What these carry from step to step is a dict of named arrays. They never branch on an array, so they can be replayed.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from driftwise.bilevel.solvers import Array, dot, length, library, like, ratio
from driftwise.parameters import Options, parameter

Carried = dict[str, Array]
Reverse = Callable[[Array, Carried], Array]

_STRIDE = 0.01  # a typical step, as a share of the length of many parameters
REMEMBERED_STEPS = 200


class InnerOptimizer(ABC):
    @abstractmethod
    def direction(self, gradient: Array, carried: Carried) -> tuple[Array, Reverse]:
        """The direction to step against, after updating `carried`, and the way back from it.

        That takes the adjoints of the direction and of what is carried, updates the latter and gives the gradient's.
        """


class InnerSGD(InnerOptimizer, Options):
    """Gradient descent, as `torch.optim.SGD` takes it."""

    momentum: float = parameter(0.0, "The share of the velocity which a step keeps.", low=0, below=1)
    nesterov: bool = parameter(False, "Look ahead along the velocity.")

    def direction(self, gradient: Array, carried: Carried) -> tuple[Array, Reverse]:
        if not self.momentum:
            return gradient, lambda adjoint, _: adjoint
        kept = self.momentum * carried.get("steady", 1.0)
        velocity = carried["velocity"] = kept * carried.get("velocity", 0.0) + gradient

        def reverse(adjoint: Array, adjoints: Carried) -> Array:
            by_velocity = adjoints.get("velocity", 0.0) + (
                self.momentum * adjoint if self.nesterov else adjoint
            )
            adjoints["velocity"] = kept * by_velocity
            return by_velocity + adjoint if self.nesterov else by_velocity

        return gradient + self.momentum * velocity if self.nesterov else velocity, reverse


class InnerAdam(InnerOptimizer, Options):
    """Adam, as `torch.optim.Adam` takes it."""

    momentum: float = parameter(0.9, "The decay of the mean gradient.", low=0, below=1)
    decay: float = parameter(0.999, "The decay of the mean squared gradient.", low=0, below=1)
    epsilon: float = parameter(1e-8, "Added to the root of the mean square.", above=0)

    def direction(self, gradient: Array, carried: Carried) -> tuple[Array, Reverse]:
        count = carried["adam_steps"] = (
            carried.get("adam_steps", library(gradient).zeros_like(gradient[..., :1])) + 1
        )
        mean = carried["mean"] = self.momentum * carried.get("mean", 0.0) + (1 - self.momentum) * gradient
        square = carried["square"] = self.decay * carried.get("square", 0.0) + (1 - self.decay) * gradient**2
        root = (square / (1 - self.decay**count)) ** 0.5
        divisor = (1 - self.momentum**count) * (root + self.epsilon)
        direction = mean / divisor

        def reverse(adjoint: Array, adjoints: Carried) -> Array:
            by_root = -adjoint * direction / (root + self.epsilon)
            by_mean = adjoints.get("mean", 0.0) + adjoint / divisor
            by_square = adjoints.get("square", 0.0) + by_root * ratio(1 / (1 - self.decay**count), 2 * root)
            adjoints["mean"], adjoints["square"] = self.momentum * by_mean, self.decay * by_square
            return (1 - self.momentum) * by_mean + 2 * (1 - self.decay) * gradient * by_square

        return direction, reverse


INNER_OPTIMIZERS: dict[str, Callable[[], InnerOptimizer]] = {
    "sgd": InnerSGD,
    "momentum": lambda: InnerSGD(0.9),
    "nesterov": lambda: InnerSGD(0.9, nesterov=True),
    "adam": InnerAdam,
}


def measure_curvature(
    times: Callable[[Array], Array], params: Array, carried: Carried, rng: np.random.Generator, even: bool
) -> None:
    """Once a round: shorten the steps of stiff coordinates, and bound the rate at which all of them move.

    The Hessian times random signs has, on average, the squared lengths of the Hessian's rows as its squares.
    """
    xp, size = library(params), params.shape[-1]
    ones, before = xp.ones_like(params), carried.get("row_lengths")
    probes = 8 if before is None and size < 1000 else 1  # by chance one alone makes some rows look empty
    products = xp.stack(
        [times(signs * ones) for signs in like(params, rng.choice([-1.0, 1.0], (probes, size)))]
    )
    row_lengths = (products**2).mean(0) ** 0.5
    rows = row_lengths if before is None else xp.hypot(0.8**0.5 * before, 0.2**0.5 * row_lengths)
    # Typical of where the parameters are large, which leaves out those that a stiff penalty holds at zero.
    weights = params**2 + (length(params) == 0)
    typical = (dot(weights, rows) / weights.sum(-1))[..., None]
    if even:
        shape, typical = ones[..., :1], length(rows) / size**0.5
    else:
        # Among many parameters, one that seems flat is more often idle than in other units.
        shape = ratio(typical, rows + min(0.1, 1e-4 * size) * typical) + (typical == 0)
    if before is None:
        zero, rate = xp.zeros_like(typical), ratio(0.5, typical) + (typical == 0)
        carried |= {"rate": rate, "reach": zero, "mean_square": zero, "steps": zero, "last": 0 * ones}
    else:  # the new shape leaves the length of a step as it was
        old, new = (length(each * carried["last"]) for each in (carried["shape"], shape))
        change = xp.where(old * new > 0, ratio(new, old), 1.0)
        carried |= {"rate": carried["rate"] / change, "mean_square": carried["mean_square"] * change**2}
    carried |= {"row_lengths": rows, "shape": shape, "fastest": 1 / typical}


def present_lr(carried: Carried) -> Array:
    return carried["rate"] * carried["shape"]


def adapt_lr(params: Array, gradient: Array, carried: Carried) -> Array:
    """This step's size. It grows until the gradient swings back and forth, and is then halved.

    It also stays short beside the parameters themselves, by a long memory of the gradients. Without that a
    network would fit every minibatch by heart, and its margins would run away as its curvature vanished. The
    exception is a gradient that is long and holds its direction, as when hyper draws the minimiser away.
    """
    xp, size, last, fastest = library(params), params.shape[-1], carried["last"], carried["fastest"]
    pace = length(carried["shape"] * gradient)
    steps, square = carried["steps"] + 1, pace**2
    mean_square = carried["mean_square"] + (square - carried["mean_square"]) / steps.clip(1, REMEMBERED_STEPS)
    # Parameters that start at zero have no length yet, so ten Newton steps stand for it.
    reach = xp.maximum(carried["reach"], length(params))
    reach = xp.where(reach > 0, reach, xp.where(fastest < np.inf, 10 * fastest * pace, 1.0))
    limit = xp.where(
        mean_square > 0, max(_STRIDE, min(4 / size, 0.25)) * reach / mean_square**0.5, carried["rate"]
    )
    cosine = dot(gradient, last)[..., None] / (length(gradient) * length(last))
    steady, behind = ~(cosine < -0.5), (cosine > 0.9) & (square > mean_square)
    rate = xp.where(steady, 1.2 * carried["rate"], 0.5 * carried["rate"])
    slowest = xp.minimum(
        0.1 * fastest / size**0.5, 0.01 * limit
    )  # or noise and kinks would stop it altogether
    rate = xp.minimum(xp.maximum(rate, slowest), xp.where(behind, fastest, xp.minimum(fastest, limit)))
    carried |= {"rate": rate, "reach": reach, "mean_square": mean_square, "steps": steps, "last": gradient}
    carried["steady"] = steady * xp.ones_like(rate)
    return present_lr(carried)
