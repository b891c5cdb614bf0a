"""The general optimiser beside a static one on moving test functions, and `tuned` beside fixed settings."""

import numpy as np

import driftwise as dw
from driftwise.bayesopt import Box, Optimizer, Simplex

STEPS, SEEDS = 200, range(10)


def circle(time, period):
    return 0.5 + 0.3 * np.array([np.cos(2 * np.pi * time / period), np.sin(2 * np.pi * time / period)])


def rotation(time):
    return np.cos(2 * np.pi * (time / 50 + np.arange(4) / 4))


def hartmann_slice(x, time):
    """Hartmann's three-dimensional function, with time sweeping its last coordinate."""
    rates = np.array([[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]])
    centres = np.array([[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]) / 1e4
    points = np.column_stack([np.atleast_2d(x), np.full(len(np.atleast_2d(x)), time / STEPS)])
    return np.exp(-(rates * (points[:, None] - centres) ** 2).sum(axis=2)) @ [1.0, 1.2, 3.0, 3.2]


SQUARE = Box([0, 0], [1, 1])
GRID = np.stack(np.meshgrid(*[np.linspace(0, 1, 61)] * 2), axis=-1).reshape(-1, 2)

# Each has a domain, a space kernel, the objective, and its maximum at each time.
PROBLEMS = {
    "circling bowl": (SQUARE, "matern", lambda x, t: -np.sum((x - circle(t, 100)) ** 2), lambda t: 0.0),
    "circling peak": (
        SQUARE,
        "matern",
        lambda x, t: np.exp(-np.sum((x - circle(t, 150)) ** 2) / 0.1),
        lambda t: 1.0,
    ),
    "drifting bowl, 4 dimensions": (
        Box([0] * 4, [1] * 4),
        "matern",
        lambda x, t: -np.sum((x - 0.5 - (t / STEPS - 0.5) * np.array([0.8, -0.8, 0.6, -0.4])) ** 2),
        lambda t: 0.0,
    ),
    "Hartmann 3, swept": (
        SQUARE,
        "matern",
        lambda x, t: hartmann_slice(x, t)[0],
        lambda t: hartmann_slice(GRID, t).max(),
    ),
    "rotating linear, simplex": (
        Simplex(4),
        "linear",
        lambda x, t: x @ rotation(t),
        lambda t: rotation(t).max(),
    ),
}


def regret(problem, seed, **settings):
    domain, space_kernel, objective, maximum = problem
    optimizer = Optimizer(domain, space_kernel=space_kernel, seed=seed, **settings)
    noise, total = np.random.default_rng(seed), 0.0
    for time in range(STEPS):
        point = optimizer.ask()
        value = objective(point, time)
        optimizer.tell(point, value + noise.normal(0, 0.01))
        total += maximum(time) - value
    return total / STEPS


def print_regrets():
    print("| function | gabor | spectral-mixture | static | gabor over static |\n|---|---|---|---|---|")
    for name, problem in PROBLEMS.items():
        gabor, mixture, static = (
            np.mean([regret(problem, seed, time_kernel=kernel) for seed in SEEDS])
            for kernel in ("gabor", "spectral-mixture", "static")
        )
        print(f"| {name} | {gabor:.3f} | {mixture:.3f} | {static:.3f} | {gabor / static:.2f} |", flush=True)


def print_tuned():
    space = {"window": (2, 30), "epsilon": (1, 100)}
    grid = [dw.OLMAR(window=w, epsilon=e) for w in range(2, 31) for e in (1, 1.01, 1.1, 2, 5, 10, 30, 100)]
    print(
        "\n| dataset | fee | `olmar` | `tuned`, median of 5 seeds | best setting (hindsight) |\n|---|---|---|---|---|"
    )
    for name in ("djia", "msci", "sp500", "tse", "nyse-o", "nyse-n"):
        market = dw.load(name)
        for fee in (0, 0.001):
            fixed = dw.backtest("olmar", market, fee=fee).wealth
            tuned = np.median(
                [dw.backtest(dw.Tuned("olmar", space, seed=s), market, fee=fee).wealth for s in range(5)]
            )
            best = max(dw.backtest(setting, market, fee=fee).wealth for setting in grid)
            print(f"| {name} | {fee} | {fixed:.3g} | {tuned:.3g} | {best:.3g} |", flush=True)


if __name__ == "__main__":
    print_regrets()
    print_tuned()
