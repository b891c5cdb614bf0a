"""A round of OBBO beside TorchOpt computing the same hypergradient through 10 unrolled steps.

driftwise's time is for a whole `step`, with its checks, memory, update and history. TorchOpt's is for the
hypergradient alone, by its functional interface. Needs the 'bench' extra. Uses a GPU too if there is one.
"""

import itertools
import time

import numpy as np
import torch
import torchopt
from torch.nn import functional

from driftwise.bilevel import OBBO, Box, Ridge

STEPS, BATCH, ROWS, FEATURES = 10, 440, 100, 10


def squared_error(params, hyper, data):
    return 0.5 * (data[0] @ params - data[1]).square().sum()


def ridge(params, hyper, data):
    return squared_error(params, hyper, data) + (hyper.exp() * params.square()).sum()


def network_error(params, hyper, data):
    x = data[0]
    for layer in (0, 2):
        x = functional.linear(x, *params[layer : layer + 2]).tanh()
    return functional.mse_loss(functional.linear(x, *params[4:])[:, 0], data[1])


def decayed_network(params, hyper, data):
    penalty = sum(decay * p.square().sum() for decay, p in zip(hyper.exp(), params, strict=True))
    return network_error(params, hyper, data) + penalty


def by_torchopt(inner, outer, params, hyper, inner_lr, train, validation):
    hyper = hyper.detach().requires_grad_()
    single = isinstance(params, torch.Tensor)
    params = [p.detach().requires_grad_() for p in ([params] if single else params)]
    sgd = torchopt.sgd(inner_lr)
    state = sgd.init(params)
    for _ in range(STEPS):
        loss = inner(params[0] if single else params, hyper, train)
        updates, state = sgd.update(
            list(torch.autograd.grad(loss, params, create_graph=True)), state, inplace=False
        )
        params = torchopt.apply_updates(params, updates, inplace=False)
    return torch.autograd.grad(outer(params[0] if single else params, hyper, validation), hyper)[0].cpu()


def stream(*shape, device):
    """Endless rounds, each with other data than the last."""

    def draw():
        x = torch.randn(shape, device=device)
        return x, x[..., :3].sum(-1) + torch.randn(shape[:-1], device=device)

    return itertools.cycle([(draw(), draw()) for _ in range(4)])


def seconds(function, calls):
    start = time.perf_counter()
    for _ in range(calls):
        function()
    return (time.perf_counter() - start) / calls


def compare(name, optimizer, rounds, peer, calls, peer_calls, convert=lambda data: data):
    for _ in range(6):
        optimizer.step(*convert(next(rounds)))
    data = next(rounds)
    expected = peer(optimizer, data).numpy()
    gap = np.abs(optimizer.step(*convert(data)).hypergradient - expected).max() / np.abs(expected).max()
    assert gap < 1e-3, f"{name}: the hypergradients differ by {gap:.1e}"
    timings = [
        (
            seconds(lambda: optimizer.step(*convert(next(rounds))), calls),
            seconds(lambda: peer(optimizer, next(rounds)), peer_calls),
        )
        for _ in range(7)
    ]
    ours, theirs = np.min(timings, 0)
    print(f"| {name} | {1e3 * ours:.2f} | {1e3 * theirs:.2f} | {theirs / ours:.1f} | {gap:.0e} |", flush=True)


def run(device):
    options = {"inner_steps": STEPS, "inner_lr": 0.002, "paper": True, "constraint": Box(-5, 5)}

    def single(optimizer, data):
        return by_torchopt(ridge, squared_error, optimizer.params, optimizer.hyper, 0.002, *data)

    def looped(optimizer, data):
        points = (
            torch.as_tensor(x, dtype=torch.float32, device=device)
            for x in (optimizer.params, optimizer.hyper)
        )
        problems = zip(*points, *(zip(*part, strict=True) for part in data), strict=True)
        return torch.stack([by_torchopt(ridge, squared_error, p, h, 0.002, *d) for p, h, *d in problems])

    def network(optimizer, data):
        return by_torchopt(decayed_network, network_error, optimizer.params, optimizer.hyper, 0.02, *data)

    zeros = torch.zeros(FEATURES, device=device)
    for name, trace in (("one ridge problem", True), ("one ridge problem, trace=False", False)):
        optimizer = OBBO(ridge, squared_error, params=zeros, hyper=zeros, trace=trace, **options)
        compare(f"{name} ({device})", optimizer, stream(ROWS, FEATURES, device=device), single, 200, 200)

    zeros, rounds = zeros.expand(BATCH, -1), stream(BATCH, ROWS, FEATURES, device=device)
    optimizer = OBBO(ridge, squared_error, params=zeros, hyper=zeros, batch=BATCH, **options)
    compare(f"{BATCH} ridge problems ({device})", optimizer, rounds, looped, 20, 1)
    if device == "cpu":
        optimizer = OBBO(Ridge(intercept=False), hyper=np.zeros((BATCH, FEATURES)), **options)

        def arrays(data):
            return [(x.numpy(), y.numpy()) for x, y in data]

        compare(f"{BATCH} ridge problems in closed form", optimizer, rounds, looped, 20, 1, arrays)

    layers = [torch.nn.Linear(*sizes, device=device) for sizes in ((100, 270), (270, 270), (270, 1))]
    params = [p for layer in layers for p in layer.parameters()]
    hyper = torch.full((len(params),), -4.0, device=device)
    optimizer = OBBO(
        decayed_network,
        network_error,
        params=params,
        hyper=hyper,
        inner_steps=STEPS,
        inner_lr=0.02,
        paper=True,
    )
    name = f"a network of {sum(p.numel() for p in params):,} parameters ({device})"
    compare(name, optimizer, stream(64, 100, device=device), network, 10, 10)


if __name__ == "__main__":
    torch.manual_seed(0)
    print(
        "| problem | driftwise, ms a round | TorchOpt, ms | times faster | relative gap |\n|---|---|---|---|---|"
    )
    for device in ["cpu"] + ["cuda"] * torch.cuda.is_available():
        run(device)
