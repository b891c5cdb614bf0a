"""CPU seconds until a network of 100,000 parameters reaches a validation score: our defaults, TorchOpt and Betty.

The peers train both levels with Adam. Their settings are the quickest of a grid on a seed of its own, which `--tune`
searches again. Scoring is not timed. Needs the 'bench' extra.
"""

import contextlib
import io
import itertools
import logging
import sys
import time
from functools import partial

import numpy as np
import torch
import torchopt
from betty.configs import Config, EngineConfig
from betty.engine import Engine
from betty.problems import ImplicitProblem
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import cross_entropy

from driftwise.bilevel import F2OBO, OBBO, SOGD

TUNING_SEED, SEEDS, LIMIT = 100, range(3), 3.0
X, Y = map(torch.tensor, load_digits(return_X_y=True))
X = X.float() / 16


def network(extra):
    return nn.Sequential(
        nn.Linear(64, 300), *extra(300), nn.Linear(300, 270), *extra(270), nn.Linear(270, 10)
    )


def example_weighting():
    train, held, _ = torch.randperm(len(Y)).tensor_split([800, 1100])
    labels = (Y[train] + torch.randint(1, 10, (800,)) * (torch.arange(800) < 400)) % 10

    def inner(model, logits, data):
        return (logits.sigmoid() * cross_entropy(model(data[0]), data[1], reduction="none")).mean()

    return inner, network(lambda size: [nn.ReLU()]), torch.zeros(800), (X[train], labels), (X[held], Y[held])


def loss_tuning():
    pool, held, _ = torch.randperm(len(Y)).tensor_split([1000, 1300])
    train = torch.cat([pool[Y[pool] == digit][: round(100 * 0.03 ** (digit / 9))] for digit in range(10)])

    def inner(model, offsets, data):
        return cross_entropy(model(data[0]) + offsets, data[1])

    model = network(lambda size: [nn.BatchNorm1d(size), nn.ReLU(), nn.Dropout(0.2)])
    return inner, model, torch.zeros(10), (X[train], Y[train]), (X[held], Y[held])


def outer(model, hyper, data):
    return cross_entropy(model(data[0]), data[1])


def by_driftwise(kind, inner, model, hyper, train, validation):
    return partial(kind(inner, outer, params=model, hyper=hyper).step, train, validation)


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


def seconds(task, target, entrant, seed, limit=LIMIT):
    torch.manual_seed(seed)
    inner, model, hyper, train, (x, y) = task()
    one_round, spent = entrant(inner, model, hyper, train, (x, y)), 0.0
    while spent < limit:
        start = time.process_time()
        one_round()
        spent += time.process_time() - start
        with torch.no_grad():
            right = (model.eval()(x).argmax(1) == y).float()
        model.train()
        if (y.bincount(right) / y.bincount()).mean() >= target:
            return spent
    return np.inf


GRID = [(3e-3, 1e-3, 1e-2), (0.3, 1.0, 0.1), (1, 3)]
PEERS = {"TorchOpt": (by_torchopt, GRID), "Betty": (by_betty, [*GRID, ("darts", "neumann")])}
TARGETS = {example_weighting: 0.92, loss_tuning: 0.92}  # balanced accuracy
TUNED = {
    (example_weighting, "TorchOpt"): (3e-3, 0.3, 1),
    (example_weighting, "Betty"): (1e-3, 0.3, 3, "darts"),
    (loss_tuning, "TorchOpt"): (3e-3, 0.3, 1),
    (loss_tuning, "Betty"): (3e-3, 0.3, 1, "darts"),
}


def tuned(task, peer, grid):
    best = LIMIT, tuple(values[0] for values in grid)
    for settings in itertools.product(*grid):
        best = min(
            best, (seconds(task, TARGETS[task], partial(peer, *settings), TUNING_SEED, best[0]), settings)
        )
    return best[1]


if __name__ == "__main__":
    torch.set_num_threads(1)
    logging.disable()
    print("| task | entrant | median seconds | seeds that got there |\n|---|---|--:|--:|")
    for task, target in TARGETS.items():
        entrants = {kind.__name__: partial(by_driftwise, kind) for kind in (OBBO, SOGD, F2OBO)}
        for name, (peer, grid) in PEERS.items():
            settings = tuned(task, peer, grid) if "--tune" in sys.argv else TUNED[task, name]
            entrants[f"{name} {settings}"] = partial(peer, *settings)
        for name, entrant in entrants.items():
            seconds(task, 0, entrant, TUNING_SEED)  # warms it up
            times = [seconds(task, target, entrant, seed) for seed in SEEDS]
            print(
                f"| {task.__name__} | {name} | {np.median(times):.2f} | {np.isfinite(times).sum()} |",
                flush=True,
            )
