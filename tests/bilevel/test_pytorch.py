import gc
import io

import numpy as np
import pytest

from driftwise.bilevel import OAGD, OBBO, OPTIMIZERS, SGDM, SOBBO, SOBOW, Adam, Box, Neumann, Ridge
from driftwise.errors import InputError, SolverError

torch = pytest.importorskip("torch")
nn = torch.nn


def zeros(*shape):
    return torch.zeros(shape, dtype=torch.float64)


def on_ridge(kind, ridge, **options):
    return kind(ridge.inner, ridge.outer, params=zeros(4), hyper=zeros(4), **options)


@pytest.mark.parametrize("method", ["unrolled", "direct", "conjugate-gradient", Neumann(100)])
def test_hypergradient_of_a_loss_that_is_not_quadratic(ridge, tensors, differences, method):
    train, validation = tensors(ridge.data())

    def inner(params, hyper, data):
        margins = 3 * data[1].sign() * (data[0] @ params + hyper[1])
        return nn.functional.softplus(-margins).sum() / 3 + hyper[0].exp() * params.square().sum()

    def outer(params, hyper, data):
        return ridge.outer(params, hyper, data) + hyper.prod()

    def score(hyper):
        params, hyper = zeros(4).requires_grad_(), torch.tensor(hyper)
        for _ in range(100):
            params = params - 0.3 * torch.autograd.grad(inner(params, hyper, train), params)[0]
        return outer(params, hyper, validation).item()

    hyper = np.array([-0.5, 0.2])
    optimizer = OBBO(
        inner, outer, params=zeros(4), hyper=hyper, hypergradient=method, inner_steps=100, inner_lr=0.3
    )
    assert optimizer.step(train, validation).hypergradient == pytest.approx(
        differences(score, hyper), rel=1e-5
    )


@pytest.mark.parametrize("kind", OPTIMIZERS.values())
def test_both_kinds_of_problem_agree_on_ridge(ridge, tensors, kind):
    options = {"lr": 0.1, "window": 3, "inner_steps": 4, "inner_lr": 0.1, "regret": True}
    closed, written = kind(Ridge(), hyper=np.zeros(4), **options), on_ridge(kind, ridge, **options)
    for seed in range(6):
        closed.step(*ridge.data(seed))
        written.step(*tensors(ridge.data(seed)))
    assert written.hyper.numpy() == pytest.approx(closed.hyper, rel=1e-7)
    assert written.history.to_numpy() == pytest.approx(closed.history.to_numpy(), rel=1e-7)


@pytest.mark.parametrize(("kind", "expected"), [(OAGD, {2, 3, 4}), (SOBOW, {4}), (OBBO, {4})])
def test_which_rounds_losses_are_evaluated(ridge, tensors, kind, expected):
    seen = set()

    def outer(params, hyper, data):
        seen.add(data[2])
        return ridge.outer(params, hyper, data)

    optimizer = kind(ridge.inner, outer, params=zeros(4), hyper=zeros(1), window=3)
    for t in range(5):
        seen.clear()
        train, validation = tensors(ridge.data(t))
        optimizer.step(train, (*validation, t))
    assert seen == expected


@pytest.mark.parametrize(("kind", "name", "options"), [(Adam, "Adam", {}), (SGDM, "SGD", {"momentum": 0.9})])
def test_the_baselines_step_as_pytorchs_do(ridge, kind, name, options):
    ours, hyper = kind(Ridge(), hyper=np.zeros(4), lr=0.1), zeros(4)
    theirs = getattr(torch.optim, name)([hyper], lr=0.1, **options)
    for seed in range(10):
        hyper.grad = torch.tensor(ours.step(*ridge.data(seed)).hypergradient)
        theirs.step()
    assert ours.hyper == pytest.approx(hyper.numpy(), rel=1e-10)


def test_dicts_and_modules_are_the_same_problem(ridge, tensors):
    def outer(model, hyper, data):
        return 0.5 * (model(data[0])[:, 0] - data[1]).square().sum()

    def inner(model, hyper, data):
        return outer(model, hyper, data) + (hyper["decay"].exp() * model.weight**2).sum()

    def joined(loss):
        return lambda p, h, data: loss(torch.cat([p["a"].ravel(), p["b"][None]]), torch.cat(h), data)

    model = nn.Linear(4, 1, bias=False).double()
    nn.init.zeros_(model.weight)
    flat, module = on_ridge(OBBO, ridge), OBBO(inner, outer, params=model, hyper={"decay": zeros(4)})
    params = {"a": zeros(3, 1), "b": zeros()}
    nested = OBBO(joined(ridge.inner), joined(ridge.outer), params=params, hyper=[zeros(1), zeros(3)])
    for seed in range(4):
        for optimizer in (flat, module, nested):
            optimizer.step(*tensors(ridge.data(seed)))
    torch.testing.assert_close(module.hyper["decay"], flat.hyper)
    torch.testing.assert_close(torch.cat(nested.hyper), flat.hyper)
    torch.testing.assert_close(model.weight[0], flat.params)
    assert list(module.history)[-1] == "decay[3]"
    assert not params["a"].any()


@pytest.mark.parametrize("kind", [OBBO, SOBOW, OAGD])
@pytest.mark.parametrize("branches", [False, True])
def test_a_batch_is_its_problems_run_alone(ridge, tensors, kind, branches):
    def inner(params, hyper, data):
        loss = ridge.inner(params, hyper, data)
        return 0.5 * loss if branches and data[1][0] > 0 else loss

    together = kind(inner, ridge.outer, params=zeros(3, 4), hyper=zeros(3, 1), batch=3, window=2)
    alone = [kind(inner, ridge.outer, params=zeros(4), hyper=zeros(1), window=2) for _ in range(3)]
    for t in range(4):
        rounds = [tensors(ridge.data(3 * t + i)) for i in range(3)]
        together.step(*([torch.stack([r[side][k] for r in rounds]) for k in (0, 1)] for side in (0, 1)))
        for optimizer, data in zip(alone, rounds, strict=True):
            optimizer.step(*data)
    torch.testing.assert_close(together.hyper, torch.stack([optimizer.hyper for optimizer in alone]))


def test_minibatches_keep_rows_together():
    x, sizes = torch.arange(20.0), set()

    def loss(params, hyper, data):
        assert torch.equal(data["y"], 2 * data["x"])
        sizes.add(len(data["x"]))
        return (params - data["x"].mean() * hyper).square().sum()

    data = {"x": x, "y": 2 * x}
    SOBBO(loss, loss, params=torch.zeros(1), hyper=1.0, batch_size=6).step(data, data)
    assert sizes == {6}


def normalised_network(kind):
    def loss(model, hyper, data):
        penalty = sum(p.square().sum() for p in model.parameters())
        return (model(data[0])[:, 0] - data[1]).square().mean() + hyper.exp() * penalty

    model = nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 1)).double()
    return kind(loss, loss, params=model, hyper=1.0, inner_lr=0.05, window=3)


@pytest.mark.parametrize("kind", [OBBO, OAGD, SOBBO])
@pytest.mark.parametrize("network", [False, True])
def test_resuming_from_a_file_is_exact(ridge, tensors, kind, network):
    torch.manual_seed(0)
    whole, resumed = (normalised_network(kind) if network else on_ridge(kind, ridge) for _ in range(2))
    file = io.BytesIO()
    for seed in range(8):
        if seed == 5:
            torch.save(whole.state_dict(), file)
        whole.step(*tensors(ridge.data(seed)))
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    for seed in range(5, 8):
        resumed.step(*tensors(ridge.data(seed)))
    assert_same_state(resumed.state_dict(), whole.state_dict())


def assert_same_state(a, b):
    torch.testing.assert_close(a | {"parts": 0}, b | {"parts": 0}, rtol=0, atol=0)


def test_a_bad_round_leaves_a_modules_statistics_alone(ridge, tensors):
    torch.manual_seed(0)
    optimizer, data = normalised_network(OBBO), tensors(ridge.data())
    optimizer.step(*data)
    before = optimizer.state_dict()
    data[0][0][0, 0] = torch.nan
    with pytest.raises(SolverError, match="Round 2: the inner loss"):
        optimizer.step(*data)
    assert_same_state(optimizer.state_dict(), before)


@pytest.mark.parametrize("kind", OPTIMIZERS.values())
@pytest.mark.parametrize(
    ("sign", "inner_lr", "message"), [(1, 1.0, "diverges. Lower"), (-1, 0.1, "not convex")]
)
def test_a_runaway_inner_problem_is_named(ridge, tensors, kind, sign, inner_lr, message):
    def inner(params, hyper, data):
        return sign * ridge.inner(params, hyper, data)

    optimizer = kind(inner, ridge.outer, params=zeros(4), hyper=zeros(1), inner_lr=inner_lr)
    before = optimizer.state_dict()
    with pytest.raises(SolverError, match=f"Round 1: .*{message}"):
        optimizer.step(*tensors(ridge.data()))
    assert_same_state(optimizer.state_dict(), before)


def test_an_exact_solve_refuses_a_bounded_loss_that_curves_down():
    def well(params, hyper, data):
        return ((params**2 - hyper) ** 2).sum()

    options = {"params": zeros(2), "hyper": 1.0, "hypergradient": "direct"}
    with pytest.raises(SolverError, match="not convex"):
        OBBO(well, lambda params, hyper, data: params.sum(), **options).step(None, None)


def test_no_tensor_outlives_its_round(ridge, tensors):
    optimizer, counts = on_ridge(OAGD, ridge, window=2, hypergradient="unrolled", inner_steps=2), []
    for _ in range(2):
        for seed in range(10):
            with torch.no_grad():
                optimizer.step(*tensors(ridge.data(seed)))
        gc.collect()
        counts.append(sum(type(item) is torch.Tensor for item in gc.get_objects()))
    assert counts[0] == counts[1]
    assert not optimizer.params.requires_grad
    assert not optimizer.hyper.requires_grad


def test_a_single_precision_start_on_a_bound_is_inside(ridge):
    hyper = torch.tensor([0.1])
    assert (
        OBBO(ridge.inner, ridge.outer, params=torch.zeros(4), hyper=hyper, constraint=Box(0, 0.1)).hyper
        == hyper
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inner": lambda p, h, d: p}, "one number"),
        ({"inner": lambda p, h, d: h.sum()}, "does not depend on its first argument"),
        ({"params": None}, "starting values"),
        ({"params": "weights"}, "must be a tensor"),
        ({"batch": 2}, "first axis of 2"),
        ({"params": zeros(2, 4), "hyper": zeros(2, 1), "batch": 2}, "every array of the data"),
    ],
)
def test_misuse_is_explained(ridge, tensors, options, message):
    arguments = {"inner": ridge.inner, "outer": ridge.outer, "params": zeros(4), "hyper": zeros(1)} | options
    with pytest.raises(InputError, match=message):
        OBBO(**arguments).step(*tensors(ridge.data()))
