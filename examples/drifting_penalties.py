"""Tune one ridge penalty for each feature, on a stream where the useful features change halfway.

Needs no PyTorch. Run: python examples/drifting_penalties.py
"""

import numpy as np
import pandas as pd

from driftwise.bilevel import OBBO, Box, Ridge

FEATURES, ROWS, ROUNDS = 12, 20, 1000
rng = np.random.default_rng(0)


def draw(weights):
    x = rng.normal(size=(ROWS, FEATURES))
    return x, x @ weights + rng.normal(size=ROWS)


def tuner(penalties):
    # Adagrad's steps would have died out by the time of the change. The box keeps a penalty from going so
    # far that its gradient vanishes.
    return OBBO(Ridge(), hyper=np.zeros(penalties), lr=0.1, step="moving-average", constraint=Box(-3, 6))


optimizers = {"one penalty a feature": tuner(FEATURES), "one penalty for all": tuner(1)}
penalties = {}
for useful in (slice(0, 3), slice(9, 12)):
    for _ in range(ROUNDS // 2):
        weights = np.zeros(FEATURES)
        weights[useful] = 1.0 + 0.2 * rng.normal(size=3)
        train, validation = draw(weights), draw(weights)
        for optimizer in optimizers.values():
            optimizer.step(train, validation)
    penalties[f"{useful.start} to {useful.stop - 1} useful"] = np.exp(
        optimizers["one penalty a feature"].hyper
    )

print(pd.DataFrame(penalties).rename_axis("penalty of feature").round(1), end="\n\n")
# Each round is scored before the optimiser learns from it, so these errors are out of sample.
errors = {name: 2 * optimizer.history["outer_loss"].mean() / ROWS for name, optimizer in optimizers.items()}
for name, error in errors.items():
    print(f"Mean squared error with {name}: {error:.2f} (the noise alone gives 1)")
