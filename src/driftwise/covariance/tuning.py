"""A model's settings, and OBBO's step on them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from driftwise.arrays import Floats, Ints
from driftwise.bilevel.kernels import obbo_update
from driftwise.numerics.jit import kernel

LEARNING_RATE = 0.003
WINDOW = 1
DECAY = 0.999
CLIP = 10.0  # of the gradient of the loss per asset, so that one bad price does not freeze the step size
REACH = 3.0  # how far a setting may move from where it starts


class Tuner(NamedTuple):
    values: Floats
    gradient: Floats  # of the latest period's loss
    lower: Floats
    upper: Floats
    stored: Floats
    squares: Floats
    rounds: Ints  # one entry
    lr: float


def start_tuner(start: ArrayLike, lr: float) -> Tuner:
    values = np.array(start, dtype=np.float64)
    size = len(values)
    memory = np.zeros((WINDOW, size)), np.zeros(size), np.zeros(1, dtype=np.int64)
    return Tuner(values, np.zeros(size), values - REACH, values + REACH, *memory, float(lr))


@kernel
def tune(tuner: Tuner) -> None:
    """Take a step against `gradient`, and clear that for the next period."""
    values, gradient, lower, upper, stored, squares, rounds, lr = tuner
    obbo_update(values, gradient, stored, squares, rounds[0], lr, DECAY, CLIP, lower, upper)
    rounds[0] += 1
    for k in range(len(gradient)):
        gradient[k] = 0.0


def rates(*half_lives: float) -> Floats:
    """The weight of the newest value in moving averages with these half-lives. Rounded, to be the same everywhere."""
    return np.round(1.0 - 0.5 ** (1.0 / np.array(half_lives, dtype=np.float64)), 13)
