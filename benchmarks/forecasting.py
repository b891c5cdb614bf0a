"""Tuning a spline's penalty online for 440 events, beside SciPy choosing it afresh in each window.

SciPy would take minutes on all 52,800 windows, so it is timed on a sample of them, and scaled up. The two choose
their penalties by different rules. The check is that, given the same penalty, they fit the same curve.
"""

from dataclasses import replace
from time import perf_counter

import numpy as np
from scipy.interpolate import make_smoothing_spline

import driftwise as dw
from driftwise.forecasting.options import Design
from driftwise.forecasting.tuning import make_spline, roll

EVENTS, SAMPLED_WINDOWS, DESIGN = 440, 600, Design()


def seconds(work, repeats=5):
    times = []
    for _ in range(repeats):
        started = perf_counter()
        work()
        times.append(perf_counter() - started)
    return min(times)


def histories(events, design):
    walks = np.random.default_rng(0).standard_t(4, (events, design.history)).cumsum(1)
    return (walks - walks.mean(1, keepdims=True)) / walks.std(1, keepdims=True)


def ours(events, design=DESIGN, optimizer="obbo"):
    history = histories(events, design)
    return seconds(lambda: roll(optimizer, 0.3, history, design))


def scipy():
    history, bars = histories(EVENTS, DESIGN), np.arange(DESIGN.train, dtype=float)
    windows = [history[at % EVENTS, at % DESIGN.rounds :][: DESIGN.train] for at in range(SAMPLED_WINDOWS)]
    for window in windows[:20]:
        fitted = make_spline("curvature").predict([np.log(50)], window, 1)[0]
        assert np.abs(fitted - make_smoothing_spline(bars, window, lam=100)(bars)).max() < 0.02 * window.std()
    sample = seconds(lambda: [make_smoothing_spline(bars, window) for window in windows], repeats=2)
    return sample / SAMPLED_WINDOWS * EVENTS * DESIGN.rounds


def main():
    peer = scipy()
    print(
        f"| {EVENTS} events, {DESIGN.rounds} windows of {DESIGN.train} bars each | seconds | times faster |"
    )
    print(f"|---|--:|--:|\n| SciPy, scaled from {SAMPLED_WINDOWS} windows | {peer:.0f} | 1 |")
    for optimizer in DESIGN.optimizers.split(","):
        time = ours(EVENTS, optimizer=optimizer)
        print(f"| {optimizer} | {time:.3f} | {peer / time:,.0f} |")

    print("\n| OBBO: events | window | seconds | ns a bar of a window |\n|--:|--:|--:|--:|")
    for events, window in [(440, 60), (440, 240), (440, 960), (1760, 60), (7040, 60)]:
        time = ours(events, replace(DESIGN, train=window))
        print(
            f"| {events:,} | {window} | {time:.3f} | {1e9 * time / (events * DESIGN.rounds * window):.1f} |"
        )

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
        print(f"| {name} | {seconds(job, repeats=2):.4f} |")


if __name__ == "__main__":
    main()
