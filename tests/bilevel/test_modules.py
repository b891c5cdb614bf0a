"""A module stays its owner's between rounds, as under PyTorch's own optimisers."""

import pytest

from driftwise.bilevel import OBBO
from driftwise.errors import InputError

torch = pytest.importorskip("torch")
DATA = torch.ones(1, 1)


def outer(model, prior, x):
    return (model(x) - 1).square().sum()


def inner(model, prior, x):
    return (model(x) - prior(x)).square().sum() / 2


@pytest.fixture
def optimizer():
    model, prior = (torch.nn.Linear(1, 1, bias=False) for _ in range(2))
    optimizer = OBBO(inner, outer, params=model, hyper=prior, inner_steps=1, inner_lr=0.5)
    for _ in range(3):
        optimizer.step(DATA, DATA)
    return optimizer


def test_weights_set_between_rounds_are_used_and_saved(optimizer):
    optimizer.params.load_state_dict({"weight": 10 * DATA})
    optimizer.hyper.load_state_dict({"weight": 4 * DATA})
    assert [optimizer.state_dict()[name].item() for name in ("params", "hyper")] == [10, 4]
    with torch.no_grad():
        assert optimizer.step(DATA, DATA).outer_loss == (7 - 1) ** 2
    assert optimizer.params.weight.item() == 7


@pytest.mark.parametrize("change", [lambda model: model.requires_grad_(False), lambda model: model.double()])
def test_a_module_that_became_another_is_refused(optimizer, change):
    change(optimizer.params)
    with pytest.raises(InputError, match="Build a new optimiser"):
        optimizer.step(DATA, DATA)


def test_inference_mode_is_named_as_the_cause(optimizer):
    with torch.inference_mode(), pytest.raises(InputError, match="inference_mode"):
        optimizer.step(DATA, DATA)
