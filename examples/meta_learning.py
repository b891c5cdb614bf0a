"""Meta-learn, one task at a time, the weights toward which a small network is pulled as it fits.

Each task is ten points of a wave, and the family of waves drifts. Needs the 'torch' extra.
Run: python examples/meta_learning.py
"""

import torch
from torch import nn

from driftwise.bilevel import OBBO


def task(progress):
    amplitude, phase = 1 + 0.3 * torch.randn(()), progress + 0.3 * torch.randn(())
    x = 6 * torch.rand(30, 1) - 3
    y = amplitude * torch.sin(2 * x + phase)
    return (x[:10], y[:10]), (x[10:], y[10:])


def error(network, prior, data):
    return nn.functional.mse_loss(network(data[0]), data[1])


def error_and_pull(network, prior, data):
    distance = sum((weights - prior[name]).square().sum() for name, weights in network.named_parameters())
    return error(network, prior, data) + 4.0 * distance


def run(kind=OBBO, rounds=200):
    """Each task's error on unseen points."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))
    optimizer = kind(error_and_pull, error, params=network, hyper=dict(network.named_parameters()))
    for done in range(rounds):
        optimizer.step(*task(done / 200))
    return optimizer.history["outer_loss"]


if __name__ == "__main__":
    print(run().rolling(50).mean().iloc[49::50].round(3).to_string())
