"""Milliseconds a round of OBBO on the CPU and on another device, as with `--device cuda`. Needs only PyTorch."""

import argparse
import time

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from driftwise.bilevel import OBBO

NETWORKS = {16: 64, 300: 800, 1000: 2048}  # the width, and the rows of a round
SETTINGS = {"defaults": {}, "paper=True": {"paper": True}}


def error(model, logits, data):
    return cross_entropy(model(data[0]), data[1])


def weighted(model, logits, data):
    return (logits.sigmoid() * cross_entropy(model(data[0]), data[1], reduction="none")).mean()


def network(width):
    return nn.Sequential(
        nn.Linear(64, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 10)
    )


def milliseconds(device, width, rows, options):
    """The median of up to 40 rounds, less the first two. A round ends by reading from the device, so it waits."""
    torch.manual_seed(0)
    data = [(x, x[:, :10].argmax(1)) for x in torch.randn(2, rows, 64).to(device)]
    logits = torch.zeros(rows, device=device)
    optimizer, times = OBBO(weighted, error, params=network(width).to(device), hyper=logits, **options), []
    while len(times) < 3 or (len(times) < 40 and sum(times) < 4):
        start = time.perf_counter()
        optimizer.step(*data)
        times.append(time.perf_counter() - start)
    return 1e3 * np.median(times[2:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    devices = dict.fromkeys(["cpu", parser.parse_args().device])
    print(f"PyTorch {torch.__version__}, CPU threads: {torch.get_num_threads()}\n")
    print(f"| parameters | rows | settings | {' | '.join(devices)} |\n|--:|--:|---|{'--:|' * len(devices)}")
    for width, rows in NETWORKS.items():
        size = sum(tensor.numel() for tensor in network(width).parameters())
        for name, options in SETTINGS.items():
            times = " | ".join(f"{milliseconds(device, width, rows, options):.1f}" for device in devices)
            print(f"| {size:,} | {rows} | {name} | {times} |", flush=True)
