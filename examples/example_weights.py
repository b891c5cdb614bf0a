"""Learn a weight for each training digit when half of them are mislabelled, from a small clean validation set.

Needs the 'torch' and 'sklearn' extras, and Matplotlib. Run: python examples/example_weights.py
"""

import pandas as pd
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import cross_entropy

from driftwise.bilevel import OBBO

ROWS, WRONG = 800, 400


def error(model, logits, data):
    return cross_entropy(model(data[0]), data[1])


def weighted_error(model, logits, data):
    errors = cross_entropy(model(data[0]), data[1], reduction="none")
    return (logits.sigmoid() * errors).mean() + 1e-4 * model.weight.square().sum()


def run(seed, rounds=50):
    """The test accuracies, and the learned weights."""
    torch.manual_seed(seed)
    x, y = map(torch.tensor, load_digits(return_X_y=True))
    parts = torch.randperm(len(y)).tensor_split([ROWS, ROWS + 300])
    train, validation, test = ((x[rows].float() / 16, y[rows]) for rows in parts)
    train[1][:WRONG] = (train[1][:WRONG] + torch.randint(1, 10, (WRONG,))) % 10

    def fit(logits, **options):
        optimizer = OBBO(weighted_error, error, params=nn.Linear(64, 10), hyper=logits, **options)
        for _ in range(rounds):
            optimizer.step(train, validation)
        return (
            optimizer.params(test[0]).argmax(1) == test[1]
        ).float().mean().item(), optimizer.hyper.sigmoid()

    # Weights start low: an example that is trusted at first is learned by heart, and then no longer looks wrong.
    start = torch.full((ROWS,), -3.0)
    tuned, weights = fit(start)
    clean_only = torch.where(torch.arange(ROWS) < WRONG, -30.0, 30.0)
    scores = {
        "untuned": fit(start, lr=0)[0],
        "OBBO": tuned,
        "clean only": fit(clean_only, lr=0)[0],
    }
    return scores, weights


if __name__ == "__main__":
    import matplotlib.pyplot as plt

    scores, weights = zip(*map(run, range(5)), strict=True)
    table = pd.DataFrame(scores).rename_axis("seed")
    print(table.round(3), table.mean().round(3).to_string(), sep="\n")
    plt.hist([weights[0][:WRONG], weights[0][WRONG:]], bins=20, label=["mislabelled", "clean"])
    plt.gca().set(xlabel="learned weight", ylabel="training examples")
    plt.legend()
    plt.savefig("example_weights.png")
