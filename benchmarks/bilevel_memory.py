"""The process's peak memory while OBBO runs 100,000 rounds with default settings. Needs the 'torch' extra."""

import resource
import sys

import numpy as np
import torch

from driftwise.bilevel import OBBO, Ridge

MARKS = (1_000, 10_000, 20_000, 50_000, 100_000)
rng = np.random.default_rng(0)


def error(params, hyper, data):
    return (data[0] @ params - data[1]).square().mean()


def penalised(params, hyper, data):
    return error(params, hyper, data) + (hyper.exp() * params.square()).sum()


def draw(convert):
    x = rng.normal(size=(30, 10))
    return convert(x), convert(x.sum(1) + 3 * rng.normal(size=30))


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


if __name__ == "__main__":
    zeros = torch.zeros(10, dtype=torch.float64)
    print(f"| MB more than at round {MARKS[0]:,} | {' | '.join(f'{mark:,}' for mark in MARKS[1:])} |")
    print("|---" * len(MARKS) + "|")
    for name, optimizer, convert in (
        ("closed form", OBBO(Ridge(), hyper=np.zeros(10)), np.asarray),
        ("PyTorch", OBBO(penalised, error, params=zeros, hyper=zeros), torch.from_numpy),
    ):
        peaks = []
        for mark in MARKS:
            while optimizer.rounds < mark:
                optimizer.step(draw(convert), draw(convert))
            peaks.append(peak_megabytes())
        print(f"| {name} | {' | '.join(f'{peak - peaks[0]:.1f}' for peak in peaks[1:])} |", flush=True)
