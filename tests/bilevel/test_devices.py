"""A GPU gives the CPU's results. Double precision keeps rounding from tipping the steps that adapt."""

import io

import numpy as np
import pytest

from driftwise.bilevel import OBBO, OPTIMIZERS, SOBBO, Box

torch = pytest.importorskip("torch")
nn = torch.nn
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def error(model, hyper, data):
    scores = model(data[0]) if callable(model) else data[0] @ model
    return nn.functional.cross_entropy(scores, data[1])


def decayed(model, hyper, data):
    tensors = model.parameters() if callable(model) else [model]
    return error(model, hyper, data) + hyper.exp().sum() * sum(p.square().sum() for p in tensors)


def lasso(params, hyper, data):
    return decayed(params, hyper, data) + hyper.exp().sum() * params.abs().sum()


class Sequences(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(2, 4, batch_first=True)
        self.attention = nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0, batch_first=True)

    def forward(self, x):
        return self.attention(self.lstm(x.unflatten(-1, (4, 2)))[0])[:, -1, :3]


def linear(*batch):
    return torch.zeros(*batch, 8, 3)


def normalised(*batch):
    return nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.Tanh(), nn.Linear(16, 3))


def large():
    filters = nn.Unflatten(1, (1, 2, 4)), nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8), nn.Tanh()
    return nn.Sequential(*filters, nn.Flatten(), nn.Linear(64, 200), nn.Tanh(), nn.Linear(200, 3))


CASES = {
    **{name: {"kind": kind} for name, kind in OPTIMIZERS.items()},
    **{f"{name}, paper": {"kind": kind, "paper": True} for name, kind in OPTIMIZERS.items()},
    **{name: {"hypergradient": name} for name in ("unrolled", "conjugate-gradient", "neumann", "direct")},
    "regret": {"regret": True},
    "inner adam": {"inner_optimizer": "adam", "model": normalised},
    "learned step": {"inner_lr": lambda hyper: hyper.exp().sum()},
    "box": {"proximal": Box(-0.1, 0.1)},
    "l1": {"inner": lasso},
    "batch": {"batch": 3},
    "minibatches": {"kind": SOBBO, "batch_size": 8},
    "minibatches of a batch": {"kind": SOBBO, "batch_size": 8, "batch": 3},
    "batch norm": {"model": normalised},
    "batch norm in a batch": {"model": normalised, "batch": 3},
    "whitened": {"model": large},
    "whitened minibatches": {"model": large, "batch_size": 16},
    "sequences": {"model": Sequences, "hypergradient": "whitened"},
}


def prepared(device, kind=OBBO, inner=decayed, model=linear, dtype=torch.float64, **options):
    """An optimiser and four rounds of data, which are the same on every device."""
    torch.manual_seed(0)
    batch = (options["batch"],) if "batch" in options else ()
    params, hyper = model(*batch).to(device, dtype), torch.full((*batch, 2), -4.0).to(device, dtype)
    x = torch.randn(4, 2, *batch, 30, 8).to(device, dtype)
    rounds = [[(part, part[..., :3].argmax(-1)) for part in pair] for pair in x]
    return kind(inner, error, params=params, hyper=hyper, inner_steps=3, **options), rounds


def outcome(optimizer, rounds):
    gradients = np.array([optimizer.step(*data).hypergradient for data in rounds])
    state = optimizer.state_dict()
    return {"gradients": gradients} | {name: state[name] for name in ("params", "hyper", "buffers", "regret")}


def assert_agree(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-7, check_device=False)


@pytest.mark.parametrize("case", CASES)
def test_no_tensor_is_made_on_the_default_device(case):
    optimizer, rounds = prepared("cpu", trace=False, **CASES[case])
    with torch.device("meta"):
        reports = [optimizer.step(*data) for data in rounds[:2]]
    assert np.isfinite(reports[-1].hypergradient).all()


@needs_gpu
@pytest.mark.parametrize("case", CASES)
def test_a_gpu_agrees_with_the_cpu(case):
    found, expected = (outcome(*prepared(device, **CASES[case])) for device in ("cuda", "cpu"))
    assert found["params"].is_cuda
    assert_agree(found, expected)


@needs_gpu
@pytest.mark.parametrize(("before", "after"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
@pytest.mark.parametrize("case", ["obbo", "oagd", "sogd", "batch norm in a batch", "whitened"])
def test_a_saved_state_resumes_on_either_device(case, before, after):
    first, rounds = prepared(before, **CASES[case])
    outcome(first, rounds[:2])
    torch.save(first.state_dict(), file := io.BytesIO())
    resumed, moved = prepared(after, **CASES[case])
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), map_location=after))
    assert_agree(outcome(resumed, moved[2:]), outcome(first, rounds[2:]))


@needs_gpu
@pytest.mark.parametrize("name", ["obbo", "sogd", "f2obo"])
def test_a_gpu_trains_with_dropout_in_single_precision(name):
    def model():
        return large().insert(-1, nn.Dropout(0.1))

    optimizer, rounds = prepared("cuda", OPTIMIZERS[name], model=model, dtype=torch.float32)
    losses = [optimizer.step(*rounds[0]).inner_loss for _ in range(15)]
    assert losses[-1] < 0.7 * losses[0]


@needs_gpu
def test_the_hypergradient_on_a_gpu_matches_finite_differences():
    optimizer, rounds = prepared("cuda", hypergradient="unrolled", inner_lr=0.1)
    assert optimizer.check_hypergradient(*rounds[0], exact=False).error < 1e-5
