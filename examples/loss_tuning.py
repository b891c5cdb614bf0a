"""Tune an offset for each class's logit, so that a network trained on imbalanced digits does well on all of them.

Needs the 'torch' and 'sklearn' extras, and Matplotlib. Run: python examples/loss_tuning.py
"""

from copy import deepcopy

import pandas as pd
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import cross_entropy

from driftwise.bilevel import OBBO


def error(network, offsets, data):
    """Of the network as it will be used: with no dropout, and with the statistics of its training data."""
    return cross_entropy(network.eval()(data[0]), data[1])


def adjusted_error(network, offsets, data):
    return cross_entropy(network.train()(data[0]) + offsets, data[1])


def run(seed, rounds=25, adam_steps=500):
    """The balanced test accuracies, the learned offsets, and the log of each class's count."""
    torch.manual_seed(seed)
    x, y = map(torch.tensor, load_digits(return_X_y=True))
    pool, *held = torch.randperm(len(y)).tensor_split([1000, 1200])
    kept = torch.cat([pool[y[pool] == digit][: round(100 * 0.03 ** (digit / 9))] for digit in range(10)])
    train, validation, test = ((x[rows].float() / 16, y[rows]) for rows in (kept, *held))
    start = nn.Sequential(
        nn.Linear(64, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Dropout(0.2), nn.Linear(64, 10)
    )

    def score(network):
        right = (network.eval()(test[0]).argmax(1) == test[1]).float()
        return (test[1].bincount(right) / test[1].bincount()).mean().item()

    def by_adam(offsets):
        network = deepcopy(start)
        adam = torch.optim.Adam(network.parameters(), 0.01)
        for _ in range(adam_steps):
            adam.zero_grad()
            adjusted_error(network, offsets, train).backward()
            adam.step()
        return score(network)

    optimizer = OBBO(adjusted_error, error, params=deepcopy(start), hyper=torch.zeros(10))
    for _ in range(rounds):
        optimizer.step(train, validation)
    log_counts = train[1].bincount().log()
    scores = {"untuned": by_adam(0), "OBBO": score(optimizer.params), "logit adjustment": by_adam(log_counts)}
    return scores, optimizer.hyper, log_counts


if __name__ == "__main__":
    import matplotlib.pyplot as plt

    scores, offsets, log_counts = zip(*map(run, range(5)), strict=True)
    table = pd.DataFrame(scores).rename_axis("seed")
    print(table.round(3), table.mean().round(3).to_string(), sep="\n")
    plt.scatter(torch.cat(log_counts).exp(), torch.cat(offsets))
    plt.gca().set(xscale="log", xlabel="training examples of the class", ylabel="learned offset")
    plt.savefig("loss_tuning.png")
