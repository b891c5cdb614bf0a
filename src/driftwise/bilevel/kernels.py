"""OBBO's memory and Bregman step on plain arrays. The optimisers call these, and so can compiled code."""

import math

import numpy as np

from driftwise.arrays import Floats
from driftwise.numerics.jit import compiled

# Only keeps 0/0 away. The customary 1e-8 would make the step depend on the units of the loss.
EPSILON = 1e-30


@compiled
def window_weight(age: int, window: int, decay: float) -> float:
    """The weight of the round that is `age` rounds old. A full window's weights sum to 1."""
    if decay == 1.0:
        return 1.0 / window
    return decay**age * (1.0 - decay) / (1.0 - decay**window)  # by products, since systems differ in pow


@compiled
def window_mean(stored: Floats, rounds: int, estimate: Floats, decay: float) -> Floats:
    """Put `estimate` in the ring `stored`, which has had `rounds` before it, and return the ring's mean."""
    window, size = stored.shape
    for i in range(size):
        stored[rounds % window, i] = estimate[i]
    mean = np.zeros(size)
    for age in range(min(window, rounds + 1)):
        weight = window_weight(age, window, decay)
        slot = (rounds - age) % window
        for i in range(size):
            mean[i] += weight * stored[slot, i]
    return mean


@compiled
def clip_norms(gradients: Floats, size: int, limit: float) -> None:
    """Shorten in place each run of `size` entries, one problem's gradient, to a length of at most `limit`."""
    for start in range(0, len(gradients), size):
        norm = 0.0
        for i in range(start, start + size):
            norm = math.hypot(norm, gradients[i])
        if norm > limit:
            for i in range(start, start + size):
                gradients[i] *= limit / norm


@compiled
def adaptive_metric(squares: Floats, rounds: int, gradient: Floats, decay: float, epsilon: float) -> Floats:
    """Add the gradient's squares to `squares`, and return the diagonal H of the Bregman function ½λᵀHλ.

    A `decay` of 1 gives Adagrad's sum. Below 1 it gives a moving average, corrected for its start at zero.
    """
    scale = 1.0 if decay == 1.0 else window_weight(0, rounds + 1, decay)
    metric = np.zeros(len(squares))
    for i in range(len(squares)):
        squares[i] = decay * squares[i] + gradient[i] * gradient[i]
        metric[i] = math.sqrt(scale * squares[i]) + epsilon
    return metric


@compiled
def obbo_update(
    hyper: Floats,
    estimate: Floats,
    stored: Floats,
    squares: Floats,
    rounds: int,
    lr: float,
    decay: float,
    clip: float,
    lower: Floats,
    upper: Floats,
) -> None:
    """One round of OBBO on a hypergradient that the caller computed. Updates the state in place.

    Parameters
    ----------
    hyper, estimate : ndarray of shape (d,)
        The hyperparameters, and this round's finite hypergradient.
    stored, squares : ndarray of shapes (window, d) and (d,)
        State, zeros at the start.
    rounds : int
        The number of earlier calls.
    lr, decay, clip : float
        The step size; 1 for Adagrad or less for a moving average; the longest mean gradient, or inf.
    lower, upper : ndarray of shape (d,)
        The box.
    """
    gradient = window_mean(stored, rounds, estimate, 1.0)
    clip_norms(gradient, len(gradient), clip)
    metric = adaptive_metric(squares, rounds, gradient, decay, EPSILON)
    for i in range(len(hyper)):
        hyper[i] = min(max(hyper[i] - lr * gradient[i] / metric[i], lower[i]), upper[i])
