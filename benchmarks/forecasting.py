"""Fitting smoothing splines beside SciPy, on the same windows with the same penalty, and then tuning them online."""

from dataclasses import replace
from statistics import median
from time import perf_counter

import numpy as np
from scipy.interpolate import make_smoothing_spline

import driftwise as dw
from driftwise.forecasting.options import Design
from driftwise.forecasting.spline import make_spline
from driftwise.forecasting.study.rolling import roll

EVENTS, DESIGN = 440, Design()


def seconds(work, repeats=5):
    work()
    times = []
    for _ in range(repeats):
        started = perf_counter()
        work()
        times.append(perf_counter() - started)
    return median(times)


def histories(events, design):
    walks = np.random.default_rng(0).standard_t(4, (events, design.history)).cumsum(1)
    return (walks - walks.mean(1, keepdims=True)) / walks.std(1, keepdims=True)


def ours(events, design=DESIGN, optimizer="obbo"):
    history = histories(events, design)
    return seconds(lambda: roll(optimizer, 0.3, history, design))


def beside_scipy():
    windows, bars = histories(EVENTS, DESIGN)[:, : DESIGN.train], np.arange(DESIGN.train, dtype=float)
    spline = make_spline("curvature")

    def fit():
        return spline.predict([np.log(50)], windows, 1)[0]

    def peer_fit():
        return make_smoothing_spline(bars, windows, lam=100, axis=1)(bars)

    assert (np.abs(fit() - peer_fit()).max(axis=1) < 0.05 * windows.std(axis=1)).all()
    time, peer = seconds(fit, repeats=51), seconds(peer_fit, repeats=51)
    print(f"| {EVENTS} windows of {DESIGN.train} bars, as one batch | ms | SciPy, ms | times faster |")
    print(f"|---|--:|--:|--:|\n| a fit | {time * 1e3:.2f} | {peer * 1e3:.2f} | {peer / time:,.1f} |")


def main():
    beside_scipy()
    print(f"\n| tuning over {DESIGN.rounds} windows | events | window | seconds |\n|---|--:|--:|--:|")
    cases = [(optimizer, EVENTS, DESIGN.train) for optimizer in DESIGN.optimizers.split(",")]
    for optimizer, events, window in [*cases, ("obbo", EVENTS, 960), ("obbo", 7040, DESIGN.train)]:
        time = ours(events, replace(DESIGN, train=window), optimizer)
        print(f"| {optimizer} | {events:,} | {window} | {time:.3f} |")

    prices = np.exp(0.01 * np.random.default_rng(1).standard_t(4, (1500, 500)).cumsum(0) + 4)
    forecaster, market = dw.Forecaster(prices[:, 0]), dw.load(prices)
    jobs = {
        "forecast, one asset": lambda: dw.forecast(prices[:, 0]),
        "update with one bar": lambda: forecaster.update(prices[-1, 0]),
        "forecast, 500 assets": lambda: dw.forecast(market),
        "find events, 500 assets": lambda: dw.find_events(market),
        "whole study, 500 assets": lambda: dw.study(market),
    }
    print("\n| 1,500 bars | seconds |\n|---|--:|")
    for name, job in jobs.items():
        print(f"| {name} | {seconds(job, repeats=3):.4f} |")


if __name__ == "__main__":
    main()
