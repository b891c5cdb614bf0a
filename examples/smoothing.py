"""Tune a smoothing spline on a noisy curve, beside a Whittaker smoother that tries every penalty by leave-one-out.

Needs Matplotlib. Run: python examples/smoothing.py
"""

import numpy as np
import pandas as pd

from driftwise.bilevel import OBBO, SmoothingSpline

CURVE = np.sin(2 * np.pi * np.arange(1000) / 300)


def whittaker(series):
    bend = np.diff(np.eye(len(series)), 2, axis=0)
    stiffness, shapes = np.linalg.eigh(bend.T @ bend)
    kept = 1 / (1 + np.logspace(0, 8, 81)[:, None] * stiffness)
    fits, leverages = (kept * (series @ shapes)) @ shapes.T, kept @ shapes.T**2
    return fits[(((series - fits) / (1 - leverages)) ** 2).mean(1).argmin()]


def run(seed, rounds=60):
    """The root mean squared distances from the true curve, the series, and the tuned fit."""
    series = CURVE + 0.2 * np.random.default_rng(seed).normal(size=len(CURVE))
    spline = SmoothingSpline(validation="leave-one-out")
    optimizer = OBBO(spline)
    for _ in range(rounds):
        optimizer.step(series, None)
    fits = {
        "untuned": spline.predict(0.0, series, 1)[0],
        "OBBO": spline.predict(optimizer.hyper, series, 1)[0],
        "Whittaker": whittaker(series),
    }
    return {name: np.sqrt(np.mean((fit - CURVE) ** 2)) for name, fit in fits.items()}, series, fits["OBBO"]


if __name__ == "__main__":
    import matplotlib.pyplot as plt

    scores, series, fits = zip(*map(run, range(5)), strict=True)
    table = pd.DataFrame(scores).rename_axis("seed")
    print(table.round(4), table.mean().round(4).to_string(), sep="\n")
    plt.plot(series[0], ".", color="silver")
    plt.plot(np.column_stack([CURVE, fits[0]]), label=["true curve", "OBBO"])
    plt.legend()
    plt.savefig("smoothing.png")
