"""Meta-learn, one task at a time, the weights toward which a small network is pulled as it fits.

Each task is ten points of a wave, and the family of waves drifts. Needs the 'torch' extra.
Run: python examples/meta_learning.py
"""

import torch
from torch import nn

from driftwise.bilevel import OBBO

ROUNDS = 200
torch.manual_seed(0)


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


network = nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))
optimizer = OBBO(error_and_pull, error, params=network, hyper=dict(network.named_parameters()))
for done in range(ROUNDS):
    optimizer.step(*task(done / ROUNDS))

losses = optimizer.history["outer_loss"]
for start in range(0, ROUNDS, 50):
    print(
        f"Tasks {start + 1:3} to {start + 50:3}: error on unseen points {losses.iloc[start : start + 50].mean():.3f}"
    )
