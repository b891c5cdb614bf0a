"""Predict a stream whose few useful coefficients drift, ten rows at a time, beside river's linear regression.

Needs the 'sklearn' extra, river and Matplotlib. Run: python examples/drifting_regression.py
"""

import numpy as np
import pandas as pd
from river import linear_model, preprocessing

from driftwise.bilevel import OBBO, Ridge
from driftwise.bilevel.estimators import SelfTuningRidge

FEATURES, USEFUL = 20, 4


def run(seed, rows=4000):
    """Each row's squared error, of which noise accounts for 1. No model has seen the row that it predicts."""
    rng = np.random.default_rng(seed)
    waves = np.sin(2 * np.pi * (np.arange(rows)[:, None] / 4000 + rng.uniform(size=USEFUL)))
    x = rng.normal(size=(rows, FEATURES))
    y = (waves * x[:, :USEFUL]).sum(1) + rng.normal(size=rows)
    windows = {size: OBBO(Ridge(), hyper=np.zeros(FEATURES)) for size in (100, 10)}
    corrector, last_fit = OBBO(Ridge(intercept=False)), np.zeros(FEATURES)
    ridge = SelfTuningRidge().partial_fit(x[:100], y[:100])
    river = preprocessing.StandardScaler() | linear_model.LinearRegression()
    found = []
    for start in range(100, rows, 10):
        new, predicted = slice(start, start + 10), {}
        for size, optimizer in windows.items():
            train = x[start - size : start], y[start - size : start]
            predicted[f"OBBO, window of {size}"] = Ridge().predict(optimizer.hyper, train, x[new])
            optimizer.step(train, (x[new], y[new]))
        # Ten rows alone are too few, even for penalties that know the size of each true coefficient.
        train, known = (x[start - 10 : start], y[start - 10 : start]), np.full(FEATURES, 20.0)
        known[:USEFUL] = -np.log(2 * waves[start] ** 2)
        predicted["best penalties, window of 10"] = Ridge().predict(known, train, x[new])
        # So let them correct the last fit, as river does. The penalty is then on the change.
        corrector.step(
            *((features, targets - features @ last_fit) for features, targets in (train, (x[new], y[new])))
        )
        last_fit = last_fit + corrector.params  # fitted on `train`, before the new rows moved the penalty
        predicted["OBBO, 10 rows and the last fit"] = x[new] @ last_fit
        predicted["SelfTuningRidge"] = ridge.predict(x[new])
        ridge.partial_fit(x[new], y[new])
        found.append(pd.DataFrame(predicted, index=range(start, start + 10)))
    by_river = []
    for row, target in zip(x, y, strict=True):  # river learns after every row, which favours it
        by_river.append(river.predict_one(features := dict(enumerate(row))))
        river.learn_one(features, target)
    return pd.concat(found).assign(river=by_river[100:]).sub(y[100:], axis=0) ** 2


if __name__ == "__main__":
    import matplotlib.pyplot as plt

    errors = [run(seed) for seed in range(5)]
    table = pd.DataFrame([each.mean() for each in errors]).rename_axis("seed")
    print(table.round(3), table.mean().round(3).to_string(), sep="\n")
    (sum(errors) / len(errors)).rolling(200).mean().plot(xlabel="row", ylabel="squared error")
    plt.savefig("drifting_regression.png")
