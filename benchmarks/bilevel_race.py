"""CPU seconds until a network reaches a validation score: our defaults, TorchOpt and Betty.

The peers train both levels with Adam. They are tuned on the race's own seeds, which favours them: no halving or
doubling of their settings was quicker. `--tune` searches again. Setting up is timed, and scoring is not.
Needs the 'bench' extra.
"""

import contextlib
import io
import itertools
import logging
import sys
import time
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torchopt
from betty.configs import Config, EngineConfig
from betty.engine import Engine
from betty.problems import ImplicitProblem
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import cross_entropy

from driftwise.bilevel import OBBO

LIMIT = 1.5
X, Y = map(torch.tensor, load_digits(return_X_y=True))
X = X.float() / 16


def network(extra):
    return nn.Sequential(
        nn.Linear(64, 300), *extra(300), nn.Linear(300, 270), *extra(270), nn.Linear(270, 10)
    )


def weighted(model, logits, data):
    return (logits.sigmoid() * cross_entropy(model(data[0]), data[1], reduction="none")).mean()


def example_weighting():
    train, held, _ = torch.randperm(len(Y)).tensor_split([800, 1100])
    labels = (Y[train] + torch.randint(1, 10, (800,)) * (torch.arange(800) < 400)) % 10
    return (
        weighted,
        network(lambda size: [nn.ReLU()]),
        torch.zeros(800),
        (X[train], labels),
        (X[held], Y[held]),
    )


def loss_tuning():
    pool, held, _ = torch.randperm(len(Y)).tensor_split([1000, 1300])
    train = torch.cat([pool[Y[pool] == digit][: round(100 * 0.03 ** (digit / 9))] for digit in range(10)])

    def inner(model, offsets, data):
        return cross_entropy(model(data[0]) + offsets, data[1])

    model = network(lambda size: [nn.BatchNorm1d(size), nn.ReLU(), nn.Dropout(0.2)])
    return inner, model, torch.zeros(10), (X[train], Y[train]), (X[held], Y[held])


def shapes():
    """A check on other data and layers: noisy one-dimensional patterns at any position, 40% of them mislabelled."""
    patterns, labels = torch.randn(5, 8), torch.randint(5, (900,))
    x = 0.4 * torch.randn(900, 24)
    x.scatter_add_(1, torch.randint(17, (900, 1)) + torch.arange(8), patterns[labels])
    noisy = (labels[:600] + torch.randint(1, 5, (600,)) * (torch.arange(600) < 240)) % 5
    filters = nn.Conv1d(1, 16, 5), nn.GELU(), nn.Conv1d(16, 32, 5, 2), nn.GELU(), nn.AdaptiveMaxPool1d(2)
    model = nn.Sequential(
        *filters, nn.Flatten(), nn.Linear(64, 128), nn.LayerNorm(128), nn.Tanh(), nn.Linear(128, 5)
    )
    return weighted, model, torch.zeros(600), (x[:600, None], noisy), (x[600:, None], labels[600:])


def outer(model, hyper, data):
    return cross_entropy(model(data[0]), data[1])


def by_driftwise(inner, model, hyper, train, validation):
    return partial(OBBO(inner, outer, params=model, hyper=hyper).step, train, validation)


def by_torchopt(inner_lr, lr, steps, inner, model, hyper, train, validation):
    fitter = torchopt.MetaAdam(model, lr=inner_lr, eps_root=1e-16, use_accelerated_op=False)
    tuner = torch.optim.Adam([hyper.requires_grad_()], lr)

    def one_round():
        for _ in range(steps):
            fitter.step(inner(model, hyper, train))
        (hyper.grad,) = torch.autograd.grad(outer(model, hyper, validation), hyper)
        tuner.step()
        torchopt.stop_gradient(model)
        torchopt.stop_gradient(fitter)

    return one_round


def by_betty(inner_lr, lr, steps, method, inner, model, hyper, train, validation):
    held = nn.ParameterList([hyper])

    class Fit(ImplicitProblem):
        def training_step(self, batch):
            return inner(model, held[0], batch)

    class Tune(ImplicitProblem):
        def training_step(self, batch):
            return outer(model, held[0], batch)

    config = Config(type=method, unroll_steps=steps, neumann_iterations=3, neumann_alpha=0.1)
    fit = Fit("fit", config, model, torch.optim.Adam(model.parameters(), inner_lr), train_data_loader=[train])
    tune = Tune(
        "tune", Config(), held, torch.optim.Adam(held.parameters(), lr), train_data_loader=[validation]
    )
    with contextlib.redirect_stdout(io.StringIO()):
        engine = Engine(
            [tune, fit], EngineConfig(), dependencies={"l2u": {fit: [tune]}, "u2l": {tune: [fit]}}
        )
    engine.train()
    return lambda: [engine.train_step() for _ in range(steps)]


def seconds(race, entrant, seed, limit=LIMIT):
    torch.manual_seed(seed)
    inner, model, hyper, train, (x, y) = race.task()
    start = time.process_time()
    one_round = entrant(inner, model, hyper, train, (x, y))
    spent = time.process_time() - start
    while spent < limit:
        start = time.process_time()
        one_round()
        spent += time.process_time() - start
        with torch.no_grad():
            right = (model.eval()(x).argmax(1) == y).float()
        model.train()
        if (y.bincount(right) / y.bincount()).mean() >= race.score:
            return spent
    return np.inf


class Race(NamedTuple):
    task: object
    score: float  # balanced accuracy
    seeds: int


PEERS = {"TorchOpt": by_torchopt, "Betty": by_betty}
TUNED = {  # for each peer: Adam's inner and outer step sizes, the inner steps of a round, and Betty's hypergradient
    Race(example_weighting, 0.92, 7): [(0.006, 0.3, 1), (0.006, 0.15, 1, "darts")],
    Race(loss_tuning, 0.9, 7): [(0.006, 0.3, 1), (0.006, 0.15, 4, "darts")],
    Race(loss_tuning, 0.92, 15): [(0.006, 0.6, 4), (0.006, 0.3, 1, "darts")],
    Race(shapes, 0.8, 7): [(0.003, 0.3, 2), (0.006, 0.3, 4, "darts")],
}


def neighbours(inner_lr, lr, steps, *method):
    for a, b, c in itertools.product((1, 0.5, 2), repeat=3):
        yield a * inner_lr, b * lr, max(1, int(c * steps)), *method
    yield from ((inner_lr, lr, steps, other) for other in ("darts", "neumann", "cg") if method)


def tuned(race, peer, settings):
    """Climbs to settings whose neighbours all have a longer median time. A run stops once it is slower than that."""
    best, tried = (LIMIT, settings), set()
    while untried := [each for each in neighbours(*best[1]) if each not in tried]:
        tried.add(settings := untried[0])
        times = []
        for seed in range(race.seeds):
            lost = 2 * times.count(np.inf) > race.seeds
            times.append(np.inf if lost else seconds(race, partial(peer, *settings), seed, best[0]))
        best = min(best, (np.median(times), settings))
    return best[1]


if __name__ == "__main__":
    torch.set_num_threads(1)
    logging.disable()
    print("| task | entrant | median seconds | times OBBO's | seeds that got there |\n|---|---|--:|--:|--:|")
    for race, known in TUNED.items():
        entrants = {"OBBO": by_driftwise}
        for (name, peer), start in zip(PEERS.items(), known, strict=True):
            settings = tuned(race, peer, start) if "--tune" in sys.argv else start
            entrants[f"{name} {settings}"] = partial(peer, *settings)
        for entrant in entrants.values():
            seconds(race, entrant, 0, limit=0.2)  # warms it up
        times = [
            [seconds(race, entrant, seed) for entrant in entrants.values()] for seed in range(race.seeds)
        ]
        medians, arrivals = np.median(times, 0), np.isfinite(times).sum(0)
        for name, median, arrived in zip(entrants, medians, arrivals, strict=True):
            cells = name, f"{median:.2f}", f"{median / medians[0]:.1f}", f"{arrived} of {race.seeds}"
            print(f"| {race.task.__name__}, {race.score}", *cells, sep=" | ", end=" |\n", flush=True)
