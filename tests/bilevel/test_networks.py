"""Ordinary networks, written as their owners would write them for PyTorch's own optimisers."""

from copy import deepcopy
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from driftwise.bilevel import F2OBO, OAGD, OBBO, OPTIMIZERS, SOBBO
from driftwise.errors import InputError

torch = pytest.importorskip("torch")
nn = torch.nn


def error(model, hyper, data):
    return nn.functional.cross_entropy(model(data[0]), data[1])


def decayed(model, hyper, data):
    return error(model, hyper, data) + hyper.exp() * sum(p.square().sum() for p in model.parameters())


def draw(*batch, shift=0.0):
    x = torch.randn(*batch, 40, 4)
    return x + shift, (x[..., 0] * x[..., 1] > 0).long()


def network(*middle):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 16), *middle, nn.ReLU(), nn.Linear(16, 2))


@pytest.mark.parametrize("options", [{}, {"inner_lr": 0.1}])
@pytest.mark.parametrize("kind", OPTIMIZERS.values())
def test_only_real_inner_steps_change_buffers(kind, options):
    model = nn.Sequential(nn.BatchNorm1d(4), network(nn.Dropout(0.2)))
    optimizer, train = (
        kind(decayed, error, params=model, hyper=-5.0, inner_steps=2, window=2, **options),
        draw(),
    )
    expected = nn.BatchNorm1d(4)
    for _ in range(4):
        optimizer.step(train, draw(shift=5.0))
        expected(train[0]), expected(train[0])
    optimizer.check_hypergradient(train, draw(), exact=False)
    torch.testing.assert_close(dict(model[0].named_buffers()), dict(expected.named_buffers()))


def test_each_problem_of_a_batch_has_its_own_statistics():
    model = nn.Sequential(nn.BatchNorm1d(4, momentum=1.0), network())
    optimizer, train = OBBO(decayed, error, params=model, hyper=torch.zeros(3), batch=3), draw(3)
    optimizer.step(train, draw(3))
    torch.testing.assert_close(optimizer.state_dict()["buffers"][0], train[0].mean(1))
    assert not model[0].running_mean.any()


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimiser_trains_a_network_with_its_defaults(name):
    model = network(nn.BatchNorm1d(16), nn.Dropout(0.1))
    optimizer = OPTIMIZERS[name](
        decayed, error, params=model, hyper=-6.0, **{"window": 2} if name == "oagd" else {}
    )
    for _ in range(120 // optimizer.default_inner_steps):
        optimizer.step(draw(), draw())
    x, y = (part.flatten(0, 1) for part in draw(20))
    assert (model.eval()(x).argmax(1) == y).float().mean() > 0.75


def hypergradients(inner, model, hyper, rounds=6, **options):
    torch.manual_seed(1)
    optimizer = OBBO(inner, error, params=model, hyper=hyper, inner_steps=3, **options)
    return [optimizer.step(draw(), draw()).hypergradient.item() for _ in range(rounds)]


@pytest.mark.parametrize("options", [{}, {"inner_lr": 0.1}])
def test_tensors_captured_beforehand_stand_for_their_present_values(options):
    model, hyper = network(), torch.tensor(-3.0, requires_grad=True)
    captured = list(model.parameters())

    def inner(_, __, data):
        return (
            error(model, None, data) + hyper.exp() * torch.cat([p.flatten() for p in captured]).square().sum()
        )

    expected = hypergradients(decayed, network(), -3.0, **options)
    assert hypergradients(inner, model, hyper, **options) == pytest.approx(expected, rel=1e-2)


def test_a_tensor_computed_beforehand_is_refused():
    model = network()
    row = model[0].weight[0]
    with pytest.raises(InputError, match="before the round"):
        hypergradients(lambda m, h, data: error(m, h, data) + h * row.square().sum(), model, 1.0)


def test_a_layer_used_twice_is_trained_as_pytorch_trains_it():
    shared = nn.Sequential(nn.Linear(16, 16), nn.BatchNorm1d(16))
    model = network(shared, nn.Tanh(), shared)
    twin, held, train = deepcopy(model), list(model.parameters()), draw()
    optimizer = OBBO(decayed, error, params=model, hyper=-3.0, lr=0, inner_steps=2, inner_lr=0.1)
    sgd = torch.optim.SGD(twin.parameters(), 0.1)
    for step in range(6):
        if step % 2:
            optimizer.step(train, draw())
        sgd.zero_grad()
        decayed(twin, torch.tensor(-3.0), train).backward()
        sgd.step()
    assert all(now is before for now, before in zip(model.parameters(), held, strict=True))
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


@dataclass(frozen=True, slots=True)
class Rows:
    x: object
    y: object


class Keyed(dict):
    __getattr__ = dict.get


@pytest.mark.parametrize("holder", [Rows, SimpleNamespace, Keyed])
@pytest.mark.parametrize(("kind", "options"), [(OAGD, {"window": 2}), (SOBBO, {"batch_size": 8})])
def test_a_batch_is_split_in_whatever_holds_the_data(holder, kind, options):
    def run(pack, unpack):
        def of(loss):
            return lambda model, hyper, data: loss(model, hyper, unpack(data))

        optimizer = kind(
            of(decayed), of(error), params=network(), hyper=torch.zeros(3), batch=3, inner_steps=2, **options
        )
        return [optimizer.step(pack(*draw(3)), pack(*draw(3))).outer_loss.tolist() for _ in range(2)]

    held = run(lambda x, y: [holder(x=x, y=y)], lambda data: (data[0].x, data[0].y))
    assert held == run(lambda *pair: pair, lambda pair: pair)


def test_the_first_order_method_takes_no_second_derivative():
    class FirstOnly(torch.autograd.Function):
        forward = staticmethod(lambda context, tensor: tensor.clone())

        @staticmethod
        def backward(context, gradient):
            assert not torch.is_grad_enabled()
            return gradient

    def inner(model, hyper, data):
        return FirstOnly.apply(decayed(model, hyper, data))

    assert F2OBO(inner, error, params=network(), hyper=-3.0).step(draw(), draw()).hypergradient != 0
