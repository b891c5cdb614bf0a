"""The poster's optimisers on a drifting, badly conditioned ridge problem, with step sizes tuned equally.

Prints a table, and draws docs/images/bilevel-regret.png. Needs Matplotlib, from the 'bench' extra.

Each optimiser tries the same step sizes on the same streams, and keeps the one with the least validation
loss. It is then measured on other streams. Regret is no guide for tuning: a huge step throws the penalties
to the bounds, where the gradients vanish.
"""

from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from driftwise.bilevel import OAGD, OBBO, SGDM, SOBBO, SOBOW, Adam, Box, LocalRegret, Ridge

FEATURES, ROWS, ROUNDS, TUNING_STREAMS, TEST_STREAMS = 8, 24, 1000, 4, 32
RATES = np.logspace(-3, 2, 11)
SCALES = np.logspace(0, -1.5, FEATURES)  # the features' covariance has condition number 1,000
PICTURE = Path(__file__).parents[1] / "docs" / "images" / "bilevel-regret.png"
FITS = {"exact inner solve": None, "10 inner steps": 10}
ENTRANTS = {kind.__name__: kind for kind in (OBBO, SOBBO, OAGD, SOBOW, Adam, SGDM)}
ENTRANTS["OBBO, moving average"] = partial(OBBO, step="moving-average")


def stream(seed, streams, copies=1):
    """Each feature is useful for half of every 500 rounds, at its own phase."""
    rng = np.random.default_rng(seed)
    phases = rng.uniform(0, 2 * np.pi, (streams, FEATURES))
    for t in range(ROUNDS):
        weights = np.maximum(np.sin(2 * np.pi * t / 500 + phases), 0) / SCALES
        x = rng.normal(size=(2, streams, ROWS, FEATURES)) * SCALES
        y = (x * weights[:, None]).sum(-1) + rng.normal(size=(2, streams, ROWS))
        yield zip(x.repeat(copies, 1), y.repeat(copies, 1), strict=True)


def run(kind, inner_steps, rates, rounds):
    """The mean squared validation error and the regret so far, by round and stream."""
    optimizer = kind(
        Ridge(intercept=False),
        paper=True,
        hyper=np.zeros((len(rates), FEATURES)),
        lr=rates,
        inner_steps=inner_steps,
        constraint=Box(-8, 6),
        regret=LocalRegret(window=10, lr=1e-3),
        history=ROUNDS,
    )
    for data in rounds:
        optimizer.step(*data)
    history = optimizer.history
    return 2 * history["outer_loss"].unstack().to_numpy() / ROWS, history["regret"].unstack().to_numpy()


def mean_and_error(values, digits):
    return f"{values.mean():,.{digits}f} ± {values.std(ddof=1) / np.sqrt(len(values)):,.{digits}f}"


def main():
    figure, panels = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
    print(
        "| inner problem | optimiser | lr | regret | validation error | less OBBO's |\n|---|---|---|---|---|---|"
    )
    for panel, (fit, inner_steps) in zip(panels, FITS.items(), strict=True):
        scores = {}
        for name, kind in ENTRANTS.items():
            tuning = stream(0, TUNING_STREAMS, len(RATES))
            errors = run(kind, inner_steps, np.tile(RATES, TUNING_STREAMS), tuning)[0]
            lr = RATES[errors.reshape(-1, len(RATES)).mean(0).argmin()]
            errors, regret = run(kind, inner_steps, np.full(TEST_STREAMS, lr), stream(1, TEST_STREAMS))
            scores[name] = errors.mean(0)
            cells = [(regret[-1], 0), (scores[name], 3), (scores[name] - scores["OBBO"], 3)]
            print(f"| {fit} | {name} | {lr:.2g} | {' | '.join(mean_and_error(*cell) for cell in cells)} |")
            panel.plot(np.arange(1, ROUNDS + 1), regret.mean(1), label=name)
        panel.set(title=fit, xlabel="round", ylabel="bilevel local regret", xlim=(0, ROUNDS), ylim=0)
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(PICTURE, dpi=100)


if __name__ == "__main__":
    main()
