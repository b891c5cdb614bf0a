"""The steps that a large network takes by default."""

from copy import deepcopy

import numpy as np
import pytest

from driftwise.bilevel import OBBO, Ridge, Whitened
from driftwise.errors import InputError, SolverError

torch = pytest.importorskip("torch")
nn = torch.nn


def error(model, hyper, data):
    return nn.functional.cross_entropy(model(data[0]), data[1])


def weighted(model, weights, data):
    return (weights * nn.functional.cross_entropy(model(data[0]), data[1], reduction="none")).mean()


def by_logits(model, logits, data):
    return weighted(model, logits.sigmoid(), data)


@pytest.fixture
def noisy():
    """A network, and training and validation rows that lie off the origin. The first 80 labels are wrong."""
    torch.manual_seed(0)
    centres, labels = torch.rand(5, 30), torch.randint(5, (2, 200))
    x = centres[labels] + 0.3 * torch.randn(2, 200, 30)
    labels[0, :80] = (labels[0, :80] + torch.randint(1, 5, (80,))) % 5
    model = nn.Sequential(nn.Linear(30, 100), nn.ReLU(), nn.Linear(100, 100), nn.ReLU(), nn.Linear(100, 5))
    return model, *zip(x, labels, strict=True)


@pytest.mark.parametrize("units", [1e-4, 1.0, 1e4])
def test_a_few_rounds_fit_a_network_and_find_the_wrong_labels(noisy, units):
    model, train, validation = noisy
    optimizer = OBBO(lambda *args: units * by_logits(*args), error, params=model, hyper=torch.zeros(200))
    for _ in range(6):
        optimizer.step(train, validation)
    assert (model(validation[0]).argmax(1) == validation[1]).float().mean() > 0.95
    assert ((optimizer.hyper < 0) == (torch.arange(200) < 80)).float().mean() > 0.9
    assert not any(layer._forward_pre_hooks for layer in model)


def test_the_step_is_differentiated_exactly(noisy):
    model, *data = noisy
    data = [(x.double(), y) for x, y in data]
    optimizer = OBBO(by_logits, error, params=model.double(), hyper=np.zeros(200))
    for _ in range(3):
        assert optimizer.check_hypergradient(*data, exact=False).error < 1e-3
        optimizer.step(*data)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (lambda: nn.Linear(6, 1, bias=False), (3, 4, 6)),
        (lambda: nn.Conv1d(2, 1, 3, dilation=2, padding="same", bias=False), (2, 2, 7)),
        (lambda: nn.Conv2d(2, 1, (2, 3), stride=(2, 1), padding=(0, 1), bias=False), (2, 2, 5, 4)),
        (lambda: nn.Conv3d(2, 1, 2, bias=False), (2, 3, 3, 3)),
    ],
)
def test_a_step_solves_by_the_damped_second_moment_of_the_inputs(layer, shape):
    torch.manual_seed(0)
    model, x = layer().double(), torch.rand(shape, dtype=torch.float64)
    start = model.weight.detach().clone()
    rows = torch.func.jacrev(lambda w: torch.func.functional_call(model, {"weight": w}, x).flatten())(start)
    count, width = (rows := rows.flatten(1)).shape
    moment = rows.T @ rows / count + 0.3 * (1 + width / count) * rows.square().mean() * torch.eye(width)
    expected = torch.linalg.solve(moment, rows.T @ model(x).detach().flatten())

    def loss(model, hyper, data):
        return model(data).square().sum()

    OBBO(loss, loss, params=model, hyper=0.0, hypergradient=Whitened(rows=100)).step(x, x)
    step = (start - model.weight.detach()).flatten()
    torch.testing.assert_close(step / step.norm(), expected / expected.norm())
    assert (step @ moment @ step / rows.square().mean()).sqrt() == pytest.approx(0.15)


def test_a_new_batch_norm_holds_the_mean_of_its_first_training_batches(noisy):
    model, (x, y), validation = noisy
    model.insert(0, nn.BatchNorm1d(30))
    optimizer = OBBO(by_logits, error, params=model, hyper=torch.zeros(200))
    for shift in (1.0, 2.0, 6.0):
        optimizer.step((x + shift, y), validation)
    torch.testing.assert_close(model[0].running_mean, x.mean(0) + 3)
    assert model[0].momentum == 0.1


def test_a_heavy_penalty_on_one_tensor_leaves_the_others_free(noisy):
    def inner(model, hyper, data):
        return error(model, hyper, data) + 1e10 * model[-1].bias.square().sum()

    model, _, clean = noisy
    optimizer = OBBO(inner, error, params=model, hyper=0.0)
    assert [optimizer.step(clean, clean).outer_loss for _ in range(10)][-1] < 0.2


def test_a_network_that_is_already_fitted_stays_so(noisy):
    model, _, clean = noisy
    adam = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(100):
        adam.zero_grad()
        error(model, None, clean).backward()
        adam.step()
    optimizer = OBBO(error, error, params=model, hyper=0.0)
    assert max(optimizer.step(clean, clean).outer_loss for _ in range(5)) < 0.001


def test_augmentation_grows_toward_the_noise_of_the_validation_data(noisy):
    def augmented(model, log_noise, data):
        return error(model, None, (data[0] + log_noise.exp() * torch.randn_like(data[0]), data[1]))

    model, _, (x, y) = noisy
    optimizer = OBBO(augmented, error, params=model, hyper=-2.0)
    for _ in range(150):
        optimizer.step((x[:50], y[:50]), (x[50:] + 0.7 * torch.randn(150, 30), y[50:]))
    assert 0.4 < optimizer.hyper.exp() < 2


def test_a_recurrent_network_with_one_dense_layer_is_whitened():
    model = nn.ModuleList([nn.GRU(8, 64), nn.Linear(64, 2)])
    calls = []

    def loss(model, hyper, data):
        calls.append(None)
        return model[1](model[0](data)[0]).square().mean()

    OBBO(loss, loss, params=model, hyper=0.0).step(*torch.randn(2, 5, 3, 8))
    assert len(calls) == 2


def test_weights_that_all_start_at_zero_learn(noisy):
    model, train, validation = noisy
    optimizer = OBBO(weighted, error, params=model, hyper=torch.zeros(200))
    optimizer.step(train, validation)
    assert optimizer.hyper[80:].mean() > optimizer.hyper[:80].mean() + 0.2


def test_a_resumed_run_is_the_same_and_a_failed_round_changes_nothing(noisy):
    model, train, validation = noisy
    model.insert(1, nn.BatchNorm1d(100))
    first, second = (OBBO(by_logits, error, params=deepcopy(model), hyper=torch.zeros(200)) for _ in range(2))
    for _ in range(3):
        first.step(train, validation)
    second.load_state_dict(first.state_dict())
    with pytest.raises(SolverError, match="training data for NaN"):
        second.step((train[0] * torch.nan, train[1]), validation)
    for optimizer in (first, second) * 2:
        optimizer.step(train, validation)
    torch.testing.assert_close(first.params.state_dict(), second.params.state_dict(), rtol=0, atol=0)
    assert first.params[1].num_batches_tracked == 5


@pytest.mark.parametrize("options", [{"inner_lr": 0.1}, {"inner_optimizer": "adam"}, {"batch": 200}])
def test_settings_that_it_would_ignore_are_refused(noisy, options):
    with pytest.raises(InputError, match="Whitened steps need"):
        OBBO(by_logits, error, params=noisy[0], hyper=torch.zeros(200), hypergradient="whitened", **options)
    with pytest.raises(InputError, match="Whitened steps need"):
        OBBO(Ridge(), hypergradient="whitened")
