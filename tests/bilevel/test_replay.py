"""Recording a round must never change a result, whatever the loss does."""

from types import SimpleNamespace

import numpy as np
import pytest

from driftwise.bilevel import OBBO

torch = pytest.importorskip("torch")
nn = torch.nn
ROUNDS = 10


class ScaledBackward(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor, factor):
        context.factor = factor
        return tensor.clone()

    @staticmethod
    def backward(context, gradient):
        return context.factor * gradient, None


def in_place(p, x, world):
    total = (x @ p).relu_().sum()
    total += (p @ x.T).tanh().mean()
    return total


def through_a_view(p, x, world):
    doubled = 2 * p
    doubled[:2] *= x[0, :2]
    return doubled.square().sum()


def without_gradient(p, x, world):
    with torch.set_grad_enabled(world.t < 5):
        scale = p.square().sum()
    return scale * p.sum()


def in_half_precision_later(p, x, world):
    with torch.autocast("cpu", enabled=world.t >= 5):
        return (x @ torch.stack([p, p], 1)).float().square().mean()


def swallowing_errors(p, x, world):
    try:
        return p.square().sum() * float(x[0, 0]) ** 2
    except Exception:
        return p.sum()


REPLAYED = {
    "plain": lambda p, x, world: (x @ p).sin().mean(),
    "lasso": lambda p, x, world: p.abs().sum(),
    "in place": in_place,
    "literal": lambda p, x, world: (p * torch.tensor([1.0, 2.0, 3.0])).square().sum() / len(x),
    "buffer changed in place": lambda p, x, world: (world.buffer * p).square().sum(),
    "indexing": lambda p, x, world: p[x.argmax(1)].square().mean() + p[1:].sum(),
    "where": lambda p, x, world: torch.where(x @ p > 0, x @ p, 0.1 * (x @ p)).mean(),
    "sorted": lambda p, x, world: (x @ p).sort().values[:3].mean(),
    "cross entropy": lambda p, x, world: nn.functional.cross_entropy(x * p, x.argmin(1)),
}
CHANGING = {
    "number changes": lambda p, x, world: (1 + world.t // 5) * p.square().sum(),
    "number changes a little": lambda p, x, world: (1 + 1e-6 * (world.t // 5)) * p.square().sum(),
    "literal changes": lambda p, x, world: (torch.tensor([1.0, 2.0, world.t // 5]) * p).square().sum(),
    "operation changes": lambda p, x, world: p.square().sum() if world.t < 5 else p.abs().sum(),
    "detached later": lambda p, x, world: (p * (p if world.t < 5 else p.detach())).sum(),
    "tensor rebound": lambda p, x, world: (world.fresh * p).square().sum(),
    "from NumPy": lambda p, x, world: (torch.from_numpy(world.array) * p).square().sum(),
    "branch": lambda p, x, world: p.square().sum() if x[0, 0] > 0 else p.sum(),
    "item": lambda p, x, world: x.max().item() * p.square().sum(),
    "tolist": lambda p, x, world: x.tolist()[0][0] ** 2 * p.square().sum(),
    "to NumPy": lambda p, x, world: float(x.numpy().max()) * p.square().sum(),
    "tensor of tensors": lambda p, x, world: (torch.tensor([x[0, 0], x[1, 1], 1.0]) * p).square().sum(),
    "list of indices": lambda p, x, world: p[..., [x[0].argmax(), x[1].argmax()]].square().sum(),
    "index from data": lambda p, x, world: p[x[0].argmax()].square(),
    "mask": lambda p, x, world: (x[x[:, 0] > 0] @ p).square().sum() / 10,
    "sizes from a tensor": lambda p, x, world: (x @ p).tensor_split(world.sizes)[0].square().mean(),
    "data attribute": lambda p, x, world: (p * p.data).sum(),
    "dropout": lambda p, x, world: nn.functional.dropout(x @ p, 0.5, training=world.t >= 5).square().mean(),
    "custom backward": lambda p, x, world: ScaledBackward.apply(p, 1 + world.t // 5).square().sum(),
    "through a view": through_a_view,
    "without gradient": without_gradient,
    "autocast": in_half_precision_later,
    "swallowing errors": swallowing_errors,
}


def run(term, trace, rows=lambda t: 10, params=None):
    """The history, and how often the inner loss ran in the last round."""
    torch.manual_seed(0)
    world = SimpleNamespace(buffer=torch.ones(3), sizes=torch.tensor([0]), calls=0)

    def outer(p, hyper, data):
        fitted = p(data[0]).ravel() if params else data[0] @ p
        return (fitted - data[1]).square().mean()

    def inner(p, hyper, data):
        world.calls += 1
        return outer(p, hyper, data) + hyper.exp() * term(p, data[0], world)

    start = params() if params else torch.ones(3)
    optimizer = OBBO(inner, outer, params=start, hyper=-2.0, inner_steps=3, inner_lr=0.05, trace=trace)
    for world.t in range(ROUNDS):
        world.fresh, world.array, world.calls = torch.rand(3), np.full(3, world.t / 10, np.float32), 0
        world.buffer.copy_(world.fresh)
        world.sizes.fill_(2 + world.t // 5)
        optimizer.step(*((torch.randn(rows(world.t), 3), torch.randn(rows(world.t))) for _ in range(2)))
    return optimizer.history, world.calls


@pytest.mark.parametrize("name", REPLAYED | CHANGING)
def test_replay_changes_no_bit(name):
    term = (REPLAYED | CHANGING)[name]
    (traced, calls), (plain, plain_calls) = run(term, trace=True), run(term, trace=False)
    assert traced.equals(plain)
    assert name in CHANGING or calls == 1 < plain_calls


def squared_error(p, hyper, data):
    return (data @ p - 1).square().mean()


def test_a_closure_is_not_mistaken_for_the_data_that_it_once_was():
    train, first, later = torch.randn(3, 10, 3, generator=torch.Generator().manual_seed(0)).unbind()

    def inner(p, hyper, data):
        return squared_error(p, hyper, data) + hyper.exp() * (first @ p).square().mean()

    traced, plain = (
        OBBO(inner, squared_error, params=torch.ones(3), hyper=-2, trace=t) for t in (True, False)
    )
    for validation in [first] * 4 + [later] * 2:
        assert traced.step(train, validation) == plain.step(train, validation)


def test_a_factorisation_that_fails_in_a_replay_raises():
    def inner(p, hyper, target):
        return (p - target).square().sum() + 1e-3 * torch.linalg.cholesky(p.diag()).sum()

    optimizer = OBBO(inner, lambda p, hyper, data: p.sum(), params=torch.ones(2), hyper=0)
    for _ in range(4):
        optimizer.step(torch.ones(2), None)
    with pytest.raises(torch.linalg.LinAlgError):
        optimizer.step(-torch.ones(2), None)


def test_each_shape_of_data_gets_its_own_replay():
    traced, plain = (run(REPLAYED["literal"], trace, rows=lambda t: 8 + t % 2) for trace in (True, False))
    assert traced[0].equals(plain[0])
    assert traced[1] == 1


@pytest.mark.parametrize(
    ("layer", "replayed"),
    [
        (nn.Tanh, True),
        (lambda: nn.ReLU(inplace=True), True),
        (lambda: nn.LayerNorm(6), True),
        (lambda: nn.BatchNorm1d(6).eval(), True),
        (lambda: nn.BatchNorm1d(6), False),
        (nn.Dropout, False),
        (lambda: nn.TransformerEncoderLayer(6, 2, 4, dropout=0.0), False),
    ],
)
def test_networks(layer, replayed):
    def network():
        return nn.Sequential(nn.Linear(3, 6), layer(), nn.Linear(6, 1))

    def decay(model, x, world):
        return sum(p.square().sum() for p in model.parameters())

    traced, plain = (run(decay, trace, params=network) for trace in (True, False))
    assert traced[0].equals(plain[0])
    assert (traced[1] == 1) == replayed


def hooked_later(p, x, world):
    doubled = 2 * p
    doubled.grad_fn.register_prehook(lambda gradients, t=world.t: ((1 + t // 5) * gradients[0],))
    return doubled.square().sum() / 10


def counted(p, x, world):
    world.total = getattr(world, "total", 0) + 1
    return (1 + world.total / 100) * p.square().sum()


def averaged(p, x, world):
    world.mean = getattr(world, "mean", torch.zeros(3)).add_(x[0] / 100)
    return (world.mean.clone() * p).square().sum()


@pytest.mark.parametrize("term", [hooked_later, counted, averaged])
def test_a_loss_with_hooks_or_state_runs_as_it_would_untraced(term):
    traced, plain = (run(term, trace) for trace in (True, False))
    assert traced[0].equals(plain[0])


def test_a_loss_that_changes_is_called_no_more_often_for_it():
    counts = []
    for trace in (True, False):
        calls = []

        def term(p, x, world, calls=calls):
            calls.append(world.t)
            return CHANGING["number changes"](p, x, world)

        run(term, trace)
        counts.append((calls.count(4), calls.count(5)))
    assert counts == [(1, 4), (4, 4)]


def test_steps_that_adapt_are_replayed_to_the_bit():
    def inner(p, hyper, data):
        calls.append(1)
        return squared_error(p, hyper, data) + hyper.exp() * p.square().sum()

    results = []
    for trace in (True, False):
        torch.manual_seed(0)
        optimizer = OBBO(inner, squared_error, params=torch.zeros(3), hyper=-2, trace=trace)
        for _ in range(ROUNDS):
            calls = []
            optimizer.step(torch.randn(10, 3), torch.randn(10, 3))
        results.append((optimizer.history, len(calls)))
    assert results[0][0].equals(results[1][0])
    assert results[0][1] == results[1][1] - 10


def test_an_untested_pytorch_runs_rounds_in_the_ordinary_way(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.130.0")
    assert run(REPLAYED["plain"], trace=True)[1] == 4
