"""Objectives whose optimum moves. Each is maximised over the unit cube while time runs from 0 to 1."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.stats import iqr, qmc

import driftwise as dw

STEPS = 100


@dataclass(frozen=True)
class Function:
    dimensions: int
    value: Callable  # of points, one a row, and a time
    noise: float  # the deviation of an evaluation
    peak: float | None = None  # the greatest value, if it is known and always within reach

    def evaluate(self, point, step, random):
        """What the optimiser is told, and the regret."""
        value = self.value(point[None], step / STEPS)[0]
        return value + random.normal(0, self.noise), self.maxima[step] - value

    @cached_property
    def maxima(self):
        if self.peak is not None:
            return [self.peak] * STEPS
        points, bounds, maxima = (
            qmc.Sobol(self.dimensions, seed=0).random(4096),
            [(0, 1)] * self.dimensions,
            [],
        )
        for time in np.arange(STEPS) / STEPS:
            start = points[self.value(points, time).argmax()]
            found = minimize(lambda x, t: -self.value(x[None], t)[0], start, (time,), bounds=bounds)
            points[0] = found.x
            maxima.append(-found.fun)
        return maxima


def circle(turns):
    return 0.5 + 0.3 * np.array([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)])


def squares(x):
    return (x**2).sum(axis=1)


def with_time(x, time):
    return np.column_stack([x, np.full(len(x), time)])


def styblinski_tang(x):
    z = 8 * x - 4
    return -0.5 * (z**4 - 16 * z**2 + 5 * z).sum(axis=1)


def camel(x, angle):
    a, b = ((x - 0.5) @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]).T * 3
    return -((4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + (4 * b**2 - 4) * b**2)


def shekel(x):
    centres = np.array([[4, 4, 4, 4], [1, 1, 1, 1], [8, 8, 8, 8], [6, 6, 6, 6], [3, 7, 3, 7]])
    return (1 / (((10 * x[:, None] - centres) ** 2).sum(axis=2) + np.array([0.1, 0.2, 0.2, 0.4, 0.4]))).sum(
        axis=1
    )


def moving_peaks(x, time):
    """Five cones, which jump and change height ten times."""
    random, changes = np.random.default_rng(0), int(10 * time)
    centres = random.uniform(0.2, 0.8, (5, 3)) + random.normal(0, 0.04, (10, 5, 3))[:changes].sum(axis=0)
    heights = 50 + random.normal(0, 5, (10, 5))[: changes + 1].sum(axis=0)
    return (heights - random.uniform(60, 120, 5) * np.linalg.norm(x[:, None] - centres, axis=2)).max(axis=1)


def hartmann6(x):
    rates = [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
    centres = [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
    return np.exp(-(rates * (x[:, None] - np.divide(centres, 1e4)) ** 2).sum(axis=2)) @ [1.0, 1.2, 3.0, 3.2]


def rosenbrock(x):
    z = 2.5 * x - 1
    return -(100 * squares(z[:, 1:] - z[:, :-1] ** 2) + squares(1 - z[:, :-1]))


def branin(x):
    a, b = (15 * x - [5, 0]).T
    valley = b - 5.1 * (a / (2 * np.pi)) ** 2 + 5 * a / np.pi - 6
    return -(valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10)


def eggholder(x):
    a, b = (1024 * x - [512, 465]).T
    return b * np.sin(np.sqrt(np.abs(b + a / 2))) + a * np.sin(np.sqrt(np.abs(a - b)))


def michalewicz(x):
    return (np.sin(np.pi * x) * np.sin(np.pi * x**2 * [1, 2]) ** 20).sum(axis=1)


def hartmann3(x):
    rates = [[3, 10, 30], [0.1, 10, 35]] * 2
    centres = [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    return np.exp(-(rates * (x[:, None] - np.divide(centres, 1e4)) ** 2).sum(axis=2)) @ [1.0, 1.2, 3.0, 3.2]


def dixon_price(x):
    z = 4 * x - 2
    return -((z[:, 0] - 1) ** 2 + (2 * z[:, 1:] ** 2 - z[:, :-1]) ** 2 @ np.arange(2, z.shape[1] + 1))


# These take the offset from their optimum, in widths of their usual domain.
def ackley(offset):
    z = 65.536 * offset
    ripples = np.exp(np.cos(2 * np.pi * z).mean(axis=1))
    return 20 * np.exp(-0.2 * np.sqrt((z**2).mean(axis=1))) + ripples - 20 - np.e


def griewank(offset):
    z = 1200 * offset
    return np.cos(z / np.sqrt(1 + np.arange(z.shape[1]))).prod(axis=1) - 1 - squares(z) / 4000


def levy(offset):
    z = 5 * offset
    inner = (z[:, :-1] ** 2 * (1 + 10 * np.sin(np.pi * z[:, :-1] + 1) ** 2)).sum(axis=1)
    return -(np.sin(np.pi * z[:, 0]) ** 2 + inner + z[:, -1] ** 2 * (1 + np.sin(2 * np.pi * z[:, -1]) ** 2))


def rastrigin(offset):
    z = 10.24 * offset
    return -(z**2 + 10 - 10 * np.cos(2 * np.pi * z)).sum(axis=1)


def goldstein_price(offset):
    a, b = (4 * offset - [0, 1]).T
    first = 1 + (a + b + 1) ** 2 * (19 - 14 * a + 3 * a**2 - 14 * b + 6 * a * b + 3 * b**2)
    return -first * (30 + (2 * a - 3 * b) ** 2 * (18 - 32 * a + 12 * a**2 + 48 * b - 36 * a * b + 27 * b**2))


def powell(offset):
    a, b, c, d = 9 * offset.T
    return -((a + 10 * b) ** 2 + 5 * (c - d) ** 2 + (b - 2 * c) ** 4 + 10 * (a - d) ** 4)


def zakharov(offset):
    z = 15 * offset
    weighted = z @ np.arange(1, z.shape[1] + 1) / 2
    return -(squares(z) + weighted**2 + weighted**4)


def travelling(landscape, dimensions, stops, progress):
    """An optimum that visits random places. `progress` says, by time, how far along them it is, from 0 to 1."""
    places = np.random.default_rng([dimensions, stops]).uniform(0.1, 0.9, (dimensions, stops))

    def value(x, time):
        return landscape(x - [np.interp(progress(time), np.linspace(0, 1, stops), each) for each in places])

    return noisy(dimensions, value, peak=0.0)


def noisy(dimensions, value, peak=None):
    """With noise of 3% of the interquartile range at the start."""
    return Function(dimensions, value, 0.03 * iqr(value(qmc.Sobol(dimensions, seed=0).random(1024), 0)), peak)


class Digits:
    """The bandwidth and penalty of a kernel ridge classifier of handwritten digits, retrained on each batch.

    The images' contrast swings, and ever more training labels are wrong. Regret is the accuracy lost to the
    best setting of a grid on the same batch.
    """

    dimensions = 2

    def evaluate(self, point, step, random):
        accuracy = self.accuracies(step, point[0], point[1:])[0]
        return accuracy, self.maxima[step] - accuracy

    @cached_property
    def maxima(self):
        grid = np.linspace(0, 1, 13)
        return [max(self.accuracies(step, each, grid).max() for each in grid) for step in range(STEPS)]

    @cached_property
    def digits(self):
        from sklearn.datasets import load_digits

        return load_digits(return_X_y=True)

    def accuracies(self, step, bandwidth, penalties):
        random, time, trained = np.random.default_rng(step), step / STEPS, 150
        rows = random.permutation(len(self.digits[1]))[:650]
        images, labels = self.digits[0][rows] / 16 * 10 ** np.sin(2 * np.pi * time), self.digits[1][rows]
        taught = np.where(
            random.random(trained) < 0.4 * time, random.integers(0, 10, trained), labels[:trained]
        )
        gram = np.exp(-(10 ** (7 * bandwidth - 5)) * cdist(images, images[:trained], "sqeuclidean"))
        values, vectors = np.linalg.eigh(gram[:trained])
        features, targets = gram[trained:] @ vectors, vectors.T @ np.eye(10)[taught]
        guesses = [
            (features / (values + 10 ** (7 * each - 5)) @ targets).argmax(axis=1) for each in penalties
        ]
        return (guesses == labels[trained:]).mean(axis=1)


class Covariances:
    """The half-life and shrinkage of a forecast of 36 stocks' covariance, scored by the next 50 days' likelihood.

    The change is the market's own, over 20 years. Regret is taken against the best setting of a grid.
    """

    dimensions = 2

    def evaluate(self, point, step, random):
        score = self.likelihood(step, *point)
        return score, self.maxima[step] - score

    @cached_property
    def maxima(self):
        grid = np.linspace(0, 1, 13)
        return [max(self.likelihood(step, a, b) for a in grid for b in grid) for step in range(STEPS)]

    @cached_property
    def returns(self):
        return np.log(np.asarray(dw.load("nyse-o").relatives))

    def likelihood(self, step, memory, shrinkage):
        past, coming = np.split(self.returns[50 * step + 1 :][:550], [500])
        weights = 0.5 ** (np.arange(500)[::-1] / (5 * 200**memory))
        sample = past.T * weights @ past / weights.sum()
        forecast = sample + 100 ** (shrinkage - 1) * (np.diag(sample.diagonal()) - sample)
        distances = (coming.T * np.linalg.solve(forecast, coming.T)).sum(axis=0)
        return -0.5 * (distances.mean() + np.linalg.slogdet(forecast)[1])


# The defaults were chosen on these, among others.
SEEN = {
    "circling bowl": Function(2, lambda x, t: -squares(x - circle(1.5 * t)), 0.01),
    "circling peak": Function(2, lambda x, t: np.exp(-squares(x - circle(t)) / 0.1), 0.01),
    "Styblinski–Tang 3, drifting": Function(
        3, lambda x, t: styblinski_tang(x - t * np.array([0.3, 0.1, 0.2])), 2.0
    ),
    "six-hump camel, turning": Function(2, lambda x, t: camel(x, np.pi * t), 0.1),
    "Shekel 5, swept": Function(3, lambda x, t: shekel(with_time(x, t)), 0.02),
    "moving peaks": Function(3, moving_peaks, 0.5),
    "digit classifier": Digits(),
    "Ackley 2, jumping": travelling(ackley, 2, 3, lambda t: np.floor(3 * t) / 2),
    "Branin, circling": noisy(2, lambda x, t: branin(x + 0.5 * (circle(t) - 0.5))),
    "Rastrigin 3, swinging": travelling(rastrigin, 3, 2, lambda t: np.sin(1.5 * np.pi * t) ** 2),
    "Rosenbrock 4, swept": noisy(3, lambda x, t: rosenbrock(with_time(x, t))),
    "Levy 4, zigzagging": travelling(levy, 4, 4, lambda t: t),
    "Hartmann 6, swept": noisy(5, lambda x, t: hartmann6(with_time(x, t))),
    "Griewank 6, drifting": travelling(griewank, 6, 2, lambda t: t),
}
# The optimiser first ran on these after the defaults had been fixed.
UNSEEN = {
    "Eggholder, swept": noisy(1, lambda x, t: eggholder(with_time(x, t))),
    "Goldstein–Price, circling": noisy(2, lambda x, t: goldstein_price(x - circle(t)), peak=-3.0),
    "Michalewicz 2, jumping": noisy(2, lambda x, t: michalewicz(x + np.array([0.1, -0.1]) * int(4 * t))),
    "Hartmann 3, drifting": noisy(3, lambda x, t: hartmann3(x + t * np.array([-0.4, 0.3, 0.5]))),
    "Powell 4, swinging": travelling(powell, 4, 3, lambda t: np.sin(np.pi * t) ** 2),
    "Zakharov 5, setting off": travelling(zakharov, 5, 2, lambda t: max(2 * t - 1, 0)),
    "Dixon–Price 5, swept": noisy(4, lambda x, t: dixon_price(with_time(x, t))),
    "covariance forecast": Covariances(),
}
PROBLEMS = SEEN | UNSEEN
