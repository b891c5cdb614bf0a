"""Ordinary networks, written as their owners would write them for PyTorch's own optimisers."""

from copy import deepcopy
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from driftwise.bilevel import F2OBO, OAGD, OBBO, OPTIMIZERS, SOBBO, FirstOrder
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


@pytest.mark.parametrize("part", [lambda model: model[-1], lambda model: model.parameters()])
def test_a_module_that_was_not_given_keeps_validation_out_of_its_buffers(part):
    model, train = nn.Sequential(nn.BatchNorm1d(4), network()), draw()
    inner, outer = (lambda _, h, data, loss=loss: loss(model, h, data) for loss in (decayed, error))
    optimizer, expected = OBBO(inner, outer, params=part(model), hyper=-5.0, inner_steps=1), nn.BatchNorm1d(4)
    for _ in range(4):
        optimizer.step(train, draw(shift=5.0))
        expected(train[0])
    torch.testing.assert_close(dict(model[0].named_buffers()), dict(expected.named_buffers()))


@pytest.mark.parametrize(
    "given", [nn.Module.parameters, lambda model: torch.compile(model, backend="aot_eager")]
)
def test_a_module_is_trained_alike_through_its_parameters_or_compiled(given):
    model, twin, train = network(), network(), draw()
    for each in (model, twin):
        each[0].bias.requires_grad_(False)
    OBBO(decayed, error, params=twin, hyper=-3.0).step(train, train)
    inner, outer = (
        lambda p, h, data, loss=loss: loss(p if callable(p) else model, h, data) for loss in (decayed, error)
    )
    OBBO(inner, outer, params=given(model), hyper=-3.0).step(train, train)
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


@pytest.mark.parametrize("options", [{"sparse": True}, {"max_norm": 100.0}])
def test_an_embeddings_options_that_change_no_value_change_no_result(options):
    def run(**options):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Embedding(9, 4, **options), network())
        words = torch.randint(9, (30,))
        return OBBO(decayed, error, params=model, hyper=-3.0).step(*[(words, words % 2)] * 2).hypergradient

    assert run(**options) == run() != 0


class Once(nn.Module):
    class Tanh(torch.autograd.Function):
        @staticmethod
        def forward(context, tensor):
            context.save_for_backward(tensor)
            return tensor.tanh()

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(context, gradient):
            return gradient / context.saved_tensors[0].cosh() ** 2

    forward = staticmethod(Tanh.apply)


@pytest.mark.parametrize("layer", [nn.Hardsigmoid, Once])
def test_a_loss_with_no_second_derivative_is_tuned_without_one(layer):
    expected = hypergradients(decayed, network(layer()), -3.0, hypergradient=FirstOrder())
    assert hypergradients(decayed, network(layer()), -3.0) == expected
    with pytest.raises(InputError, match="F2OBO needs none"):
        hypergradients(decayed, network(layer()), -3.0, hypergradient="unrolled")


def test_the_check_of_a_network_tells_a_right_loss_from_a_wrong_one():
    def check(inner):
        optimizer = OBBO(inner, error, params=network(nn.Dropout(0.1)), hyper=-5.0)
        return optimizer.check_hypergradient(*[draw()] * 2)

    right, wrong = check(decayed), check(lambda m, h, data: decayed(m, (h + h.detach()) / 2, data))
    assert (right.exact, right.error, wrong.error) == (False, *(pytest.approx(e, abs=0.03) for e in (0, 0.5)))
    with pytest.raises(InputError, match="rounding"):
        check(lambda m, h, data: decayed(m, h - 30, data))


def test_a_hyper_that_was_cut_from_the_loss_is_pointed_out(caplog):
    hypergradients(decayed, network(), -3.0, rounds=10, lr=0)
    assert not caplog.text
    hypergradients(lambda m, h, data: decayed(m, h.detach(), data), network(), -3.0, rounds=10)
    assert "exactly 0" in caplog.text


def weighed(model, weigher, data):
    losses = nn.functional.cross_entropy(model(data[0]), data[1], reduction="none")[:, None]
    return (weigher(losses.detach()) * losses).mean()


def test_a_weighting_network_learns_to_distrust_large_losses():
    torch.manual_seed(0)
    weigher = nn.Sequential(nn.Linear(1, 100), nn.ReLU(), nn.Linear(100, 1), nn.Sigmoid())
    centres, labels = torch.randn(10, 30), torch.randint(10, (2, 300))
    x = centres[labels] + torch.randn(2, 300, 30)
    labels[0, :120] = torch.randint(10, (120,))
    model = nn.Sequential(nn.Linear(30, 32), nn.ReLU(), nn.Linear(32, 10))
    optimizer = OBBO(weighed, error, params=model, hyper=weigher)
    for rows in torch.randint(300, (80, 60)):
        optimizer.step((x[0, rows], labels[0, rows]), (x[1, rows], labels[1, rows]))
    assert weigher(torch.tensor([4.0])) < 0.5 * weigher(torch.tensor([0.0]))


def test_a_state_resumes_whatever_the_new_optimiser_started_from():
    first, second = (OBBO(decayed, error, params=network(), hyper=start) for start in (-0.2, -3.0))
    first.step(*(data := (draw(), draw())))
    second.load_state_dict(first.state_dict())
    for optimizer in (first, second):
        optimizer.step(*data)
    assert first.hyper == second.hyper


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
