"""States that version 0.1.0 saved after five rounds, with the hyperparameters that it reached after ten.

Running this file with that version on the path writes them.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest

from driftwise.bilevel import OAGD, OBBO, SOBBO, Adam, Box, Ridge, SmoothingSpline

torch = pytest.importorskip("torch")
FOLDER = Path(__file__).parent / "released"


def error(params, hyper, data):
    fitted = params(data[0])[:, 0] if callable(params) else data[0] @ params
    return (fitted - data[1]).square().mean()


def penalised(params, hyper, data):
    weights = params[-1].weight if callable(params) else params
    return error(params, hyper, data) + (hyper.exp() * weights.square()).sum()


def written(kind, params=None, **options):
    params = torch.zeros(3) if params is None else params
    return kind(penalised, error, params=params, hyper=torch.zeros(3), **options)


def network():
    return torch.nn.Sequential(torch.nn.BatchNorm1d(3), torch.nn.Linear(3, 1))


CASES = {
    "defaults": lambda: written(OBBO),
    "manual": lambda: written(OBBO, lr=0.1, window=10, inner_steps=10, inner_lr=0.1, constraint=Box(-6, 1.5)),
    "network": lambda: written(Adam, network()),
    "past-losses": lambda: written(OAGD, window=3, decay=1, regret=True),
    "minibatches": lambda: written(SOBBO, batch_size=6),
    "ridge": lambda: OBBO(Ridge(), hyper=np.zeros(3)),
    "spline": lambda: OBBO(SmoothingSpline(("slope", "curvature"))),
}


def advance(name, optimizer):
    for seed in range(optimizer.rounds, optimizer.rounds + 5):
        rows = np.random.RandomState(seed).normal(size=(2, 12, 4))
        rows -= rows[0].mean(0)
        data = [(part[:, 1:], part[:, :2].sum(1)) for part in rows]
        if name == "spline":
            data = rows[..., 0]
        elif name != "ridge":
            data = [[torch.tensor(array, dtype=torch.float32) for array in part] for part in data]
        optimizer.step(*data)
    return optimizer.hyper.tolist()


@pytest.mark.parametrize("name", CASES)
def test_a_released_state_resumes_where_it_would_have_gone(name):
    path = FOLDER / f"{name}.bin"
    saved = pickle.loads(path.read_bytes()) if name in ("ridge", "spline") else torch.load(path)
    first, second = CASES[name](), CASES[name]()
    first.load_state_dict(saved["state"])
    second.load_state_dict(first.state_dict())
    assert len(second.history) == 5
    assert advance(name, second) == pytest.approx(saved["hyper"], rel=1e-4)


if __name__ == "__main__":
    for name, build in CASES.items():
        advance(name, optimizer := build())
        saved = {"state": optimizer.state_dict(), "hyper": advance(name, optimizer)}
        with (FOLDER / f"{name}.bin").open("wb") as file:
            (pickle.dump if name in ("ridge", "spline") else torch.save)(saved, file)
